"""Runs, one at a time, and those that have not ended."""

from typing import NamedTuple

from qinglong.model.errors import NotFoundError, StoreError
from qinglong.store.base import Reader
from qinglong.store.reads.tasks import TaskRow
from qinglong.store.records import record

# The project is compared as an expression. Otherwise a planner with no statistics yet may pick an index that starts
# with the project, and not the one on id.
THIS_RUN = "id = ? AND project_id || '' = ?"


class RunRow(NamedTuple):
    seq: int
    id: str
    project_id: str
    task_id: str
    revision: int
    status: str
    held: int
    cancel_requested: str | None
    owner_id: str | None
    created_at_ms: int
    finished_at_ms: int | None
    retry_of: str | None
    retried_by: str | None
    stuck_at_ms: int | None


_RUN_ROW = f"SELECT {', '.join(RunRow._fields)} FROM runs"


def run_not_found() -> NotFoundError:
    return NotFoundError("There is no such run in this project.", "run_not_found")


def require(db: Reader, project: str, run_id: str) -> RunRow:
    """Another project's run is no run."""
    row = db.row(f"{_RUN_ROW} WHERE {THIS_RUN}", (run_id, project))
    if row is None:
        raise run_not_found()
    run = record(RunRow, row)
    if (run.id, run.project_id) != (run_id, project):
        raise StoreError("The store returned a foreign run.", "store_damaged")
    return run


def at(db: Reader, seq: int | None) -> RunRow | None:
    row = db.row(f"{_RUN_ROW} WHERE seq = ?", (seq,)) if seq is not None else None
    return record(RunRow, row) if row else None


def latest(db: Reader, project: str, task_id: str, task: TaskRow) -> RunRow | None:
    """By insertion. Retention may have taken a last run that was cancelled, but never a last success or failure."""
    for seq in (task.last_run_seq, max(task.last_success_seq or 0, task.last_failure_seq or 0)):
        if (run := at(db, seq)) and (run.project_id, run.task_id) == (project, task_id):
            return run
    return None


def inputs(db: Reader, seq: int) -> str | None:
    row = db.row("SELECT inputs FROM runs WHERE seq = ?", (seq,))
    return row[0] if row else None


def ids_with_prefix(db: Reader, project: str, prefix: str) -> list[str]:
    """Up to two: enough to tell a unique prefix from an ambiguous one."""
    sql = "SELECT id FROM runs WHERE id >= ? AND id < ? AND project_id || '' = ? ORDER BY id LIMIT 2"
    return [run_id for (run_id,) in db.rows(sql, (prefix, prefix + "\x7f", project))]


def active(db: Reader, project: str, task_id: str, count: int) -> list[RunRow]:
    """A task's unfinished runs, in the order of their turns."""
    sql = f"{_RUN_ROW} WHERE project_id = ? AND task_id = ? AND finished_at_ms IS NULL ORDER BY seq LIMIT ?"
    return [record(RunRow, row) for row in db.rows(sql, (project, task_id, count))]


def active_counts(db: Reader, project: str) -> dict[str, int]:
    # As an expression, the status cannot draw the planner to the indexes of ended runs.
    sql = "SELECT status || '', count(*) FROM runs WHERE project_id = ? AND finished_at_ms IS NULL GROUP BY 1"
    return {row[0]: row[1] for row in db.rows(sql, (project,))}


def active_task_ids(db: Reader, project: str) -> set[str]:
    sql = "SELECT DISTINCT task_id || '' FROM runs WHERE project_id = ? AND finished_at_ms IS NULL"
    return {task_id for (task_id,) in db.rows(sql, (project,))}


def stuck(db: Reader, project: str) -> list[RunRow]:
    sql = f"""{_RUN_ROW} WHERE project_id = ? AND finished_at_ms IS NULL AND stuck_at_ms IS NOT NULL
        ORDER BY task_id, seq"""
    return [record(RunRow, row) for row in db.rows(sql, (project,))]
