"""Notice steps of the store's clock, and repair what a step back has left in the future."""

from time import monotonic
from typing import Any

from qinglong.control import firing
from qinglong.engine.batch import Batch
from qinglong.engine.timer import Timer
from qinglong.model.units import HOUR, SECOND
from qinglong.store.base import Store
from qinglong.store.wakeups import ALERTS, WORK
from qinglong.store.writes import alerts, queue, schedules

_STEP_BACK_MS = 2 * SECOND


class ClockWatch(Timer):
    """Compares it with the monotonic clock. That one stands still while the machine sleeps, so sleep is a jump too."""

    def __init__(self, store: Store) -> None:
        self._store = store
        now = store.now()
        self._offset = now - monotonic() * SECOND
        self._watched_since_ms = now
        self._jumped_at_ms = 0
        # The clock may have stepped back while we were down.
        self._needs_repair = True

    def watched_since_ms(self) -> int:
        """Since then, a server has been running and the clock has not jumped forward."""
        self._compare()
        return self._watched_since_ms

    def jumped_at_ms(self) -> int:
        """When it last jumped forward, or zero. Times from before then do not tell how long ago they were."""
        self._compare()
        return self._jumped_at_ms

    def add_watcher(self, since_ms: int) -> None:
        """Another server has been running since then."""
        self._watched_since_ms = min(self._watched_since_ms, since_ms)

    def memory(self) -> object:
        return self._offset, self._watched_since_ms, self._jumped_at_ms

    def recall(self, memory: Any) -> None:
        self._offset, self._watched_since_ms, self._jumped_at_ms = memory

    def _compare(self) -> None:
        now = self._store.now()
        offset = now - monotonic() * SECOND
        step, self._offset = offset - self._offset, offset
        if step > firing.LATE_MS:
            self._watched_since_ms = self._jumped_at_ms = now
        elif step < -_STEP_BACK_MS:
            self._watched_since_ms = min(self._watched_since_ms, now)
            self._jumped_at_ms = min(self._jumped_at_ms, now)
            self._needs_repair = True

    def seconds_until_due(self) -> float | None:
        self._compare()
        return 0 if self._needs_repair else None

    def advance(self) -> None:
        """Slots and delays that were set before a step back would otherwise wait for the clock to return."""
        store, now = self._store, self._store.now()
        if planned_ahead := schedules.planned_after(store, now + firing.LARGE_STEP_MS):
            with Batch(store) as batch:
                for project, task_id in planned_ahead:
                    batch.do(firing.replan, project, task_id)
        # No alert is ever put off for longer than this.
        latest_alert_ms = now + 2 * HOUR
        if queue.any_queued_after(store, now + _STEP_BACK_MS) or alerts.any_due_after(store, latest_alert_ms):
            with store.transaction() as tx:
                queue.restart_delays(tx, now)
                alerts.bring_forward(tx, latest_alert_ms, now)
                tx.wake(WORK)
                tx.wake(ALERTS)
        self._needs_repair = False
