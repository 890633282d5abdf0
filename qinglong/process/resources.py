"""Memory, PIDs and descriptors: what the machine and our cgroups have left, and what the kernel has killed."""

import os
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from qinglong.model.limits import KIB, MIB
from qinglong.process.table import read_proc

_SPARE_BYTES = 32 * MIB
_SPARE_PIDS = 16
# A child takes a pipe and a log, and up to three more for its return files or its sandbox.
_DESCRIPTORS_A_CHILD = 5
_LEAST_DESCRIPTORS_A_CHILD = 2
_OWN_DESCRIPTORS = 48
# For connections, and for pipes that background processes keep.
_SPARE_DESCRIPTORS = 640

_own_peak_kib = 0


def _number(path: str, label: str = "") -> int | None:
    """The number after `label` at the start of a line. None if there is none, as in a limit of "max"."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        if match := re.search(rb"(?m)^%s\s*([0-9]+)" % label.encode(), file.read()):
            return int(match[1])
    return None


def _cgroups(controller: str) -> Iterator[str]:
    """Our own cgroup's folder, then those above it. In a container, only the topmost may be visible."""
    lines = [line.split(":", 2) for line in os.fsdecode(read_proc("self/cgroup")).splitlines()]
    version_1 = [(f"/sys/fs/cgroup/{controller}", path) for _, names, path in lines if controller in names.split(",")]
    version_2 = [("/sys/fs/cgroup", path) for _, names, path in lines if not names]
    for root, path in (version_1 or version_2)[:1]:
        while path != "/":
            yield root + path
            path = os.path.dirname(path)
        yield root


def _free_memory() -> Iterator[int]:
    if (available := _number("/proc/meminfo", "MemAvailable:")) is not None:
        yield available * KIB
    for folder in _cgroups("memory"):
        for limit_file, usage_file, cache_label in (
            ("memory.max", "memory.current", "inactive_file "),
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file "),
        ):
            if (limit := _number(f"{folder}/{limit_file}")) is not None:
                reclaimable = _number(f"{folder}/memory.stat", cache_label) or 0
                yield limit - (_number(f"{folder}/{usage_file}") or 0) + reclaimable


def _free_pids() -> Iterator[int]:
    for folder in _cgroups("pids"):
        if (limit := _number(f"{folder}/pids.max")) is not None:
            yield limit - (_number(f"{folder}/pids.current") or 0)
    limit = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    # The limit is on our user's threads. All of the machine's are far cheaper to count, and never fewer.
    threads = re.search(rb"/([0-9]+)", read_proc("loadavg"))
    if threads and limit != resource.RLIM_INFINITY and os.getuid() != 0:
        yield limit - int(threads[1])


def has_room_for_a_job() -> bool:
    """Any thread. Whether one more job would leave memory and PIDs to spare."""
    try:
        has_memory = all(free >= _SPARE_BYTES for free in _free_memory())
        return has_memory and all(free >= _SPARE_PIDS for free in _free_pids())
    except OSError:
        # With no descriptor to look with, there is none for a job either.
        return False


def allow_descriptors(children: int) -> bool:
    """Raise our limit for this many children at once. False if the hard limit is too low for them."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < _LEAST_DESCRIPTORS_A_CHILD * children + _OWN_DESCRIPTORS:
        return False
    # Children inherit the limit, so take no more than we need.
    wanted = min(hard, _DESCRIPTORS_A_CHILD * children + _SPARE_DESCRIPTORS)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return True


def oom_kills(last_known: int) -> int:
    """`last_known` stands in while we have no descriptor to look with."""
    try:
        return _count_oom_kills()
    except OSError:
        return last_known


def _count_oom_kills() -> int:
    """Our cgroup's own count where there is one: the machine's also counts strangers, and OpenWrt lacks it."""
    for folder in _cgroups("memory"):
        for name in ("memory.events", "memory.oom_control"):
            if (count := _number(f"{folder}/{name}", "oom_kill ")) is not None:
                return count
    if (count := _number("/proc/vmstat", "oom_kill ")) is not None:
        return count
    return _kernel_log().oom_kills()


class KernelLog:
    """The last resort: procd gives its services no memory controller, so their cgroups count nothing."""

    def __init__(self, path: str) -> None:
        self._descriptor: int | None = None
        self._kills = 0
        with suppress(OSError):
            self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            os.lseek(self._descriptor, 0, os.SEEK_END)

    def oom_kills(self) -> int:
        """Since it was opened. Only the lines that are new are read."""
        while self._descriptor is not None:
            try:
                record = os.read(self._descriptor, 8 * KIB)
            except BrokenPipeError:
                # Lines that we had not read were overwritten. The next read gives the oldest that is left.
                continue
            except OSError:
                break
            if not record:
                break
            self._kills += record.lower().count(b"out of memory: killed process ")
        return self._kills


@cache
def _kernel_log() -> KernelLog:
    return KernelLog("/dev/kmsg")


def is_above_own_peak(kib: int) -> bool:
    """By /proc, as getrusage's peak includes that of whatever started us. Ours only grows, so it is seldom read."""
    global _own_peak_kib
    if kib > _own_peak_kib:
        _own_peak_kib = _number("/proc/self/status", "VmHWM:") or 0
    return kib > _own_peak_kib > 0
