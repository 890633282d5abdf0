"""Point restored tasks at their scripts, when the data folder has another path than it had."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress

from qinglong.maintenance.backup_scripts import FOLDERS
from qinglong.scripts.tree import Tree
from qinglong.store.base import Transaction
from qinglong.store.folder import DataFolder
from qinglong.store.sqlite import transfer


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
