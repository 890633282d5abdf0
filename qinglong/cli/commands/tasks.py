"""tasks: each task with its next firing and recent results."""

import argparse
from collections.abc import Iterable, Iterator
from functools import cache

from qinglong.cli.arguments import add_limit
from qinglong.cli.context import Context
from qinglong.cli.output.listing import Listing
from qinglong.cli.output.notes import note_if_unserved
from qinglong.cli.output.terminal import DIM, RED, YELLOW, Cell, colour_of, glyphs, relative, say, status_cell, table
from qinglong.diagnosis.obstacles import warnings
from qinglong.diagnosis.readiness import OVERDUE_MS
from qinglong.diagnosis.words import skipped_firings
from qinglong.model.shapes import Json
from qinglong.model.states import RunStatus
from qinglong.model.units import DAY
from qinglong.operations.reads import status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_limit(parser, None)


def run(context: Context) -> int:
    listing = Listing(context, status.OVERVIEW, "tasks", context.args.limit)
    if context.args.json:
        listing.print_json()
    else:
        remarks: list[tuple[str, str]] = []
        rows = _rows(listing, context.now() if context.has_store() else 0, context.project(), remarks)
        headings = ("TASK", "NAME", "SCHEDULE", "NEXT", "LAST RUN", "RECENT")
        table(headings, rows, shrink=("SCHEDULE", "NAME"), spare=("NAME", "SCHEDULE", "RECENT", "NEXT"))
        listing.note_ends("There are no tasks yet. Add some with 'qinglong apply FILE'.")
        for remark in remarks:
            say(*remark)
    note_if_unserved(context)
    return 0


def _rows(
    overview: Iterable[Json], now: int, project: str, remarks: list[tuple[str, str]]
) -> Iterator[tuple[Cell, ...]]:
    """What does not fit a row is added to `remarks`, with its colour."""
    for task in overview:
        task_id = task["taskId"]
        remarks += [(f"{task_id}: {text}", colour) for text, colour in _remarks(task, now, project)]
        yield (
            task_id,
            "" if task["name"] == task_id else task["name"],
            "keep alive" if "keepAlive" in task else "; ".join(task["schedule"]),
            _next_cell(task, now),
            _last_cell(task, now),
            [_mark(run["status"]) for run in reversed(task["recent"])],
        )


def _remarks(task: Json, now: int, project: str) -> Iterator[tuple[str, str]]:
    if "scheduleError" in task:
        yield f"its schedule cannot be evaluated: {task['scheduleError']}", RED
    elif _has_news_of_skips(task, now):
        skip = task["recentSkips"][0]
        when = relative(skip["atMs"], now)
        firings = f"the firing {when}" if skip["count"] == 1 else f"{skipped_firings(skip)}, the last {when},"
        yield f"{firings} started no run: {skip['message']}.", ""
    for sentence in warnings(task, project):
        yield sentence, YELLOW


def _has_news_of_skips(task: Json, now: int) -> bool:
    """Older skips are left to `why`."""
    if (last := task.get("lastNotRun")) is None:
        return False
    runs_since = sum(run["finishedAtMs"] > last["atMs"] for run in task["recent"])
    return bool(last["latest"] or now - last["atMs"] < DAY or runs_since <= 2)


@cache
def _mark(status: str) -> tuple[str, str]:
    """Told apart by shape, since there may be no colour."""
    shapes: dict[str, str] = {RunStatus.SUCCEEDED: glyphs("✓", "+"), RunStatus.CANCELLED: "-"}
    return shapes.get(status, glyphs("✗", "x")), colour_of(status)


def _next_cell(task: Json, now: int) -> Cell:
    if not task["enabled"]:
        return [("disabled", DIM)]
    if "scheduleError" in task:
        return [("error", RED)]
    if firing := task.get("nextFiringAtMs"):
        if now - firing >= OVERDUE_MS:
            return [("overdue", RED)]
        return relative(firing, now) if firing > now else "due"
    if task["schedule"]:
        return "at boot"
    if "keepAlive" in task:
        return ""
    return "by webhook" if "hasWebhook" in task else "by hand"


def _last_cell(task: Json, now: int) -> Cell:
    if "stuckRun" in task:
        return [(f"{task['activeRun']['status']}, stuck", RED)]
    if "activeRun" in task:
        return status_cell(task["activeRun"]["status"])
    if not task["recent"]:
        return [("never", DIM)]
    last = task["recent"][0]
    return [(last["status"], colour_of(last["status"])), (f" {relative(last['finishedAtMs'], now)}", "")]
