"""Projects and credentials."""

from collections.abc import Sequence
from typing import NamedTuple

from qinglong.store.base import Reader
from qinglong.store.reads import secrets
from qinglong.store.sql import Row


class Credential(NamedTuple):
    project_id: str
    name: str
    role: str
    key_id: str
    digest: str
    expires_at_ms: int | None
    revoked_at_ms: int | None
    project_status: str


def credential(db: Reader, credential_id: str) -> Credential | None:
    row = db.row(
        """SELECT project_id, name, role, key_id, digest, expires_at_ms, revoked_at_ms, status
        FROM credentials JOIN projects ON projects.id = project_id WHERE credentials.id = ?""",
        (credential_id,),
    )
    return Credential(*row) if row else None


def tokens(db: Reader, project: str) -> Sequence[Row]:
    return db.rows(
        """SELECT name, role, created_at_ms, expires_at_ms FROM credentials
        WHERE project_id = ? AND revoked_at_ms IS NULL ORDER BY name""",
        (project,),
    )


def projects(db: Reader) -> Sequence[Row]:
    return db.rows("SELECT id, status, created_at_ms FROM projects ORDER BY id")


def project_status(db: Reader, project: str) -> str | None:
    row = db.row("SELECT status FROM projects WHERE id = ?", (project,))
    return row[0] if row else None


def keys_in_use(db: Reader) -> set[str]:
    sql = "SELECT key_id FROM credentials WHERE revoked_at_ms IS NULL AND (expires_at_ms IS NULL OR expires_at_ms > ?)"
    return {key_id for (key_id,) in db.rows(sql, (db.now(),))} | secrets.keys_in_use(db)
