"""Notice runs that wait, or last, for too long. Neither kind is ended."""

from collections.abc import Iterator

from qinglong.alerts.events import Event
from qinglong.control import alerts, skips
from qinglong.model.states import RunStatus, SkipReason
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads import access, runs
from qinglong.store.writes import schedules, tasks, waits
from qinglong.store.writes.queue import TaskKey
from qinglong.store.writes.waits import LongRun

_STUCK_AFTER_TIMES_USUAL = 3
_SUCCESSES_COMPARED = 16


def waiting_to_report(db: Reader, now: int, wait_ms: int) -> list[TaskKey]:
    """A run is reported only once, so one whose alert would come too soon after the last is left for a later round."""
    return [
        (project, task_id)
        for project, task_id in waits.tasks_waiting_since(db, now - wait_ms)
        if not alerts.is_too_soon(alerts.last_sent_ms(db, project, task_id, Event.RUN_WAITING), now)
    ]


def report_waiting(tx: Transaction, project: str, task_id: str, wait_ms: int) -> None:
    tasks.lock(tx, project, task_id)
    if run_id := waits.mark_wait_alerted(tx, project, task_id, tx.now() - wait_ms):
        alerts.run_waiting(tx, project, task_id, run_id, wait_ms)


def stuck_after_ms(db: Reader, run: LongRun, wait_ms: int) -> int | None:
    """How long the run may last before it counts as stuck. None while there is nothing to judge it by."""
    longest_ms = waits.longest_recent_success_ms(db, run.project_id, run.task_id, _SUCCESSES_COMPARED)
    if longest_ms is not None:
        return max(wait_ms, _STUCK_AFTER_TIMES_USUAL * longest_ms)
    # With overlap = "allow", no firing is ever skipped.
    return wait_ms if _has_made_a_firing_skip(db, run) or waits.was_overtaken(db, run) else None


def _has_made_a_firing_skip(db: Reader, run: LongRun) -> bool:
    row = schedules.find(db, run.project_id, run.task_id)
    # A queue_full skip names the run that waits, and not the one that holds it up.
    return any(
        skip.get("runId") == run.id
        or (skip.get("reason") == SkipReason.QUEUE_FULL and skip["atMs"] > run.started_at_ms)
        for skip in (skips.recent(row) if row else [])
    )


def report_stuck(tx: Transaction, run: LongRun, lasted_ms: int, stuck_after_ms: int) -> None:
    """The task's other runs that have lasted too long are marked as well, and share the alert."""
    tasks.lock(tx, run.project_id, run.task_id)
    if waits.mark_stuck(tx, run, tx.now() - stuck_after_ms, tx.now()):
        awaits_approval = run.status == RunStatus.WAITING_APPROVAL
        alerts.run_stuck(tx, run.project_id, run.task_id, run.id, lasted_ms, awaits_approval)


def stuck_in_silence(db: Reader, now: int) -> Iterator[tuple[str, str, str, int]]:
    """For `report_still_stuck`: runs that got stuck too soon after their task's last such alert, once it may go."""
    for project, *_ in access.projects(db):
        for run in runs.stuck(db, project):
            sent_ms = alerts.last_sent_ms(db, project, run.task_id, Event.RUN_STUCK)
            if sent_ms and run.stuck_at_ms and sent_ms < run.stuck_at_ms < now and not alerts.is_too_soon(sent_ms, now):
                yield project, run.task_id, run.id, run.stuck_at_ms


def report_still_stuck(tx: Transaction, project: str, task_id: str, run_id: str, stuck_at_ms: int) -> None:
    tasks.lock(tx, project, task_id)
    alerts.run_still_stuck(tx, project, task_id, run_id, stuck_at_ms)
