"""Store what an import has read. These are for the owner alone, and have no route."""

from qinglong.model.shapes import Json
from qinglong.operations.operation import Call, Operation
from qinglong.projection.pages import present
from qinglong.sources.importing import Import
from qinglong.sources.merge import has_secrets


def _decide(call: Call) -> Import:
    """`source` is a ReadSource. Reading comes before the operation, so that a bad source creates no store."""
    call.is_dry_run = call.args["dryRun"]
    if has_secrets(call.args["source"].plan) and not call.is_dry_run:
        call.installation.require_shared_key()
    return Import(call.installation, call.args["source"])


def _store(call: Call) -> Json:
    decided: Import = call.prepared
    turned_on, waiting = [], []
    if not call.is_dry_run:
        merged, has_new_scripts = decided.commit(call.tx, call.args["enable"])
        call.touch("task", *merged.changed_tasks)
        call.touch("secret", *merged.changed_secrets)
        if call.args["source"].subscriptions:
            call.touch("subscription", *decided.store_subscriptions(call.tx))
        if has_new_scripts:
            call.touch("folder", "scripts")
        turned_on, waiting = merged.turned_on, merged.waiting
        if merged.left_off and call.args["enable"]:
            decided.advice.append(f"Left off, as you have edited or disabled them here: {', '.join(merged.left_off)}.")
    return {
        "dryRun": call.is_dry_run,
        "taskFile": decided.task_file.path,
        "turnedOn": len(turned_on),
        "waiting": waiting,
        "advice": decided.advice,
        "entries": [present(**entry._asdict() | {"target": entry.target or None}) for entry in decided.entries],
    }


CRONTAB = Operation(
    name="import.crontab",
    summary="Store the tasks and secrets of a crontab.",
    permission="store.manage",
    prepare=_decide,
    handler=_store,
    changes=True,
    creates_store=True,
)
QINGLONG2 = CRONTAB._replace(
    name="import.qinglong2", summary="Store the tasks, secrets, alert URLs and scripts of a QingLong 2 panel."
)
