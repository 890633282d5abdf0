"""Tasks and their revisions."""

from collections.abc import Sequence
from typing import NamedTuple

from qinglong.model.errors import NotFoundError, StoreError
from qinglong.model.shapes import Json
from qinglong.store.base import Reader
from qinglong.store.records import record
from qinglong.store.sql import among


class TaskRow(NamedTuple):
    revision: int
    deleted: int
    enabled: int
    file_enabled: int | None
    source: str | None
    schedule: str | None
    timezone: str | None
    next_at_ms: int | None
    planned_at_ms: int | None
    schedule_error: str | None
    boot: str | None
    last_run_seq: int | None
    last_success_seq: int | None
    last_failure_seq: int | None
    alert_state: str | None
    recent: str

    @property
    def is_failing(self) -> bool:
        return (self.last_failure_seq or 0) > (self.last_success_seq or 0)


_TASK_ROW = f"SELECT {', '.join(TaskRow._fields)} FROM tasks WHERE project_id = ? AND id = ?"


def task_not_found() -> NotFoundError:
    return NotFoundError("There is no such task in this project.", "task_not_found")


def find(db: Reader, project: str, task_id: str) -> TaskRow | None:
    """A deleted task keeps its row, for its history's sake."""
    row = db.row(_TASK_ROW, (project, task_id))
    return record(TaskRow, row) if row else None


def require(db: Reader, project: str, task_id: str) -> TaskRow:
    task = find(db, project, task_id)
    if task is None or task.deleted:
        raise task_not_found()
    return task


def names(db: Reader, project: str, task_ids: Sequence[str]) -> dict[str, str]:
    """Of those that have a name besides their id."""
    listed, values = among(task_ids)
    sql = f"SELECT id, name FROM tasks WHERE project_id = ? AND id {listed} AND name <> id"
    return {row[0]: row[1] for row in db.rows(sql, (project, *values))}


def ids(db: Reader, project: str) -> list[str]:
    return [
        row[0] for row in db.rows("SELECT id FROM tasks WHERE project_id = ? AND deleted = 0 ORDER BY id", (project,))
    ]


def earliest_firing(db: Reader) -> int | None:
    """The next slot of any task in any project. It lies in the past only while nothing handles it."""
    row = db.row(
        """SELECT next_at_ms FROM tasks WHERE next_at_ms IS NOT NULL AND schedule_error IS NULL
        ORDER BY next_at_ms LIMIT 1"""
    )
    return row[0] if row else None


def definition_text(db: Reader, project: str, task_id: str, revision: int) -> str:
    sql = "SELECT definition FROM revisions WHERE project_id = ? AND task_id = ? AND revision = ?"
    row = db.row(sql, (project, task_id, revision))
    if row is None:
        raise StoreError(f"Revision {revision} of task {task_id} is missing from the store.", "store_damaged")
    return str(row[0])


def current_definition(db: Reader, project: str, task_id: str) -> tuple[int, Json]:
    """The revision, and the definition as a user would write it now."""
    # An MCP server never reads a definition, and so is spared this module.
    from qinglong.model.task import load_definition

    task = require(db, project, task_id)
    definition = load_definition(definition_text(db, project, task_id, task.revision))
    return task.revision, definition if task.enabled else {"enabled": False, **definition}


def changed_keys(db: Reader, project: str, task_id: str, after: int, until: int) -> list[str]:
    rows = db.rows(
        """SELECT changed_keys FROM revisions WHERE project_id = ? AND task_id = ? AND revision > ? AND revision <= ?
        ORDER BY revision DESC LIMIT 16""",
        (project, task_id, after, until),
    )
    return list(dict.fromkeys(key for (keys,) in rows for key in keys.split()))


def named_secrets(db: Reader, project: str, task_id: str, revision: int) -> list[str]:
    sql = "SELECT secret_names FROM revisions WHERE project_id = ? AND task_id = ? AND revision = ?"
    return [name for (names,) in db.rows(sql, (project, task_id, revision)) for name in names.split()]
