"""A folder in which jobs can write, and so may put a link or a named pipe in the place of any file, at any moment.

It is walked one name at a time, by descriptor, and no link in it is followed. Failures are OSErrors.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from qinglong.store.folder import DataFolder

# O_NONBLOCK, or opening a named pipe would wait for a writer.
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_PARTIAL = ".qinglong-partial"


class Tree:
    """No job may be able to replace `root`, or a folder above it. Paths start from `root`/`start`, and hold no ".."."""

    def __init__(self, data_folder: DataFolder, root: str, start: str = "") -> None:
        self._data_folder, self.root, self._start = data_folder, root, start

    @contextmanager
    def folder(self, path: str, create: bool = False) -> Iterator[int]:
        if create:
            make_folder(self._data_folder, self.root)
        descriptor = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in filter(None, f"{self._start}/{path}".split("/")):
                inner = self._enter(descriptor, name, create)
                os.close(descriptor)
                descriptor = inner
            yield descriptor
        finally:
            os.close(descriptor)

    def _enter(self, parent: int, name: str, create: bool) -> int:
        is_new = False
        if create:
            with suppress(FileExistsError):
                os.mkdir(name, 0o755, dir_fd=parent)
                is_new = True
        descriptor = os.open(name, _READ | os.O_DIRECTORY, dir_fd=parent)
        if is_new:
            _give(descriptor, os.fstat(parent), os.stat(self._data_folder.path))
        return descriptor

    def status(self, path: str) -> os.stat_result | None:
        """Of the link itself, if it is one. None if there is nothing."""
        with suppress(FileNotFoundError), self.folder(os.path.dirname(path)) as parent:
            return os.stat(os.path.basename(path), dir_fd=parent, follow_symlinks=False)
        return None

    def open(self, path: str) -> IO[bytes]:
        with self.folder(os.path.dirname(path)) as parent:
            return _open_file(parent, os.path.basename(path))

    def write(self, path: str, blocks: Iterable[bytes], mode: int, modified: float | None = None) -> None:
        """A job sees the old file or the new one, whole. Callers must take turns."""
        with self.folder(os.path.dirname(path), create=True) as parent:
            with suppress(FileNotFoundError):
                os.unlink(_PARTIAL, dir_fd=parent)
            descriptor = os.open(_PARTIAL, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
            try:
                with open(descriptor, "wb") as file:
                    file.writelines(blocks)
                    file.flush()
                    os.fchmod(descriptor, mode)
                    if modified is not None:
                        os.utime(descriptor, (modified, modified))
                    # A job may change the mode and times only of a file that is its own.
                    _give(descriptor, self.status(path), os.fstat(parent), os.stat(self._data_folder.path))
                    os.fsync(descriptor)
                os.rename(_PARTIAL, os.path.basename(path), src_dir_fd=parent, dst_dir_fd=parent)
            except BaseException:
                with suppress(OSError):
                    os.unlink(_PARTIAL, dir_fd=parent)
                raise
            os.fsync(parent)

    def link(self, path: str, target: str) -> None:
        """Make a link, or point one elsewhere with no moment in between."""
        with self.folder(os.path.dirname(path), create=True) as parent:
            with suppress(FileNotFoundError):
                os.unlink(_PARTIAL, dir_fd=parent)
            os.symlink(target, _PARTIAL, dir_fd=parent)
            os.rename(_PARTIAL, os.path.basename(path), src_dir_fd=parent, dst_dir_fd=parent)
            os.fsync(parent)

    def link_target(self, path: str) -> str | None:
        with suppress(OSError), self.folder(os.path.dirname(path)) as parent:
            return os.readlink(os.path.basename(path), dir_fd=parent)
        return None

    def rename(self, path: str, new_path: str) -> None:
        with self.folder(os.path.dirname(path)) as old, self.folder(os.path.dirname(new_path), create=True) as new:
            os.rename(os.path.basename(path), os.path.basename(new_path), src_dir_fd=old, dst_dir_fd=new)
            os.fsync(new)

    def remove(self, path: str) -> None:
        """A file, a link or an empty folder."""
        with self.folder(os.path.dirname(path)) as parent:
            try:
                os.unlink(os.path.basename(path), dir_fd=parent)
            except IsADirectoryError:
                os.rmdir(os.path.basename(path), dir_fd=parent)
            os.fsync(parent)

    def walk(
        self,
        is_skipped: Callable[[str], bool] = lambda path: False,
        on_refusal: Callable[[str, OSError], None] | None = None,
    ) -> Iterator[tuple[str, os.stat_result]]:
        """Every path, a folder before what it holds. What a job removes meanwhile is passed over."""
        waiting = [""]
        while waiting:
            folder, found = waiting.pop(), []
            try:
                with suppress(FileNotFoundError, NotADirectoryError), self.folder(folder) as descriptor:
                    found = sorted(with_status(descriptor, names(descriptor)))
            except PermissionError as error:
                if on_refusal is None:
                    raise
                on_refusal(folder, error)
            for name, status in found:
                if not is_skipped(path := os.path.join(folder, name)):
                    yield path, status
                    if stat.S_ISDIR(status.st_mode):
                        waiting.append(path)


def names(folder: int) -> Iterator[str]:
    with os.scandir(folder) as found:
        yield from (entry.name for entry in found if entry.name != _PARTIAL)


def with_status(folder: int, wanted: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Leaves out what has been removed meanwhile."""
    for name in wanted:
        with suppress(FileNotFoundError):
            yield name, os.lstat(name, dir_fd=folder)


def _open_file(parent: int, name: str) -> IO[bytes]:
    descriptor = os.open(name, _READ, dir_fd=parent)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EISDIR, "Not a plain file")
    return open(descriptor, "rb")


def _give(descriptor: int, *like: os.stat_result | None) -> None:
    """To the first of these files' owners who is not root."""
    if os.geteuid() == 0 and (owner := next((each for each in like if each and each.st_uid != 0), None)):
        os.fchown(descriptor, owner.st_uid, owner.st_gid)


def make_folder(data_folder: DataFolder, path: str) -> None:
    """For the data folder, and those in it that no job can replace."""
    if os.path.isdir(path):
        return
    data_folder.create(database=False)
    if path != data_folder.path:
        make_folder(data_folder, os.path.dirname(path))
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
        data_folder.give_to_owner(path)
