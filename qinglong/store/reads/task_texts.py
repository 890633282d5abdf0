"""Tasks as they were typed."""

from qinglong.store.base import Reader


def text(db: Reader, project: str, task_id: str) -> str:
    """Empty if the task was never stored as text. Its definition may have changed since."""
    row = db.row("SELECT toml FROM task_texts WHERE project_id = ? AND task_id = ?", (project, task_id))
    return str(row[0]) if row else ""
