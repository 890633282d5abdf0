"""The temporary folder of a sandboxed child, which holds its return files and its TMPDIR."""

import errno
import os
import threading
from contextlib import suppress

from qinglong.store.folder import DataFolder

# Each level takes a descriptor.
_DEEPEST = 64


def temporary_folder(folder: DataFolder, name: str) -> str:
    return os.path.join(folder.run, f"{name}.tmp")


def tmpdir_in(temporary: str) -> str:
    """A folder apart, so that a child that empties it keeps its return files."""
    return os.path.join(temporary, "tmp")


def remove_temporary_folder(folder: DataFolder, name: str) -> None:
    path = temporary_folder(folder, name)
    with suppress(OSError):
        os.rmdir(tmpdir_in(path))
    remove_tree_soon(path)


def remove_tree_soon(path: str) -> None:
    """One with files in it may take long, so it gets a thread."""
    try:
        os.rmdir(path)
    except OSError as error:
        if error.errno != errno.ENOTEMPTY:
            return
        try:
            threading.Thread(target=remove_tree, args=(path,), name="cleaner").start()
        except RuntimeError:
            remove_tree(path)


def remove_tree(path: str) -> None:
    """Also the folders in it that a job has made read-only."""
    _remove(path, None, _DEEPEST)


def _remove(name: str, parent: int | None, levels: int) -> None:
    """Always by descriptor, so that no link is followed, even one that is put there meanwhile."""
    with suppress(OSError):
        folder = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        try:
            opened = f"/proc/self/fd/{folder}"
            with suppress(PermissionError):
                os.chmod(opened, 0o700)
            with os.scandir(opened) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False):
                        # Another thread may be removing a folder above or below this one.
                        with suppress(FileNotFoundError):
                            os.unlink(entry.name, dir_fd=folder)
                    elif levels:
                        _remove(entry.name, folder, levels - 1)
        finally:
            os.close(folder)
        os.rmdir(name, dir_fd=parent)
