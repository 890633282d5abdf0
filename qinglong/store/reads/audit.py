"""The audit."""

from collections.abc import Sequence
from typing import NamedTuple

from qinglong.store.base import Reader
from qinglong.store.sql import Params, Row


class AuditFilter(NamedTuple):
    only_changes: bool
    task_id: str | None
    subject: str | None


def _newest(wanted: AuditFilter, condition: str, params: Params, count: int) -> tuple[str, Params]:
    """Selects `found_seq` of the newest that meet the condition. Changes and other records each have an index."""
    selects = [
        f"""SELECT * FROM (SELECT seq AS found_seq FROM audit WHERE is_change = {is_change} AND {condition}
        ORDER BY seq DESC LIMIT ?) AS part"""
        for is_change in ((1,) if wanted.only_changes else (1, 0))
    ]
    return f"{' UNION ALL '.join(selects)} ORDER BY found_seq DESC", [*params, count] * len(selects)


def seq_back_from(db: Reader, project: str, wanted: AuditFilter, before: int, count: int) -> int | None:
    """The record that is `count` older than `before`, if there are that many."""
    newest, params = _newest(wanted, "project_id = ? AND seq < ?", (project, before), count)
    row = db.row(f"{newest} LIMIT 1 OFFSET ?", (*params, count - 1))
    return row[0] if row else None


def page(db: Reader, project: str, wanted: AuditFilter, before: int, oldest: int, count: int) -> Sequence[Row]:
    """Newest first. Of what a change touched it gives the start, and how many things there are in all."""
    subject, task_id = wanted.subject or "", wanted.task_id or ""
    condition = """project_id = ? AND seq < ? AND seq >= ? AND (? = '' OR subject = ?)
        AND (? = '' OR replace(touched, ?, '') <> touched
            OR (target = ? AND (operation_id IN ('run.start', 'webhook.call')
                OR substr(operation_id, 1, 5) = 'task.')))"""
    values = (project, before, oldest, subject, subject, task_id, f" task:{task_id} ", task_id)
    newest, params = _newest(wanted, condition, values, count)
    return db.page(
        f"""SELECT project_id, seq, request_id, operation_id, project_id, subject, outcome, reasons, target,
        occurred_at_ms, result, substr(touched, 1, 1000), length(touched) - length(replace(touched, ' ', '')) - 1
        FROM ({newest} LIMIT ?) AS found CROSS JOIN audit WHERE seq = found_seq ORDER BY found_seq DESC""",
        (*params, count),
        13,
    )
