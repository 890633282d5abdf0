"""What run and retry share: start a run, follow it, and say how it ended."""

import sys

from qinglong.cli.context import Context
from qinglong.cli.lookup import live_servers
from qinglong.cli.output.notes import answer
from qinglong.cli.output.terminal import DIM, colour_of, explain, note, print_json
from qinglong.model.shapes import Json
from qinglong.model.states import FAILURES
from qinglong.model.text import command
from qinglong.model.units import rough_duration
from qinglong.operations.operation import Operation
from qinglong.operations.reads.status import DIAGNOSE_RUN

DETACH_HELP = "print the new run's id, and do not wait for it"


def launch(context: Context, operation: Operation, body: Json, **args: str) -> int:
    """`operation` creates the run. With no server to take it, this process executes it."""
    served = bool(live_servers(context))
    if not (served or context.settings.database or context.args.detach):
        from qinglong.foreground import execute

        ended: list[Json] = []
        execute(
            context.installation,
            start=lambda join: context.perform(operation, body, join=join, **args)["runId"],
            follow=lambda run_id: ended.append(_follow(context, run_id)),
            report=note,
        )
        return _report(context, ended[0]) if ended else 1
    reply = context.perform(operation, body, **args)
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
    elapsed = rough_duration(ended["finishedAtMs"] - ended.get("startedAtMs", ended["createdAtMs"]))
    note(f"{ended['taskId']} {status.replace('_', ' ')} after {elapsed}.", colour_of(status))
    diagnosis = context.perform(DIAGNOSE_RUN, runId=run_id)
    if status != "succeeded" or diagnosis["causes"] or "emptyFanOuts" in diagnosis:
        explain(diagnosis["summary"])
    if status in FAILURES:
        why, again = (command(f"{verb} {run_id}", context.project()) for verb in ("why", "retry"))
        explain(f"More: '{why}'. To repeat what failed: '{again}'.", DIM)
    return int(status != "succeeded")
