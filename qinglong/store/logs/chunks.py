"""Logs as chunks in the database, where every node can read them.

A chunk never crosses a multiple of CHUNK, and the last is rewritten as it grows, so their number follows a log's size
and not how often it was shipped. A log with a gap has one more row, which holds where the gap begins and ends.
"""

import struct
from collections.abc import Iterable

from qinglong.model.errors import StoreError
from qinglong.model.limits import KIB
from qinglong.store.base import Reader, Store, Transaction
from qinglong.store.changes import Changed
from qinglong.store.logs.base import Logs, LogSlice, span

CHUNK = 16 * KIB
_CHUNKS_A_COMMIT = 64
_ROW_BYTES = 160
_GAP_START, _GAP = -1, struct.Struct(">qq")

_PUT = """INSERT INTO log_chunks (attempt_id, start, content) VALUES (?, ?, ?)
    ON CONFLICT (attempt_id, start) DO UPDATE SET content = excluded.content"""
_DELETE = "DELETE FROM log_chunks WHERE attempt_id = ?"


class LogChunks(Logs):
    ships = True

    def __init__(self, store: Store) -> None:
        self._store = store

    def read(self, attempt_id: str, offset: int, length: int) -> LogSlice:
        # Between our two statements the tail may move on, or the log be retired.
        for _ in range(4):
            head_end, tail_start, total = _shape(self._store, attempt_id)
            start, end = span(offset, length, head_end, tail_start, total)
            content = self._between(attempt_id, start, end) if end > start else b""
            if len(content) == end - start:
                return LogSlice(start, content, total, head_end, tail_start - head_end)
        raise StoreError(f"Part of the log {attempt_id} is missing from the store.")

    def _between(self, attempt_id: str, start: int, end: int) -> bytes:
        sql = "SELECT start, content FROM log_chunks WHERE attempt_id = ? AND start >= ? AND start < ? ORDER BY start"
        content = bytearray()
        for first, chunk in self._store.rows(sql, (attempt_id, start - start % CHUNK, end)):
            # Where a tail has begun inside a chunk, two of them hold the same bytes.
            if first <= (reached := start + len(content)):
                content += chunk[reached - first : end - first]
        return bytes(content)

    def size(self, attempt_id: str) -> int:
        sql = "SELECT coalesce(sum(length(content) + ?), 0) FROM log_chunks WHERE attempt_id = ?"
        return int(self._store.rows(sql, (_ROW_BYTES, attempt_id))[0][0])

    def retire(self, attempt_ids: Iterable[str]) -> None:
        if retired := list(attempt_ids):
            with self._store.transaction() as tx:
                for attempt_id in retired:
                    tx.execute(_DELETE, (attempt_id,))

    def shorten(self, attempt_id: str, keep: int) -> int:
        with self._store.transaction() as tx:
            first, tail = self.read(attempt_id, 0, keep), self.read(attempt_id, -keep, keep)
            head = b"" if first.start else first.content[: tail.start]
            tx.execute(_DELETE, (attempt_id,))
            if len(head) < tail.start:
                tx.execute(_PUT, (attempt_id, _GAP_START, _GAP.pack(len(head), tail.start)))
            for start, content in ((0, head), (tail.start, tail.content)):
                while content:
                    room = CHUNK - start % CHUNK
                    tx.execute(_PUT, (attempt_id, start, content[:room]))
                    start, content = start + room, content[room:]
            return self.size(attempt_id)

    def ship(self, files: Logs, attempt_id: str, ended: bool) -> None:
        # A job may print faster than we copy, so stop at what there is now.
        offset, total = 0, files.read(attempt_id, 0, 0).total
        while offset < total:
            with self._store.transaction() as tx:
                if not _hold_running(tx, attempt_id):
                    break
                offset = _copy_some(tx, files, attempt_id, total)
                tx.note_change(_project_of(tx, attempt_id), Changed.LOGS)
        if ended:
            files.retire([attempt_id])

    def load(self, tx: Transaction, files: Logs, attempt_id: str) -> None:
        """Copy a whole log, whatever the state of its attempt."""
        offset, total = 0, files.read(attempt_id, 0, 0).total
        while offset < total:
            offset = _copy_some(tx, files, attempt_id, total)


def _hold_running(tx: Transaction, attempt_id: str) -> bool:
    """The fence: once an attempt has ended or been declared lost, its log stays as it was."""
    run_id, _, number = attempt_id.rpartition("-a")
    sql = """SELECT 1 FROM attempts WHERE run_seq = (SELECT seq FROM runs WHERE id = ?) AND number = ?
        AND finished_at_ms IS NULL"""
    return tx.lock(sql, (run_id, int(number)))


def _project_of(db: Reader, attempt_id: str) -> str:
    return str(db.rows("SELECT project_id FROM runs WHERE id = ?", (attempt_id.rpartition("-a")[0],))[0][0])


def _shape(db: Reader, attempt_id: str) -> tuple[int, int, int]:
    """Where the head ends, the tail starts and the log ends."""
    gap, end = db.rows(
        """SELECT (SELECT content FROM log_chunks WHERE attempt_id = ? AND start = ?), (SELECT start + length(content)
        FROM log_chunks WHERE attempt_id = ? AND start >= 0 ORDER BY start DESC LIMIT 1)""",
        (attempt_id, _GAP_START, attempt_id),
    )[0]
    head_end, tail_start = _GAP.unpack(gap) if gap else (end or 0, end or 0)
    return head_end, tail_start, max(tail_start, end or 0)


def _copy_some(tx: Transaction, files: Logs, attempt_id: str, total: int) -> int:
    """Carry on from where the stored log ends. Returns the offset reached."""
    head_end, tail_start, offset = _shape(tx, attempt_id)
    on_disk = files.read(attempt_id, 0, 0)
    if head_end < on_disk.omitted_at + on_disk.omitted < tail_start and on_disk.omitted:
        # The last save of a job's tail reaches further back than the ones before, so the tail is copied anew.
        tx.execute("DELETE FROM log_chunks WHERE attempt_id = ? AND start >= ?", (attempt_id, head_end))
        offset = head_end
    offset -= offset % CHUNK
    for _ in range(_CHUNKS_A_COMMIT):
        piece = files.read(attempt_id, offset, CHUNK)
        gap = (piece.omitted_at, piece.omitted_at + piece.omitted)
        if piece.omitted and piece.start >= gap[1] and gap != (head_end, tail_start):
            head_end, tail_start = gap
            tx.execute(_PUT, (attempt_id, _GAP_START, _GAP.pack(*gap)))
            sql = "DELETE FROM log_chunks WHERE attempt_id = ? AND start >= ? AND start < ?"
            tx.execute(sql, (attempt_id, head_end, tail_start - tail_start % CHUNK))
        if not (content := piece.content[: CHUNK - piece.start % CHUNK]):
            return total
        tx.execute(_PUT, (attempt_id, piece.start, content))
        offset = piece.start + len(content)
        if offset >= total:
            break
    return offset
