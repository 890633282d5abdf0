"""Remove what in run/ belongs to no process and no running attempt, as after a crash or a restore."""

import os
import re
from collections.abc import Callable
from contextlib import suppress

from qinglong.model.states import attempt_id
from qinglong.store.base import Store
from qinglong.store.folder import DataFolder
from qinglong.store.reads import owners
from qinglong.store.writes import retention

_OF_ATTEMPT = re.compile(r"[0-9a-f]{16}-a\d+")


def remove_leftovers(store: Store, folder: DataFolder, remove_tree: Callable[[str], None]) -> None:
    # The folder before the store: an attempt is stored before it has any file.
    try:
        names = os.listdir(folder.run)
    except OSError:
        return
    stems = {name: name.partition(".")[0] for name in names}
    with_ledger = {stem for name, stem in stems.items() if name.endswith(".jobs")}
    leftovers = [
        name
        for name, stem in stems.items()
        if name.endswith(".wake") and stem not in with_ledger and not folder.is_listening(stem)
    ]
    of_attempts = [name for name, stem in stems.items() if _OF_ATTEMPT.fullmatch(stem)]
    # An owner that we do not know may work for another store, whose attempts we cannot see.
    if of_attempts and with_ledger <= {owner.id for owner in owners.registered(store)}:
        running = {attempt_id(run_id, number) for run_id, number in retention.running_attempts(store)}
        leftovers += [name for name in of_attempts if stems[name] not in running]
    for name in leftovers:
        with suppress(OSError):
            try:
                os.unlink(path := os.path.join(folder.run, name))
            except IsADirectoryError:
                remove_tree(path)
