"""restore: bring back a backup."""

import argparse
import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, cast

from qinglong.cli.context import Context, audit_as_owner
from qinglong.cli.output.terminal import say
from qinglong.keys.ring import Key, KeyRing, KeyRingError
from qinglong.maintenance import backup_file
from qinglong.model.errors import ConflictError, QinglongError, StoreError
from qinglong.model.text import counted
from qinglong.model.units import rough_size
from qinglong.store.audit import new_id
from qinglong.store.base import Transaction
from qinglong.store.folder import DataFolder, sync_folder
from qinglong.store.reads import access, owners
from qinglong.store.sqlite import transfer
from qinglong.store.sqlite.store import SqliteStore

if TYPE_CHECKING:
    from qinglong.store.postgres.store import PostgresStore
from qinglong.cli.commands.backup import _clean_up_when_terminated

# The bytes of its file that SQLite keeps locked for as long as a WAL database is open.
_SQLITE_SHARED_LOCK = (510, 0x40000002)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a file that 'qinglong backup' wrote")
    parser.add_argument("--replace", action="store_true", help="replace a Local store, keeping the old one aside")


def run(context: Context) -> int:
    path, folder = context.args.file, context.folder
    _clean_up_when_terminated()
    room = backup_file.verify(path)
    folder.create(database=False)
    try:
        with ExitStack() as stack:
            stack.callback(os.close, _lock_out_servers(folder))
            keep_old = not context.settings.database and _check_replaceable(context)
            staged = stack.enter_context(_unpacked(path, folder, room))
            keys = KeyRing(staged.keys).keys()
            with closing(SqliteStore(staged.path)) as source:
                summary = ", ".join(counted(count, noun) for noun, count in transfer.contents(source).items())
                needed = access.keys_in_use(source)
                if context.settings.database:
                    notes = _load_into_cluster(context, source, keys)
                else:
                    with source.transaction() as tx:
                        _note_restore(context, tx)
            if not context.settings.database:
                notes = _swap_in(context, staged, keys, keep_old)
    except OSError as error:
        raise folder.unwritable(str(error.strerror)) from None
    if needed - context.keys.keys().keys():
        notes.append(f"The backup holds no keys for its secrets and tokens. Copy its key file to {context.keys.path}.")
    say("\n".join((f"Restored {summary}.", *notes)))
    return 0


def _note_restore(context: Context, tx: Transaction) -> None:
    audit_as_owner(tx, context.settings.project, "store.restore", os.path.abspath(context.args.file))


def _lock_out_servers(folder: DataFolder) -> int:
    try:
        return folder.lock_for_server()
    except StoreError as error:
        raise _in_use("A server or another restore", folder.path) if error.code == "store_in_use" else error from None


def _in_use(who: str, where: str) -> QinglongError:
    return StoreError(f"{who} is using the store at {where}. Stop it, then restore again.", "store_in_use")


def _check_replaceable(context: Context) -> bool:
    """Whether there is a store worth keeping aside."""
    if context.args.replace:
        return context.folder.has_database()
    try:
        with closing(SqliteStore(context.folder.path, "no_upgrade")) as store:
            if not transfer.holds_anything(store):
                return False
        state = "is not empty"
    except StoreError as error:
        if error.code == "store_missing":
            return False
        state = "is damaged" if error.code == "store_damaged" else "cannot be read"
    raise ConflictError(
        f"The store at {context.folder.path} {state}. Add --replace to put the backup in its place; the old one is "
        "kept aside. Or restore into another folder with --data."
    )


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


def _swap_in(context: Context, staged: DataFolder, keys: dict[str, Key], keep_old: bool) -> list[str]:
    folder = context.folder
    aside = DataFolder(os.path.join(folder.path, time.strftime(f"replaced-%Y%m%d-%H%M%S-{new_id()[:4]}")))
    # The database leaves first and arrives last, so that no crash leaves it with another store's logs or journal.
    moves = [(folder.database + suffix, aside.database + suffix) for suffix in ("", "-wal", "-shm")]
    moves += [(folder.logs, aside.logs), (staged.logs, folder.logs), (staged.database, folder.database)]
    with folder.locked(), _sole_user(folder):
        try:
            old_keys = context.keys.keys()
        except KeyRingError:
            if not (keys and context.args.replace and context.keys.path == folder.keys):
                raise
            old_keys, keep_old = {}, True
            moves.insert(0, (folder.keys, aside.keys))
        else:
            context.keys.adopt(keys)
        os.mkdir(aside.path, 0o700)
        try:
            folder.give_to_owner(aside.path)
            _rename_all(moves)
        except OSError:
            os.rmdir(aside.path)
            raise
        # Only now, if a damaged key file was in the way.
        context.keys.adopt(keys)
        if old_keys:
            KeyRing(aside.keys).adopt(old_keys)
    for path in (folder.logs, aside.path, folder.path):
        sync_folder(path)
    if not keep_old:
        shutil.rmtree(aside.path)
    return [f"The old store is in {aside.path}. Delete that folder when you no longer need it."] if keep_old else []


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


def _load_into_cluster(context: Context, source: SqliteStore, keys: dict[str, Key]) -> list[str]:
    store = cast("PostgresStore", context.open_store("create", keys=False))
    with store.long_transaction() as tx:
        if running := owners.alive(tx):
            raise _in_use(f"The node {running[0].name}", store.location)
        at_boot = transfer.load(source, tx, store.logs)
        _note_restore(context, tx)
        # Before the commit: spare keys do no harm, and secrets without theirs do.
        with context.folder.locked():
            added = context.keys.adopt(keys)
    notes = [f"Every node needs the keys that are now in {context.keys.path}."] if added else []
    if at_boot:
        notes.append(f"@boot never fires in a Cluster. Remove it from: {', '.join(at_boot)}.")
    return notes
