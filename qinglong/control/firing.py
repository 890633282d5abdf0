"""A schedule's slot comes due: start a run, or leave the reason."""

import os

from qinglong.control import alerts, runs, workflows
from qinglong.model import reasons
from qinglong.model.errors import ConflictError, InputError, QinglongError
from qinglong.model.schedule import last_firing, next_firing
from qinglong.model.shapes import Json
from qinglong.model.task import Task
from qinglong.model.text import one_line
from qinglong.model.units import HOUR, MINUTE
from qinglong.store.base import Transaction
from qinglong.store.reads import access
from qinglong.store.reads import runs as run_reads
from qinglong.store.reads import tasks as task_reads
from qinglong.store.reads.tasks import TaskRow
from qinglong.store.writes import runs as run_writes
from qinglong.store.writes import tasks

LATE_MS = MINUTE
# After a smaller step back, schedules wait for the clock to pass their mark again. A larger one resets the marks.
LARGE_STEP_MS = 5 * MINUTE
_RECHECK_MS = HOUR


def plan(schedule: str | None, zone: str | None, after_ms: int) -> Json:
    """The columns that mark a task's next slot. A schedule that cannot be evaluated is tried again later."""
    try:
        next_at, error = next_firing(schedule.split("\n"), zone or "UTC", after_ms) if schedule else None, None
    except InputError as failure:
        next_at, error = after_ms + _RECHECK_MS, one_line(failure.message, 400)
    return {"next_at_ms": next_at, "planned_at_ms": after_ms, "schedule_error": error}


def fire_due(tx: Transaction, project: str, task_id: str) -> bool:
    """Handle the task's next slot, if it is due. False if another node is busy with the task."""
    if not tasks.lock(tx, project, task_id, wait=False):
        return False
    row, now = task_reads.find(tx, project, task_id), tx.now()
    if row is None or (slot := row.next_at_ms) is None or slot > now:
        return True
    late = now - slot > LATE_MS
    marks = plan(row.schedule, row.timezone, now if late or row.schedule_error else slot)
    tasks.update(tx, project, task_id, **marks)
    if row.schedule_error:
        return True
    task = _current(tx, project, task_id, row)
    if marks["schedule_error"] or task is None:
        _not_run(tx, project, task_id, task, slot, "schedule_error" if task else "cannot_start")
        return True
    if late:
        # However many slots have passed, they make at most one run: never a burst.
        latest = last_firing(task.schedule, task.timezone or "UTC", now) or slot
        on_time = now - latest <= LATE_MS
        if task.missed == "skip" and not run_writes.slot_was_run(tx, project, task_id, latest):
            _not_run(tx, project, task_id, task, slot if on_time else latest, "missed")
        if task.missed == "skip" and not on_time:
            return True
        slot = latest
    if not run_writes.slot_was_run(tx, project, task_id, slot):
        _fire(tx, project, task_id, row, task, slot, "scheduled_system")
    elif not late:
        _not_run(tx, project, task_id, None, slot, "already_run")
    return True


def fire_boot(tx: Transaction, project: str, task_id: str, boot: str) -> None:
    tasks.lock(tx, project, task_id)
    row = task_reads.require(tx, project, task_id)
    tasks.update(tx, project, task_id, boot=boot)
    if row.enabled and (task := _current(tx, project, task_id, row)):
        _fire(tx, project, task_id, row, task, None, "boot")


def replan(tx: Transaction, project: str, task_id: str, only_if_error_changed: bool = False) -> None:
    tasks.lock(tx, project, task_id)
    if (row := task_reads.find(tx, project, task_id)) and row.enabled:
        marks = plan(row.schedule, row.timezone, tx.now())
        if not only_if_error_changed or bool(marks["schedule_error"]) != bool(row.schedule_error):
            tasks.update(tx, project, task_id, **marks)
            if marks["schedule_error"]:
                _not_run(tx, project, task_id, _current(tx, project, task_id, row), tx.now(), "schedule_error")


def _current(tx: Transaction, project: str, task_id: str, row: TaskRow) -> Task | None:
    """None if the definition is damaged: one task must not stop the others from firing."""
    try:
        return workflows.task_at(tx, project, task_id, row.revision)
    except (LookupError, ValueError, TypeError, AttributeError):
        return None


def _fire(tx: Transaction, project: str, task_id: str, row: TaskRow, task: Task, slot: int | None, origin: str) -> None:
    at_ms = slot or tx.now()
    if access.project_status(tx, project) != "active":
        return _not_run(tx, project, task_id, None, at_ms, "project_archived")
    active = run_reads.active(tx, project, task_id, 2) if task.overlap in ("skip", "queue") else []
    # What is left of a run from before the boot is about to be found lost, so a @boot firing waits its turn.
    if active and task.overlap == "skip" and origin != "boot":
        return _not_run(tx, project, task_id, None, at_ms, "overlap", active[0].id)
    if waiting := [run for run in active if run.status == "queued"]:
        return _not_run(tx, project, task_id, None, at_ms, "queue_full", waiting[0].id)
    try:
        run = runs.new_run(tx, project, task_id, row.revision, task, origin)
        run.slot_ms = slot
        run.delay_ms = int.from_bytes(os.urandom(8)) % (task.jitter_ms + 1) if task.jitter_ms else 0
        runs.create(tx, run, task, "scheduler", skip_is_latest=0)
    except QinglongError as error:
        if error.code != "too_many_waiting" and not isinstance(error, ConflictError):
            raise
        _not_run(tx, project, task_id, task, at_ms, error.code if error.status == 429 else "cannot_start")
    return None


def _not_run(
    tx: Transaction,
    project: str,
    task_id: str,
    alert_for: Task | None,
    at_ms: int,
    reason: str,
    run_id: str | None = None,
) -> None:
    add = {"skip_count": 1}
    tasks.update(tx, project, task_id, add, skip_reason=reason, skip_at_ms=at_ms, skip_run_id=run_id, skip_is_latest=1)
    if alert_for:
        message = f"A firing started no run, because {reasons.not_run(reason, run_id)}."
        alerts.warn(
            tx, project, task_id, alert_for.notify, "firing_missed", message, {"reason": reason, "slotMs": at_ms}
        )
