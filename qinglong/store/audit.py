"""The audit record: the one thing that a reader may write."""

import os
from _thread import RLock
from collections.abc import Callable, Sequence
from typing import NamedTuple

from qinglong.model.errors import StoreError
from qinglong.store.base import Params, insert_statement

AUDIT_TABLE = "audit (project_id, request_id, operation_id, subject, outcome, reasons, target, occurred_at_ms)"
OUTCOMES = ("allowed", "denied", "authentication_rejected")


class AuditRecord(NamedTuple):
    project_id: str
    request_id: str
    operation_id: str
    subject: str | None
    outcome: str
    #: Codes, joined by spaces.
    reasons: str
    target: str | None
    occurred_at_ms: int


def insert_audit(records: Sequence[AuditRecord]) -> tuple[str, Params]:
    sql = insert_statement(AUDIT_TABLE, len(AuditRecord._fields), len(records))
    return sql, [value for record in records for value in record]


class _Pending:
    __slots__ = ("failure", "record", "tried")

    def __init__(self, record: AuditRecord) -> None:
        self.record, self.tried = record, False
        self.failure: StoreError | None = None


class AuditWriter:
    """Whoever gets the lock commits the records of all who wait for it, with one fsync."""

    def __init__(self, write: Callable[[Sequence[AuditRecord]], None], lock: RLock) -> None:
        self._write, self._lock = write, lock
        self._unwritten: list[_Pending] = []

    def append(self, record: AuditRecord) -> None:
        mine = _Pending(record)
        self._unwritten.append(mine)
        with self._lock:
            if not mine.tried:
                batch = self._unwritten[:]
                del self._unwritten[: len(batch)]
                self._commit(batch)
        if mine.failure:
            raise mine.failure

    def _commit(self, batch: list[_Pending]) -> None:
        failure: StoreError | None = StoreError("The audit record was not written.")
        try:
            self._write([pending.record for pending in batch])
            failure = None
        except StoreError as error:
            failure = error
        finally:
            for pending in batch:
                pending.tried, pending.failure = True, failure


def new_id() -> str:
    """For requests, runs, owners and credentials. Random, so that a short prefix tells one from the rest."""
    return os.urandom(8).hex()
