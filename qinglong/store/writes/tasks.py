"""Tasks and their revisions."""

from typing import Any

from qinglong.store.base import Reader, Transaction
from qinglong.store.changes import Changed
from qinglong.store.reads.tasks import TaskRow

#: A revision names no more than this many.
MOST_CHANGED_KEYS = 32
_NEW_ROW = TaskRow._make([None] * len(TaskRow._fields))._replace(revision=0, deleted=1, enabled=0, recent="[]")


def lock(tx: Transaction, project: str, task_id: str, wait: bool = True) -> bool:
    """A task's row is the lock for all its runs, so no two changes can start a second run or miss a join."""
    return tx.lock("SELECT 1 FROM tasks WHERE project_id = ? AND id = ?", (project, task_id), wait)


def insert(tx: Transaction, project: str, task_id: str) -> TaskRow:
    """A task begins as a deleted one with no revision."""
    sql = """INSERT INTO tasks (project_id, id, revision, name, kind, updated_at_ms, deleted)
        VALUES (?, ?, 0, '', '', 0, 1)"""
    tx.execute(sql, (project, task_id))
    return _NEW_ROW


def set_source(tx: Transaction, project: str, task_id: str, source: str, file_enabled: bool) -> None:
    """Note the file that now holds its definition. Applying the same file again writes nothing."""
    tx.execute(
        """UPDATE tasks SET source = ?, file_enabled = ?, edited = 0 WHERE project_id = ? AND id = ?
        AND NOT (coalesce(source, '') = ? AND coalesce(file_enabled, -1) = ? AND edited = 0)""",
        (source, int(file_enabled), project, task_id, source, int(file_enabled)),
    )


def update(tx: Transaction, project: str, task_id: str, add: dict[str, int] | None = None, **columns: Any) -> None:
    """Set `columns`, and increase those in `add`."""
    add = add or {}
    assignments = [*(f"{name} = ?" for name in columns), *(f"{name} = {name} + ?" for name in add)]
    sql = f"UPDATE tasks SET {', '.join(assignments)} WHERE project_id = ? AND id = ?"
    tx.execute(sql, (*columns.values(), *add.values(), project, task_id))
    tx.note_change(project, Changed.TASKS)


def insert_revision(
    tx: Transaction, project: str, task_id: str, revision: int, changed: list[str], secrets: list[str], definition: str
) -> None:
    tx.insert(
        "revisions (project_id, task_id, revision, created_at_ms, changed_keys, secret_names, definition)",
        [(project, task_id, revision, tx.now(), " ".join(changed), " ".join(secrets), definition)],
    )


def count(db: Reader) -> int:
    return int(db.rows("SELECT count(*) FROM tasks WHERE deleted = 0")[0][0])


def ids_to_enable(db: Reader, project: str) -> list[str]:
    sql = "SELECT id FROM tasks WHERE project_id = ? AND deleted = 0 AND enabled = 0 AND stays_off = 0 ORDER BY id"
    return [task_id for (task_id,) in db.rows(sql, (project,))]
