"""Bring back a backup: in place of a Local store, or into an empty Cluster."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, NamedTuple, cast

from qinglong.admission.owner import record_owner_change
from qinglong.installation import Installation
from qinglong.keys.ring import KeyRing, KeyRingError, RingKey
from qinglong.maintenance import backup_file, relocation
from qinglong.maintenance.backup_file import Summary
from qinglong.maintenance.backup_scripts import FOLDERS
from qinglong.model.errors import ConflictError, StoreError
from qinglong.model.units import rough_size
from qinglong.scripts import replica
from qinglong.scripts.tree import make_folder
from qinglong.store.audit import new_id
from qinglong.store.base import Transaction
from qinglong.store.folder import DataFolder, sync_folder
from qinglong.store.reads import access, owners
from qinglong.store.sql import Row
from qinglong.store.sqlite import transfer
from qinglong.store.sqlite.store import SqliteStore
from qinglong.store.subscription_folders import private_folders

if TYPE_CHECKING:
    from qinglong.store.postgres.store import PostgresStore

# The length and start of the bytes of its file that SQLite keeps locked for as long as a WAL database is open.
_SQLITE_SHARED_LOCK = (510, 0x40000002)


class Restored(NamedTuple):
    #: How many tasks, runs, secrets and tokens there now are.
    contents: dict[str, int]
    #: Whether its secrets or tokens use a key that neither the backup nor the key file has.
    lacks_keys: bool
    #: The folder in which the old store, or only its scripts, are kept.
    kept_in: str | None = None
    #: Local: the backup's tokens that the old store had revoked since. None if the old store could not be read.
    still_revoked: int | None = 0
    #: Cluster: whether the key file gained keys, which the other nodes now need.
    added_keys: bool = False
    #: Cluster: the tasks that use @boot, which never fires there.
    boot_tasks: tuple[str, ...] = ()
    #: Cluster: the files in projects' script folders that only this machine has.
    unshared_files: int = 0
    #: Cluster: whether the backup held subscriptions' files, which only this machine has.
    has_own_checkouts: bool = False
    #: Whether `kept_in` holds a database too.
    kept_database: bool = False


def restore(installation: Installation, path: str, replace: bool) -> Restored:
    folder = installation.folder
    summary = backup_file.verify(path)
    folder.create(database=False)
    try:
        with _servers_locked_out(folder):
            if installation.settings.database:
                return _restore_into_cluster(installation, path, summary)
            return _restore_locally(installation, path, summary, replace)
    except OSError as error:
        raise folder.unwritable(str(error.strerror)) from None


def _restore_locally(installation: Installation, path: str, summary: Summary, replace: bool) -> Restored:
    folder = installation.folder
    if not replace:
        _require_empty(folder)
    folder.check_fifos()
    keep_old = replace and folder.has_database()
    with _unpacked(path, folder, summary.room) as staged:
        revoked = _revoked_tokens(folder) if keep_old else []
        with closing(SqliteStore(staged.path)) as source:
            with source.transaction() as tx:
                still_revoked = None if revoked is None else transfer.keep_revoked(tx, revoked)
                _relocate(tx, staged, folder, summary)
                _record(installation, tx, path)
            contents, needed = transfer.contents(source), transfer.keys_needed(source)
        kept_in = _swap_in(installation, staged, summary, replace, keep_old)
    return Restored(
        contents=contents,
        lacks_keys=bool(needed - installation.keys.keys().keys()),
        kept_in=kept_in,
        kept_database=keep_old,
        still_revoked=still_revoked,
    )


def _restore_into_cluster(installation: Installation, path: str, summary: Summary) -> Restored:
    folder = installation.folder
    with _unpacked(path, folder, summary.room) as staged, closing(SqliteStore(staged.path)) as source:
        with source.transaction() as tx:
            _relocate(tx, staged, folder, summary)
        store = cast("PostgresStore", installation.open_store("create", keys=False))
        with store.long_transaction() as tx:
            if running := owners.alive(tx):
                raise _in_use(f"The node {running[0].name}", store.location)
            boot_tasks = transfer.load(source, tx, store.logs)
            unshared_files = sum(replica.share(tx, staged, project) for project, *_ in access.projects(tx))
            _record(installation, tx, path)
            # Before the commit: spare keys do no harm, and secrets without theirs do.
            with folder.locked():
                added_keys = installation.keys.adopt(KeyRing(staged.keys).keys())
        has_checkouts = os.path.isdir(private_folders(staged))
        aside = _new_aside(folder)
        keep_old = _has_scripts_to_replace(folder, summary)
        if keep_old:
            make_folder(folder, aside.path)
        _rename_all(_script_moves(folder, staged, aside, summary))
        sync_folder(folder.path)
        return Restored(
            contents=transfer.contents(source),
            lacks_keys=bool(transfer.keys_needed(source) - installation.keys.keys().keys()),
            added_keys=bool(added_keys),
            boot_tasks=tuple(boot_tasks),
            kept_in=aside.path if keep_old else None,
            unshared_files=unshared_files,
            has_own_checkouts=has_checkouts,
        )


def _relocate(tx: Transaction, staged: DataFolder, folder: DataFolder, summary: Summary) -> None:
    relocation.relocate(tx, staged, dict(zip(summary.data_paths, backup_file.data_paths(folder), strict=False)))


def _new_aside(folder: DataFolder) -> DataFolder:
    return DataFolder(os.path.join(folder.path, time.strftime(f"replaced-%Y%m%d-%H%M%S-{new_id()[:4]}")))


def _has_scripts_to_replace(folder: DataFolder, summary: Summary) -> bool:
    return bool(summary.data_paths) and any(os.path.lexists(os.path.join(folder.path, name)) for name in FOLDERS)


def _script_moves(folder: DataFolder, staged: DataFolder, aside: DataFolder, summary: Summary) -> list[tuple[str, str]]:
    """A backup of release 0.1.0 holds no scripts, and leaves those that are here."""
    return [
        (os.path.join(old.path, name), os.path.join(new.path, name))
        for name in (FOLDERS if summary.data_paths else ())
        for old, new in ((folder, aside), (staged, folder))
    ]


def _record(installation: Installation, tx: Transaction, path: str) -> None:
    record_owner_change(tx, installation.settings.project, "store.restore", os.path.abspath(path))


@contextmanager
def _servers_locked_out(folder: DataFolder) -> Iterator[None]:
    try:
        descriptor = folder.lock_for_server()
    except StoreError as error:
        if error.code == "store_in_use":
            raise _in_use("A server or another restore", folder.path) from None
        raise
    try:
        yield
    finally:
        os.close(descriptor)


def _in_use(who: str, where: str) -> StoreError:
    return StoreError(f"{who} is using the store at {where}. Stop it, then restore again.", "store_in_use")


def _require_empty(folder: DataFolder) -> None:
    try:
        with closing(SqliteStore(folder.path, "no_upgrade")) as store:
            # A revocation is worth keeping too.
            if not transfer.holds_anything(store) and not transfer.revoked_tokens(store):
                return
        state = "is not empty"
    except StoreError as error:
        if error.code == "store_missing":
            return
        state = "is damaged" if error.code == "store_damaged" else "cannot be read"
    raise ConflictError(
        f"The store at {folder.path} {state}. Add --replace to put the backup in its place; the old one is "
        "kept aside. Or restore into another folder with --data."
    )


def _revoked_tokens(folder: DataFolder) -> list[Row] | None:
    """None if the store cannot tell. Damage elsewhere in it does not matter."""
    try:
        with closing(SqliteStore(folder.path, "no_upgrade")) as store:
            return transfer.revoked_tokens(store)
    except StoreError as error:
        return [] if error.code == "store_missing" else None


@contextmanager
def _unpacked(path: str, folder: DataFolder, room: int) -> Iterator[DataFolder]:
    staged = DataFolder(os.path.join(folder.path, "restoring"))
    shutil.rmtree(staged.path, ignore_errors=True)
    if room > folder.free_bytes():
        raise StoreError(
            f"Unpacking the backup takes {rough_size(room)}, and {folder.path} has {rough_size(folder.free_bytes())} "
            "free. Nothing was changed. Free some space, or name another folder with --data."
        )
    try:
        os.mkdir(staged.path, 0o700)
        folder.give_to_owner(staged.path)
        staged.create(database=False)
        backup_file.unpack(path, staged)
        yield staged
    finally:
        shutil.rmtree(staged.path, ignore_errors=True)


def _swap_in(
    installation: Installation, staged: DataFolder, summary: Summary, replace: bool, keep_old: bool
) -> str | None:
    """Returns the folder in which the old store is kept, if it is."""
    folder, ring = installation.folder, installation.keys
    new_keys = KeyRing(staged.keys).keys()
    aside = _new_aside(folder)
    keep_old = keep_old or _has_scripts_to_replace(folder, summary)
    # The database leaves first and arrives last, so that no crash leaves it with another store's logs or journal.
    moves = [(folder.database + suffix, aside.database + suffix) for suffix in ("", "-wal", "-shm")]
    moves += _script_moves(folder, staged, aside, summary)
    moves += [(folder.logs, aside.logs), (staged.logs, folder.logs), (staged.database, folder.database)]
    with folder.locked(), _sole_user(folder):
        old_keys: dict[str, RingKey] = {}
        try:
            old_keys = ring.keys()
        except KeyRingError:
            # A damaged key file is set aside too, if it is ours to move and the backup has keys for a new one.
            if not (new_keys and replace and ring.path == folder.keys):
                raise
            keep_old = True
            moves.insert(0, (folder.keys, aside.keys))
        else:
            ring.adopt(new_keys)
        os.mkdir(aside.path, 0o700)
        try:
            folder.give_to_owner(aside.path)
            _rename_all(moves)
        except OSError:
            os.rmdir(aside.path)
            raise
        # Again, in case a damaged key file was in the way.
        ring.adopt(new_keys)
        if old_keys:
            KeyRing(aside.keys).adopt(old_keys)
    for path in (folder.logs, aside.path, folder.path):
        sync_folder(path)
    if keep_old:
        return aside.path
    shutil.rmtree(aside.path)
    return None


@contextmanager
def _sole_user(folder: DataFolder) -> Iterator[None]:
    """A process that has the old database open would go on using it, unseen."""
    with ExitStack() as stack:
        if folder.has_database():
            database = stack.enter_context(open(folder.database, "rb+"))
            try:
                fcntl.lockf(database, fcntl.LOCK_EX | fcntl.LOCK_NB, *_SQLITE_SHARED_LOCK)
            except (BlockingIOError, PermissionError):
                raise _in_use("A command such as 'qinglong run' or 'qinglong mcp'", folder.path) from None
        yield


def _rename_all(moves: list[tuple[str, str]]) -> None:
    done = []
    try:
        for old, new in moves:
            if os.path.lexists(old):
                os.rename(old, new)
                done.append((old, new))
    except BaseException:
        for old, new in reversed(done):
            os.rename(new, old)
        raise
