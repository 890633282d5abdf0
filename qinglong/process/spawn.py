"""Start an attempt's process: its environment, user, folder and output file."""

import errno
import os
import pwd
import resource
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from qinglong.control.attempts import Claim
from qinglong.model.errors import InputError
from qinglong.model.limits import OUTPUT_BYTES
from qinglong.model.states import StepFault
from qinglong.process.processes import Marker, read_proc
from qinglong.process.scripts import script_fault

# When memory runs out, the kernel should pick a job and not the service.
_JOB_OOM_SCORE = 500
_RLIMIT_LOCKS = 10
_SHORTAGES = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)


class ShortageError(Exception):
    """The machine has no process, memory or descriptor to spare just now."""


class OutputFile:
    """$QINGLONG_OUTPUT. The job's first write creates it, so most jobs cost no file."""

    def __init__(self, folder: str, attempt_id: str) -> None:
        self.path = f"{folder}/{attempt_id}.out"
        self._descriptor: int | None = None
        #: Known after `take`: why some of what the job wrote may be missing.
        self.fault: str | None = None

    def share_with(self, user: pwd.struct_passwd) -> None:
        """Another user cannot enter the data folder. We keep the file open, so it cannot be swapped for one of ours."""
        import tempfile

        self._descriptor, self.path = tempfile.mkstemp(prefix="qinglong-output-")
        os.fchown(self._descriptor, user.pw_uid, user.pw_gid)

    def take(self) -> bytes:
        content = b""
        with suppress(OSError):
            if self._descriptor is None:
                self._descriptor = os.open(self.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            content = os.pread(self._descriptor, OUTPUT_BYTES + 1, 0)
            # The file that we make for another user is empty whether or not the job wrote to it.
            if not content.endswith(b"\n") and (content or self.path.endswith(".out")):
                disk = os.fstatvfs(self._descriptor)
                # A shell goes on after a write that found no room.
                if disk.f_blocks > 0 == disk.f_bavail:
                    self.fault = "The disk was full when it wrote to $QINGLONG_OUTPUT."
            if not os.fstat(self._descriptor).st_nlink:
                self.fault = "It replaced the file $QINGLONG_OUTPUT. A step with user may only write to it."
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
            with suppress(OSError):
                os.unlink(self.path)
        return content


class Started(NamedTuple):
    pid: int
    #: The job's standard output and error together.
    pipe: int
    workdir: str


class Spawner:
    def __init__(self, timezone: str | None) -> None:
        try:
            me = pwd.getpwuid(os.geteuid())
            home, name = me.pw_dir, me.pw_name
        except KeyError:
            # Containers often run as a bare number.
            home, name = "/", str(os.geteuid())
        self._base = {
            "PATH": os.environ.get("PATH") or "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": os.environ.get("HOME") or home,
            "USER": name,
            "LANG": os.environ.get("LANG") or "C.UTF-8",
        }
        if zone := timezone or os.environ.get("TZ"):
            self._base["TZ"] = zone
        self._null = os.open(os.devnull, os.O_RDONLY)
        self._own_score = int(read_proc("self/oom_score_adj") or 0)
        self._own_locks = resource.getrlimit(_RLIMIT_LOCKS)
        self._score_file: int | None = None
        with suppress(OSError):
            self._score_file = os.open("/proc/self/oom_score_adj", os.O_WRONLY)

    def start(self, claim: Claim, marker: Marker, output: OutputFile) -> Started:
        spec, base = claim.spec, self._base | ({"TZ": claim.timezone} if claim.timezone else {})
        argv = ["/bin/sh", "-c", spec.run] if isinstance(spec.run, str) else spec.run or []
        identity: dict[str, Any] = {}
        if spec.user:
            user = account(spec.user)
            base |= {"HOME": user.pw_dir, "USER": user.pw_name}
            if user.pw_uid != os.geteuid():
                identity = _become(user, output)
        workdir = expand_home(spec.workdir, base["HOME"])
        variables = {**base, **claim.variables, **marker.variables(), "QINGLONG_OUTPUT": output.path}
        try:
            with self._marked(marker):
                return self._popen(argv, workdir, variables, identity)
        except OSError as error:
            if error.errno in _SHORTAGES:
                raise ShortageError(error.strerror) from None
            raise _explain(error, argv[0], workdir, variables["PATH"]) from None

    def _popen(self, argv: list[str], workdir: str, variables: dict[str, str], identity: dict[str, Any]) -> Started:
        reader, writer = os.pipe()
        try:
            if identity:
                # Or its `> /dev/stderr`, which opens the pipe anew, would be refused.
                os.fchown(writer, identity["user"], identity["group"])
            process = subprocess.Popen(
                [_bytes(word) for word in argv],
                stdin=self._null,
                stdout=writer,
                stderr=writer,
                cwd=_bytes(workdir),
                env={name.encode(): _bytes(value) for name, value in variables.items()},
                start_new_session=True,
                **identity,
            )
        except BaseException:
            os.close(reader)
            raise
        finally:
            os.close(writer)
        # The supervisor reaps every child itself; Popen must not try to.
        process.returncode = 0
        return Started(process.pid, reader, workdir)

    @contextmanager
    def _marked(self, marker: Marker) -> Iterator[None]:
        """Set on ourselves and inherited: set on the child afterwards, they would miss what it had forked by then."""
        self._mark(min(1000, max(_JOB_OOM_SCORE, self._own_score + _JOB_OOM_SCORE)), marker.number())
        try:
            yield
        finally:
            self._mark(self._own_score, self._own_locks[0])

    def _mark(self, oom_score: int, locks: int) -> None:
        with suppress(OSError, ValueError):
            resource.setrlimit(_RLIMIT_LOCKS, (locks, self._own_locks[1]))
        if self._score_file is not None:
            with suppress(OSError):
                os.write(self._score_file, b"%d" % oom_score)


def allow_descriptors(slots: int) -> None:
    """Each job takes a pipe and a log. With no descriptor left, we could not even look for its processes."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 2 * slots + 48:
        raise InputError(
            f"{slots} jobs at once need more than {hard} open files. Lower --max-jobs, or raise ulimit -n."
        )
    # The rest is for connections and for pipes that background processes keep. Jobs inherit it, so take no more.
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2 * slots + 640)), hard))


def _bytes(text: str) -> bytes:
    """UTF-8 whatever the service's locale."""
    return text.encode(errors="surrogateescape")


def account(name: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
    except (KeyError, OverflowError, ValueError):
        raise StepFault("user_unavailable", f"There is no user {name} on this machine.") from None


def _become(user: pwd.struct_passwd, output: OutputFile) -> dict[str, Any]:
    if os.geteuid() != 0:
        raise StepFault("user_unavailable", f"Running as {user.pw_name} needs a service that runs as root.")
    try:
        output.share_with(user)
    except OSError as error:
        raise StepFault(
            "user_unavailable", f"No output file can be made for {user.pw_name}: {error.strerror}."
        ) from None
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": os.getgrouplist(user.pw_name, user.pw_gid)}


def expand_home(path: str, home: str) -> str:
    return home + path[1:] if path.partition("/")[0] == "~" else os.path.expanduser(path)


def _explain(error: OSError, program: str, workdir: str, search_path: str) -> StepFault:
    if not os.path.isdir(workdir) or not os.access(workdir, os.X_OK):
        return StepFault("missing_workdir", f"Cannot enter {workdir}: {error.strerror}.")
    if error.errno == errno.E2BIG:
        return StepFault("variable_too_large", "Its variables and arguments together are more than Linux allows.")
    if error.errno in (errno.ENOENT, errno.ENOTDIR):
        folders = [""] if "/" in program else search_path.split(":")
        for path in (os.path.join(folder, program) for folder in folders):
            if os.path.isfile(os.path.join(workdir, path)):
                fault = script_fault([path], workdir) or f"{program} exists, but its interpreter or loader does not."
                return StepFault("command_not_found", fault)
        where = f"from {workdir}" if "/" in program else f"on the PATH {search_path}"
        return StepFault("command_not_found", f"{program} was not found {where}.")
    if error.errno in (errno.EACCES, errno.ENOEXEC):
        fix = "Give it the execute bit (chmod +x)" if error.errno == errno.EACCES else "A script needs a #! line"
        return StepFault("not_executable", script_fault([program], workdir) or f"{program}: {error.strerror}. {fix}.")
    return StepFault(
        "user_unavailable" if error.errno == errno.EPERM else "spawn_failed", f"{program}: {error.strerror}."
    )
