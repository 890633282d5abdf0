"""What the store knows of a project's script folder."""

import json
from contextlib import suppress
from typing import NamedTuple

from qinglong.model.errors import StoreError
from qinglong.model.packages import PackageList
from qinglong.model.shapes import ListOf, Text
from qinglong.store.base import Reader

_WORDS = ListOf(Text(2**20), 2**20)


class FolderState(NamedTuple):
    edit_revision: int = 0
    #: Empty if it has no packages.
    packages_key: str = ""


class ScriptEdit(NamedTuple):
    path: str
    revision: int
    mode: int
    #: None if it was deleted.
    content: bytes | None


def state(db: Reader, project: str) -> FolderState:
    row = db.row("SELECT edit_revision, packages_key FROM script_folders WHERE project_id = ?", (project,))
    return FolderState(*row) if row else FolderState()


def installed(db: Reader, project: str) -> PackageList:
    """The list of the last good install."""
    row = db.row("SELECT packages FROM script_folders WHERE project_id = ?", (project,))
    with suppress(ValueError):
        match json.loads(row[0]) if row else []:
            case []:
                return PackageList()
            case [pip, npm, requirements, list(dependencies)]:
                if _WORDS.accepts_all([pip, npm, requirements, *dependencies]):
                    return PackageList(pip=pip, npm=npm, requirements=requirements, dependencies=dependencies)
    raise StoreError("The list of packages is damaged. Run 'qinglong packages install'.", "store_damaged")


def has_had_revision(db: Reader, project: str, revision: int) -> bool:
    return bool(db.row("SELECT 1 FROM script_revisions WHERE project_id = ? AND revision = ?", (project, revision)))


def next_edit(db: Reader, project: str, after_revision: int) -> ScriptEdit | None:
    sql = """SELECT path, revision, mode, content FROM script_edits
        WHERE project_id = ? AND revision > ? ORDER BY revision LIMIT 1"""
    row = db.row(sql, (project, after_revision))
    return ScriptEdit(*row) if row else None


def is_stored(db: Reader, project: str, path: str) -> bool:
    sql = "SELECT 1 FROM script_edits WHERE project_id = ? AND path = ? AND content IS NOT NULL"
    return bool(db.row(sql, (project, path)))


def edited_files_and_bytes(db: Reader, project: str) -> tuple[int, int]:
    sql = "SELECT count(content), coalesce(sum(bytes), 0) FROM script_edits WHERE project_id = ?"
    files, size = db.rows(sql, (project,))[0]
    return files, int(size)
