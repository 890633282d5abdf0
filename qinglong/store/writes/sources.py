"""Sources of tasks, and the tasks and secrets that each has brought."""

from qinglong.store.base import Transaction
from qinglong.store.reads.sources import SourceRow, SourceSecret, SourceTask


def put_source(tx: Transaction, project: str, name: str, row: SourceRow) -> None:
    sql = """INSERT INTO sources (project_id, name, revision, origin, settings, key_id, sealed_salt)
        VALUES (?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT (project_id, name) DO UPDATE SET revision = excluded.revision, origin = excluded.origin,
        settings = excluded.settings, key_id = excluded.key_id, sealed_salt = excluded.sealed_salt"""
    tx.execute(sql, (project, name, *row))


def put_task(tx: Transaction, project: str, source: str, task_id: str, task: SourceTask) -> None:
    sql = """INSERT INTO source_tasks (project_id, source, task_id, position, marks, definition, text_digest,
        off_since_ms) VALUES (?, ?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT (project_id, source, task_id) DO UPDATE SET position = excluded.position, marks = excluded.marks,
        definition = excluded.definition, text_digest = excluded.text_digest, off_since_ms = excluded.off_since_ms"""
    tx.execute(sql, (project, source, task_id, *task))


def overlook_change(tx: Transaction, project: str, source: str, task_id: str, earlier_change_ms: int | None) -> None:
    """After a change that is no reason for `import --enable` to leave the task off."""
    sql = """UPDATE source_tasks SET off_since_ms = (SELECT updated_at_ms FROM tasks WHERE project_id = ? AND id = ?)
        WHERE project_id = ? AND source = ? AND task_id = ? AND off_since_ms = ?"""
    tx.execute(sql, (project, task_id, project, source, task_id, earlier_change_ms))


def leave_off(tx: Transaction, project: str, source: str, task_id: str) -> None:
    """That source is not to turn the task on."""
    sql = "UPDATE source_tasks SET off_since_ms = 0 WHERE project_id = ? AND source = ? AND task_id = ?"
    tx.execute(sql, (project, source, task_id))


def delete_task(tx: Transaction, project: str, source: str, task_id: str) -> None:
    sql = "DELETE FROM source_tasks WHERE project_id = ? AND source = ? AND task_id = ?"
    tx.execute(sql, (project, source, task_id))


def put_secret(tx: Transaction, project: str, source: str, name: str, secret: SourceSecret) -> None:
    sql = """INSERT INTO source_secrets (project_id, source, name, digest, is_granted) VALUES (?, ?, ?, ?, ?)
        ON CONFLICT (project_id, source, name) DO UPDATE SET digest = excluded.digest,
        is_granted = excluded.is_granted"""
    tx.execute(sql, (project, source, name, secret.digest, int(secret.is_granted)))
