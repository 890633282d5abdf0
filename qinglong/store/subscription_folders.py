"""Where one subscription's files lie on this machine."""

import fcntl
import os
from typing import NamedTuple

from qinglong.model.subscription import Release
from qinglong.store import places
from qinglong.store.folder import DataFolder

#: Names the file in which the child that prepares a node says which checkout it has made ready.
READY_VARIABLE = "QINGLONG_READY"


class Checkout(NamedTuple):
    """What of a release a job needs."""

    version: str
    commit: str
    folder: str
    packages: str
    sandbox: bool


def checkout_of(release: Release) -> Checkout:
    return Checkout(
        version=release.version,
        commit=release.commit,
        folder=release.folder,
        packages=release.packages,
        sandbox=release.sandbox,
    )


def lock_folder(path: str, kind: int) -> int | None:
    """A descriptor that holds the flock. None if the folder is missing, or someone's lock is in the way."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def private_folders(folder: DataFolder) -> str:
    return os.path.join(folder.path, "subscriptions")


def tree_in(root: str, folder_name: str) -> str:
    """Where QingLong 2 keeps a repository, below its $QL_DIR."""
    return os.path.join(root, "data", "scripts", folder_name)


class SubscriptionFolders:
    def __init__(self, folder: DataFolder, project: str, name: str, sandbox: bool) -> None:
        #: No sandboxed job reaches this one.
        self.private = os.path.join(private_folders(folder), project, name)
        #: Its jobs may change all that is in this one, so follow no link there.
        self.area = places.subscription_folder(folder, project, name) if sandbox else f"{self.private}/unconfined"
        #: Holds a folder for each version in the area. A job keeps a shared flock on that of its version.
        self.records = f"{self.private}/{'versions' if sandbox else 'unconfined-versions'}"
        #: A link to the name of the version that new jobs use.
        self.current_link = f"{self.records}.current"

    def root(self, version: str) -> str:
        return os.path.join(self.area, version)

    def tree(self, version: str, folder_name: str) -> str:
        return tree_in(self.root(version), folder_name)

    def packages(self, key: str) -> str:
        return os.path.join(self.area, "packages", key)

    def record(self, version: str) -> str:
        return os.path.join(self.records, version)

    def current(self) -> str | None:
        try:
            return os.readlink(self.current_link)
        except FileNotFoundError:
            return None

    def has_ready(self, checkout: Checkout) -> bool:
        has_packages = not checkout.packages or os.path.isdir(self.packages(checkout.packages))
        has_files = os.path.isdir(self.tree(checkout.version, checkout.folder))
        return self.current() == checkout.version and has_files and has_packages
