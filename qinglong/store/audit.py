"""The audit record: the one thing that a reader may write."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from qinglong.store.sql import Params, insert_statement

OUTCOMES = ("allowed", "denied", "authentication_rejected")


class AuditRecord(NamedTuple):
    project_id: str
    request_id: str
    operation_id: str
    subject: str | None
    #: Of its admission.
    outcome: str
    #: Codes, joined by spaces.
    reasons: str
    target: str | None
    occurred_at_ms: int
    #: 1 for a change that was admitted. Retention keeps these apart, so that no flood of reads or refusals evicts them.
    is_change: int = 0
    #: How the change ended: the status of its reply, or the code of its error.
    result: str | None = None
    #: As `touched_text` gives it.
    touched: str | None = None


_TABLE = f"audit ({', '.join(AuditRecord._fields)})"


def insert_audit(records: Sequence[AuditRecord]) -> tuple[str, Params]:
    sql = insert_statement(_TABLE, len(AuditRecord._fields), len(records))
    return sql, [value for record in records for value in record]


def complete_audit(project: str, request_id: str, result: str, touched: str | None) -> tuple[str, Params]:
    """Add its ending to the record of a change, which is one of the project's latest."""
    sql = """UPDATE audit SET result = ?, touched = ? WHERE seq = (SELECT seq FROM audit
        WHERE project_id = ? AND is_change = 1 AND request_id = ? ORDER BY seq DESC LIMIT 1)"""
    return sql, (result, touched, project, request_id)


def touched_text(things: Iterable[str]) -> str | None:
    """Words like "task:backup". Each has a space on both sides, so that a search finds only whole ones."""
    return f" {words} " if (words := " ".join(things)) else None


def new_id() -> str:
    """For requests, runs, owners and credentials. Random, so that a short prefix tells one from the rest."""
    return os.urandom(8).hex()
