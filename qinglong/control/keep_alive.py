"""What storing, switching or deleting a task does to the run that keep_alive gave it.

Call these once the task's row is changed, under its lock.
"""

from qinglong.control import restarts, runs
from qinglong.model.fields import DefinitionError
from qinglong.model.limits import KEPT_ALIVE_TASKS
from qinglong.model.states import Actor
from qinglong.model.task import Task
from qinglong.store.base import Transaction
from qinglong.store.reads import keep_alive as kept
from qinglong.store.reads import tasks as task_reads
from qinglong.store.writes import keep_alive, tasks


def revised(tx: Transaction, project: str, task_id: str, task: Task, is_new: bool) -> None:
    if task.keep_alive:
        _start_over(tx, project, task_id, "task_edited")
        if kept.task_count(tx, project) > KEPT_ALIVE_TASKS:
            problem = f"would pass the limit of {KEPT_ALIVE_TASKS} such tasks in a project."
            raise DefinitionError(("tasks", task_id, "keep_alive"), problem)
    elif not is_new and keep_alive.delete(tx, project, task_id):
        runs.cancel_all(tx, project, task_id, "task_edited", Actor.USER)
        if not task.schedule:
            tasks.update(tx, project, task_id, next_at_ms=None)


def switched(tx: Transaction, project: str, task_id: str, enabled: bool) -> None:
    if kept.restarts(tx, project, task_id) is not None:
        _start_over(tx, project, task_id, None if enabled else "task_disabled")


def deleted(tx: Transaction, project: str, task_id: str) -> None:
    if keep_alive.delete(tx, project, task_id):
        runs.cancel_all(tx, project, task_id, "task_deleted", Actor.USER)


def _start_over(tx: Transaction, project: str, task_id: str, cancel_reason: str | None) -> None:
    """With no back-off. While a run is still stopping, the firing starts nothing, and that run's end plans another."""
    # One stays on the count, so that a task that was failing is still seen to recover.
    is_failing = task_reads.require(tx, project, task_id).is_failing
    keep_alive.put(tx, project, task_id, restarts=int(is_failing or bool(kept.restarts(tx, project, task_id))))
    if cancel_reason:
        runs.cancel_all(tx, project, task_id, cancel_reason, Actor.USER)
    restarts.plan(tx, project, task_id, delay_ms=0)
