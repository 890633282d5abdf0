"""Start the runs of tasks with keep_alive, which need no job slot, and notice when they run steadily."""

from qinglong.control import restarts
from qinglong.engine.batch import Batch
from qinglong.engine.dispatcher import Dispatcher
from qinglong.engine.timer import Timer, seconds_until
from qinglong.engine.work import Work
from qinglong.model.limits import SAFE_INTEGER
from qinglong.store.base import Store
from qinglong.store.reads import keep_alive
from qinglong.store.wakeups import SCHEDULES, WORK
from qinglong.store.writes import schedules
from qinglong.store.writes.queue import RunRange

# Another node holds the task.
_BUSY_MS = 25


class KeepAlive(Timer):
    """While a slot is open, the dispatcher finds these runs by itself. It does not look when all are taken."""

    topics: tuple[str, ...] = (SCHEDULES,)

    def __init__(self, store: Store, work: Work, dispatcher: Dispatcher) -> None:
        self._store, self._work, self._dispatcher = store, work, dispatcher
        self._due_at_ms: int | None = 0

    def wake(self) -> None:
        self._due_at_ms = 0

    def seconds_until_due(self) -> float | None:
        return seconds_until(self._store, self._due_at_ms) if self._work.starts_jobs() else None

    def advance(self) -> None:
        self._due_at_ms = None
        kept = keep_alive.all_tasks(self._store)
        # A server with no such task need not ask after every start.
        self.topics = (SCHEDULES, WORK) if kept else (SCHEDULES,)
        with Batch(self._store, apart=True) as batch:
            for task in kept:
                runs = RunRange(project_id=task.project_id, task_id=task.task_id, first_seq=0, last_seq=SAFE_INTEGER)
                if task.is_queued and not self._dispatcher.claim_without_slot(batch, runs):
                    self._due_at_ms = self._store.now() + _BUSY_MS


def notice_steady_runs(store: Store) -> None:
    """For each round. It only reads, unless a task has recovered."""
    for task in keep_alive.all_tasks(store):
        started_before_ms = store.now() - restarts.STEADY_MS
        if task.restarts and (
            run_id := schedules.running_since(store, task.project_id, task.task_id, started_before_ms)
        ):
            with store.transaction() as tx:
                restarts.note_steady(tx, task.project_id, task.task_id, run_id)
