"""Files wait beside their destination until the whole source has proved sound.

Jobs can write in the destination, so it is walked one folder at a time, by descriptor, and no link in it is followed.
"""

import os
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from qinglong.model.errors import QinglongError
from qinglong.model.limits import KIB


def staging_folder(near: str | None) -> tempfile.TemporaryDirectory[str]:
    """On the filesystem of `near`: a router's /tmp is its memory, and moving in must be a rename."""
    while near and not os.path.isdir(near):
        near = os.path.dirname(near)
    try:
        return tempfile.TemporaryDirectory(prefix=".qinglong-import-", dir=near)
    except OSError as error:
        place = near or "the temporary folder"
        raise QinglongError(f"Cannot write in {place}: {error.strerror}. Choose another --data or --into.") from None


class Moves:
    """The renames that add to `target` what it lacks. Scripts keep state beside themselves, so none is replaced.

    No job may be able to write in `staged`, or in the folder that holds `target`.
    """

    def __init__(self, staged: str, target: str) -> None:
        self._root, name = os.path.split(target)
        # Each staged path, and the names that lead from the root to its place.
        self._renames: list[tuple[str, tuple[str, ...]]] = []
        #: Paths, from the target's own name on, that hold something other than the source's.
        self.different: list[str] = []
        if os.path.isdir(self._root):
            with _opened_folder(self._root, ()) as root:
                self._compare(staged, root, (name,))
        else:
            self._renames.append((staged, (name,)))

    def _compare(self, staged: str, parent: int, names: tuple[str, ...]) -> None:
        try:
            mode = os.stat(names[-1], dir_fd=parent, follow_symlinks=False).st_mode
        except FileNotFoundError:
            self._renames.append((staged, names))
            return
        if os.path.islink(staged):
            # The import's own link, which is there already.
            return
        if stat.S_ISDIR(mode) and os.path.isdir(staged):
            with _opened(names[-1], parent, os.O_DIRECTORY) as folder:
                for name in sorted(os.listdir(staged)):
                    self._compare(os.path.join(staged, name), folder, (*names, name))
        elif not (stat.S_ISREG(mode) and os.path.isfile(staged) and _has_same_content(staged, parent, names[-1])):
            self.different.append(os.path.join(*names))

    def for_each_path(self, action: Callable[[str], None]) -> None:
        """Over what is still staged."""
        for staged, _ in self._renames:
            action(staged)
            for folder, folders, files in os.walk(staged):
                for name in folders + files:
                    action(os.path.join(folder, name))

    def make(self) -> bool:
        """Returns whether anything was added."""
        for staged, names in self._renames:
            with _opened_folder(self._root, names[:-1]) as parent:
                os.rename(staged, names[-1], dst_dir_fd=parent)
        return bool(self._renames)


@contextmanager
def _opened(name: str, parent: int, flags: int = 0) -> Iterator[int]:
    # O_NONBLOCK, in case a job has just put a named pipe there.
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | flags, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _opened_folder(root: str, names: tuple[str, ...]) -> Iterator[int]:
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in names:
            with _opened(name, descriptor, os.O_DIRECTORY) as inner:
                os.dup2(inner, descriptor, inheritable=False)
        yield descriptor
    finally:
        os.close(descriptor)


def _has_same_content(path: str, parent: int, name: str) -> bool:
    with open(path, "rb") as staged, _opened(name, parent) as descriptor:
        while chunk := staged.read(64 * KIB):
            if os.read(descriptor, len(chunk)) != chunk:
                return False
        return not os.read(descriptor, 1)
