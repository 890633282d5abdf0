"""Which process or session holds a store's locks. Asking takes no lock, and never waits for one."""

import os

from qinglong.store.base import Store
from qinglong.store.folder import DataFolder

# A SQLite writer locks this byte of the -shm file: https://www.sqlite.org/walformat.html#locks
_WAL_WRITE_BYTE = 120


def local_writer(folder: DataFolder) -> int | None:
    """The process that is inside a write transaction."""
    return _holder(f"{folder.database}-shm", "POSIX", _WAL_WRITE_BYTE)


def local_server(folder: DataFolder) -> int | None:
    return _holder(folder.run, "FLOCK", 0)


def _holder(path: str, wanted_kind: str, byte: int) -> int | None:
    """From the kernel's list. Opening the file to ask would drop our own locks on it when we close it."""
    try:
        inode = os.stat(path).st_ino
        with open("/proc/locks", "rb") as file:
            locks = [line.decode().split() for line in file if b"->" not in line]
    except OSError:
        return None
    for _, kind, _, mode, pid, file_id, first, last in locks:
        # The device is left out, as btrfs and overlayfs give stat another one than they give this list.
        is_ours = kind == wanted_kind and mode == "WRITE" and file_id.endswith(f":{inode}")
        if is_ours and int(first) <= byte and (last == "EOF" or byte <= int(last)):
            return int(pid)
    return None


def cluster_writer(store: Store) -> int | None:
    """The PostgreSQL session that has held a lock on tasks for longer than any transaction of ours takes."""
    # Another role's session shows no start time.
    row = store.row(
        """SELECT pid FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE datname = current_database() AND relation = CAST('tasks' AS regclass)
        AND granted AND mode <> 'AccessShareLock' AND (xact_start IS NULL OR xact_start < now() - interval '1 second')
        ORDER BY xact_start NULLS FIRST LIMIT 1"""
    )
    return row[0] if row else None
