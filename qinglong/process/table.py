"""Find a child's processes in /proc."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

#: Linux ignores this limit, on file locks, but passes it on to children.
RLIMIT_LOCKS = 10

# A line of /proc/PID/stat has 52 fields of at most 20 digits.
_STAT_BYTES = 2048


class Identity(NamedTuple):
    """A pid alone may since have gone to a stranger."""

    pid: int
    started: int


class Marker(NamedTuple):
    """What a child's processes inherit, wherever they move: some variables, and a number made from their values."""

    variables: dict[str, str]

    @property
    def name(self) -> str:
        return " ".join(self.variables.values())

    @property
    def number(self) -> int:
        """Set as RLIMIT_LOCKS, it marks a process whose environment is cleared, unreadable or overwritten."""
        return 2**30 + int.from_bytes(self.name.encode()) % (2**30 - 35)

    def is_on(self, pid: int) -> bool:
        if b" %d " % self.number in read_proc(f"{pid}/limits"):
            return True
        environment = set(read_proc(f"{pid}/environ").split(b"\0"))
        return all(f"{name}={value}".encode() in environment for name, value in self.variables.items())


class _Entry(NamedTuple):
    parent: int
    session: int
    started: int
    is_zombie: bool


def read_proc(path: str, at_most: int = -1) -> bytes:
    """Empty if the process is gone or is not ours to read. With `at_most`, it takes half the system calls."""
    with (
        suppress(FileNotFoundError, ProcessLookupError, PermissionError),
        open(f"/proc/{path}", "rb", buffering=0) as file,
    ):
        return file.read(at_most)
    return b""


def _process(pid: int) -> _Entry | None:
    # The command's name comes first, and may hold spaces and brackets.
    fields = read_proc(f"{pid}/stat", _STAT_BYTES).rpartition(b")")[2].split()
    if len(fields) < 20:
        return None
    # A process whose first thread has exited shows as a zombie while its other threads work on.
    is_zombie = fields[0] in b"ZX" and int(fields[17]) <= 1
    return _Entry(parent=int(fields[1]), session=int(fields[3]), started=int(fields[19]), is_zombie=is_zombie)


def identify(pid: int) -> Identity:
    with suppress(OSError):
        if process := _process(pid):
            return Identity(pid, process.started)
    return Identity(pid, 0)


def kernel_boot() -> str:
    return read_proc("sys/kernel/random/boot_id").decode().strip() or "unknown"


def boot_mark() -> str:
    """Changes with each start of the host or container, and not with a restart of the service."""
    return f"{kernel_boot()}/{identify(1).started}"


class ProcessTable:
    """One look at every process, shared by all the children that are being ended."""

    def __init__(self) -> None:
        found = ((int(name), _process(int(name))) for name in os.listdir("/proc") if name.isdigit())
        self._processes = {pid: process for pid, process in found if process and pid != os.getpid()}

    def members(
        self, marker: Marker | None, leader: Identity | None, session_is_ours: bool, known: Iterable[Identity]
    ) -> set[Identity]:
        """A child's live processes: by marker, by session, by an earlier sighting, and their descendants."""
        processes = self._processes
        since = leader.started if leader else 0
        pids = {pid for pid, each in processes.items() if marker and each.started >= since and marker.is_on(pid)}
        pids |= {pid for pid, started in (*known, *([leader] if leader else ())) if self._is(pid, started)}
        # A session's number is not reused while it has a member, so one sure member vouches for the others.
        if leader and (session_is_ours or any(processes[pid].session == leader.pid for pid in pids)):
            pids |= {pid for pid, each in processes.items() if each.session == leader.pid}
        while children := {pid for pid, each in processes.items() if each.parent in pids} - pids:
            pids |= children
        return {Identity(pid, processes[pid].started) for pid in pids if not processes[pid].is_zombie}

    def _is(self, pid: int, started: int) -> bool:
        return pid in self._processes and self._processes[pid].started == started
