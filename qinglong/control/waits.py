"""Notice runs that wait, or last, for too long. Neither kind is ended."""

from qinglong.control import alerts, skips
from qinglong.model.states import RunStatus, SkipReason
from qinglong.store.base import Reader, Transaction
from qinglong.store.writes import schedules, tasks, waits
from qinglong.store.writes.waits import LongRun

_STUCK_AFTER_TIMES_USUAL = 3
_SUCCESSES_COMPARED = 16


def report_waiting(tx: Transaction, project: str, task_id: str, wait_ms: int) -> None:
    tasks.lock(tx, project, task_id)
    if run_id := waits.mark_wait_alerted(tx, project, task_id, tx.now() - wait_ms):
        alerts.run_waiting(tx, project, task_id, run_id, wait_ms)


def stuck_after_ms(db: Reader, run: LongRun, wait_ms: int) -> int | None:
    """How long the run may last before it counts as stuck. None while there is nothing to judge it by."""
    longest_ms = waits.longest_recent_success_ms(db, run.project_id, run.task_id, _SUCCESSES_COMPARED)
    if longest_ms is not None:
        return max(wait_ms, _STUCK_AFTER_TIMES_USUAL * longest_ms)
    return wait_ms if _has_made_a_firing_skip(db, run) else None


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
