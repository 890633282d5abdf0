"""Logs as files: a head, and once that is full, a tail."""

import os
from collections.abc import Iterable
from contextlib import suppress

from qinglong.model.errors import StoreError
from qinglong.store.folder import DataFolder, private
from qinglong.store.logs.base import Logs, LogSlice, span

# A tail file begins with the offset of its first byte.
TAIL_HEADER = 8
_BLOCK = 4096


class LogFiles(Logs):
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def head_path(self, attempt_id: str) -> str:
        return f"{self.folder}/{attempt_id}.log"

    def tail_path(self, attempt_id: str) -> str:
        return f"{self.folder}/{attempt_id}.tail"

    def read(self, attempt_id: str, offset: int, length: int) -> LogSlice:
        opened: list[int] = []
        try:
            # The tail first: once it exists, the head has stopped growing.
            tail = _open(self.tail_path(attempt_id), opened)
            head = _open(self.head_path(attempt_id), opened)
            head_end = tail_start = total = 0 if head is None else os.fstat(head).st_size
            if tail is not None and (tail_bytes := os.fstat(tail).st_size - TAIL_HEADER) >= 0:
                tail_start = max(head_end, int.from_bytes(os.pread(tail, TAIL_HEADER, 0)))
                total = tail_start + tail_bytes
            start, end = span(offset, length, head_end, tail_start, total)
            content = (
                os.pread(head, min(end, head_end) - start, start) if head is not None and start < head_end else b""
            )
            if tail is not None and end > tail_start:
                first = max(start, tail_start)
                content += os.pread(tail, end - first, TAIL_HEADER + first - tail_start)
            return LogSlice(start, content, total, head_end, tail_start - head_end)
        except OSError as error:
            raise StoreError(f"Cannot read the log {error.filename or attempt_id}: {error.strerror}.") from None
        finally:
            for descriptor in opened:
                os.close(descriptor)

    def size(self, attempt_id: str) -> int:
        size = 0
        for path in (self.head_path(attempt_id), self.tail_path(attempt_id)):
            with suppress(OSError):
                size += (os.stat(path).st_size // _BLOCK + 1) * _BLOCK
        return size

    def shorten(self, attempt_id: str, keep: int) -> int:
        try:
            head, tail = self.read(attempt_id, 0, keep), self.read(attempt_id, -keep, keep)
            # Removed first: on a full disk that makes the room, and a reader keeps the files that it has open.
            self.retire([attempt_id])
            for path, content in (
                (self.tail_path(attempt_id), tail.start.to_bytes(TAIL_HEADER) + tail.content),
                (self.head_path(attempt_id), b"" if head.start else head.content[: tail.start]),
            ):
                with open(path, "wb", opener=private) as file:
                    file.write(content)
                DataFolder(os.path.dirname(self.folder)).give_to_owner(path)
        except (OSError, StoreError):
            return super().shorten(attempt_id, keep)
        return self.size(attempt_id)

    def retire(self, attempt_ids: Iterable[str]) -> None:
        for attempt_id in attempt_ids:
            for path in (self.head_path(attempt_id), self.tail_path(attempt_id), self.tail_path(attempt_id) + ".new"):
                with suppress(OSError):
                    os.unlink(path)


def _open(path: str, opened: list[int]) -> int | None:
    try:
        opened.append(os.open(path, os.O_RDONLY))
    except FileNotFoundError:
        return None
    return opened[-1]
