"""The audit record: the one thing that a reader may write."""

import os
from typing import NamedTuple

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


def new_id() -> str:
    """For requests, runs, owners and credentials. Random, so that a short prefix tells one from the rest."""
    return os.urandom(8).hex()
