"""Where each task's definition came from, and how tasks bear on each other."""

from collections.abc import Sequence
from typing import NamedTuple

from qinglong.store.base import Reader
from qinglong.store.sql import Row


class TaskOrigin(NamedTuple):
    #: The file that last stored it, if one did.
    source: str | None
    #: Whether its definition was stored over HTTP since then.
    edited: bool
    revision: int


def origins(db: Reader, project: str) -> dict[str, TaskOrigin]:
    sql = "SELECT id, source, edited, revision FROM tasks WHERE project_id = ? AND deleted = 0 ORDER BY id"
    return {
        task_id: TaskOrigin(source=source, edited=bool(edited), revision=revision)
        for task_id, source, edited, revision in db.rows(sql, (project,))
    }


def etag(db: Reader, project: str, task_id: str) -> str | None:
    """The revision, and once the task has been enabled or disabled, how often: "3", then "3.1"."""
    sql = "SELECT revision, switches FROM tasks WHERE project_id = ? AND id = ? AND deleted = 0"
    if (row := db.row(sql, (project, task_id))) is None:
        return None
    revision, switches = row
    return f'"{revision}.{switches}"' if switches else f'"{revision}"'


def calls(db: Reader, project: str) -> dict[str, list[str]]:
    """For each task that calls others, their ids."""
    rows = db.rows("SELECT id, calls FROM tasks WHERE project_id = ? AND calls IS NOT NULL", (project,))
    return {task_id: called.split() for task_id, called in rows}


def all_current(db: Reader) -> Sequence[Row]:
    """Project, id and revision of each task of the store."""
    return db.rows("SELECT project_id, id, revision FROM tasks WHERE deleted = 0 ORDER BY project_id, id")


def with_own_folders(db: Reader) -> Sequence[Row]:
    """Like `all_current`, for the tasks whose sandbox may write to a folder that the owner named."""
    return db.rows("SELECT project_id, id, revision FROM tasks WHERE own_folders = 1 ORDER BY project_id, id")
