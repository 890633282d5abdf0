"""Know when the next slot is, fire what is due, and put right what a clock step or a boot left wrong."""

from time import monotonic

from qinglong.control import alerts, firing, workflows
from qinglong.engine.batch import Batch
from qinglong.model.errors import InputError
from qinglong.model.units import HOUR, SECOND, exact_duration
from qinglong.model.zones import load_zone
from qinglong.store.base import Store, Transaction
from qinglong.store.writes import alerts as alert_writes
from qinglong.store.writes import queue, tasks

_AT_ONCE = 32
# Another node holds the task, most likely to fire this very slot.
_BUSY_MS = 25


class Scheduler:
    def __init__(self, store: Store) -> None:
        self._store = store
        #: On the store's clock. Zero asks the store.
        self.next_at_ms: int | None = 0

    def is_due(self, now: int) -> bool:
        return self.next_at_ms is not None and self.next_at_ms <= now

    def fire(self, batch: Batch) -> None:
        now = self._store.now()
        soonest = tasks.soonest(batch.reader, _AT_ONCE)
        due = [(project, task_id) for project, task_id, at_ms in soonest if at_ms <= now]
        fired = [batch.do(firing.fire_due, *task) for task in due]
        if due:
            self.next_at_ms = 0 if any(fired) else now + _BUSY_MS
        else:
            self.next_at_ms = soonest[0][2] if soonest else None

    def start(self, boot: str) -> None:
        """Once, when a server starts."""
        for zone, has_error in tasks.scheduled_zones(self._store):
            if _loads(zone) == bool(has_error):
                with Batch(self._store) as batch:
                    for project, task_id in tasks.in_zone(batch.reader, zone):
                        batch.do(firing.replan, project, task_id, only_if_error_changed=True)
        if not self._store.clustered:
            with Batch(self._store) as batch:
                for project, task_id in tasks.awaiting_boot(batch.reader, boot):
                    batch.do(firing.fire_boot, project, task_id, boot)


def _loads(zone: str) -> bool:
    try:
        load_zone(zone)
    except InputError:
        return False
    return True


class ClockWatch:
    """Marks and delays that were set by a clock that has since stepped back would otherwise wait for it to return."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # Unknown at first: the step may have come while we were down.
        self._offset: float | None = None

    def stepped_back(self) -> bool:
        offset = self._store.now() - monotonic() * SECOND
        stepped = self._offset is None or offset < self._offset - 2 * SECOND
        if stepped:
            self._put_right()
        self._offset = offset
        return stepped

    def _put_right(self) -> None:
        store, now = self._store, self._store.now()
        if ahead := tasks.planned_after(store, now + firing.LARGE_STEP_MS):
            with Batch(store) as batch:
                for project, task_id in ahead:
                    batch.do(firing.replan, project, task_id)
        if queue.any_queued_after(store, now + 2 * SECOND) or alert_writes.any_due_after(store, now + 2 * HOUR):
            with store.transaction() as tx:
                queue.restart_delays(tx, now)
                alert_writes.bring_forward(tx, now + 2 * HOUR, now)


def alert_long_waits(store: Store, wait_ms: int) -> None:
    if waiting := queue.tasks_waiting_since(store, store.now() - wait_ms):
        with Batch(store) as batch:
            for project, task_id in waiting:
                batch.do(_alert_long_wait, project, task_id, wait_ms)


def _alert_long_wait(tx: Transaction, project: str, task_id: str, wait_ms: int) -> None:
    tasks.lock(tx, project, task_id)
    if first := queue.mark_wait_alerted(tx, project, task_id, tx.now() - wait_ms):
        _, run_id, revision = first
        message = f"Run {run_id} has waited over {exact_duration(wait_ms)}."
        notify = workflows.task_at(tx, project, task_id, revision).notify
        alerts.warn(tx, project, task_id, notify, "run_waiting", message, {"runId": run_id})
