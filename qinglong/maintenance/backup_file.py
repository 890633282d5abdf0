"""The backup file: a gzipped tar of a manifest, the logs, the scripts, the keys and the database, in that order."""

import fcntl
import gzip
import io
import json
import os
import re
import tarfile
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, NamedTuple

from qinglong import __version__
from qinglong.keys.ring import KeyRing, KeyRingError
from qinglong.maintenance import backup_scripts
from qinglong.maintenance.backup_scripts import LeftOut
from qinglong.model.errors import InputError, QinglongError
from qinglong.model.limits import KIB
from qinglong.store.base import FORMAT_VERSION
from qinglong.store.folder import DataFolder, private, sync_folder
from qinglong.store.logs.files import LogFiles
from qinglong.store.sqlite import transfer
from qinglong.store.sqlite.store import SqliteStore

_MANIFEST, _KEYS, _DATABASE = "qinglong-backup.json", "keys.json", "qinglong.db"
# A name is used as a path only if it is one that we could have written.
_MEMBER = re.compile(r"keys\.json|qinglong\.db|logs/[A-Za-z0-9][A-Za-z0-9._:-]{0,160}\.(?:log|tail)")
_UNREADABLE = (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError)
_BLOCK = 64 * KIB


class Summary(NamedTuple):
    #: What it takes unpacked.
    room: int
    #: The path of the data folder that it was taken of, then the real path. Empty in a backup that holds no scripts.
    data_paths: list[str]


def write(path: str, store: SqliteStore, keys: KeyRing | None, with_logs: bool, with_history: bool = True) -> LeftOut:
    """`path` gets a whole backup, or stays as it was."""
    left_out = LeftOut()
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    partial, copy = (os.path.join(folder, f".{name}.{suffix}") for suffix in ("partial", "partial-db"))
    if target.startswith(f"{os.path.realpath(store.folder.database)}-"):
        raise InputError(f"SQLite keeps its own files under names like {path}. Choose another.")
    try:
        _refuse_to_clobber(path)
        with _scratch(partial) as output, _scratch(copy) as reserved:
            # On a Windows share this lock would shut SQLite out, and the other is enough.
            fcntl.flock(reserved, fcntl.LOCK_UN)
            with (
                gzip.GzipFile("", "wb", 6, output) as packed,
                tarfile.TarFile(mode="w", fileobj=packed, format=tarfile.GNU_FORMAT) as archive,
            ):
                manifest = {
                    "format": store.format_version,
                    "version": __version__,
                    "createdAtMs": store.now(),
                    "dataPaths": data_paths(store.folder),
                }
                _add(archive, _MANIFEST, io.BytesIO(json.dumps(manifest).encode()))
                with transfer.copy_database(store, copy) as database:
                    if not with_history:
                        database.drop_history()
                    for attempt, seq, number, size in database.logs():
                        was_added = with_logs and _add_log(archive, LogFiles(store.folder.logs), attempt)
                        if size and not was_added:
                            database.mark_retired(seq, number, size)
                own_files = [os.stat(each) for each in (partial, copy, target) if os.path.exists(each)]
                for member, content in backup_scripts.members(store.folder, with_history, own_files, left_out):
                    archive.addfile(member, content)
                    _forget_members(archive)
                # After the copy: a ring only grows, so it now has every key that the copy uses.
                if keys and keys.keys():
                    _add_file(archive, _KEYS, keys.path)
                _add_file(archive, _DATABASE, copy)
            output.flush()
            os.fsync(output.fileno())
            os.replace(partial, target)
        sync_folder(folder)
    except OSError as error:
        raise QinglongError(
            f"Cannot write the backup {path}: {_cause(error)}. Its folder must exist, be writable, and have room for "
            "the backup and a copy of the database."
        ) from None
    return left_out


def data_paths(folder: DataFolder) -> list[str]:
    return [folder.path, os.path.realpath(folder.path)]


def _refuse_to_clobber(path: str) -> None:
    if not os.path.exists(path):
        return
    if not os.path.isfile(path):
        raise InputError(f"{path} is not a file. Name one, such as qinglong-backup.tar.gz.")
    if os.path.getsize(path):
        try:
            with tarfile.open(path, "r:gz") as archive:
                ours = (first := archive.next()) is not None and first.name == _MANIFEST
        except _UNREADABLE:
            ours = False
        if not ours:
            raise InputError(f"{path} exists and is not a qinglong backup, so it was left alone. Choose another name.")


@contextmanager
def _scratch(path: str) -> Iterator[IO[bytes]]:
    """The name is fixed, so that what a killed backup left is replaced by the next."""
    with suppress(FileNotFoundError), open(path, "rb+", opener=_no_links) as stale:
        _lock(stale)
        os.unlink(path)
    with open(path, "xb", opener=private) as file:
        _lock(file)
        try:
            yield file
        finally:
            with suppress(FileNotFoundError):
                if os.path.samestat(os.lstat(path), os.fstat(file.fileno())):
                    os.unlink(path)


def _no_links(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW)


def _lock(file: IO[bytes]) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise QinglongError("Another backup is being written to that file. Wait for it to end.") from None


def _add_log(archive: tarfile.TarFile, logs: LogFiles, attempt: str) -> bool:
    with ExitStack() as stack:
        found = {}
        # The tail first, as a reader does: once it exists, the head has stopped growing.
        for path in (logs.tail_path(attempt), logs.head_path(attempt)):
            with suppress(FileNotFoundError):
                found[f"logs/{os.path.basename(path)}"] = stack.enter_context(open(path, "rb"))
        for name, file in found.items():
            _add(archive, name, file)
    return bool(found)


def _add_file(archive: tarfile.TarFile, name: str, path: str) -> None:
    with open(path, "rb") as content:
        _add(archive, name, content)


def _add(archive: tarfile.TarFile, name: str, content: IO[bytes]) -> None:
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.mtime = content.seek(0, os.SEEK_END), 0o600, int(time.time())
    content.seek(0)
    archive.addfile(member, content)
    _forget_members(archive)


def _forget_members(archive: tarfile.TarFile) -> None:
    # tarfile remembers every member, which would make memory grow with the number of logs.
    archive.members.clear()  # type: ignore[attr-defined]


def verify(path: str) -> Summary:
    """Read a backup to its checksum, writing nothing."""
    if not os.path.isfile(path):
        raise InputError(f"There is no file at {path}. Name one that 'qinglong backup' wrote.")
    try:
        return _read(path, None)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {_cause(error)}.") from None


def unpack(path: str, into: DataFolder) -> None:
    _read(path, into)
    if reason := transfer.why_unsound(into.database):
        raise _damaged(path, reason)
    try:
        KeyRing(into.keys).keys()
    except KeyRingError:
        raise _damaged(path, "its keys cannot be read") from None


def _read(path: str, into: DataFolder | None) -> Summary:
    ours, room = False, 0
    try:
        with gzip.open(path) as packed, tarfile.TarFile(fileobj=packed) as archive:
            manifest = archive.next()
            if manifest is None or manifest.name != _MANIFEST:
                raise ValueError
            ours, name = True, ""
            taken_of = _read_manifest(path, _content(archive, manifest).read(_BLOCK))
            while member := archive.next():
                name, room = member.name, room + member.size + 4 * KIB
                _take(archive, member, into)
                _forget_members(archive)
            # gzip compares the checksum when it reaches the end.
            while packed.read(_BLOCK):
                pass
            if name != _DATABASE:
                raise ValueError("it holds no database")
    except _UNREADABLE as error:
        if ours:
            raise _damaged(path, str(error)) from None
        raise InputError(
            f"{path} is not a qinglong backup, or its start is damaged. Nothing was changed. "
            "For a backup of QingLong 2, use 'qinglong import qinglong2'."
        ) from None
    return Summary(room=room, data_paths=taken_of)


def _take(archive: tarfile.TarFile, member: tarfile.TarInfo, into: DataFolder | None) -> None:
    if backup_scripts.is_ours(member):
        if into:
            backup_scripts.extract(member, _content(archive, member) if member.isreg() else None, into)
    elif _MEMBER.fullmatch(member.name):
        content = _content(archive, member)
        if into:
            _extract(content, os.path.join(into.path, member.name))
            into.give_to_owner(os.path.join(into.path, member.name))
    else:
        raise ValueError(f"it holds {member.name[:80]!a}, which is no part of a store")


def _read_manifest(path: str, content: bytes) -> list[str]:
    """Returns its data paths."""
    manifest = json.loads(content)
    version = manifest.get("format") if isinstance(manifest, dict) else None
    if not isinstance(version, int):
        raise ValueError("its manifest names no format")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} was written by a newer qinglong (format {version}; this one reads up to {FORMAT_VERSION}). "
            "Nothing was changed. Upgrade qinglong to restore it."
        )
    match manifest.get("dataPaths"):
        case None:
            return []
        case [str(given), str(real)]:
            return [given, real]
    raise ValueError("its manifest names no data folder")


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    if member.type != tarfile.REGTYPE or (content := archive.extractfile(member)) is None:
        raise ValueError(f"{member.name[:80]!a} is not a plain file")
    return content


def _extract(content: IO[bytes], path: str) -> None:
    with open(path, "wb", opener=private) as file:
        while block := content.read(_BLOCK):
            file.write(block)
        file.flush()
        os.fsync(file.fileno())


def _damaged(path: str, reason: str) -> InputError:
    return InputError(f"The backup {path} is damaged ({reason}). Nothing was changed. Use another copy.")


def _cause(error: OSError) -> str:
    return error.strerror or str(error)
