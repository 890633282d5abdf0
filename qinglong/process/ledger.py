"""Which process leads each running attempt, for whoever comes after a crash.

It is never synced: the page cache outlives a killed service, and no process outlives a power cut.
"""

import fcntl
import os
from contextlib import suppress

from qinglong.process.processes import Identity, Marker, kernel_boot
from qinglong.store.folder import DataFolder

_LINE = 256
_SUFFIX = ".jobs"


class Ledger:
    def __init__(self, folder: DataFolder, owner_id: str) -> None:
        self._path = os.path.join(folder.run, owner_id + _SUFFIX)
        self._boot = kernel_boot()
        self._lines: dict[Marker, int] = {}
        try:
            # Under the folder's lock, so that nobody finds it before it is locked and takes its owner for dead.
            with folder.locked():
                self._file = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
                fcntl.flock(self._file, fcntl.LOCK_EX)
            folder.give_to_owner(self._path)
        except OSError as error:
            raise folder.unwritable(str(error.strerror)) from None

    def record(self, marker: Marker, leader: Identity) -> None:
        taken = set(self._lines.values())
        line = self._lines[marker] = next(line for line in range(len(taken) + 1) if line not in taken)
        self._write(line, " ".join(map(str, (self._boot, *marker, *leader))) + "\n")

    def forget(self, marker: Marker) -> None:
        if marker in self._lines:
            self._write(self._lines.pop(marker), "\n")

    def _write(self, line: int, text: str) -> None:
        # On a full disk the marker in the job's environment has to do.
        with suppress(OSError):
            os.pwrite(self._file, text.encode(), line * _LINE)

    def close(self) -> None:
        """If we end with jobs still running, the next start needs the file."""
        if not self._lines:
            with suppress(OSError):
                os.unlink(self._path)
        os.close(self._file)


def abandoned(folder: DataFolder) -> dict[str, dict[Marker, Identity]]:
    """The ledgers in this folder whose owners are dead, by owner."""
    found = {}
    with folder.locked():
        for name in os.listdir(folder.run):
            if name.endswith(_SUFFIX):
                with suppress(OSError), open(os.path.join(folder.run, name), "rb") as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    found[name.removesuffix(_SUFFIX)] = _entries(file.read())
    return found


def discard(folder: DataFolder, owner_id: str) -> None:
    # The ledger last: should we die in between, it is what leads the next start here.
    for path in (folder.fifo(owner_id), os.path.join(folder.run, owner_id + _SUFFIX)):
        with suppress(OSError):
            os.unlink(path)


def _entries(content: bytes) -> dict[Marker, Identity]:
    entries, this_boot = {}, kernel_boot()
    for start in range(0, len(content), _LINE):
        with suppress(ValueError):
            boot, run_id, step, attempt, pid, started = (
                content[start : start + _LINE].partition(b"\n")[0].decode().split()
            )
            if boot == this_boot:
                entries[Marker(run_id, step, int(attempt))] = Identity(int(pid), int(started))
    return entries
