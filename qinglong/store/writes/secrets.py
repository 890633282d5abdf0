"""Secrets, their items, and what `undo` needs. The caller holds the project's lock."""

from qinglong.store.base import Transaction
from qinglong.store.changes import Changed
from qinglong.store.reads.secrets import ItemRow, SecretRow, UndoRow


def put_secret(tx: Transaction, project: str, name: str, row: SecretRow) -> None:
    tx.note_change(project, Changed.SECRETS)
    sql = """INSERT INTO secrets
        (project_id, name, updated_at_ms, revision, by_owner, last_number, item_bytes, key_id, sealed)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (project_id, name) DO UPDATE
        SET updated_at_ms = excluded.updated_at_ms, revision = excluded.revision, by_owner = excluded.by_owner,
        last_number = excluded.last_number, item_bytes = excluded.item_bytes, key_id = excluded.key_id,
        sealed = excluded.sealed"""
    tx.execute(sql, (project, name, *row))


def lock_secret(tx: Transaction, project: str, name: str, wait: bool) -> bool:
    """For the one writer that cannot take the project's lock: a claim, which gives the items their rows."""
    return tx.lock("SELECT 1 FROM secrets WHERE project_id = ? AND name = ?", (project, name), wait)


def delete_secret(tx: Transaction, project: str, name: str) -> None:
    tx.note_change(project, Changed.SECRETS)
    tx.execute("DELETE FROM secret_items WHERE project_id = ? AND name = ?", (project, name))
    tx.execute("DELETE FROM secrets WHERE project_id = ? AND name = ?", (project, name))


def put_item(tx: Transaction, project: str, name: str, row: ItemRow) -> None:
    tx.note_change(project, Changed.SECRETS)
    sql = """INSERT INTO secret_items
        (project_id, name, number, label, disabled_until_ms, updated_at_ms, revision, moved, key_id, sealed)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (project_id, name, number) DO UPDATE
        SET label = excluded.label, disabled_until_ms = excluded.disabled_until_ms,
        updated_at_ms = excluded.updated_at_ms, revision = excluded.revision, moved = excluded.moved,
        key_id = excluded.key_id, sealed = excluded.sealed"""
    tx.execute(sql, (project, name, *row))


def delete_item(tx: Transaction, project: str, name: str, number: int) -> None:
    tx.note_change(project, Changed.SECRETS)
    tx.execute("DELETE FROM secret_items WHERE project_id = ? AND name = ? AND number = ?", (project, name, number))


def put_undo(tx: Transaction, project: str, name: str, row: UndoRow) -> None:
    sql = """INSERT INTO secret_undo (project_id, name, revision, key_id, sealed) VALUES (?, ?, ?, ?, ?)
        ON CONFLICT (project_id, name) DO UPDATE
        SET revision = excluded.revision, key_id = excluded.key_id, sealed = excluded.sealed"""
    tx.execute(sql, (project, name, *row))


def delete_undo(tx: Transaction, project: str, name: str) -> None:
    """For a secret that is deleted. Nothing of it is then left."""
    tx.execute("DELETE FROM secret_undo WHERE project_id = ? AND name = ?", (project, name))
    unmark_private(tx, project, name)


def mark_private(tx: Transaction, project: str, name: str) -> None:
    tx.execute("INSERT INTO private_secrets (project_id, name) VALUES (?, ?) ON CONFLICT DO NOTHING", (project, name))


def unmark_private(tx: Transaction, project: str, name: str) -> None:
    tx.execute("DELETE FROM private_secrets WHERE project_id = ? AND name = ?", (project, name))


def forget_deleted(tx: Transaction, project: str, most: int) -> None:
    """Keep only the `most` secrets that were deleted last."""
    sql = """SELECT name FROM secret_undo WHERE project_id = ?
        AND name NOT IN (SELECT name FROM secrets WHERE project_id = ?) ORDER BY revision DESC"""
    for (name,) in tx.rows(sql, (project, project))[most:]:
        delete_undo(tx, project, name)


def copy_labels(tx: Transaction, source_seq: int, seq: int) -> None:
    """To the children that a retry has taken over."""
    sql = """UPDATE steps SET label = (SELECT earlier.label FROM steps AS earlier
        WHERE earlier.run_seq = ? AND earlier.step_key = steps.step_key) WHERE run_seq = ? AND parent_id IS NOT NULL"""
    tx.execute(sql, (source_seq, seq))
