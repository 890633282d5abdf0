"""The children that ran for a secret's items."""

from collections.abc import Sequence

from qinglong.store.base import Reader
from qinglong.store.sql import Row, marks


def tasks_fanning_out(db: Reader, project: str, secret: str, count: int) -> list[str]:
    """Those that ran last come first. A definition is stored in one spelling, so its text can be searched."""
    sql = """SELECT id FROM tasks WHERE project_id = ? AND deleted = 0 AND last_run_seq IS NOT NULL AND (
            SELECT replace(definition, ?, '') <> definition FROM revisions
            WHERE revisions.project_id = tasks.project_id AND task_id = tasks.id AND revisions.revision = tasks.revision
        ) ORDER BY last_run_seq DESC LIMIT ?"""
    return [task_id for (task_id,) in db.rows(sql, (project, f'"for_each":{{"secret":"{secret}"', count))]


def ended_children(db: Reader, run_seq: int, step_keys: Sequence[str]) -> Sequence[Row]:
    """Key, status, start and end of those that really ran. A child that a retry took over has no attempt."""
    sql = f"""SELECT step_key, status, started_at_ms, finished_at_ms FROM steps
        WHERE run_seq = ? AND step_key IN ({marks(len(step_keys))})
        AND attempt_count > 0 AND status IN ('succeeded', 'failed', 'timed_out')"""
    return db.rows(sql, (run_seq, *step_keys))
