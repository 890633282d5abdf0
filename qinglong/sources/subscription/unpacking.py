"""Write fetched files into a new folder: within the limits, and with no path or link that leads out."""

import os
from typing import IO

from qinglong.model.limits import KIB, MIB
from qinglong.model.subscription import MOST_BYTES, MOST_FILES
from qinglong.sources.subscription.failures import FetchError, TooLargeError

CHUNK_BYTES = 256 * KIB
_DEEPEST = 48
_LINK_BYTES = KIB


def check_limits(files: int, size: int) -> None:
    if files > MOST_FILES:
        raise TooLargeError(f"{MOST_FILES:,} files")
    if size > MOST_BYTES:
        raise TooLargeError(f"{MOST_BYTES // MIB} MiB")


class Unpacker:
    """No job may be able to reach `folder`. Links are made last, so no file is ever written through one."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._files = self._size = 0
        self._links: dict[str, str] = {}
        #: Why, by path.
        self.left_out: dict[str, str] = {}
        os.makedirs(folder)

    def count(self, size: int = 0) -> None:
        self._files, self._size = self._files + 1, self._size + size
        check_limits(self._files, self._size)

    def leave_out(self, name: str, reason: str) -> None:
        self.count()
        self.left_out[name] = reason

    def _place(self, name: str) -> str | None:
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if name.startswith("/") or not 0 < len(parts) <= _DEEPEST or {"..", ".git"} & set(map(str.lower, parts)):
            self.left_out[name] = "its path is not one of a plain file in the tree"
            return None
        path = os.path.join(self._folder, *parts)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return path

    def add_file(self, name: str, source: IO[bytes], size: int, is_executable: bool) -> None:
        """Reads exactly `size` bytes."""
        self.count(size)
        path = self._place(name) or os.devnull
        with open(
            os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o755 if is_executable else 0o644), "wb"
        ) as file:
            while size:
                if not (chunk := source.read(min(size, CHUNK_BYTES))):
                    raise FetchError(f"The file {name[:100]!r} was cut short. Sync again.")
                size -= file.write(chunk)

    def read_link(self, name: str, source: IO[bytes], size: int) -> None:
        """For a format in which a link's target is its content."""
        if size > _LINK_BYTES:
            self.add_file(name, source, size, is_executable=False)
        else:
            self.add_link(name, os.fsdecode(source.read(size)))

    def add_link(self, name: str, target: str) -> None:
        self.count(len(target))
        if path := self._place(name):
            self._links[path] = target

    def finish(self, tree: str, unwrap: bool = False) -> None:
        """Moves the files to `tree`. With `unwrap`, a folder that holds all of them is left out."""
        top, entries = self._folder, os.listdir(self._folder)
        if unwrap and len(entries) == 1 and os.path.isdir(inner := os.path.join(top, entries[0])):
            top = inner
        made = [path for path, target in self._links.items() if self._make_link(path, target, top)]
        # One link can lead through another, so only now is it known where each ends.
        inside = os.path.realpath(top) + "/"
        outward = [
            path for path in made if not (os.path.exists(path) and f"{os.path.realpath(path)}/".startswith(inside))
        ]
        for path in outward:
            os.unlink(path)
        for path in self._links.keys() - set(made).difference(outward):
            self.left_out[os.path.relpath(path, top)] = "it is a link that does not lead to a file in the tree"
        os.makedirs(os.path.dirname(tree), exist_ok=True)
        os.rename(top, tree)

    def _make_link(self, path: str, target: str, top: str) -> bool:
        """A ".." after a name could pass through a link, and end elsewhere once the tree has moved."""
        if not target or "\0" in target or target.startswith("/") or os.path.lexists(path):
            return False
        parts = [part for part in target.split("/") if part not in ("", ".")]
        ups, depth = parts.count(".."), os.path.relpath(path, top).count("/")
        if not path.startswith(f"{top}/") or ups > depth or ".." in parts[ups:]:
            return False
        os.symlink(target, path)
        return True
