"""tasks: each task with its next firing and recent results."""

import argparse
from collections.abc import Iterable, Iterator
from functools import cache

from qinglong.cli.arguments import add_limit
from qinglong.cli.context import Context
from qinglong.cli.output.listing import Listing
from qinglong.cli.output.notes import note_if_unserved
from qinglong.cli.output.terminal import (
    DIM,
    RED,
    Cell,
    colour_of,
    glyphs,
    relative,
    say,
    status_cell,
    table,
)
from qinglong.model.shapes import Json
from qinglong.operations.reads import status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_limit(parser, None)


def run(context: Context) -> int:
    listing = Listing(context, status.OVERVIEW, "tasks", context.args.limit)
    if context.args.json:
        listing.print_json()
    else:
        remarks: list[tuple[str, str]] = []
        rows = _rows(listing, context.now() if context.has_store() else 0, remarks)
        headings = ("TASK", "NAME", "SCHEDULE", "NEXT", "LAST RUN", "RECENT")
        table(headings, rows, shrink=("SCHEDULE", "NAME"), spare=("NAME", "SCHEDULE", "RECENT", "NEXT"))
        listing.note_ends("There are no tasks yet. Add some with 'qinglong apply FILE'.")
        for remark in remarks:
            say(*remark)
    note_if_unserved(context)
    return 0


def _rows(overview: Iterable[Json], now: int, remarks: list[tuple[str, str]]) -> Iterator[tuple[Cell, ...]]:
    """What does not fit a row is added to `remarks`, with its colour."""
    for task in overview:
        task_id = task["taskId"]
        if "scheduleError" in task:
            remarks.append((f"{task_id}: its schedule cannot be evaluated: {task['scheduleError']}", RED))
        elif (skip := task.get("lastNotRun")) and skip["latest"]:
            when = relative(skip["atMs"], now)
            remarks.append((f"{task_id}: the firing {when} started no run: {skip['message']}.", ""))
        yield (
            task_id,
            "" if task["name"] == task_id else task["name"],
            "; ".join(task["schedule"]),
            _next_cell(task, now),
            _last_cell(task, now),
            [_mark(run["status"]) for run in reversed(task["recent"])],
        )


@cache
def _mark(status: str) -> tuple[str, str]:
    """Told apart by shape, since there may be no colour."""
    shape = glyphs("✓", "+") if status == "succeeded" else "-" if status == "cancelled" else glyphs("✗", "x")
    return shape, colour_of(status)


def _next_cell(task: Json, now: int) -> Cell:
    if not task["enabled"]:
        return [("disabled", DIM)]
    if "scheduleError" in task:
        return [("error", RED)]
    if "nextFiringAtMs" in task:
        return relative(task["nextFiringAtMs"], now) if task["nextFiringAtMs"] > now else "due"
    return "at boot" if task["schedule"] else "by hand"


def _last_cell(task: Json, now: int) -> Cell:
    if "activeRun" in task:
        return status_cell(task["activeRun"]["status"])
    if not task["recent"]:
        return [("never", DIM)]
    last = task["recent"][0]
    return [(last["status"], colour_of(last["status"])), (f" {relative(last['finishedAtMs'], now)}", "")]
