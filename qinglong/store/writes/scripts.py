"""A project's script folder: its edits in a Cluster, and its packages."""

import json

from qinglong.model.packages import PackageList
from qinglong.store.base import Transaction


def record_edit(tx: Transaction, project: str, path: str, mode: int, content: bytes | None) -> None:
    # Revisions follow the clock, so that a database that was set back does not give out the same ones again.
    sql = """INSERT INTO script_folders (project_id, edit_revision) VALUES (?, ?)
        ON CONFLICT (project_id) DO UPDATE SET edit_revision = CASE
            WHEN excluded.edit_revision > script_folders.edit_revision THEN excluded.edit_revision
            ELSE script_folders.edit_revision + 1 END"""
    tx.execute(sql, (project, tx.now() * 1000))
    sql = """INSERT INTO script_revisions (project_id, revision)
        SELECT project_id, edit_revision FROM script_folders WHERE project_id = ?"""
    tx.execute(sql, (project,))
    sql = """INSERT INTO script_edits (project_id, path, revision, mode, bytes, content)
        VALUES (?, ?, (SELECT edit_revision FROM script_folders WHERE project_id = ?), ?, ?, ?)
        ON CONFLICT (project_id, path) DO UPDATE SET revision = excluded.revision, mode = excluded.mode,
        bytes = excluded.bytes, content = excluded.content"""
    tx.execute(sql, (project, path, project, mode, len(content or b""), content))


def record_install(tx: Transaction, project: str, installed: PackageList) -> None:
    sql = """INSERT INTO script_folders (project_id, packages_key, packages) VALUES (?, ?, ?)
        ON CONFLICT (project_id) DO UPDATE SET packages_key = excluded.packages_key, packages = excluded.packages"""
    tx.execute(sql, (project, installed.key, json.dumps(installed)))
