"""A schedule's slot comes due: start a run, or leave the reason."""

import os
from functools import lru_cache

from qinglong.control import restarts, runs, skips, workflows
from qinglong.control.skips import FiringSpan
from qinglong.model.errors import ConflictError, InputError, StoreError
from qinglong.model.schedule import last_firing, next_firing
from qinglong.model.shapes import Json
from qinglong.model.states import Actor, Origin, RunStatus, SkipReason
from qinglong.model.task import Task
from qinglong.model.text import one_line
from qinglong.model.units import HOUR, MINUTE
from qinglong.store.base import Transaction
from qinglong.store.reads import access, keep_alive, owners
from qinglong.store.reads import runs as run_reads
from qinglong.store.wakeups import SCHEDULES
from qinglong.store.writes import schedules, tasks
from qinglong.store.writes.schedules import ScheduleRow

LATE_MS = MINUTE
# After a smaller step back, schedules wait for the clock to pass their next slot. A larger one plans them anew.
LARGE_STEP_MS = 5 * MINUTE
_RECHECK_MS = HOUR
_MOST_SLOTS_COUNTED = 100


def plan(schedule: str | None, zone: str | None, now: int) -> Json:
    """The columns of a task whose schedule is set, changed or switched. It never catches up on an earlier slot."""
    return _next_slot(schedule, zone, now) | {"scheduled_since_ms": now}


def _next_slot(schedule: str | None, zone: str | None, after_ms: int) -> Json:
    """A schedule that cannot be evaluated is tried again later."""
    next_at_ms = error = None
    try:
        if schedule:
            next_at_ms = next_firing(schedule.split("\n"), zone or "UTC", after_ms)
    except InputError as failure:
        next_at_ms, error = after_ms + _RECHECK_MS, one_line(failure.message, 400)
    return {"next_at_ms": next_at_ms, "planned_at_ms": after_ms, "schedule_error": error}


def fire_due(tx: Transaction, project: str, task_id: str, watched_since_ms: int | None = None) -> bool:
    """Handle the task's next slot, if it is due. False if another node is busy with the task.

    Since `watched_since_ms` (by default, now), a server has been running and its clock has not jumped.
    """
    if not tasks.lock(tx, project, task_id, wait=False):
        return False
    row, now = schedules.find(tx, project, task_id), tx.now()
    if row is None or (due_ms := row.next_at_ms) is None or due_ms > now:
        return True
    if row.schedule is None:
        _restart(tx, row)
        return True
    is_late = now - due_ms > LATE_MS
    columns = _next_slot(row.schedule, row.timezone, now if is_late or row.schedule_error else due_ms)
    tasks.update(tx, project, task_id, **columns)
    if row.schedule_error:
        # What was due was only another try at evaluating the schedule.
        return True
    if columns["schedule_error"]:
        skips.record(tx, project, task_id, SkipReason.SCHEDULE_ERROR, due_ms)
    elif (task := _definition(tx, row)) is None:
        skips.record(tx, project, task_id, SkipReason.CANNOT_START, due_ms)
    elif is_late:
        _catch_up(tx, row, task, due_ms, now, now if watched_since_ms is None else watched_since_ms)
    elif schedules.slot_was_run(tx, project, task_id, due_ms):
        skips.record(tx, project, task_id, SkipReason.ALREADY_RUN, due_ms)
    else:
        _fire(tx, row, task, Origin.SCHEDULED_SYSTEM, due_ms)
    return True


def _restart(tx: Transaction, row: ScheduleRow) -> None:
    """For a task with keep_alive. If it has a run already, the end of that one plans the next restart."""
    project, task_id = row.project_id, row.task_id
    tasks.update(tx, project, task_id, next_at_ms=None)
    if run_reads.active(tx, project, task_id, 1):
        return
    if (task := _definition(tx, row)) is None:
        skips.record(tx, project, task_id, SkipReason.CANNOT_START, tx.now())
    elif task.keep_alive:
        _fire(tx, row, task, Origin.KEEP_ALIVE, slot_ms=None)


def _catch_up(tx: Transaction, row: ScheduleRow, task: Task, due_ms: int, now: int, watched_since_ms: int) -> None:
    """However many slots have passed, they make at most one run: never a burst."""
    expressions, zone = tuple(task.schedule), task.timezone or "UTC"
    first = next_firing(expressions, zone, max(due_ms - 1, _settled_until(tx, row, now)))
    latest = last_firing(expressions, zone, now)
    if first is None or latest is None or first > latest:
        return
    if schedules.slot_was_run(tx, row.project_id, row.task_id, latest):
        return
    # A slot that came while a server was running is owed its run, however late that server is.
    owed_from = watched_since_ms - LATE_MS
    runs_latest = task.missed == "once" or latest >= owed_from
    last_lost = last_firing(expressions, zone, latest - 1) if runs_latest else latest
    if task.missed == "skip" and last_lost is not None and last_lost >= first:
        reason = SkipReason.LATE if first >= owed_from else SkipReason.MISSED
        skips.record_many(tx, row.project_id, row.task_id, reason, _slots(expressions, zone, first, last_lost))
    if runs_latest:
        _fire(tx, row, task, Origin.SCHEDULED_SYSTEM, latest)


def _settled_until(tx: Transaction, row: ScheduleRow, now: int) -> int:
    """Slots up to this time were run or skipped, or are older than the schedule.

    They look due again when a clock that was behind, as a router's is at boot, is corrected.
    """
    moments = [
        row.scheduled_since_ms,
        schedules.last_slot_run(tx, row.project_id, row.task_id, now),
        *(skip["atMs"] for skip in skips.recent(row)),
    ]
    # A time in the future came from a clock that was ahead, and settles nothing.
    return max((moment for moment in moments if moment is not None and moment <= now), default=0)


# Tasks that share a schedule are late together.
@lru_cache(maxsize=16)
def _slots(expressions: tuple[str, ...], zone: str, first_ms: int, last_ms: int) -> FiringSpan:
    number, slot_ms = 1, first_ms
    while slot_ms < last_ms and number < _MOST_SLOTS_COUNTED:
        number += 1
        slot_ms = next_firing(expressions, zone, slot_ms) or last_ms
    return FiringSpan(first_ms=first_ms, last_ms=last_ms, number=number, or_more=slot_ms < last_ms)


def fire_boot(tx: Transaction, project: str, task_id: str, boot: str) -> None:
    tasks.lock(tx, project, task_id)
    tasks.update(tx, project, task_id, boot=boot)
    if (row := schedules.find(tx, project, task_id)) is None or not row.enabled:
        return
    if task := _definition(tx, row):
        _fire(tx, row, task, Origin.BOOT, slot_ms=None)
    else:
        skips.record(tx, project, task_id, SkipReason.CANNOT_START, tx.now())


def replan(tx: Transaction, project: str, task_id: str, only_if_error_changed: bool = False) -> None:
    """Find the task's next slot from now."""
    tasks.lock(tx, project, task_id)
    if (row := schedules.find(tx, project, task_id)) is None or not row.enabled:
        return
    if row.schedule is None:
        if keep_alive.restarts(tx, project, task_id) is not None:
            restarts.plan(tx, project, task_id, delay_ms=0)
        return
    columns = _next_slot(row.schedule, row.timezone, tx.now())
    if only_if_error_changed and bool(columns["schedule_error"]) == bool(row.schedule_error):
        return
    tasks.update(tx, project, task_id, **columns)
    tx.wake(SCHEDULES)
    if columns["schedule_error"]:
        skips.record(tx, project, task_id, SkipReason.SCHEDULE_ERROR, tx.now())


def _definition(tx: Transaction, row: ScheduleRow) -> Task | None:
    """None if it is damaged: one task must not stop the others from firing."""
    try:
        return workflows.task_at(tx, row.project_id, row.task_id, row.revision)
    except StoreError as error:
        if error.code != "store_damaged":
            raise
        return None


def _fire(tx: Transaction, row: ScheduleRow, task: Task, origin: Origin, slot_ms: int | None) -> None:
    project, task_id = row.project_id, row.task_id

    def skip(reason: SkipReason, run_id: str | None = None) -> None:
        skips.record(tx, project, task_id, reason, slot_ms or tx.now(), run_id)

    if access.project_status(tx, project) != "active":
        return skip(SkipReason.PROJECT_ARCHIVED)
    overlap = task.overlap
    # A drain must neither end the job that it waits for, nor save up a burst of runs for the next server.
    if overlap in ("replace", "allow") and owners.are_all_draining(tx):
        overlap = "skip" if overlap == "replace" else "queue"
    active = run_reads.active(tx, project, task_id, 2) if overlap in ("skip", "queue") else []
    # What is left of a run from before the boot is about to be found lost, so a @boot firing waits its turn.
    if active and overlap == "skip" and origin != Origin.BOOT:
        return skip(SkipReason.OVERLAP, active[0].id)
    if waiting := [run for run in active if run.status == RunStatus.QUEUED]:
        return skip(SkipReason.QUEUE_FULL, waiting[0].id)
    try:
        run = runs.new_run(tx, project, task_id, row.revision, task, origin)
    except (ConflictError, StoreError) as error:
        if error.code not in ("called_task_missing", "store_damaged"):
            raise
        return skip(SkipReason.CANNOT_START)
    run.slot_ms = slot_ms
    if task.jitter_ms:
        run.delay_ms = int.from_bytes(os.urandom(8)) % (task.jitter_ms + 1)
    try:
        runs.create(tx, run, task, Actor.SCHEDULER, skip_is_latest=0)
    except runs.TooManyWaitingError:
        skip(SkipReason.TOO_MANY_WAITING)
    return None
