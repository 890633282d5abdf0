"""Where one subscription's files lie on this machine."""

import os

from qinglong.store import places
from qinglong.store.folder import DataFolder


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
