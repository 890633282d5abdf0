"""Back up a Local store, while it is in use."""

import os
from contextlib import suppress

from qinglong.admission.owner import record_owner_change
from qinglong.installation import Installation
from qinglong.keys.ring import KeyRingError
from qinglong.maintenance import backup_file
from qinglong.maintenance.backup_scripts import LeftOut
from qinglong.model.errors import InputError, StoreError
from qinglong.store.base import FORMAT_VERSION
from qinglong.store.sqlite import transfer
from qinglong.store.sqlite.store import SqliteStore


def back_up(installation: Installation, path: str, with_keys: bool, with_logs: bool, with_history: bool) -> LeftOut:
    keys = installation.keys
    if installation.settings.database:
        raise InputError(
            f"Back up a Cluster with pg_dump, and keep a copy of the key file {keys.path}. "
            "The database holds everything else, logs included."
        )
    # A backup that is taken before an upgrade is the way back from it.
    store = installation.open_store("no_upgrade")
    assert isinstance(store, SqliteStore)
    if with_keys and transfer.keys_needed(store) - keys.keys().keys():
        raise KeyRingError(
            f"{keys.path} lacks keys that the store uses, so a backup could not bring back its secrets and tokens. "
            "Name the right file with --keys, or back up the rest with --without-keys."
        )
    left_out = backup_file.write(path, store, keys if with_keys else None, with_logs, with_history)
    if store.format_version == FORMAT_VERSION:
        # A full or read-only store is when a backup matters most.
        with suppress(StoreError), store.transaction() as tx:
            record_owner_change(tx, installation.settings.project, "store.backup", os.path.abspath(path))
    return left_out
