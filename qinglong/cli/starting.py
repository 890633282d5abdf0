"""run, retry, cancel, approve and reject."""

import argparse
import sys
from collections.abc import Callable

from qinglong.cli.context import Context
from qinglong.cli.lookup import RUN_HELP, answer, find_run, find_step, find_task, require_store
from qinglong.cli.terminal import DIM, colour_of, duration, explain, note, print_json
from qinglong.control import runs
from qinglong.model.errors import InputError
from qinglong.model.shapes import Json
from qinglong.model.states import FAILURES
from qinglong.model.text import command
from qinglong.projection.words import ACTIVITIES
from qinglong.store.base import Transaction
from qinglong.store.reads import owners
from qinglong.store.reads import runs as run_reads

_DETACH_HELP = "print the new run's id, and do not wait for it"
_CANCELLED = {"accepted": "is cancelled", "already_requested": "is already stopping", "already_terminal": "had ended"}


def run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")
    parser.add_argument(
        "-p", "--param", action="append", default=[], metavar="NAME=VALUE", help="set one of the task's params"
    )
    parser.add_argument("--detach", action="store_true", help=_DETACH_HELP)


def run(context: Context) -> int:
    task_id, params = find_task(context, context.args.task), {}
    for pair in context.args.param:
        name, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"-p {pair[:40]!r} has no value. Write it like -p NAME=VALUE.")
        if name.strip() in params:
            raise InputError(f"-p gives {name[:40]!r} twice.")
        params[name.strip()] = value
    project = context.project()
    return _launch(
        context, "run.start", task_id, lambda tx, owner_id: runs.start(tx, project, task_id, params, owner_id=owner_id)
    )


def retry_arguments(parser: argparse.ArgumentParser) -> None:
    cancel_arguments(parser)
    parser.add_argument("--detach", action="store_true", help=_DETACH_HELP)


def retry(context: Context) -> int:
    run_id, project = find_run(context, context.args.run), context.project()
    if (diagnosis := context.read("run.diagnose", runId=run_id)).get("editedSince"):
        afresh = command(f"run {diagnosis['taskId']}", project)
        explain(f"A retry repeats the task as it was. For its edits since, use '{afresh}'.")
    return _launch(context, "run.retry", run_id, lambda tx, owner_id: runs.retry(tx, project, run_id, owner_id))


def _launch(context: Context, operation_id: str, target: str, start: Callable[[Transaction, str | None], Json]) -> int:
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
    from qinglong.cli.follow import Follower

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


def cancel_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)


def cancel(context: Context) -> int:
    run_id = find_run(context, context.args.run)
    with context.change("run.cancel", run_id, even_archived=True) as tx:
        reply = runs.cancel(tx, context.project(), run_id)
    answer(context, reply, f"Run {run_id} {_CANCELLED[reply['status']]}.")
    _note_other_runs(context, run_id)
    return 0


def _note_other_runs(context: Context, run_id: str) -> None:
    """A task's id stands for its latest run, which may have been waiting behind the one that was meant."""
    store, project = require_store(context), context.project()
    task_id = run_reads.require(store, project, run_id).task_id
    others = [other for other in run_reads.active(store, project, task_id, 2) if other.id != run_id]
    if others and context.args.run == task_id:
        sys.stdout.flush()
        other, stop = others[0], command(f"cancel {others[0].id}", project)
        explain(f"Run {other.id} of the same task is {ACTIVITIES[other.status]}. '{stop}' ends it.")


def approve_arguments(parser: argparse.ArgumentParser) -> None:
    cancel_arguments(parser)
    parser.add_argument("step", metavar="STEP")


reject_arguments = approve_arguments


def approve(context: Context) -> int:
    return _decide(context, approved=True)


def reject(context: Context) -> int:
    return _decide(context, approved=False)


def _decide(context: Context, approved: bool) -> int:
    run_id = find_run(context, context.args.run)
    step = find_step(context, run_id, context.args.step)
    with context.change("approval.decide", f"{run_id} {step}") as tx:
        reply = runs.decide(tx, context.project(), run_id, step, approved)
    already = "already " if reply["status"] == "already_decided" else ""
    return answer(context, reply, f"Step {step} of run {run_id} is {already}{'approved' if approved else 'rejected'}.")
