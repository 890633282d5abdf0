"""Carry what was written or edited in one version of the scripts into another.

Files are hard-linked, so that a job which is still running in the old version writes to the new one too.
"""

import errno
import os
import stat
from contextlib import suppress

from qinglong.model.packages import PackageList
from qinglong.scripts.tree import Tree
from qinglong.store.subscription_folders import tree_in

#: Beside a file that was changed both here and upstream, upstream's version has this ending.
UPSTREAM = ".upstream"
# For a file whose place a version needs for a folder, or the other way round.
_DISPLACED = "displaced"
_INCOMING = ".qinglong-partial"


class Version:
    """One version's files, and what we know of them. Paths start from its root."""

    def __init__(self, tree: Tree, folder: str, fetched: dict[str, str], packages: PackageList) -> None:
        self.tree, self.folder, self.packages = tree, folder, packages
        #: The digest of each file as we wrote it. Empty for a copy from an import, whose files may all be old.
        self.fetched = fetched
        #: The inode of each file that was written or edited here, when it was last handed to or from this version.
        self.handed: dict[str, int] = {}

    @property
    def prefix(self) -> str:
        return tree_in("", self.folder) + "/"

    def digest(self, path: str) -> str:
        """Empty for a file that cannot be read."""
        if (target := self.tree.link_target(path)) is not None:
            return f"link {target}"
        with suppress(OSError), self.tree.open(path) as file:
            return digest_of(file.fileno())
        return ""

    def status(self, path: str) -> os.stat_result | None:
        with suppress(NotADirectoryError):
            return self.tree.status(path)
        return None


def digest_of(descriptor: int) -> str:
    # A sync with no news loads this module, and would spend a tenth of its time on that one.
    import hashlib

    with open(descriptor, "rb", closefd=False) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


class Carryover:
    """It can be repeated: a later one carries what has happened in the old version since."""

    def __init__(self, old: Version, new: Version, is_first: bool) -> None:
        self._old, self._new, self._is_first = old, new, is_first
        self._seen = {} if is_first else old.handed
        self._handed: dict[str, int] = {}
        #: Paths in the repository: files that were changed here, and those of them that upstream has changed too.
        self.edited: list[str] = []
        self.conflicts: list[str] = []
        self.displaced: list[str] = []
        #: Changed here, and no longer upstream under that name.
        self.dropped: list[str] = []

    def run(self) -> None:
        old, new = self._old, self._new
        fetched_folders = {folder for path in old.fetched for folder in _folders_above(path)}
        for path, status in old.tree.walk(lambda path: os.path.basename(path) == "__pycache__"):
            if stat.S_ISDIR(status.st_mode):
                if self._is_first and path not in fetched_folders:
                    with suppress(NotADirectoryError), new.tree.folder(self._moved(path), create=True):
                        pass
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                # A running job may remove it at any moment.
                with suppress(FileNotFoundError):
                    self._carry(path, status)
        # Such as a lock file, or a database's journal, that a job had while we looked last.
        for path in self._seen.keys() - self._handed.keys() - old.fetched.keys():
            there = new.status(self._moved(path))
            if there and there.st_ino == self._seen[path] and not old.status(path):
                new.tree.remove(self._moved(path))
        old.handed = self._handed
        if self._is_first:
            new.handed = {self._moved(path): inode for path, inode in self._handed.items()}

    def _moved(self, path: str) -> str:
        """The repository's folder has another name once its branch or URL has changed."""
        old, new = self._old.prefix, self._new.prefix
        return (new + path[len(old) :]).rstrip("/") if f"{path}/".startswith(old) else path

    def _carry(self, path: str, status: os.stat_result) -> None:
        old, new, target = self._old, self._new, self._moved(path)
        if self._seen.get(path) == status.st_ino:
            self._handed[path] = status.st_ino
            return
        before, offered, there = old.fetched.get(path), new.fetched.get(target), new.status(target)
        if offered and not old.fetched:
            return
        content = old.digest(path) if before or offered else None
        if content and content in (before, offered):
            # Sharing a file that has not changed spares the flash a copy.
            if self._is_first and content == offered and there and there.st_mode == status.st_mode:
                self._link(path, target)
            return
        self._handed[path] = status.st_ino
        is_as_offered = bool(offered) and new.digest(target) == offered
        if there and not (is_as_offered or self._is_first) and there.st_mtime_ns >= status.st_mtime_ns:
            return
        shown = target.removeprefix(new.prefix)
        if offered and is_as_offered and (offered != before or path + UPSTREAM in old.fetched):
            new.tree.rename(target, target + UPSTREAM)
            new.fetched[target + UPSTREAM] = offered
            self.conflicts.append(shown)
        elif before:
            (self.edited if offered else self.dropped).append(shown)
        try:
            self._link(path, target)
        except OSError as error:
            if error.errno not in (errno.EISDIR, errno.ENOTDIR, errno.ELOOP):
                raise
            self._link(path, f"{_DISPLACED}/{shown.replace('/', '_')[-200:]}")
            self.displaced.append(shown)

    def _link(self, path: str, target: str) -> None:
        with (
            self._old.tree.folder(os.path.dirname(path)) as source,
            self._new.tree.folder(os.path.dirname(target), create=True) as destination,
        ):
            with suppress(FileNotFoundError):
                os.unlink(_INCOMING, dir_fd=destination)
            os.link(os.path.basename(path), _INCOMING, src_dir_fd=source, dst_dir_fd=destination, follow_symlinks=False)
            try:
                os.rename(_INCOMING, os.path.basename(target), src_dir_fd=destination, dst_dir_fd=destination)
            finally:
                # A rename between two links to one file leaves both.
                with suppress(FileNotFoundError):
                    os.unlink(_INCOMING, dir_fd=destination)


def _folders_above(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))]
