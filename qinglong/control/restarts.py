"""When a task with keep_alive starts again. That is its next firing, so the scheduler does the rest.

The caller holds the task's lock.
"""

from qinglong.control import alerts
from qinglong.model.run import Run
from qinglong.model.states import RunStatus
from qinglong.model.units import MINUTE, SECOND
from qinglong.store.base import Transaction
from qinglong.store.reads import keep_alive as kept
from qinglong.store.reads import runs as run_reads
from qinglong.store.wakeups import SCHEDULES
from qinglong.store.writes import keep_alive, schedules, tasks

FIRST_DELAY_MS, LONGEST_DELAY_MS = SECOND, 5 * MINUTE
# A run that lasts this long begins the back-off anew.
_LASTING_MS = MINUTE
# After this long a run counts as working. It is much longer, so that a slow crash loop still makes only one alert.
STEADY_MS = 10 * MINUTE
_ENDS_IN_A_LOOP = 3


def plan(tx: Transaction, project: str, task_id: str, delay_ms: int) -> None:
    """Unless the task is disabled or deleted."""
    if (row := schedules.find(tx, project, task_id)) and row.enabled:
        tasks.update(tx, project, task_id, next_at_ms=tx.now() + delay_ms, planned_at_ms=tx.now())
        tx.wake(SCHEDULES)


def back_off(tx: Transaction, project: str, task_id: str, has_lasted: bool = False) -> None:
    """Plan the restart after a run that ended by itself, if its task has keep_alive."""
    if (before := kept.restarts(tx, project, task_id)) is None:
        return
    restarts = 1 if has_lasted else before + 1
    keep_alive.put(tx, project, task_id, restarts)
    plan(tx, project, task_id, min(FIRST_DELAY_MS << min(restarts - 1, 16), LONGEST_DELAY_MS))


def run_cancelled(tx: Transaction, run: Run) -> None:
    if kept.restarts(tx, run.project_id, run.task_id) is not None:
        plan(tx, run.project_id, run.task_id, FIRST_DELAY_MS)


def is_in_a_loop(tx: Transaction, run: Run, ended_at_ms: int) -> bool:
    """Whether ending now makes it one too many in a row that ended early. That is a failure, whatever it exits with."""
    ends_in_a_row = (kept.restarts(tx, run.project_id, run.task_id) or 0) + 1
    return ends_in_a_row >= _ENDS_IN_A_LOOP and not _has_lasted(run, ended_at_ms)


def run_ended(tx: Transaction, run: Run, ended_at_ms: int) -> bool:
    """True for a success that came too soon to be good news."""
    has_lasted = _has_lasted(run, ended_at_ms)
    back_off(tx, run.project_id, run.task_id, has_lasted)
    return run.status == RunStatus.SUCCEEDED and not has_lasted


def _has_lasted(run: Run, ended_at_ms: int) -> bool:
    return ended_at_ms - (run.started_at_ms or ended_at_ms) >= _LASTING_MS


def note_steady(tx: Transaction, project: str, task_id: str, run_id: str) -> None:
    """A run that never ends has no success to show that its task works again. Takes the task's lock itself."""
    tasks.lock(tx, project, task_id)
    if kept.restarts(tx, project, task_id) and run_reads.require(tx, project, run_id).finished_at_ms is None:
        keep_alive.put(tx, project, task_id, restarts=0)
        tasks.update(tx, project, task_id, last_failure_seq=None)
        alerts.runs_steadily(tx, project, task_id, run_id, STEADY_MS)
