"""The audit."""

from collections.abc import Sequence
from typing import NamedTuple

from qinglong.store.base import Reader
from qinglong.store.sql import Row


class AuditFilter(NamedTuple):
    only_changes: bool
    task_id: str | None
    subject: str | None


def _of_project(wanted: AuditFilter) -> str:
    return "project_id = ? AND is_change = 1" if wanted.only_changes else "project_id = ?"


def seq_back_from(db: Reader, project: str, wanted: AuditFilter, before: int, count: int) -> int | None:
    """The record that is `count` older than `before`, if there are that many."""
    sql = f"SELECT seq FROM audit WHERE {_of_project(wanted)} AND seq < ? ORDER BY seq DESC LIMIT 1 OFFSET ?"
    row = db.row(sql, (project, before, count - 1))
    return row[0] if row else None


def page(db: Reader, project: str, wanted: AuditFilter, before: int, oldest: int, count: int) -> Sequence[Row]:
    """Newest first. Of what a change touched it gives the start, and how many things there are in all."""
    subject, task_id = wanted.subject or "", wanted.task_id or ""
    return db.page(
        f"""SELECT project_id, seq, request_id, operation_id, project_id, subject, outcome, reasons, target,
        occurred_at_ms, result, substr(touched, 1, 1000), length(touched) - length(replace(touched, ' ', '')) - 1
        FROM audit WHERE {_of_project(wanted)} AND seq < ? AND seq >= ? AND (? = '' OR subject = ?)
        AND (? = '' OR replace(touched, ?, '') <> touched
            OR (target = ? AND (operation_id = 'run.start' OR substr(operation_id, 1, 5) = 'task.')))
        ORDER BY seq DESC LIMIT ?""",
        (project, before, oldest, subject, subject, task_id, f" task:{task_id} ", task_id, count),
        13,
    )
