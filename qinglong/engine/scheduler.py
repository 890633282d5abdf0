"""Know when the next slot is, and fire what is due."""

from qinglong.control import firing
from qinglong.engine.batch import Batch
from qinglong.engine.clock import ClockWatch
from qinglong.model.errors import InputError
from qinglong.model.zones import load_zone
from qinglong.store.base import Store, Transaction
from qinglong.store.reads import keep_alive, owners
from qinglong.store.writes import schedules

_AT_ONCE = 32
# Another node holds the task, most likely to fire this very slot.
_BUSY_MS = 25


class Scheduler:
    def __init__(self, store: Store, clock: ClockWatch, boot: str) -> None:
        self._store, self._clock, self._boot = store, clock, boot
        #: When to call `fire`, on the store's clock. Zero: now, to ask the store.
        self.next_at_ms: int | None = 0
        self.has_started = False

    def refresh(self) -> None:
        """Schedules may have changed."""
        self.next_at_ms = 0
        if not self.has_started:
            self._start()
            self.has_started = True

    def _start(self) -> None:
        store = self._store
        for server in owners.servers(store):
            self._clock.add_watcher(server.started_at_ms)
        for zone, has_error in schedules.zones(store):
            # Its data has gone missing, or has come back.
            if _can_load(zone) == has_error:
                with Batch(store) as batch:
                    for project, task_id in schedules.in_zone(batch.reader, zone):
                        batch.do(firing.replan, project, task_id, only_if_error_changed=True)
        # A back-off does not outlast the service, and a backup without history has lost the run that was under way.
        with Batch(store, apart=True) as batch:
            for task in keep_alive.all_tasks(store):
                batch.do(firing.replan, task.project_id, task.task_id)
        if not store.clustered:
            with Batch(store) as batch:
                for project, task_id in schedules.awaiting_boot(batch.reader, self._boot):
                    batch.do(firing.fire_boot, project, task_id, self._boot)

    def is_due(self, now: int) -> bool:
        return self.next_at_ms is not None and self.next_at_ms <= now

    def fire(self, batch: Batch) -> None:
        now = self._store.now()
        soonest = schedules.soonest(batch.reader, _AT_ONCE)
        fired = [batch.do(self._fire, *task) for task, at_ms in soonest if at_ms <= now]
        if fired:
            self.next_at_ms = 0 if any(fired) else now + _BUSY_MS
        else:
            self.next_at_ms = soonest[0][1] if soonest else None

    def _fire(self, tx: Transaction, project: str, task_id: str) -> bool:
        # Asked within the transaction, as the clock may have jumped while we waited for it.
        return firing.fire_due(tx, project, task_id, self._clock.watched_since_ms())


def _can_load(zone: str) -> bool:
    try:
        load_zone(zone)
    except InputError:
        return False
    return True
