"""List, read and change the scripts of a project or a subscription."""

import codecs
import errno
import hashlib
import heapq
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import IO, NamedTuple

from qinglong.model.errors import ConflictError, NotFoundError, QinglongError
from qinglong.model.limits import KIB, MIB
from qinglong.model.script_path import FILE_BYTES, why_invalid
from qinglong.scripts.replica import CLUSTER_BYTES, CLUSTER_FILES
from qinglong.scripts.tree import Tree, names, with_status
from qinglong.store.base import Transaction
from qinglong.store.folder import LOG_FLOOR, DataFolder
from qinglong.store.reads import scripts as script_reads
from qinglong.store.writes import scripts as script_writes

_BLOCK = 64 * KIB


class Content(NamedTuple):
    status: os.stat_result
    etag: str
    #: UTF-8, with no NUL.
    is_text: bool
    #: The bytes that were asked for.
    part: bytes


def _not_found() -> NotFoundError:
    return NotFoundError("There is no such script or folder.", "script_not_found")


def _too_large() -> QinglongError:
    return QinglongError(
        f"A script may be up to {FILE_BYTES // MIB} MiB. A larger file can only be listed and deleted.",
        "script_too_large",
        413,
    )


@contextmanager
def explained() -> Iterator[None]:
    """Turns what the file system says into our errors, with none of this machine's paths."""
    try:
        yield
    except FileNotFoundError:
        raise _not_found() from None
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENOTDIR, errno.EISDIR, errno.ENXIO):
            message = "That path is not a plain file, or leads through a link or a file. Links are not followed."
            raise ConflictError(message, "script_not_plain") from None
        if error.errno == errno.ENOTEMPTY:
            raise ConflictError("That folder is not empty. Delete its files first.", "folder_not_empty") from None
        raise ConflictError(f"The script folder refused that: {error.strerror}.", "script_folder_failed") from None


def list_folder(tree: Tree, folder: str, after: str, count: int) -> tuple[list[tuple[str, os.stat_result]], int]:
    """The first paths past `after`, and how many the folder holds that no key can name."""
    prefix, unnamed = os.path.join(folder, ""), 0

    def later(descriptor: int) -> Iterator[str]:
        nonlocal unnamed
        for name in names(descriptor):
            if why_invalid(prefix + name):
                unnamed += 1
            elif prefix + name > after:
                yield name

    if not folder and not os.path.isdir(tree.root):
        return [], 0
    with tree.folder(folder) as descriptor:
        first = heapq.nsmallest(count, later(descriptor))
        return [(prefix + name, status) for name, status in with_status(descriptor, first)], unnamed


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    # A job may be adding to it as we read.
    while block := file.read(_BLOCK):
        if file.tell() > FILE_BYTES:
            raise _too_large()
        yield block


def read(tree: Tree, path: str, offset: int = 0, length: int = 0) -> Content:
    """The part and the ETag come from one pass, so they agree even while a job writes to the file."""
    digest, decoder = hashlib.sha256(), codecs.getincrementaldecoder("utf-8")("surrogateescape")
    part, is_text = b"", True
    with tree.open(path) as file:
        if (status := os.fstat(file.fileno())).st_size > FILE_BYTES:
            raise _too_large()
        for block in _blocks(file):
            start = file.tell() - len(block)
            part += block[max(0, offset - start) : max(0, offset + length - start)]
            digest.update(block)
            is_text = is_text and _is_text(decoder.decode(block))
    is_text = is_text and _is_text(decoder.decode(b"", final=True))
    return Content(status=status, etag=_etag(digest.hexdigest()), is_text=is_text, part=part)


def _is_text(decoded: str) -> bool:
    with suppress(UnicodeEncodeError):
        return b"\0" not in decoded.encode()
    return False


def _etag(digest: str) -> str:
    """By content, so that it is the same on every node."""
    return f'"{digest[:32]}"'


class ScriptEditor:
    """Changes the files of this machine. Callers take turns by the project's lock."""

    def __init__(self, folder: DataFolder, tree: Tree) -> None:
        self._folder, self.tree = folder, tree

    def write(self, path: str, content: bytes, append: bool, executable: bool | None) -> str:
        """Returns the new ETag. With no `executable`, a file keeps its mode, and a new one goes by its "#!"."""
        status = self.tree.status(path)
        if status and not stat.S_ISREG(status.st_mode):
            raise IsADirectoryError(errno.EISDIR, "Not a plain file")
        size = len(content) + (status.st_size if status and append else 0)
        if size > FILE_BYTES:
            raise _too_large()
        mode = status.st_mode & 0o777 if status else 0o755 if content.startswith(b"#!") else 0o644
        if executable is not None:
            mode = mode | 0o111 if executable else mode & ~0o111
        digest = hashlib.sha256()

        def blocks() -> Iterator[bytes]:
            for block in chain(self._content(path) if append else (), [content]):
                digest.update(block)
                yield block

        self._put(path, blocks(), size, mode)
        return _etag(digest.hexdigest())

    def rename(self, path: str, new_path: str, replace: bool) -> None:
        if (status := self.tree.status(path)) is None:
            raise _not_found()
        if not stat.S_ISREG(status.st_mode):
            raise ConflictError("Only a plain file can be renamed.", "script_not_plain")
        if (taken := self.tree.status(new_path)) and not (replace and stat.S_ISREG(taken.st_mode)):
            raise ConflictError("The new path is taken. Delete what is there first.", "script_exists")
        if new_path != path:
            self._move(path, new_path, status)

    def delete(self, path: str) -> None:
        self.tree.remove(path)

    def _content(self, path: str) -> Iterator[bytes]:
        with self.tree.open(path) as file:
            yield from _blocks(file)

    def _put(self, path: str, blocks: Iterable[bytes], size: int, mode: int) -> None:
        if self._folder.free_bytes() < LOG_FLOOR + size:
            raise ConflictError("The disk is nearly full, and the store needs what is left.", "script_folder_failed")
        self.tree.write(path, blocks, mode)

    def _move(self, path: str, new_path: str, status: os.stat_result) -> None:
        self.tree.rename(path, new_path)


class ClusterEditor(ScriptEditor):
    """Changes only the store. Each node, this one too, repeats the change before it next uses the folder."""

    def __init__(self, folder: DataFolder, tree: Tree, tx: Transaction, project: str) -> None:
        super().__init__(folder, tree)
        self._tx, self._project = tx, project

    def delete(self, path: str) -> None:
        if (status := self.tree.status(path)) is None:
            raise _not_found()
        if stat.S_ISDIR(status.st_mode):
            with self.tree.folder(path) as descriptor:
                if os.listdir(descriptor):
                    raise OSError(errno.ENOTEMPTY, "Not empty")
        script_writes.record_edit(self._tx, self._project, path, 0, None)

    def _put(self, path: str, blocks: Iterable[bytes], size: int, mode: int) -> None:
        script_writes.record_edit(self._tx, self._project, path, mode, b"".join(blocks))
        files, total = script_reads.edited_files_and_bytes(self._tx, self._project)
        if files > CLUSTER_FILES or total > CLUSTER_BYTES:
            raise ConflictError(
                f"In a Cluster, a project may have {CLUSTER_FILES:,} scripts and {CLUSTER_BYTES // MIB} MiB of them. "
                "Delete some first.",
                "too_many_scripts",
            )

    def _move(self, path: str, new_path: str, status: os.stat_result) -> None:
        self.delete(path)
        self._put(new_path, self._content(path), status.st_size, status.st_mode & 0o777)
