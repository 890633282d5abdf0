"""The folders inside the data folder that sandboxed jobs may write to.

Whatever lies in them is untrusted: read it without following links, and never run it without a sandbox.
"""

import os
from binascii import crc32

from qinglong.store.folder import DataFolder


def projects_folder(folder: DataFolder) -> str:
    return os.path.join(folder.path, "projects")


def script_folder(folder: DataFolder, project: str) -> str:
    """A project's scripts. A stored workdir that is relative starts here, so it means the same on every node."""
    return os.path.join(projects_folder(folder), project, "scripts")


def subscription_folder(folder: DataFolder, project: str, name: str) -> str:
    """Jobs that work in or under it are kept apart from the project's other jobs."""
    return os.path.join(projects_folder(folder), project, "subscriptions", name)


def homes_folder(folder: DataFolder) -> str:
    """Holds the HOME of each project's and each subscription's sandboxed jobs."""
    return os.path.join(folder.path, "homes")


def project_home(folder: DataFolder, project: str) -> str:
    """Jobs whose sandbox names more paths have a home of their own: this path, a "+" and a hash of those."""
    return os.path.join(homes_folder(folder), project)


def subscription_home(folder: DataFolder, project: str, name: str) -> str:
    # Two whole names could be too long for one file name.
    return f"{project_home(folder, project)}@{name[:64]}-{crc32(os.fsencode(name)):08x}"
