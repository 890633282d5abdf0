"""Finding an attempt's processes in /proc."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

_own_peak_kib = 0


class Identity(NamedTuple):
    """A pid alone may since have gone to a stranger."""

    pid: int
    started: int


class Marker(NamedTuple):
    """What an attempt's processes inherit, wherever they move."""

    run_id: str
    step_key: str
    attempt: int

    def variables(self) -> dict[str, str]:
        return {"QINGLONG_RUN_ID": self.run_id, "QINGLONG_STEP": self.step_key, "QINGLONG_ATTEMPT": str(self.attempt)}

    def number(self) -> int:
        """The same as a limit on file locks, which Linux ignores but passes on.

        It still marks a process whose environment is cleared, unreadable (ssh-agent) or overwritten by a title.
        """
        return 2**30 + int.from_bytes(" ".join(map(str, self)).encode()) % (2**30 - 35)


class _Process(NamedTuple):
    parent: int
    session: int
    started: int
    is_zombie: bool


def read_proc(path: str) -> bytes:
    """Empty if the process is gone or is not ours to read."""
    with (
        suppress(FileNotFoundError, ProcessLookupError, PermissionError),
        open(f"/proc/{path}", "rb", buffering=0) as file,
    ):
        return file.read()
    return b""


def _process(pid: int) -> _Process | None:
    # The command's name comes first, and may hold spaces and brackets.
    fields = read_proc(f"{pid}/stat").rpartition(b")")[2].split()
    if len(fields) < 20:
        return None
    # A process whose first thread has exited shows as a zombie while its other threads work on.
    return _Process(int(fields[1]), int(fields[3]), int(fields[19]), fields[0] in b"ZX" and int(fields[17]) <= 1)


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


def _number_after(label: bytes, path: str) -> int:
    """Zero if it cannot be read."""
    with suppress(OSError, IndexError):
        return int(read_proc(path).partition(label)[2].split(None, 1)[0])
    return 0


def is_above_own_peak(kib: int) -> bool:
    """By /proc, as getrusage's peak includes that of whatever started us. Ours only grows, so it is seldom read."""
    global _own_peak_kib
    if kib > _own_peak_kib:
        _own_peak_kib = _number_after(b"VmHWM:", "self/status")
    return kib > _own_peak_kib > 0


def oom_kills() -> int:
    return _number_after(b"\noom_kill ", "vmstat")


class Snapshot:
    """One look at every process, shared by all the jobs that are being ended."""

    def __init__(self) -> None:
        found = ((int(name), _process(int(name))) for name in os.listdir("/proc") if name.isdigit())
        self._processes = {pid: process for pid, process in found if process and pid != os.getpid()}

    def members(
        self, marker: Marker, leader: Identity | None, session_is_ours: bool, known: Iterable[Identity]
    ) -> set[Identity]:
        """The live processes of an attempt: by marker, by session, by an earlier sighting, and their descendants."""
        processes = self._processes
        wanted = {f"{name}={value}".encode() for name, value in marker.variables().items()}
        since = leader.started if leader else 0
        pids = {pid for pid, each in processes.items() if each.started >= since and _carries(pid, marker, wanted)}
        pids |= {pid for pid, started in (*known, *([leader] if leader else ())) if self._is(pid, started)}
        # A session's number is not reused while it has a member, so one sure member vouches for the others.
        if leader and (session_is_ours or any(processes[pid].session == leader.pid for pid in pids)):
            pids |= {pid for pid, each in processes.items() if each.session == leader.pid}
        while children := {pid for pid, each in processes.items() if each.parent in pids} - pids:
            pids |= children
        return {Identity(pid, processes[pid].started) for pid in pids if not processes[pid].is_zombie}

    def _is(self, pid: int, started: int) -> bool:
        return pid in self._processes and self._processes[pid].started == started


def _carries(pid: int, marker: Marker, wanted: set[bytes]) -> bool:
    if b" %d " % marker.number() in read_proc(f"{pid}/limits"):
        return True
    environment = read_proc(f"{pid}/environ")
    return marker.run_id.encode() in environment and wanted.issubset(environment.split(b"\0"))
