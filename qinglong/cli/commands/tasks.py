"""tasks: each task with its next firing and recent results."""

import argparse
from collections.abc import Iterable, Iterator
from functools import cache

from qinglong.cli.arguments import add_limit
from qinglong.cli.context import Context
from qinglong.cli.output.listing import Listing
from qinglong.cli.output.notes import note_if_unserved
from qinglong.cli.output.table import Cell, status_cell, table
from qinglong.cli.output.terminal import DIM, RED, YELLOW, colour_of, glyphs, relative, say
from qinglong.diagnosis.obstacles import warnings
from qinglong.diagnosis.readiness import OVERDUE_MS
from qinglong.diagnosis.words import skipped_firings
from qinglong.model.shapes import Json
from qinglong.model.states import RunStatus
from qinglong.model.units import DAY
from qinglong.operations.reads import status
from qinglong.projection.task_lines import TaskLine

_LINES_AT_ONCE = 1024


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_limit(parser, None)


def run(context: Context) -> int:
    if context.args.json:
        Listing(context, status.OVERVIEW, "tasks", context.args.limit).print_json()
    else:
        listing = Listing(context, status.LINES, "tasks", context.args.limit, page_size=_LINES_AT_ONCE)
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
    lines: Iterable[TaskLine], now: int, project: str, remarks: list[tuple[str, str]]
) -> Iterator[tuple[Cell, ...]]:
    """What does not fit a row is added to `remarks`, with its colour."""
    for line in lines:
        task = line.row
        if line.overview:
            remarks += [(f"{task.task_id}: {text}", colour) for text, colour in _remarks(line.overview, now, project)]
        yield (
            task.task_id,
            "" if task.name == task.task_id else task.name,
            "keep alive" if task.keep_alive else (task.schedule or "").replace("\n", "; "),
            _next_cell(line, now),
            _last_cell(line, now),
            _marks(line.statuses),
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
def _marks(statuses: tuple[str, ...]) -> Cell:
    """Oldest first, and told apart by shape, since there may be no colour."""
    shapes: dict[str, str] = {RunStatus.SUCCEEDED: glyphs("✓", "+"), RunStatus.CANCELLED: "-"}
    return tuple((shapes.get(status, glyphs("✗", "x")), colour_of(status)) for status in reversed(statuses))


def _next_cell(line: TaskLine, now: int) -> Cell:
    task = line.row
    if not task.enabled:
        return [("disabled", DIM)]
    if line.overview and "scheduleError" in line.overview:
        return [("error", RED)]
    if firing := task.next_at_ms:
        if now - firing >= OVERDUE_MS:
            return [("overdue", RED)]
        return relative(firing, now) if firing > now else "due"
    if task.schedule:
        return "at boot"
    if task.keep_alive:
        return ""
    return "by webhook" if task.has_webhook else "by hand"


def _last_cell(line: TaskLine, now: int) -> Cell:
    if line.overview and (active := line.overview.get("activeRun")):
        return [(f"{active['status']}, stuck", RED)] if "stuckRun" in line.overview else status_cell(active["status"])
    if not line.statuses or line.ended_at_ms is None:
        return [("never", DIM)]
    return (line.statuses[0], colour_of(line.statuses[0])), (f" {relative(line.ended_at_ms, now)}", "")
