"""Runs and their steps as tables."""

import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache

from qinglong.cli.output.table import Cell, status_cell, table
from qinglong.cli.output.terminal import DIM, colour_of, columns, glyphs, local_time
from qinglong.diagnosis.words import step_name
from qinglong.model.shapes import Json
from qinglong.model.states import Origin, StepStatus
from qinglong.model.units import rough_duration

ORIGINS = {origin.value: origin.value for origin in Origin} | {Origin.SCHEDULED_SYSTEM.value: "cron"}


def elapsed(item: Json, now: int) -> str:
    started = item.get("startedAtMs")
    return "" if started is None else rough_duration((item.get("finishedAtMs") or now) - started)


def print_runs(listed: Iterable[Json], now: int) -> None:
    rows = (
        (
            run["id"],
            run["taskId"],
            status_cell(run["status"]),
            local_time(run["createdAtMs"]),
            elapsed(run, now),
            ORIGINS[run["executionOrigin"]],
        )
        for run in listed
    )
    table(("RUN", "TASK", "STATUS", "CREATED", "TIME", "ORIGIN"), rows, spare=("ORIGIN", "TIME", "CREATED"))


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
    if step["status"] == StepStatus.SUCCEEDED and step["readyAtMs"] is None:
        remarks.append("carried over")
    return ", ".join(remarks if step["required"] else [*remarks, "optional"])


def print_steps(run: Json, steps: list[Json], now: int) -> None:
    children: dict[str | None, list[Json]] = {None: []}
    for step in steps:
        children.setdefault(step["parentStepRunId"], []).append(step)
    start, end = run.get("startedAtMs") or run["createdAtMs"], run.get("finishedAtMs") or now
    remarks = {step["stepKey"]: _remarks(step) for step in steps}
    used = sum(max(map(len, column), default=0) for column in (list(map(step_name, steps)), remarks.values()))
    room = max(8, min(40, (columns(sys.stdout) or 100) - used - 30))
    rows = [
        (
            branch + step_name(step),
            status_cell(step["status"]),
            elapsed(step, now),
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
