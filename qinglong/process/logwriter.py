"""Write one child's log within its cap: the start goes straight to disk, the end is kept in memory."""

import os
from contextlib import suppress
from time import monotonic

from qinglong.model.limits import KIB
from qinglong.store.folder import LOG_FLOOR, DataFolder, private
from qinglong.store.logs.files import TAIL_HEADER, LogFiles
from qinglong.store.wakeups import GROWTH

_TAIL_BYTES = 256 * KIB
_TAIL_BYTES_ON_A_FULL_DISK = 16 * KIB
_CHECK_SPACE_EVERY = 256 * KIB
# However much a child prints past its cap, the flash takes one tail this often.
_APPEND_SECONDS, _REWRITE_SECONDS = 0.5, 5.0


class LogWriter:
    def __init__(self, folder: DataFolder, files: LogFiles, name: str, cap: int) -> None:
        self._folder = folder
        self._head_path, self._tail_path = files.head_path(name), files.tail_path(name)
        self._tail_room = min(_TAIL_BYTES, cap // 2)
        self._head_room = cap - self._tail_room
        # Created by the first output: a silent child costs no file.
        self._head: int | None = None
        self._next_space_check = 0
        self._tail = bytearray()
        # The offsets between which the tail file runs.
        self._saved: tuple[int, int] | None = None
        self.total = 0
        #: When `save_tail` is next worth calling.
        self.save_at: float | None = None

    @property
    def saved_total(self) -> int:
        """The offset up to which the files are current."""
        return self._saved[1] if self._saved else min(self.total, self._head_room)

    def descriptors(self) -> list[int]:
        return [] if self._head is None else [self._head]

    def write(self, data: bytes) -> None:
        if not data:
            return
        written = self._write_head(data) if self.total < self._head_room else 0
        self.total += len(data)
        if written < len(data):
            self._tail += memoryview(data)[written:]
            del self._tail[: -self._tail_room]
            if self.save_at is None:
                self.save_at = monotonic() + (
                    _APPEND_SECONDS if not self._saved or self._can_append() else _REWRITE_SECONDS
                )

    def _write_head(self, data: bytes) -> int:
        wanted, written = memoryview(data)[: self._head_room - self.total], 0
        with suppress(OSError):
            if self._has_space():
                if self._head is None:
                    self._head = private(self._head_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
                    self._folder.give_to_owner(self._head_path)
                written = os.write(self._head, wanted)
        if written < len(wanted):
            self._head_room = 0
            self._tail_room = min(self._tail_room, _TAIL_BYTES_ON_A_FULL_DISK)
        return written

    def _has_space(self) -> bool:
        if self.total < self._next_space_check:
            return True
        if self.total:
            # Older logs must make room for this one while it grows.
            self._folder.wake(GROWTH)
        self._next_space_check = self.total + _CHECK_SPACE_EVERY
        return self._folder.free_bytes() >= LOG_FLOOR

    def _can_append(self) -> bool:
        return self._saved is not None and self.total - self._saved[0] <= self._tail_room

    def save_tail(self, is_final: bool = False) -> None:
        self.save_at = None
        if not self._tail:
            return
        saved, start = self._saved, self.total - len(self._tail)
        try:
            if saved and self._can_append() and (not is_final or saved[0] == start):
                if saved[1] < self.total:
                    with open(self._tail_path, "ab") as file:
                        file.write(self._tail[saved[1] - self.total :])
                self._saved = saved[0], self.total
                return
            # Half of the room stays free for appends, or each line of a slow daemon would rewrite the whole tail.
            if saved and not is_final and self.total - saved[1] <= self._tail_room // 2:
                start = max(start, self.total - self._tail_room // 2)
            with open(f"{self._tail_path}.new", "wb", opener=private) as file:
                file.write(start.to_bytes(TAIL_HEADER))
                file.write(memoryview(self._tail)[len(self._tail) - (self.total - start) :])
            self._folder.give_to_owner(f"{self._tail_path}.new")
            os.replace(f"{self._tail_path}.new", self._tail_path)
            self._saved = start, self.total
        except OSError:
            self._saved = None
            self._note_loss()

    def _note_loss(self) -> None:
        """With no room for the tail, at least say how much is missing."""
        with suppress(OSError):
            os.unlink(f"{self._tail_path}.new")
        with suppress(OSError), open(self._tail_path, "wb", opener=private) as file:
            file.write(self.total.to_bytes(TAIL_HEADER))

    def close(self) -> None:
        self.save_tail(is_final=True)
        if self._head is not None:
            os.close(self._head)
