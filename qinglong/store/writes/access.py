"""Projects and credentials."""

from qinglong.model.units import DAY
from qinglong.store.base import Transaction


def create_project(tx: Transaction, project: str) -> bool:
    sql = "INSERT INTO projects (id, status, created_at_ms) VALUES (?, 'active', ?) ON CONFLICT DO NOTHING"
    return bool(tx.execute(sql, (project, tx.now())))


def archive_project(tx: Transaction, project: str) -> bool:
    return bool(tx.execute("UPDATE projects SET status = 'archived' WHERE id = ? AND status = 'active'", (project,)))


def lock_project(tx: Transaction, project: str) -> None:
    """Orders the changes that look at several of a project's tasks or secrets. Taken before any task's lock."""
    tx.lock("SELECT 1 FROM projects WHERE id = ?", (project,))


def insert_credential(
    tx: Transaction, credential_id: str, project: str, name: str, role: str, key_id: str, digest: str, ends: int | None
) -> bool:
    sql = """INSERT INTO credentials (id, project_id, name, role, key_id, digest, created_at_ms, expires_at_ms)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"""
    return bool(tx.execute(sql, (credential_id, project, name, role, key_id, digest, tx.now(), ends)))


def revoke_credential(tx: Transaction, project: str, name: str) -> bool:
    sql = "UPDATE credentials SET revoked_at_ms = ? WHERE project_id = ? AND name = ? AND revoked_at_ms IS NULL"
    return bool(tx.execute(sql, (tx.now(), project, name)))


def was_revoked(tx: Transaction, project: str, name: str) -> bool:
    return bool(tx.row("SELECT 1 FROM credentials WHERE project_id = ? AND name = ? LIMIT 1", (project, name)))


def delete_credentials_ended_before(tx: Transaction, moment: int) -> None:
    """Only those that lived a day at most.

    A wrong clock must not cost anyone a token that still stands, and a restore must still learn what was revoked.
    """
    tx.execute("DELETE FROM credentials WHERE expires_at_ms < ? AND expires_at_ms - created_at_ms <= ?", (moment, DAY))
