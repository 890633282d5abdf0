"""The scripts in a backup: which files go in, and how they come out. No link among them is followed."""

import io
import os
import re
import stat
import tarfile
from collections.abc import Iterator
from typing import IO

from qinglong.model.limits import KIB, MIB
from qinglong.scripts.tree import Tree
from qinglong.store.folder import DataFolder

#: The folders of the data folder that hold scripts.
FOLDERS = ("imported", "projects", "subscriptions")

# What is made again when it is missing.
_REMADE = r"""(?xs)
    projects/[^/]+/(\w+-applied | scripts/\.packages | subscriptions/[^/]+/packages)
    | subscriptions/[^/]+/[^/]+/(git | staging | unconfined/packages)
    | subscriptions/\.preview | .*/__pycache__ | (projects/[^/]+|imported/[^/]+)/\.qinglong-import-[^/]+
"""
_CHECKOUT = r"subscriptions/[^/]+/[^/]+|projects/[^/]+/subscriptions"
# A job can make a sparse file of any size, and folders of any depth, in no time.
_FILE_BYTES, _PATH_BYTES = 256 * MIB, KIB
_NAMED = 10


class LeftOut:
    """Files and folders that a backup could not take."""

    def __init__(self) -> None:
        self.count = 0
        #: The first few, each with the reason.
        self.named: list[str] = []

    def add(self, path: str, reason: str) -> None:
        self.count += 1
        if len(self.named) < _NAMED:
            self.named.append(f"{path[:200]} ({reason})")


def members(
    folder: DataFolder, with_checkouts: bool, own_files: list[os.stat_result], left_out: LeftOut
) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    """Each content is open only until the next member is asked for. `own_files` are those of the backup itself."""
    for top in FOLDERS:
        tree = Tree(folder, os.path.join(folder.path, top))

        def is_skipped(path: str, top: str = top) -> bool:
            return _is_skipped(f"{top}/{path}", with_checkouts, left_out)

        def note_failure(path: str, error: OSError, top: str = top) -> None:
            left_out.add(f"{top}/{path}", str(error.strerror))

        for path, status in tree.walk(is_skipped, note_failure):
            if not any(os.path.samestat(status, own) for own in own_files):
                yield from _member(tree, top, path, status, left_out)


def _is_skipped(name: str, with_checkouts: bool, left_out: LeftOut) -> bool:
    if len(os.fsencode(name)) > _PATH_BYTES:
        left_out.add(name, "its path is too long")
        return True
    if not with_checkouts and re.fullmatch(_CHECKOUT, name):
        if name.startswith("subscriptions/"):
            left_out.add(name, "it is fetched again, without your edits and what its scripts wrote")
        return True
    return bool(re.fullmatch(_REMADE, name))


def _member(
    tree: Tree, top: str, path: str, status: os.stat_result, left_out: LeftOut
) -> Iterator[tuple[tarfile.TarInfo, IO[bytes] | None]]:
    member = tarfile.TarInfo(f"{top}/{path}")
    member.mode, member.mtime = status.st_mode & 0o777, min(max(0, int(status.st_mtime)), 2**33 - 1)
    if stat.S_ISDIR(status.st_mode):
        member.type = tarfile.DIRTYPE
        yield member, None
    elif stat.S_ISLNK(status.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, tree.link_target(path) or "/"
        if _stays_inside(member):
            yield member, None
        else:
            left_out.add(member.name, "a link that leads out")
    elif stat.S_ISREG(status.st_mode):
        try:
            file = tree.open(path)
        except FileNotFoundError:
            return
        except OSError as error:
            left_out.add(member.name, str(error.strerror))
            return
        with file:
            # A job may be rewriting its small state file. The size must be that of what we read.
            start = file.read(MIB)
            member.size = len(start) if len(start) < MIB else file.seek(0, os.SEEK_END)
            file.seek(0)
            if member.size > _FILE_BYTES:
                left_out.add(member.name, f"larger than {_FILE_BYTES // MIB} MiB")
            else:
                yield member, io.BytesIO(start) if len(start) < MIB else file


def _stays_inside(link: tarfile.TarInfo) -> bool:
    target = os.path.normpath(os.path.join(os.path.dirname(link.name), link.linkname))
    return target.split("/")[:2] == link.name.split("/")[:2]


def is_ours(member: tarfile.TarInfo) -> bool:
    """Whether `members` could have given it."""
    top, *names = member.name.split("/")
    is_known_type = member.type in (tarfile.REGTYPE, tarfile.DIRTYPE) or (member.issym() and _stays_inside(member))
    return top in FOLDERS and bool(names) and {"", ".", ".."}.isdisjoint(names) and is_known_type


def extract(member: tarfile.TarInfo, content: IO[bytes] | None, into: DataFolder) -> None:
    top, _, path = member.name.partition("/")
    tree = Tree(into, os.path.join(into.path, top))
    if content:
        tree.write(path, iter(lambda: content.read(64 * KIB), b""), member.mode & 0o777, member.mtime)
    elif member.issym():
        tree.link(path, member.linkname)
    else:
        with tree.folder(path, create=True) as descriptor:
            # Its files are still to be written.
            os.fchmod(descriptor, member.mode & 0o777 | 0o700)
