"""In a Cluster, each node has its own copy of a project's script folder, and repeats the edits that the store lists."""

import fcntl
import os
import stat
from contextlib import suppress

from qinglong.model.script_path import why_invalid
from qinglong.projection.pages import untrusted
from qinglong.scripts.tree import Tree
from qinglong.store.base import Reader
from qinglong.store.folder import DataFolder
from qinglong.store.places import script_folder
from qinglong.store.reads import scripts as script_reads
from qinglong.store.reads.scripts import ScriptEdit

# A link beside the script folder, where no job reaches it. Its target is the last revision that this copy has.
_APPLIED = "edits-applied"


def _above_scripts(folder: DataFolder, project: str) -> Tree:
    return Tree(folder, os.path.dirname(script_folder(folder, project)))


def applied_revision(folder: DataFolder, project: str) -> int:
    return int(_above_scripts(folder, project).link_target(_APPLIED) or 0)


def catch_up(db: Reader, folder: DataFolder, project: str) -> None:
    if applied_revision(folder, project) == script_reads.state(db, project).edit_revision:
        return
    above, tree = _above_scripts(folder, project), Tree(folder, script_folder(folder, project))
    with above.folder("", create=True) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        revision = applied_revision(folder, project)
        # The folder has served another database, or this one was brought back to an earlier day.
        if revision > script_reads.state(db, project).edit_revision:
            revision = 0
        while edit := script_reads.next_edit(db, project, revision):
            _repeat(tree, edit)
            revision = edit.revision
        above.link(_APPLIED, str(revision))


def _repeat(tree: Tree, edit: ScriptEdit) -> None:
    if why_invalid(edit.path):
        raise untrusted("a malformed path")
    if edit.content is None:
        # It may never have been here, or be a folder that this node's jobs have filled.
        with suppress(OSError):
            tree.remove(edit.path)
        return
    _clear_the_way(tree, edit.path)
    tree.write(edit.path, [edit.content], edit.mode & 0o777)


def _clear_the_way(tree: Tree, path: str) -> None:
    """This node's jobs may have put a file where a folder belongs, or a folder where the file does."""
    reached = ""
    for name in path.split("/"):
        reached = os.path.join(reached, name)
        status = tree.status(reached)
        if status and stat.S_ISDIR(status.st_mode) == (reached == path):
            tree.rename(reached, os.path.join(os.path.dirname(reached), f"set-aside-{os.urandom(4).hex()}"))
