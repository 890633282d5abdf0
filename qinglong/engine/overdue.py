"""Notice when a task has had no success within its `expect`."""

import time
from typing import Any

from qinglong.control import alerts
from qinglong.engine.timer import Timer, seconds_until
from qinglong.model.units import MINUTE, SECOND
from qinglong.store.base import Store
from qinglong.store.wakeups import ALERTS
from qinglong.store.writes import alerts as alert_writes

_AT_ONCE = 8
# A smaller change of the clock is not worth a write.
_STEP_MS = MINUTE


def uptime_ms() -> int:
    """Unlike the monotonic clock, this counts time asleep, in which a success is really missed."""
    return round(time.clock_gettime(time.CLOCK_BOOTTIME) * SECOND)


class Overdue(Timer):
    """Each success moves its task's deadline on. While none has passed, this only reads the soonest from an index."""

    topics = (ALERTS,)

    def __init__(self, store: Store) -> None:
        self._store = store
        #: On the store's clock. Zero asks the store.
        self._due_at_ms: int | None = 0
        #: When the machine booted, by the store's clock as it last stood. It changes only when that clock is set.
        self._booted_at_ms: int | None = None

    def wake(self) -> None:
        self._due_at_ms = 0

    def memory(self) -> object:
        return self._booted_at_ms

    def recall(self, memory: Any) -> None:
        self._booted_at_ms = memory

    def seconds_until_due(self) -> float | None:
        return seconds_until(self._store, self._due_at_ms)

    def advance(self) -> None:
        now = self._store.now()
        booted_at_ms = now - uptime_ms()
        before = self._booted_at_ms
        if before is None or abs(booted_at_ms - before) > _STEP_MS:
            # On a Cluster every node sees the step, and each would move the deadlines again.
            self._follow_clock(
                now, booted_at_ms, 0 if before is None or self._store.clustered else booted_at_ms - before
            )
        self._booted_at_ms = booted_at_ms
        soonest = alert_writes.soonest_expected(self._store, _AT_ONCE)
        for project, task_id, due_at_ms in soonest:
            if due_at_ms <= now:
                with self._store.transaction() as tx:
                    alerts.success_overdue(tx, project, task_id)
        self._due_at_ms = soonest[0][2] if soonest else None

    def _follow_clock(self, now: int, booted_at_ms: int, step_ms: int) -> None:
        """Setting the clock is not time passing, so it must neither raise an alert nor put one off.

        A time that was taken since the boot came from the clock before the step, and moves with it. An older one
        stays: a router that boots days behind has not had a success in those days.
        """
        for project, task_id, expect_ms, since_ms, due_at_ms, alerted in alert_writes.expectations(self._store):
            moves = step_ms if booted_at_ms <= since_ms + step_ms <= now else 0
            if alerted:
                due = min(due_at_ms + moves, now + alerts.overdue_again_after(expect_ms))
            else:
                due = min(since_ms + moves, now) + expect_ms
            if moves or due != due_at_ms:
                with self._store.transaction() as tx:
                    alert_writes.move_expectation(tx, project, task_id, due_at_ms, since_ms + moves, due)
