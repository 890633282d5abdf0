"""Secrets and their items. Values are sealed here."""

from collections.abc import Sequence
from typing import NamedTuple

from qinglong.store.base import Reader
from qinglong.store.sql import Row


class SecretRow(NamedTuple):
    updated_at_ms: int
    revision: int
    by_owner: int
    #: None while its items have no rows.
    last_number: int | None
    #: Of the items that have rows, each with a separator. A change to one item need not read the others to know it.
    item_bytes: int
    key_id: str
    sealed: bytes


class ItemRow(NamedTuple):
    number: int
    label: str | None
    disabled_until_ms: int | None
    updated_at_ms: int
    revision: int
    moved: int
    key_id: str
    sealed: bytes


class UndoRow(NamedTuple):
    revision: int
    key_id: str
    sealed: bytes


def secret_page(db: Reader, project: str, after: str, count: int) -> Sequence[Row]:
    sql = "SELECT project_id, name, updated_at_ms FROM secrets WHERE project_id = ? AND name > ? ORDER BY name LIMIT ?"
    return db.page(sql, (project, after, count), 3)


def secret_names(db: Reader, project: str) -> list[str]:
    return [name for (name,) in db.rows("SELECT name FROM secrets WHERE project_id = ? ORDER BY name", (project,))]


def private_names(db: Reader, project: str) -> set[str]:
    """Those that have been an alert URL, a webhook's secret or a repository's credential."""
    return {name for (name,) in db.rows("SELECT name FROM private_secrets WHERE project_id = ?", (project,))}


def secrets_set_between(db: Reader, project: str, after_ms: int, until_ms: int | None) -> list[str]:
    sql = "SELECT name FROM secrets WHERE project_id = ? AND updated_at_ms > ? AND updated_at_ms <= ? ORDER BY name"
    return [name for (name,) in db.rows(sql, (project, after_ms, until_ms or db.now()))]


def secret(db: Reader, project: str, name: str) -> SecretRow | None:
    sql = """SELECT updated_at_ms, revision, by_owner, last_number, item_bytes, key_id, sealed FROM secrets
        WHERE project_id = ? AND name = ?"""
    row = db.row(sql, (project, name))
    return SecretRow(*row) if row else None


def items(db: Reader, project: str, name: str) -> list[ItemRow]:
    sql = """SELECT number, label, disabled_until_ms, updated_at_ms, revision, moved, key_id, sealed FROM secret_items
        WHERE project_id = ? AND name = ? ORDER BY number"""
    return [ItemRow(*row) for row in db.rows(sql, (project, name))]


def item(db: Reader, project: str, name: str, number: int) -> ItemRow | None:
    sql = """SELECT number, label, disabled_until_ms, updated_at_ms, revision, moved, key_id, sealed FROM secret_items
        WHERE project_id = ? AND name = ? AND number = ?"""
    row = db.row(sql, (project, name, number))
    return ItemRow(*row) if row else None


def undo(db: Reader, project: str, name: str) -> UndoRow | None:
    row = db.row("SELECT revision, key_id, sealed FROM secret_undo WHERE project_id = ? AND name = ?", (project, name))
    return UndoRow(*row) if row else None


def keys_in_use(db: Reader) -> set[str]:
    """A deleted secret needs no key, though `undo` could still bring it back."""
    sql = """SELECT key_id FROM secrets UNION SELECT key_id FROM secret_items
        UNION SELECT secret_undo.key_id FROM secrets JOIN secret_undo USING (project_id, name)"""
    return {key_id for (key_id,) in db.rows(sql)}


def under_other_keys(db: Reader, key_id: str) -> Sequence[Row]:
    """Projects and names."""
    sql = """SELECT project_id, name FROM secrets WHERE key_id <> ?
        UNION SELECT project_id, name FROM secret_items WHERE key_id <> ?
        UNION SELECT project_id, name FROM secret_undo WHERE key_id <> ? ORDER BY project_id, name"""
    return db.rows(sql, (key_id, key_id, key_id))
