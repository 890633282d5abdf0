"""What this kernel, and this process's privileges, let a sandbox enforce."""

import os
import re
from functools import cache
from typing import NamedTuple

from qinglong.process.table import read_proc

#: Sandboxed jobs of a service that is root run as these users. They have no entry in /etc/passwd.
JOB_UIDS = range(50000, 60000)

# CHOWN, DAC_OVERRIDE, KILL, SETGID, SETUID and SETPCAP; then SYS_CHROOT and SYS_ADMIN.
_TO_SWITCH_USER = sum(1 << number for number in (0, 1, 5, 6, 7, 8))
_TO_MOUNT = 1 << 18 | 1 << 21


class Host(NamedTuple):
    #: Why no job can be confined here, if that is so.
    obstacle: str | None
    #: Landlock's ABI version. Zero without it: files are then hidden by a mount namespace.
    landlock: int = 0
    may_switch_user: bool = False

    @property
    def scopes_signals(self) -> bool:
        return self.landlock >= 6


@cache
def this_host() -> Host:
    try:
        from qinglong.process.sandbox import kernel, landlock
    except ImportError:
        return Host("This Python has no ctypes module. On OpenWrt, install python3-ctypes.")
    status = read_proc("self/status")
    capabilities = re.search(rb"CapEff:\s*(\w+)", status)
    if not capabilities or b"Seccomp:" not in status:
        return Host("This kernel has no seccomp, or /proc is not mounted.")
    if not kernel.architecture():
        return Host(f"qinglong does not know the system calls of this CPU ({os.uname().machine}).")
    held = int(capabilities[1], 16)
    may_switch_user = os.geteuid() == 0 and held & _TO_SWITCH_USER == _TO_SWITCH_USER and _has_job_uids()
    may_mount = may_switch_user and held & _TO_MOUNT == _TO_MOUNT and os.path.exists("/proc/self/ns/mnt")
    version = landlock.version()
    if not version and not may_mount:
        return Host(
            "This host offers no Landlock (Linux 5.13 or later, with landlock in its lsm= list), "
            "and the service is not a root that may create mount namespaces."
        )
    return Host(obstacle=None, landlock=version, may_switch_user=may_switch_user)


def _has_job_uids() -> bool:
    """Root in a user namespace may have only a few."""
    lines = [[int(word) for word in line.split()] for line in read_proc("self/uid_map").splitlines()]
    return not lines or any(first <= JOB_UIDS.start and JOB_UIDS.stop <= first + count for first, _, count in lines)


def describe() -> tuple[bool, str, list[str]]:
    """For a service that runs as we do: whether it can confine jobs, by what means, and what those cannot ensure."""
    host = this_host()
    if host.obstacle:
        return False, host.obstacle, []
    files = f"Landlock (version {host.landlock})" if host.landlock else "a mount namespace"
    users = ", and run as a user of their own" if host.may_switch_user else ""
    gaps = []
    if not host.may_switch_user and not host.scopes_signals:
        gaps.append("Before Linux 6.12, a job can signal other jobs, and other processes of the service's user.")
    if host.landlock == 1:
        gaps.append("Before Linux 5.19, a job cannot rename a file into another folder, which npm needs.")
    return True, f"Sandboxed jobs are confined by {files} and seccomp{users}.", gaps
