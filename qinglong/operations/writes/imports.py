"""Store what an import has planned. These are for the owner alone, and have no route."""

import os

from qinglong.model.shapes import (
    Json,
)
from qinglong.operations.operation import Call, Operation


def _commit(call: Call) -> Json:
    merge, ledger, moves, folder = (
        call.args["merge"],
        call.args["ledger"],
        call.args.get("moves"),
        call.installation.folder,
    )
    turned_on, left_off = merge.commit(call.tx, call.args["enable"])
    # The files come before the commit, so that no task can fire without them.
    for path in (os.path.dirname(ledger.path), os.path.dirname(merge.text.path)):
        if not os.path.isdir(path):
            os.makedirs(path, 0o700)
            folder.give_to_owner(path)
    if moves:
        moves.make()
    merge.text.save()
    return {"turnedOn": turned_on, "leftOff": left_off}


CRONTAB = Operation(
    name="import.crontab",
    summary="Store the tasks and secrets of a crontab.",
    permission="store.manage",
    handler=_commit,
    changes=True,
    creates_store=True,
)
QINGLONG2 = Operation(
    name="import.qinglong2",
    summary="Store the tasks, secrets and scripts of a QingLong 2 panel.",
    permission="store.manage",
    handler=_commit,
    changes=True,
    creates_store=True,
)
