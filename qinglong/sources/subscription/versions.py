"""The versions of a subscription's scripts on this machine. Each has a folder, which no update ever rewrites.

A new one is built where no job can reach it, moved beside the others, and given their files. It is used once the store
names it. An old one is removed when no job holds it. So a crash at any point leaves at most a folder to remove.
"""

import fcntl
import glob
import json
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from qinglong.keys.ring import write_private
from qinglong.model.packages import PackageList
from qinglong.model.subscription import Release, SubscriptionSettings
from qinglong.process.temporary import remove_tree
from qinglong.scripts.tree import Tree, make_folder
from qinglong.sources.subscription.carryover import UPSTREAM, Carryover, Version, digest_of
from qinglong.store import places
from qinglong.store.base import Transaction
from qinglong.store.folder import DataFolder, sync_folder
from qinglong.store.reads import subscriptions as reads
from qinglong.store.subscription_folders import SubscriptionFolders, lock_folder, tree_in
from qinglong.store.writes import subscriptions as writes


def remove_folder(path: str) -> None:
    """Follows no link. What a job has made impossible to remove is moved aside, so that nothing uses it again."""
    remove_tree(path)
    with suppress(OSError):
        os.unlink(path)
    if os.path.lexists(path):
        os.rename(path, f"{path}.left-{os.urandom(4).hex()}")


def _remove_files(folder: DataFolder, project: str, name: str) -> None:
    """All that its jobs could reach. Our own folder stays, as it carries the lock."""
    home = places.subscription_home(folder, project, name)
    private = SubscriptionFolders(folder, project, name, sandbox=True).private
    for path in (places.subscription_folder(folder, project, name), home, *glob.glob(f"{glob.escape(home)}+*")):
        remove_folder(path)
    for entry in os.listdir(private):
        remove_folder(os.path.join(private, entry))


def forget(folder: DataFolder, project: str, name: str) -> None:
    """For a subscription that is gone. The caller holds its lock."""
    _remove_files(folder, project, name)
    remove_folder(SubscriptionFolders(folder, project, name, sandbox=True).private)


@contextmanager
def locked(folder: DataFolder, path: str, wait: bool = True) -> Iterator[bool]:
    """Of one of our own folders, which is made if need be. Yields whether we have the lock."""
    while True:
        make_folder(folder, path)
        descriptor = os.open(path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                break
            # Whoever had the lock may have removed the folder.
            if os.fstat(descriptor).st_nlink:
                yield True
                return
        finally:
            os.close(descriptor)
    yield False


def claim_folders(folder: DataFolder, project: str, name: str, subscription_id: str) -> None:
    """What an earlier subscription of this name left on this node must not reach this one's scripts."""
    path = os.path.join(SubscriptionFolders(folder, project, name, sandbox=True).private, "id")
    with suppress(FileNotFoundError), open(path) as file:
        if file.read() == subscription_id:
            return
        _remove_files(folder, project, name)
    write_private(path, subscription_id.encode())


def _paths_below(root: str) -> Iterator[str]:
    for parent, folders, files in os.walk(root):
        yield from (os.path.join(parent, name) for name in folders + files)


def digests_below(root: str) -> dict[str, str]:
    """Of a root that no job can reach yet."""
    found = {}
    for path in _paths_below(root):
        if os.path.islink(path):
            found[path[len(root) + 1 :]] = f"link {os.readlink(path)}"
        elif os.path.isfile(path):
            with open(path, "rb") as file:
                found[path[len(root) + 1 :]] = digest_of(file.fileno())
    return found


def give_to_jobs(folder: DataFolder, project: str, name: str, sandbox: bool, root: str) -> None:
    """A script may `chmod +x` a file beside it only if that is its user's. No job may be able to reach `root` yet."""
    from qinglong.process.sandbox.cells import job_uid
    from qinglong.process.sandbox.host import this_host

    if os.geteuid() != 0:
        return
    store = os.stat(folder.path)
    uid, gid = store.st_uid, store.st_gid
    if uid == 0 and sandbox and this_host().may_switch_user:
        make_folder(folder, home := places.subscription_home(folder, project, name))
        uid = gid = job_uid(home)
    for path in (root, *_paths_below(root)):
        os.chown(path, uid, gid, follow_symlinks=False)


class Versions:
    """The caller holds the subscription's lock."""

    def __init__(self, folder: DataFolder, folders: SubscriptionFolders) -> None:
        self._folder, self.folders = folder, folders

    def _tree(self, version: str) -> Tree:
        return Tree(self._folder, self.folders.area, version)

    def _record_file(self, version: str) -> str:
        return os.path.join(self.folders.record(version), "record.json")

    def load(self, version: str | None) -> Version | None:
        """None unless it is whole: its record is written last."""
        if version is None or os.path.islink(root := self.folders.root(version)) or not os.path.isdir(root):
            return None
        try:
            with open(self._record_file(version), "rb") as file:
                record = json.load(file)
        except FileNotFoundError:
            return None
        found = Version(self._tree(version), record["folder"], record["fetched"], PackageList(*record["packages"]))
        found.handed = record["handed"]
        return found

    def _save(self, name: str, version: Version) -> None:
        record = {key: getattr(version, key) for key in ("folder", "packages", "fetched", "handed")}
        write_private(self._record_file(name), json.dumps(record).encode())

    def missing_files(self, name: str) -> list[str]:
        version = self.load(name)
        paths = (path for path in version.fetched if not path.endswith(UPSTREAM)) if version else ()
        return [path for path in paths if not os.path.lexists(os.path.join(self.folders.root(name), path))]

    def restore(self, name: str, staged_root: str) -> list[str]:
        """Brings back the files that were deleted from a version, and returns their paths."""
        restored = []
        for path in self.missing_files(name):
            with suppress(NotADirectoryError, FileNotFoundError):
                with self._tree(name).folder(os.path.dirname(path), create=True) as parent:
                    os.rename(os.path.join(staged_root, path), os.path.basename(path), dst_dir_fd=parent)
                restored.append(path)
        return restored

    @contextmanager
    def placing(
        self, release: Release, staged_root: str, fetched: dict[str, str], packages: PackageList
    ) -> Iterator[Version]:
        """Moves a new version beside the others. If the block fails, `tidy` removes it."""
        name, folders = release.version, self.folders
        for path in (folders.area, folders.record(name)):
            make_folder(self._folder, path)
        with ExitStack() as stack:
            # So that jobs do not take it for one that is left over.
            if (held := lock_folder(folders.record(name), fcntl.LOCK_SH)) is not None:
                stack.callback(os.close, held)
            with suppress(FileNotFoundError):
                os.unlink(self._record_file(name))
            remove_folder(folders.root(name))
            os.rename(staged_root, folders.root(name))
            yield Version(self._tree(name), release.folder, fetched, packages)

    def take_over(self, name: str, version: Version, is_new: bool) -> Carryover | None:
        """Gives a version the current one's files, and makes it durable. It is then ready to be used."""
        current_name, carryover = self.folders.current(), None
        if current_name and current_name != name and (current := self.load(current_name)):
            # A version that we go back to never got the files that were written in the ones after it.
            current.handed = dict(current.handed.items() & version.handed.items())
            carryover = Carryover(current, version, is_first=is_new)
            carryover.run()
            self._save(current_name, current)
        if is_new:
            _flush(version.tree)
            sync_folder(self.folders.area)
        self._save(name, version)
        return carryover

    def make_current(self, name: str) -> None:
        if self.folders.current() != name:
            link = self.folders.current_link
            remove_folder(f"{link}.new")
            os.symlink(name, f"{link}.new")
            self._folder.give_to_owner(f"{link}.new")
            os.rename(f"{link}.new", link)
            sync_folder(self.folders.private)

    def tidy(self) -> list[Carryover]:
        """Removes the versions that no job uses, once the current one has what was last written in them."""
        folders, current_name, carryovers = self.folders, self.folders.current(), []
        current = self.load(current_name)
        names = os.listdir(folders.records) if os.path.isdir(folders.records) else []
        for name in sorted(set(names) - {current_name}):
            if (held := lock_folder(folders.record(name), fcntl.LOCK_EX)) is None:
                continue
            try:
                if current_name and current and (old := self.load(name)):
                    carryovers.append(carryover := Carryover(old, current, is_first=False))
                    carryover.run()
                    if carryover.conflicts:
                        self._save(current_name, current)
                # Half of a version must not be taken for one whose files a job has deleted.
                with suppress(FileNotFoundError):
                    os.unlink(self._record_file(name))
                remove_folder(folders.root(name))
                remove_folder(folders.record(name))
            finally:
                os.close(held)
        if names != [current_name]:
            self._remove_unused_packages()
        return carryovers

    def _remove_unused_packages(self) -> None:
        from qinglong.scripts.packages import discard

        with suppress(FileNotFoundError, NotADirectoryError), self._tree("packages").folder("") as packages:
            used = {version.packages.key for name in os.listdir(self.folders.records) if (version := self.load(name))}
            for key in set(os.listdir(packages)) - used:
                discard(packages, key)


def _flush(tree: Tree) -> None:
    """After a power cut, the store must not name a version whose files are empty."""
    folders = [""]
    for path, status in tree.walk():
        if stat.S_ISDIR(status.st_mode):
            folders.append(path)
        elif stat.S_ISREG(status.st_mode) and status.st_nlink == 1:
            with tree.open(path) as file:
                os.fsync(file.fileno())
    for path in folders:
        with tree.folder(path) as descriptor:
            os.fsync(descriptor)


def seed(
    tx: Transaction, folder: DataFolder, project: str, name: str, settings: SubscriptionSettings, copied: str
) -> None:
    """Makes a copy of the scripts the first version of a subscription that has just been saved and has none.

    Its tasks can then run before any sync. The first sync replaces each file that upstream has, and keeps the others.
    """
    subscription = reads.find(tx, project, name)
    if subscription is None or subscription.release:
        return
    release = Release(version=f"imported-{subscription.id}", commit="", packages="", settings=settings)
    folders = SubscriptionFolders(folder, project, name, settings.sandbox)
    versions = Versions(folder, folders)
    with locked(folder, folders.private):
        claim_folders(folder, project, name, subscription.id)
        staged_root = os.path.join(folders.private, "staging")
        remove_folder(staged_root)
        tree = tree_in(staged_root, release.folder)
        make_folder(folder, os.path.dirname(tree))
        os.rename(copied, tree)
        give_to_jobs(folder, project, name, settings.sandbox, staged_root)
        with versions.placing(release, staged_root, fetched={}, packages=PackageList()) as version:
            versions.take_over(release.version, version, is_new=True)
        versions.make_current(release.version)
    writes.put_release(tx, project, name, release)
