"""runs, show and why: what happened, step by step, and its cause."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache

from qinglong.cli.arguments import add_limit
from qinglong.cli.context import Context
from qinglong.cli.lookup import RUN_HELP, Listing, find_run, find_task, is_task, require_store, step_positions
from qinglong.cli.terminal import (
    BOLD,
    DIM,
    Cell,
    colour_of,
    columns,
    duration,
    glyphs,
    local_time,
    paint,
    print_json,
    relative,
    say,
    status_cell,
    table,
    wrapped,
)
from qinglong.model.limits import DEFAULT_PAGE
from qinglong.model.shapes import Json
from qinglong.model.states import FAILURES, RUN_STATUSES
from qinglong.model.text import DEFAULT_PROJECT, command

_ORIGINS = {"manual": "manual", "scheduled_system": "cron", "boot": "boot"}
_TAIL_LINES = 12


def runs_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--task", metavar="TASK", help="only this task's")
    parser.add_argument("--status", type=str.lower, choices=RUN_STATUSES, metavar="STATUS", help="one of %(choices)s")
    add_limit(parser, DEFAULT_PAGE)


def runs(context: Context) -> int:
    args, store = context.args, context.existing_store()
    if store and args.task is not None:
        find_task(context, args.task, even_deleted=True)
    listing = Listing(context, "run.history", "runs", args.limit, task_id=args.task, status=args.status)
    if args.json:
        listing.print_json()
    else:
        print_runs(listing, store.now() if store else 0)
        listing.note_ends("No runs.")
    return 0


def _elapsed(item: Json, now: int) -> str:
    started = item.get("startedAtMs")
    return "" if started is None else duration((item.get("finishedAtMs") or now) - started)


def print_runs(listed: Iterable[Json], now: int) -> None:
    rows = (
        (
            run["id"],
            run["taskId"],
            status_cell(run["status"]),
            local_time(run["createdAtMs"]),
            _elapsed(run, now),
            _ORIGINS[run["executionOrigin"]],
        )
        for run in listed
    )
    table(("RUN", "TASK", "STATUS", "CREATED", "TIME", "ORIGIN"), rows, spare=("ORIGIN", "TIME", "CREATED"))


def show_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)


def show(context: Context) -> int:
    run_id = find_run(context, context.args.run)
    reply, listing = context.read("run.get", runId=run_id), Listing(context, "run.steps.list", "steps", runId=run_id)
    steps = list(listing)
    if context.args.json:
        print_json(reply | {"steps": steps} | listing.rest)
        return 0
    run, now = reply["run"], require_store(context).now()
    positions = step_positions(context, run_id)
    print(paint(run["taskId"], BOLD), paint(run["status"], colour_of(run["status"])), _elapsed(run, now), sep="  ")
    created = f"{local_time(run['createdAtMs'])} ({relative(run['createdAtMs'], now)})"
    say(f"run {run_id}, revision {run['taskRevision']}, {_ORIGINS[run['executionOrigin']]}, {created}\n", DIM)
    print_steps(run, sorted(steps, key=lambda step: positions.get(step["stepKey"], 0)), now)
    if run["status"] != "succeeded":
        say("\n" + wrapped(context.read("run.diagnose", runId=run_id)["summary"], sys.stdout))
    return 0


def _tree(children: dict[str | None, list[Json]], parent: str | None, indent: str) -> Iterator[tuple[str, Json]]:
    siblings = children[parent]
    middle, last = ((glyphs("├ ", "| "), glyphs("│ ", "| ")), (glyphs("└ ", "` "), "  ")) if parent else [("", "")] * 2
    for step in siblings:
        fork, stem = last if step is siblings[-1] else middle
        yield indent + fork, step
        if step["id"] in children:
            yield from _tree(children, step["id"], indent + stem)


def _remarks(step: Json) -> str:
    remarks = [] if step["resultCode"] in (None, step["status"]) else [step["resultCode"]]
    if step["attemptCount"] > 1:
        remarks.append(f"{step['attemptCount']} attempts")
    if step["status"] == "succeeded" and step["readyAtMs"] is None:
        remarks.append("carried over")
    return ", ".join(remarks if step["required"] else [*remarks, "optional"])


def print_steps(run: Json, steps: list[Json], now: int) -> None:
    children: dict[str | None, list[Json]] = {None: []}
    for step in steps:
        children.setdefault(step["parentStepRunId"], []).append(step)
    start, end = run.get("startedAtMs") or run["createdAtMs"], run.get("finishedAtMs") or now
    remarks = {step["stepKey"]: _remarks(step) for step in steps}
    used = sum(max(map(len, column), default=0) for column in (remarks, remarks.values()))
    room = max(8, min(40, (columns(sys.stdout) or 100) - used - 30))
    rows = [
        (
            branch + step["stepKey"],
            status_cell(step["status"]),
            _elapsed(step, now),
            _timeline(step, start, max(end, start + 1), room),
            remarks[step["stepKey"]],
        )
        for branch, step in _tree(children, None, "")
    ]
    table(("STEP", "STATUS", "TIME", "TIMELINE", "NOTE"), rows, spare=("TIMELINE", "TIME"))


def _timeline(step: Json, start: int, end: int, room: int) -> Cell:
    if step["readyAtMs"] is None:
        return ""
    finished, started, span = step["finishedAtMs"] or end, step["startedAtMs"], end - start
    ready, began = (step["readyAtMs"] - start) * room // span, ((started or finished) - start) * room // span
    return _bar(ready, began, (finished - start) * room // span if started else None, room, step["status"])


@lru_cache(maxsize=64)
def _bar(ready: int, began: int, ended: int | None, room: int, status: str) -> Cell:
    """Dots while the step waited, then a bar while it ran."""
    ready, began = (max(0, min(place, room - 1)) for place in (ready, began))
    length = 0 if ended is None else max(1, min(ended, room) - began)
    return (" " * ready + glyphs("·", ".") * (began - ready), DIM), (glyphs("█", "#") * length, colour_of(status))


def why_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)


def why(context: Context) -> int:
    word = context.args.run
    if is_task(context, word):
        diagnosis = context.read("task.diagnose", taskId=word)
    else:
        diagnosis = context.read("run.diagnose", runId=find_run(context, word))
    if context.args.json:
        print_json(diagnosis)
    else:
        print_diagnosis(diagnosis, require_store(context).now(), context.project())
    return 0


def print_diagnosis(diagnosis: Json, now: int, project: str = DEFAULT_PROJECT) -> None:
    heading = [paint(diagnosis["taskId"], BOLD)]
    if status := diagnosis.get("status"):
        heading += [paint(status, colour_of(status)), paint(f"run {diagnosis['runId']}", DIM)]
    print(*heading, sep="  ")
    say(wrapped(diagnosis["summary"], sys.stdout))
    for index, cause in enumerate(diagnosis["causes"]):
        if index:
            particulars = " ".join(cause[field] for field in ("detail", "advice") if field in cause)
            say("\n" + wrapped(f"Step {cause['stepKey']}: {cause['explanation']}. {particulars}".rstrip(), sys.stdout))
        if lines := cause.get("logTail", {}).get("text", "").rstrip().splitlines()[-_TAIL_LINES:]:
            say(f"\nThe output of {cause['stepKey']} ends with:", DIM)
            say("\n".join(f"  {line}" for line in lines))
    if facts := list(_facts(diagnosis, now, project)):
        print()
        table(("", ""), [([(label, DIM)], text) for label, text in facts])


def _facts(diagnosis: Json, now: int, project: str) -> Iterator[tuple[str, str]]:
    run_id, task, waiting = diagnosis.get("runId"), diagnosis.get("task", {}), diagnosis.get("waiting", {})
    if (success := diagnosis.get("lastSuccess")) and success["runId"] != run_id:
        yield "Last success", f"{relative(success['finishedAtMs'], now)}, run {success['runId']}"
    if "nextFiringAtMs" in task:
        yield "Next firing", f"{local_time(task['nextFiringAtMs'])} ({relative(task['nextFiringAtMs'], now)})"
    if "untilMs" in waiting:
        yield "Goes on", relative(waiting["untilMs"], now)
    for step in waiting["steps"] if waiting.get("reason") == "approval" else ():
        yield f"{step['stepKey']} asks", step.get("question", "")
    if diagnosis.get("status") in FAILURES:
        for cause in diagnosis["causes"][:1]:
            if cause.get("logTail", {}).get("text"):
                yield "All output", command(f"logs {run_id} {cause['stepKey']}", project)
        # A retry would repeat the revision that failed.
        again = f"run {diagnosis['taskId']}" if diagnosis.get("editedSince") else f"retry {run_id}"
        yield "Try again", command(again, project)
