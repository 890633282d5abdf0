"""The files through which a child hands values back. It may have put anything in their place."""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress

from qinglong.process.command import SHORTAGES
from qinglong.process.launch import Returned, ReturnFile, StartError
from qinglong.process.temporary import remove_tree_soon, temporary_folder
from qinglong.process.users import User
from qinglong.store.folder import DataFolder, private

_READ_AS_IT_IS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


def return_file_stem(folder: DataFolder, name: str, is_confined: bool) -> str:
    """Where the files of the launch of that name are, but for their suffixes."""
    return f"{temporary_folder(folder, name)}/qinglong" if is_confined else f"{folder.run}/{name}"


class ReturnFiles:
    """The child's first write creates each, so most children cost no file."""

    def __init__(self, files: Sequence[ReturnFile], stem: str) -> None:
        self._files = files
        #: By variable.
        self.paths = {file.variable: stem + file.suffix for file in files}
        # A link whose text says whose the shared files are, and where, for whoever comes after a crash.
        self._pointer = f"{stem}.shared"
        self._kept_open: dict[str, int] = {}
        self._last_seen: dict[str, tuple[int, int]] = {}

    def descriptors(self) -> list[int]:
        return list(self._kept_open.values())

    def share_with(self, user: User) -> None:
        """Another user cannot enter the data folder. We keep the files open, so none can be swapped for one of ours."""
        stem = os.path.join(os.environ.get("TMPDIR") or "/tmp", f"qinglong-{os.urandom(8).hex()}")
        for file in self._files:
            path = self.paths[file.variable] = stem + file.suffix
            descriptor = self._kept_open[file.variable] = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
            os.fchown(descriptor, user.uid, user.gid)
        with suppress(OSError):
            os.symlink(f"{user.uid}:{stem}", self._pointer)

    def find_shared(self) -> None:
        """After a crash. Never for a sandbox's stem, where the child could have made the link."""
        try:
            uid, _, stem = os.readlink(self._pointer).partition(":")
        except OSError:
            return
        for file in self._files:
            with suppress(OSError):
                descriptor = os.open(stem + file.suffix, _READ_AS_IT_IS)
                # Once a reboot has emptied /tmp, anyone can make a file of that name.
                if str(os.fstat(descriptor).st_uid) == uid:
                    self.paths[file.variable], self._kept_open[file.variable] = stem + file.suffix, descriptor
                else:
                    os.close(descriptor)

    def fill(self, user: User | None) -> None:
        """Write those that start with content. `user` is the child's, if that is not ours."""
        for file in self._files:
            if file.content is None:
                continue
            try:
                kept = self._kept_open.get(file.variable)
                with open(kept or self.paths[file.variable], "xb", closefd=not kept, opener=private) as opened:
                    opened.write(file.content)
                    if user:
                        os.fchown(opened.fileno(), user.uid, user.gid)
            except OSError as error:
                if error.errno in SHORTAGES:
                    raise
                raise StartError("spawn_failed", f"${file.variable} cannot be written: {error.strerror}.") from None

    def new_masks(self) -> Iterator[str]:
        """The secrets in the files that have changed since the last call."""
        for file in self._files:
            if file.find_masks is None:
                continue
            with suppress(OSError):
                status = os.lstat(self.paths[file.variable])
                if self._last_seen.get(file.variable) != (status.st_size, status.st_mtime_ns):
                    self._last_seen[file.variable] = status.st_size, status.st_mtime_ns
                    yield from file.find_masks(self._read(file).content)

    def take(self) -> dict[str, Returned]:
        """Read the files, and remove them."""
        taken = {}
        for file in self._files:
            try:
                taken[file.variable] = self._read(file)
            except FileNotFoundError:
                taken[file.variable] = Returned()
                continue
            except OSError as error:
                cause = "It is a link" if error.errno == errno.ELOOP else error.strerror
                taken[file.variable] = Returned(fault=f"${file.variable} cannot be read: {cause}.")
            self._remove(file)
        if self._kept_open:
            with suppress(OSError):
                os.unlink(self._pointer)
        while self._kept_open:
            os.close(self._kept_open.popitem()[1])
        return taken

    def _remove(self, file: ReturnFile) -> None:
        with suppress(OSError):
            try:
                os.unlink(self.paths[file.variable])
            except IsADirectoryError:
                # A script took the variable for a folder of results. What another user made is not ours to remove.
                if not self._kept_open:
                    remove_tree_soon(self.paths[file.variable])

    def _read(self, file: ReturnFile) -> Returned:
        if (descriptor := self._kept_open.get(file.variable)) is not None:
            return _read_back(file, descriptor, made_by_us=True)
        descriptor = os.open(self.paths[file.variable], _READ_AS_IT_IS)
        try:
            return _read_back(file, descriptor, made_by_us=False)
        finally:
            os.close(descriptor)


def _read_back(file: ReturnFile, descriptor: int, made_by_us: bool) -> Returned:
    status = os.fstat(descriptor)
    if made_by_us and status.st_nlink == 0:
        return Returned(fault=f"It replaced the file ${file.variable}. A step with user may only write to it.")
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
        return Returned(fault=f"${file.variable} is a link, or is not a plain file.")
    content = os.pread(descriptor, min(status.st_size, file.limit + 1), 0)
    # A shell goes on after a write that found no room, and leaves the file empty or its last line unfinished.
    was_written = content or not made_by_us
    if was_written and not content.endswith(b"\n"):
        disk = os.fstatvfs(descriptor)
        if disk.f_blocks > 0 and disk.f_bavail == 0:
            return Returned(content, f"The disk was full when it wrote to ${file.variable}.")
    return Returned(content)
