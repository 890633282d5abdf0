"""Sources of tasks, and the tasks and secrets that each has brought."""

from typing import NamedTuple

from qinglong.store.base import Reader


class SourceRow(NamedTuple):
    #: Grows with each merge.
    revision: int
    origin: str
    #: JSON. Each kind of source has its own.
    settings: str
    key_id: str | None
    sealed_salt: bytes | None


class SourceTask(NamedTuple):
    #: The order of arrival, which decides between tasks that have the same marks.
    position: int
    #: Digests of what recognises the task in its source, the surest first, with spaces between them.
    marks: str
    #: As the source last gave it, checked and in JSON. None if that is not known.
    definition: str | None
    #: Of what was written to the task file. Empty if there is no file.
    text_digest: str
    #: The task's time of change, for as long as it is off and only its source has changed it. Otherwise 0.
    off_since_ms: int


class SourceSecret(NamedTuple):
    #: Of the value that the source last set. Empty if it has set none.
    digest: str
    #: Whether the pattern "SOURCE:*" matches it.
    is_granted: int


def source(db: Reader, project: str, name: str) -> SourceRow | None:
    sql = "SELECT revision, origin, settings, key_id, sealed_salt FROM sources WHERE project_id = ? AND name = ?"
    row = db.row(sql, (project, name))
    return SourceRow(*row) if row else None


def tasks(db: Reader, project: str, source: str) -> dict[str, SourceTask]:
    sql = """SELECT task_id, position, marks, definition, text_digest, off_since_ms FROM source_tasks
        WHERE project_id = ? AND source = ? ORDER BY position"""
    return {task_id: SourceTask(*rest) for task_id, *rest in db.rows(sql, (project, source))}


def secrets(db: Reader, project: str, source: str) -> dict[str, SourceSecret]:
    sql = "SELECT name, digest, is_granted FROM source_secrets WHERE project_id = ? AND source = ?"
    return {name: SourceSecret(*rest) for name, *rest in db.rows(sql, (project, source))}


def granted_secrets(db: Reader, project: str, source: str) -> list[str]:
    sql = "SELECT name FROM source_secrets WHERE project_id = ? AND source = ? AND is_granted = 1 ORDER BY name"
    return [name for (name,) in db.rows(sql, (project, source))]


def under_other_keys(db: Reader, key_id: str) -> list[tuple[str, str]]:
    """Projects and names."""
    sql = "SELECT project_id, name FROM sources WHERE key_id <> ? ORDER BY project_id, name"
    return [(project, name) for project, name in db.rows(sql, (key_id,))]


def task_files(db: Reader, project: str) -> dict[str, str]:
    """By task id."""
    sql = "SELECT id, source FROM tasks WHERE project_id = ? AND deleted = 0 AND source IS NOT NULL ORDER BY id"
    return {row[0]: row[1] for row in db.rows(sql, (project,))}


def early_definitions(db: Reader, project: str, task_id: str) -> list[str]:
    """The oldest first."""
    sql = "SELECT definition FROM revisions WHERE project_id = ? AND task_id = ? ORDER BY revision LIMIT 16"
    return [definition for (definition,) in db.rows(sql, (project, task_id))]


def definition_at(db: Reader, project: str, task_id: str, revision: int) -> str | None:
    """None if that revision is no longer kept."""
    sql = "SELECT definition FROM revisions WHERE project_id = ? AND task_id = ? AND revision = ?"
    row = db.row(sql, (project, task_id, revision))
    return row[0] if row else None


def changed_at(db: Reader, project: str, task_id: str) -> int | None:
    """When the task's definition or switch last changed. None if there is no such task."""
    row = db.row("SELECT updated_at_ms FROM tasks WHERE project_id = ? AND id = ? AND deleted = 0", (project, task_id))
    return row[0] if row else None


def tasks_to_enable(db: Reader, project: str) -> set[str]:
    """Those that are off, but for the ones that were off in their source too."""
    sql = "SELECT id FROM tasks WHERE project_id = ? AND deleted = 0 AND enabled = 0 AND stays_off = 0"
    return {task_id for (task_id,) in db.rows(sql, (project,))}
