"""Our notify.py and sendNotify.js. Scripts for QingLong 2 call these two, and ours write to $QINGLONG_NOTIFY.

They are kept as text, because a bundle holds no Python source.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress

from qinglong.model.limits import MIB

PYTHON_NAME, NODE_NAME = "notify.py", "sendNotify.js"

_PYTHON = '''"""Written by qinglong. A message goes to the task's alert URLs when the job ends."""

import os

push_config = {}


def send(title="", content="", *ignored, **options):
    title = str(title or "")
    if title and title in os.environ.get("SKIP_PUSH_TITLE", "").splitlines():
        return
    message = "\\n".join(part for part in (title, str(content or "")) if part)
    print("Notification:", title)
    with open(os.environ.get("QINGLONG_NOTIFY", os.devnull), "a", encoding="utf-8", errors="replace") as file:
        file.write(message + "\\n\\n")
'''
_NODE = """// Written by qinglong. A message goes to the task's alert URLs when the job ends.
%s

async function sendNotify(title, content) {
  if (title && (process.env.SKIP_PUSH_TITLE || "").split(/\\r?\\n/).includes(title)) return;
  const message = [title, content].filter(Boolean).join("\\n");
  console.log("Notification:", title || "");
  fs.appendFileSync(process.env.QINGLONG_NOTIFY || "/dev/null", message + "\\n\\n");
}

%s
"""
_COMMON_JS = _NODE % ('const fs = require("fs");', "module.exports = { sendNotify };")
_ES_MODULE = _NODE % ('import fs from "fs";', "export { sendNotify };\nexport default { sendNotify };")
_NODE_SUFFIXES = (".js", ".mjs", ".cjs", ".ts")


def add_notifiers(tree: str, keep: Callable[[str], object] = lambda path: False) -> None:
    """For a folder that no job can reach yet.

    Scripts name them by a relative path, so each folder with such scripts in or below it gets a copy. A file that is
    there already stays if `keep` accepts its path.
    """
    # By folder, whether Node takes a .js file there for an ES module.
    is_module = {os.path.dirname(tree): False}
    wanted = {(tree, PYTHON_NAME), (tree, NODE_NAME)}
    for folder, folders, files in os.walk(tree):
        folders[:] = [name for name in folders if name != "node_modules" and not name.startswith(".")]
        is_module[folder] = _declares_modules(folder) if "package.json" in files else is_module[os.path.dirname(folder)]
        for name, suffixes in ((PYTHON_NAME, (".py", ".pyc")), (NODE_NAME, _NODE_SUFFIXES)):
            place = folder if any(file.endswith(suffixes) for file in files) else tree
            while (place, name) not in wanted:
                wanted.add((place, name))
                place = os.path.dirname(place)
    for folder, name in sorted(wanted):
        path = os.path.join(folder, name)
        if os.path.lexists(path):
            if os.path.isdir(path) or keep(os.path.relpath(path, tree)):
                continue
            os.unlink(path)
        with open(path, "x") as file:
            file.write(_PYTHON if name == PYTHON_NAME else _ES_MODULE if is_module[folder] else _COMMON_JS)


def _declares_modules(folder: str) -> bool:
    with suppress(OSError, ValueError, RecursionError), open(os.path.join(folder, "package.json"), "rb") as file:
        manifest = json.loads(file.read(MIB))
        return isinstance(manifest, dict) and manifest.get("type") == "module"
    return False
