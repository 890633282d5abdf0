"""This machine's copy of a project's script folder. In a Cluster, each node repeats the edits that the store lists."""

import fcntl
import os
import stat
from contextlib import suppress

from qinglong.model.limits import MIB
from qinglong.model.packages import PROJECT_PACKAGES
from qinglong.model.script_path import FILE_BYTES, why_invalid
from qinglong.projection.pages import untrusted
from qinglong.scripts.tree import Tree
from qinglong.store.base import Reader, Transaction
from qinglong.store.folder import DataFolder
from qinglong.store.places import script_folder
from qinglong.store.reads import scripts as script_reads
from qinglong.store.reads.scripts import FolderState, ScriptEdit
from qinglong.store.writes import scripts as script_writes

#: What the store holds of one project's scripts.
CLUSTER_FILES, CLUSTER_BYTES = 10_000, 256 * MIB
# Links beside the script folder, where no job reaches them. Their targets say what this copy has.
_EDITS, _PACKAGES = "edits-applied", "packages-applied"


def _above_scripts(folder: DataFolder, project: str) -> Tree:
    return Tree(folder, os.path.dirname(script_folder(folder, project)))


def state_here(folder: DataFolder, project: str) -> FolderState:
    above = _above_scripts(folder, project)
    revision, key = above.link_target(_EDITS), above.link_target(_PACKAGES)
    return FolderState(edit_revision=int(revision or 0), packages_key=key or "")


def note_packages(folder: DataFolder, project: str, key: str) -> None:
    above = _above_scripts(folder, project)
    with above.folder("", create=True) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if key:
            above.link(_PACKAGES, key)
        elif above.status(_PACKAGES):
            above.remove(_PACKAGES)


def catch_up(db: Reader, folder: DataFolder, project: str) -> None:
    if state_here(folder, project).edit_revision == script_reads.state(db, project).edit_revision:
        return
    above, tree = _above_scripts(folder, project), Tree(folder, script_folder(folder, project))
    with above.folder("", create=True) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        revision = state_here(folder, project).edit_revision
        # The folder has served another database, or this one was brought back to an earlier day.
        if not script_reads.has_had_revision(db, project, revision):
            revision = 0
        while edit := script_reads.next_edit(db, project, revision):
            _repeat(tree, edit)
            revision = edit.revision
        above.link(_EDITS, str(revision))


def _repeat(tree: Tree, edit: ScriptEdit) -> None:
    if why_invalid(edit.path):
        raise untrusted("a malformed path")
    if edit.content is None:
        # It may never have been here, or be a folder that this node's jobs have filled.
        with suppress(OSError):
            tree.remove(edit.path)
        return
    _clear_the_way(tree, edit.path)
    if stat.S_ISLNK(edit.mode):
        tree.link(edit.path, os.fsdecode(edit.content))
    else:
        tree.write(edit.path, [edit.content], edit.mode & 0o777)


def _clear_the_way(tree: Tree, path: str) -> None:
    """This node's jobs may have put a file where a folder belongs, or a folder where the file does."""
    reached = ""
    for name in path.split("/"):
        reached = os.path.join(reached, name)
        status = tree.status(reached)
        if status and stat.S_ISDIR(status.st_mode) == (reached == path):
            tree.rename(reached, os.path.join(os.path.dirname(reached), f"set-aside-{os.urandom(4).hex()}"))


def share(tx: Transaction, folder: DataFolder, project: str) -> int:
    """Record the files that only this copy has, as after an import. Returns how many of them are past the limits."""
    tree, unshared = Tree(folder, script_folder(folder, project)), 0
    files, size = script_reads.edited_files_and_bytes(tx, project)
    for path, status in tree.walk(lambda path: path == PROJECT_PACKAGES or path.endswith("__pycache__")):
        target = tree.link_target(path) if stat.S_ISLNK(status.st_mode) else None
        is_own_link = target and not target.startswith(PROJECT_PACKAGES)
        if not (stat.S_ISREG(status.st_mode) or is_own_link):
            continue
        if why_invalid(path):
            unshared += 1
        elif script_reads.is_stored(tx, project, path):
            continue
        elif files >= CLUSTER_FILES or status.st_size > min(FILE_BYTES, CLUSTER_BYTES - size):
            unshared += 1
        else:
            script_writes.record_edit(tx, project, path, status.st_mode, _content(tree, path, target))
            files, size = files + 1, size + status.st_size
    return unshared


def _content(tree: Tree, path: str, link_target: str | None) -> bytes:
    if link_target:
        return os.fsencode(link_target)
    with tree.open(path) as file:
        return file.read(FILE_BYTES)
