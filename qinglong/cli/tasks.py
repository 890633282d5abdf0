"""tasks, enable, disable, delete and next."""

import argparse
import time
from collections.abc import Iterable, Iterator
from functools import cache

from qinglong.cli.arguments import add_limit, whole_number
from qinglong.cli.context import Context
from qinglong.cli.lookup import Listing, answer, find_task, note_if_unserved, require_store
from qinglong.cli.terminal import DIM, RED, Cell, colour_of, glyphs, print_json, relative, say, status_cell, table
from qinglong.model.errors import InputError
from qinglong.model.shapes import Json
from qinglong.model.text import counted


def tasks_arguments(parser: argparse.ArgumentParser) -> None:
    add_limit(parser, None)


def tasks(context: Context) -> int:
    listing, store = Listing(context, "overview", "tasks", context.args.limit), context.existing_store()
    if context.args.json:
        listing.print_json()
    else:
        remarks: list[tuple[str, str]] = []
        rows = _rows(listing, store.now() if store else 0, remarks)
        headings = ("TASK", "NAME", "SCHEDULE", "NEXT", "LAST RUN", "RECENT")
        table(headings, rows, shrink=("SCHEDULE", "NAME"), spare=("NAME", "SCHEDULE", "RECENT", "NEXT"))
        listing.note_ends("There are no tasks yet. Add some with 'qinglong apply FILE'.")
        for remark in remarks:
            say(*remark)
    if store:
        note_if_unserved(store)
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


def enable_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", nargs="?", metavar="TASK")
    parser.add_argument("--all", action="store_true", help="all but those that were imported as switched off")


def enable(context: Context) -> int:
    if context.args.all == (context.args.task is not None):
        raise InputError("Name one task, or give --all.")
    if not context.args.all:
        return _switch(context, True)
    from qinglong.control.tasks import enable_all

    require_store(context)
    with context.change("task.switch", "*") as tx:
        replies = list(enable_all(tx, context.project()))
    return answer(context, {"tasks": replies}, f"Enabled {counted(len(replies), 'task')}.")


def disable_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")


def disable(context: Context) -> int:
    return _switch(context, False)


def _switch(context: Context, enabled: bool) -> int:
    from qinglong.control.tasks import switch

    task_id = find_task(context, context.args.task)
    with context.change("task.switch", task_id) as tx:
        reply = switch(tx, context.project(), task_id, enabled)
    return answer(context, reply, f"Task {task_id} is {reply['status'].replace('_', ' ')}.")


delete_arguments = disable_arguments


def delete(context: Context) -> int:
    from qinglong.control.tasks import delete as delete_task

    task_id = find_task(context, context.args.task)
    with context.change("task.definition.delete", task_id) as tx:
        delete_task(tx, context.project(), task_id)
    return answer(context, {"status": "deleted", "taskId": task_id}, f"Task {task_id} is deleted. Its history stays.")


def next_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("expression", metavar="EXPR", help="a schedule, in quotes; --timezone names its zone")
    parser.add_argument("--after", metavar="ISO", help="like 2030-01-31T09:00 or 2030-01-31T01:00Z (default: now)")
    parser.add_argument("--count", type=whole_number(1, 10_000), default=5, metavar="N", help="how many (default: 5)")


def next_(context: Context) -> int:
    from qinglong.model import schedule
    from qinglong.model.definition import default_zone

    args, zone = context.args, default_zone(context.timezone())
    if (expression := schedule.normalise(args.expression)) == schedule.BOOT:
        raise InputError("@boot has no times: it fires once for each start of the host.")
    after = time.time_ns() // 1_000_000 if args.after is None else _instant(args.after, zone)
    firings = schedule.firings([expression], zone, after, args.count)
    if args.json:
        print_json({"timezone": zone, "firings": firings})
    else:
        for firing in firings:
            print(schedule.iso_time(firing, zone))
    return 0


def _instant(text: str, zone: str) -> int:
    """A time without an offset is on the schedule's own clock."""
    from datetime import datetime

    from qinglong.model.zones import load_zone

    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        moment = datetime.min
    if not 1970 <= moment.year < 9000:
        raise InputError(f"--after: {text[:40]!r} is not a time from 1970 to 8999. Write it like 2030-01-31T09:00.")
    return int(moment.replace(tzinfo=moment.tzinfo or load_zone(zone)).timestamp() * 1000)
