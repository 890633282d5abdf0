"""Logs, read by offset.

Offsets count the bytes that the job printed. A log that passed its cap keeps a head and a tail with a
gap between them; a read that starts in the gap gets the start of the tail.
"""

from collections.abc import Iterable
from typing import NamedTuple


class LogSlice(NamedTuple):
    start: int
    content: bytes
    total: int
    #: Where the gap is, and its size (0 if there is none).
    omitted_at: int
    omitted: int


class Logs:
    #: Whether a job's log must be copied from the node's own files before others can read it.
    ships = False

    def read(self, attempt_id: str, offset: int, length: int) -> LogSlice:
        """A negative `offset` counts back from the end. Never reads across the gap."""
        raise NotImplementedError

    def size(self, attempt_id: str) -> int:
        """The room that the log takes."""
        raise NotImplementedError

    def retire(self, attempt_ids: Iterable[str]) -> None:
        raise NotImplementedError

    def shorten(self, attempt_id: str, keep: int) -> int:
        """Cut an ended log down to `keep` bytes at each end. Returns the room that it now takes: 0 if it is gone."""
        self.retire([attempt_id])
        return 0

    def ship(self, files: "Logs", attempt_id: str, ended: bool) -> None:
        """Copy what is new in `files`. Safe to repeat; once `ended`, all of it, and the files are removed."""


def span(offset: int, length: int, head_end: int, tail_start: int, total: int) -> tuple[int, int]:
    """The kept bytes that a read gets."""
    gap = tail_start > head_end
    # Counting back from the end stops where the tail starts.
    earliest = tail_start if gap and total > tail_start else 0
    start = min(offset, total) if offset >= 0 else max(total + offset, earliest)
    if gap and start < head_end:
        return start, min(start + length, head_end)
    if gap:
        start = max(start, tail_start)
    return start, min(start + length, total)
