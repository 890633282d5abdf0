"""backup: the live store into one file."""

import argparse
import os
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from qinglong.cli.context import Context, audit_as_owner
from qinglong.cli.output.terminal import say
from qinglong.keys.ring import KeyRingError
from qinglong.maintenance import backup_file
from qinglong.model.errors import InputError, StoreError
from qinglong.model.units import rough_size
from qinglong.store.sqlite import transfer
from qinglong.store.sqlite.store import SqliteStore

if TYPE_CHECKING:
    pass


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="where to write it, such as qinglong-backup.tar.gz")
    parser.add_argument("--without-keys", action="store_true", help="leave out the keys of secrets and tokens")
    parser.add_argument("--without-logs", action="store_true", help="leave out the output of jobs")


def run(context: Context) -> int:
    args, keys = context.args, context.keys
    if context.settings.database:
        raise InputError(
            f"Back up a Cluster with pg_dump, and keep a copy of the key file {keys.path}. "
            "The database holds everything else, logs included."
        )
    _clean_up_when_terminated()
    store = context.open_store("no_upgrade")
    assert isinstance(store, SqliteStore)
    if not args.without_keys and transfer.keys_needed(store) - keys.keys().keys():
        raise KeyRingError(
            f"{keys.path} lacks keys that the store uses, so a backup could not bring back its secrets and tokens. "
            "Name the right file with --keys, or back up the rest with --without-keys."
        )
    backup_file.write(args.file, store, None if args.without_keys else keys, not args.without_logs)
    # A full or read-only store is when a backup matters most.
    with suppress(StoreError), store.transaction() as tx:
        audit_as_owner(tx, context.settings.project, "store.backup", os.path.abspath(args.file))
    say(f"Wrote {args.file} ({rough_size(os.path.getsize(args.file))}).")
    if args.without_keys:
        say(f"Restoring its secrets and tokens will need a copy of {keys.path}.")
    else:
        say("It holds the keys to your secrets: keep it private.")
    if os.path.isdir(imported := os.path.join(context.folder.path, "imported")):
        say(f"It holds no scripts. Copy {imported} too.")
    return 0


def _clean_up_when_terminated() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
