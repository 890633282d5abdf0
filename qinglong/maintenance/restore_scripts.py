"""What restored scripts need besides their files: the new data folder's path, and in a Cluster a way to every node."""

import json
import os
import re
import stat
from collections.abc import Mapping
from contextlib import suppress

from qinglong.maintenance.backup_scripts import FOLDERS
from qinglong.model.script_path import FILE_BYTES, why_invalid
from qinglong.scripts.files import CLUSTER_BYTES, CLUSTER_FILES
from qinglong.scripts.tree import Tree
from qinglong.store.base import Transaction
from qinglong.store.folder import DataFolder
from qinglong.store.places import script_folder
from qinglong.store.reads import access
from qinglong.store.sqlite import transfer
from qinglong.store.writes import scripts as script_writes


def relocate(tx: Transaction, staged: DataFolder, moved: Mapping[str, str]) -> None:
    """Imported tasks may name their scripts in full. `moved` gives the new path for each old one of the data folder."""
    moved = {old: new for old, new in moved.items() if old != new}
    if not moved:
        return
    # JSON and TOML escape a path alike.
    escaped = {_escaped(old): _escaped(new) for old, new in moved.items()}
    transfer.rewrite_paths(tx, lambda text: _replaced(text, moved), lambda text: _replaced(text, escaped))
    imported = Tree(staged, os.path.join(staged.path, "imported"))
    for name in os.listdir(imported.root) if os.path.isdir(imported.root) else ():
        with suppress(FileNotFoundError, NotADirectoryError), imported.open(f"{name}/tasks.toml") as file:
            text = _replaced(file.read().decode(errors="surrogateescape"), escaped)
            imported.write(f"{name}/tasks.toml", [text.encode(errors="surrogateescape")], 0o600)


def _escaped(path: str) -> str:
    return json.dumps(path, ensure_ascii=False)[1:-1]


def _replaced(text: str, moved: Mapping[str, str]) -> str:
    old = "|".join(map(re.escape, moved))
    return re.sub(rf"(?<![\w./-])(?:{old})(?=/(?:{'|'.join(FOLDERS)})(?![\w.-]))", lambda found: moved[found[0]], text)


def share_with_nodes(tx: Transaction, staged: DataFolder) -> int:
    """Record each project's scripts as edits, which every node repeats. Returns how many files cannot go that way."""
    unshared = 0
    for project, *_ in access.projects(tx):
        tree, files, size = Tree(staged, script_folder(staged, project)), 0, 0
        for path, status in tree.walk():
            if stat.S_ISDIR(status.st_mode) or path == "node_modules":
                continue
            fits = files < CLUSTER_FILES and status.st_size <= min(FILE_BYTES, CLUSTER_BYTES - size)
            if fits and stat.S_ISREG(status.st_mode) and not why_invalid(path):
                with tree.open(path) as file:
                    script_writes.record_edit(tx, project, path, status.st_mode & 0o777, file.read())
                files, size = files + 1, size + status.st_size
            else:
                unshared += 1
    return unshared
