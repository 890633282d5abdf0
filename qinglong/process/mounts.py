"""Tell whether touching a path could block, without touching any file system that could.

A call on a dead NFS server or a stopped FUSE daemon never returns, and a thread that waits there cannot be ended.
"""

import os
import select
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress

from qinglong.store.mount_table import MOUNT_TABLE, read_mounts

_IN_MEMORY = (
    "binfmt_misc bpf cgroup cgroup2 configfs debugfs devpts devtmpfs efivarfs fusectl hugetlbfs mqueue nsfs proc "
    "pstore ramfs rootfs securityfs selinuxfs sysfs tmpfs tracefs"
)
# The kernel's own limit on the links in one path.
_MOST_LINKS = 40


class Mounts:
    """A file system is trusted if it is in memory, or if the service could not work without it anyway."""

    def __init__(self, data_folder: str) -> None:
        self._needed = [os.path.realpath(path) for path in ("/", "/usr", sys.base_prefix, data_folder)]
        self._may_hang: set[str] = set()
        self._changes = select.poll()
        self._table: int | None = None
        with suppress(FileNotFoundError):
            self._table = os.open(MOUNT_TABLE, os.O_RDONLY)
            self._changes.register(self._table, select.POLLPRI)
            self._read_table()

    def close(self) -> None:
        if self._table is not None:
            os.close(self._table)

    def _read_table(self) -> None:
        mounts = read_mounts()
        devices = {mount.point: mount.device for mount in mounts}
        above_needed = {point for point in devices if any(is_within(path, point) for path in self._needed)}
        trusted = {devices[point] for point in above_needed}
        self._may_hang = {
            point
            for point, device, kind in mounts
            if point not in above_needed and device not in trusted and kind not in _IN_MEMORY.split()
        }

    def hang_test(self) -> Callable[[str], bool]:
        """Says whether touching a path may hang, by the mounts as they are now. It is for one piece of work."""
        if self._changes.poll(0):
            self._read_table()
        risky = self._may_hang
        return lambda path: bool(risky) and any(step in risky for step in follow(path))


def follow(path: str) -> Iterator[str]:
    """Each place on the way to the absolute `path`, links included, before it is touched. The last is its real path."""
    reached, names, links = "/", path.split("/")[::-1], 0
    while names and links <= _MOST_LINKS:
        step = os.path.normpath(os.path.join(reached, names.pop()))
        yield step
        try:
            target = os.readlink(step)
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return
        except OSError:
            reached = step
        else:
            links += 1
            names += target.split("/")[::-1]
            reached = "/" if target.startswith("/") else reached


def is_within(path: str, folder: str) -> bool:
    """By name alone. A folder is within itself."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")
