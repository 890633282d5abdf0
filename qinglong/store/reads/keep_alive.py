"""The tasks that have keep_alive."""

from typing import NamedTuple

from qinglong.store.base import Reader
from qinglong.store.records import record


class KeptTask(NamedTuple):
    project_id: str
    task_id: str
    #: How often in a row it has ended. Zero once it has run steadily.
    restarts: int
    #: Whether its run waits for an executor.
    is_queued: int


def restarts(db: Reader, project: str, task_id: str) -> int | None:
    """None for a task that has no keep_alive."""
    row = db.row("SELECT restarts FROM kept_alive WHERE project_id = ? AND task_id = ?", (project, task_id))
    return int(row[0]) if row else None


def all_tasks(db: Reader) -> list[KeptTask]:
    """Of all projects."""
    sql = """SELECT project_id, task_id, restarts, coalesce((SELECT 1 FROM queue
        WHERE queue.project_id = kept_alive.project_id AND queue.task_id = kept_alive.task_id LIMIT 1), 0)
        FROM kept_alive"""
    return [record(KeptTask, row) for row in db.rows(sql)]


def task_count(db: Reader, project: str) -> int:
    return int(db.rows("SELECT count(*) FROM kept_alive WHERE project_id = ?", (project,))[0][0])
