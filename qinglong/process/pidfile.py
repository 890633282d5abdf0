"""Which process leads each marked child, for whoever comes after a crash.

It is never synced: the page cache outlives a killed service, and no process outlives a power cut.
"""

import fcntl
import os
from contextlib import suppress

from qinglong.process.table import Identity, kernel_boot
from qinglong.store.folder import DataFolder

_LINE = 256
_SUFFIX = ".jobs"


class PidFile:
    def __init__(self, folder: DataFolder, owner_id: str) -> None:
        self._path = os.path.join(folder.run, owner_id + _SUFFIX)
        self._boot = kernel_boot()
        self._lines: dict[str, int] = {}
        try:
            # Under the folder's lock, so that nobody finds it before it is locked and takes its owner for dead.
            with folder.locked():
                self._file = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
                fcntl.flock(self._file, fcntl.LOCK_EX)
            folder.give_to_owner(self._path)
        except OSError as error:
            raise folder.unwritable(str(error.strerror)) from None

    def fileno(self) -> int:
        return self._file

    def record(self, name: str, leader: Identity) -> None:
        taken = set(self._lines.values())
        line = self._lines[name] = next(line for line in range(len(taken) + 1) if line not in taken)
        self._write(line, f"{self._boot} {name} {leader.pid} {leader.started}\n")

    def forget(self, name: str) -> None:
        if name in self._lines:
            self._write(self._lines.pop(name), "\n")

    def _write(self, line: int, text: str) -> None:
        # On a full disk the marker in the child's environment has to do.
        with suppress(OSError):
            os.pwrite(self._file, text.encode(), line * _LINE)

    def close(self) -> None:
        """If we end with children still running, the next start needs the file."""
        if not self._lines:
            with suppress(OSError):
                os.unlink(self._path)
        os.close(self._file)


def abandoned(folder: DataFolder) -> dict[str, dict[str, Identity]]:
    """What the pid files of dead owners list: by owner, then by the marker's name."""
    found = {}
    with folder.locked():
        for name in os.listdir(folder.run):
            if name.endswith(_SUFFIX):
                with suppress(OSError), open(os.path.join(folder.run, name), "rb") as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    found[name.removesuffix(_SUFFIX)] = _entries(file.read())
    return found


def discard(folder: DataFolder, owner_id: str) -> None:
    # The pid file last: should we die in between, it is what leads the next start here.
    for path in (folder.fifo(owner_id), os.path.join(folder.run, owner_id + _SUFFIX)):
        with suppress(OSError):
            os.unlink(path)


def _entries(content: bytes) -> dict[str, Identity]:
    entries, this_boot = {}, kernel_boot()
    for start in range(0, len(content), _LINE):
        with suppress(ValueError):
            boot, *words, pid, started = content[start : start + _LINE].partition(b"\n")[0].decode().split()
            if boot == this_boot:
                entries[" ".join(words)] = Identity(int(pid), int(started))
    return entries
