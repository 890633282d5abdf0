"""What run and retry share: start a run, follow it, and say how it ended."""

import sys
from collections.abc import Callable

from qinglong.cli.context import Context
from qinglong.cli.lookup import answer, require_store
from qinglong.cli.output.terminal import DIM, colour_of, duration, explain, note, print_json
from qinglong.model.shapes import Json
from qinglong.model.states import FAILURES
from qinglong.model.text import command
from qinglong.store.base import Transaction
from qinglong.store.reads import owners

DETACH_HELP = "print the new run's id, and do not wait for it"


def launch(context: Context, operation_id: str, target: str, start: Callable[[Transaction, str | None], Json]) -> int:
    store = require_store(context)
    served = bool(owners.servers(store))
    if not (served or store.clustered or context.args.detach):
        from qinglong.cli.foreground import execute

        ended: list[Json] = []
        execute(context, operation_id, target, start, lambda run_id: ended.append(_follow(context, run_id)))
        return _report(context, ended[0]) if ended else 1
    with context.change(operation_id, target) as tx:
        reply = start(tx, None)
    run_id = reply["runId"]
    if context.args.detach:
        if not served:
            explain("The run is queued, and waits for a server: none is running. Start one with 'qinglong serve'.")
        return answer(context, reply, run_id)
    try:
        return _report(context, _follow(context, run_id))
    except KeyboardInterrupt:
        stop, watch = (command(words, context.project()) for words in (f"cancel {run_id}", f"logs {run_id} -f"))
        explain(f"It goes on. End it with '{stop}', or see '{watch}'.")
        return 130


def _follow(context: Context, run_id: str) -> Json:
    from qinglong.cli.output.follower import Follower

    if context.args.json:
        print_json({"status": "accepted", "runId": run_id})
        sys.stdout.flush()
    else:
        note(f"Run {run_id}", DIM)
    # A reader that goes away, as `head` does, must not end the run or hide its result.
    follower = Follower(context, run_id, outlive_stdout=True)
    ended = follower.follow()
    follower.end_line()
    return ended


def _report(context: Context, ended: Json) -> int:
    run_id, status = ended["id"], ended["status"]
    elapsed = duration(ended["finishedAtMs"] - ended.get("startedAtMs", ended["createdAtMs"]))
    note(f"{ended['taskId']} {status.replace('_', ' ')} after {elapsed}.", colour_of(status))
    diagnosis = context.read("run.diagnose", runId=run_id)
    if status != "succeeded" or diagnosis["causes"]:
        explain(diagnosis["summary"])
    if status in FAILURES:
        why, again = (command(f"{verb} {run_id}", context.project()) for verb in ("why", "retry"))
        explain(f"More: '{why}'. To repeat what failed: '{again}'.", DIM)
    return int(status != "succeeded")
