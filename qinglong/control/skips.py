"""The record of a task's firings that started no run."""

import json
from typing import NamedTuple

from qinglong.control import alerts
from qinglong.control.workflows import stored_entries
from qinglong.model.shapes import Json
from qinglong.model.states import SkipReason
from qinglong.store.base import Transaction
from qinglong.store.writes import schedules, tasks
from qinglong.store.writes.schedules import ScheduleRow

RECENT_SKIPS = 5
# The other reasons are what the user asked for, or mean that the firing had its run after all.
_ALERTED = (SkipReason.MISSED, SkipReason.TOO_MANY_WAITING, SkipReason.SCHEDULE_ERROR, SkipReason.CANNOT_START)


class FiringSpan(NamedTuple):
    """Firings in a row."""

    first_ms: int
    last_ms: int
    number: int
    #: There were too many to count.
    or_more: bool = False


def recent(row: ScheduleRow) -> list[Json]:
    """Newest first."""
    entries = stored_entries(row.recent_skips)
    return [each for each in entries if all(isinstance(each.get(key), int) for key in ("firstAtMs", "atMs", "count"))]


def record(
    tx: Transaction, project: str, task_id: str, reason: SkipReason, slot_ms: int, run_id: str | None = None
) -> None:
    """`run_id` is the run that was in the way."""
    record_many(tx, project, task_id, reason, FiringSpan(first_ms=slot_ms, last_ms=slot_ms, number=1), run_id)


def record_many(
    tx: Transaction, project: str, task_id: str, reason: SkipReason, slots: FiringSpan, run_id: str | None = None
) -> None:
    """Skips in a row that have the same cause share one entry."""
    if (row := schedules.find(tx, project, task_id)) is None:
        return
    entries = recent(row)
    if not (entries and row.skip_is_latest and (entries[0].get("reason"), entries[0].get("runId")) == (reason, run_id)):
        entries.insert(0, {"reason": reason, "firstAtMs": slots.first_ms, "count": 0})
    entry = entries[0]
    entry["atMs"] = slots.last_ms
    entry["count"] += slots.number
    if run_id:
        entry["runId"] = run_id
    if slots.or_more:
        entry["orMore"] = True
    tasks.update(
        tx,
        project,
        task_id,
        add={"skip_count": slots.number},
        recent_skips=json.dumps(entries[:RECENT_SKIPS], separators=(",", ":")),
        skip_reason=reason,
        skip_at_ms=slots.last_ms,
        skip_run_id=run_id,
        skip_is_latest=1,
    )
    if reason in _ALERTED:
        alerts.firing_missed(tx, project, task_id, reason, slots.last_ms, run_id)
