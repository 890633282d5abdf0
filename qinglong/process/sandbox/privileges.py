"""Give up the calling thread's privileges for good. See capabilities(7)."""

import struct

from qinglong.process.sandbox.kernel import call, prctl, syscall
from qinglong.process.users import User

_SET_DUMPABLE, _SET_SECUREBITS, _SET_NO_NEW_PRIVS, _CAP_AMBIENT = 4, 28, 38, 47
_AMBIENT_RAISE = 2
# NOROOT and NO_SETUID_FIXUP, each with its lock. The second lets access(2) see the capability that we keep.
_SECUREBITS = 0b1111
_DAC_OVERRIDE = 1
_CAPABILITY_VERSION_3 = 0x20080522


def forbid_new_privileges() -> None:
    prctl(_SET_NO_NEW_PRIVS, 1)


def drop(user: User | None) -> None:
    """Call only once the thread is limited to the granted files.

    A job that changes user keeps CAP_DAC_OVERRIDE, so that the grants alone decide which files it may use. Without
    it, root's own working folder would be closed to the job, as would all that lies below a folder of mode 0700.
    """
    kept = 0
    if user:
        kept = 1 << _DAC_OVERRIDE
        prctl(_SET_SECUREBITS, _SECUREBITS)
        syscall("setgroups32", 0, None)
        syscall("setresgid32", user.gid, user.gid, user.gid)
        syscall("setresuid32", user.uid, user.uid, user.uid)
    call("capset", struct.pack("=Ii", _CAPABILITY_VERSION_3, 0), struct.pack("=6I", kept, kept, kept, 0, 0, 0))
    if user:
        prctl(_CAP_AMBIENT, _AMBIENT_RAISE, _DAC_OVERRIDE)
    # This thread is inside the job's sandbox, and has the service's memory. Last, as a change of user resets it.
    prctl(_SET_DUMPABLE, 0)
