"""The audit record: the one thing that a reader may write."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from qinglong.store.sql import Params, insert_statement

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


def new_id() -> str:
    """For requests, runs, owners and credentials. Random, so that a short prefix tells one from the rest."""
    return os.urandom(8).hex()
