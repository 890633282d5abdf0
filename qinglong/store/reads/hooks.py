"""Tasks that have a webhook."""

from typing import NamedTuple

from qinglong.store.base import Reader


class Hook(NamedTuple):
    secret_name: str
    project_status: str


def find(db: Reader, project: str, task_id: str) -> Hook | None:
    row = db.row(
        """SELECT webhook, status FROM tasks JOIN projects ON projects.id = project_id
        WHERE project_id = ? AND tasks.id = ? AND webhook || '' IS NOT NULL""",
        (project, task_id),
    )
    return Hook(*row) if row else None


def secret_names(db: Reader, project: str) -> set[str]:
    rows = db.rows("SELECT DISTINCT webhook FROM tasks WHERE project_id = ? AND webhook IS NOT NULL", (project,))
    return {name for (name,) in rows}


def bytes_of_active_runs(db: Reader, project: str, task_id: str) -> int:
    """Of a run that has not ended, only its payload and its outputs are counted yet."""
    sql = "SELECT coalesce(sum(bytes), 0) FROM runs WHERE project_id = ? AND task_id = ? AND finished_at_ms IS NULL"
    return int(db.rows(sql, (project, task_id))[0][0])
