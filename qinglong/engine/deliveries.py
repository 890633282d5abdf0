"""Hand queued alerts to short-lived courier processes. They take no job slot."""

import json
from collections.abc import Callable
from time import monotonic

from qinglong.control.alerts import before_giving_up
from qinglong.engine.config import EngineConfig
from qinglong.engine.timer import Timer, seconds_until
from qinglong.keys.ring import KeyRing
from qinglong.model.limits import KIB
from qinglong.model.shapes import Json
from qinglong.model.units import HOUR, SECOND
from qinglong.process.launch import Exit, Launch
from qinglong.store.audit import new_id
from qinglong.store.base import Store
from qinglong.store.reads import alerts as alert_reads
from qinglong.store.wakeups import ALERTS
from qinglong.store.writes import alerts
from qinglong.store.writes.alerts import Alert

# With the delay doubling up to an hour, about a day.
_TRIES = 36
# A courier is a whole Python process, so one runs at a time. Only when it is slow does another receiver get a second.
_SLOW_SECONDS = 2
_OUTPUT_BYTES = 2 * KIB


class _Delivery:
    def __init__(self, alert: Alert) -> None:
        self.alert, self.slow_at = alert, monotonic() + _SLOW_SECONDS
        #: Set on the supervisor's thread.
        self.exit: Exit | None = None


class DeliveryTimer(Timer):
    """A stopping server leaves alerts for its next start. A foreground run has none, so it tries each alert once."""

    topics = (ALERTS,)

    def __init__(
        self,
        store: Store,
        keys: KeyRing,
        config: EngineConfig,
        start: Callable[[Launch], None],
        ring: Callable[[], None],
    ) -> None:
        self._store, self._keys, self._config, self._start, self._ring = store, keys, config, start, ring
        self._under_way: list[_Delivery] = []
        #: On the store's clock. Zero asks the store.
        self._due_at_ms: int | None = 0
        self._stopping = False

    def wake(self) -> None:
        self._due_at_ms = None if self._stopping and self._config.serves else 0

    def stop(self) -> None:
        self._stopping = True
        self.wake()

    def is_busy(self) -> bool:
        return bool(self._under_way) or self._due_at_ms == 0

    def seconds_until_due(self) -> float | None:
        return 0 if any(each.exit for each in self._under_way) else self._seconds_until_next()

    def _seconds_until_next(self) -> float | None:
        seconds = seconds_until(self._store, self._due_at_ms)
        if seconds is None or not self._under_way:
            return seconds
        return max(seconds, self._under_way[0].slow_at - monotonic()) if len(self._under_way) == 1 else None

    def advance(self) -> None:
        for delivery in list(self._under_way):
            if ended := delivery.exit:
                from qinglong.alerts import errand

                receipt = errand.receipt(None if ended.ended_by else ended.code, ended.last_output)
                self._settle(delivery.alert, receipt.failure)
                self._under_way.remove(delivery)
        if (seconds := self._seconds_until_next()) is None or seconds > 0:
            return
        busy = [(each.alert.project_id, each.alert.secret_name) for each in self._under_way]
        alert = alerts.soonest(self._store, *busy[0]) if busy else alerts.soonest(self._store)
        if alert is None or (self._stopping and alert.tries):
            self._due_at_ms = None
        elif alert.due_at_ms > self._store.now():
            self._due_at_ms = alert.due_at_ms
        else:
            self._due_at_ms = 0
            self._send(alert)

    def _send(self, alert: Alert) -> None:
        # An idle server is spared these modules.
        from qinglong.alerts import errand
        from qinglong.control import receivers

        with self._store.transaction() as tx:
            if not alerts.take(tx, alert, tx.now() + (errand.TIMEOUT_SECONDS + 5) * SECOND):
                return
        try:
            url = receivers.url_of(self._store, self._keys, alert.project_id, alert.secret_name)
        except receivers.NoUrlError as error:
            self._settle(alert, error.message)
            return
        delivery = _Delivery(alert)

        def on_exit(ended: Exit) -> None:
            delivery.exit = ended
            self._ring()

        self._start(
            Launch(
                name=f"courier-{new_id()}",
                argv=errand.ARGV,
                variables=errand.variables(url, self._content(alert)),
                timeout_ms=errand.TIMEOUT_SECONDS * SECOND,
                on_exit=on_exit,
            )
        )
        self._under_way.append(delivery)

    def _content(self, alert: Alert) -> Json:
        content: Json = {"host": self._config.name, **json.loads(alert.payload)}
        receiver = alert_reads.receivers(self._store, alert.project_id).get(alert.secret_name)
        if alert.attempt_id and receiver and receiver.with_output:
            from qinglong.projection.log_tail import read_tail

            # Secrets were masked when the log was written.
            content["output"] = read_tail(self._store.logs, alert.attempt_id, _OUTPUT_BYTES).text.strip()
        return content

    def _settle(self, alert: Alert, failure: str | None) -> None:
        gives_up = alert.tries + 1 >= _TRIES
        with self._store.transaction() as tx:
            if failure and gives_up:
                # First, as it takes the task's lock.
                before_giving_up(tx, alert)
            if failure is None:
                alerts.note_delivery(tx, alert.project_id, alert.secret_name)
                alerts.delete(tx, alert)
            else:
                alerts.note_failure(tx, alert.project_id, alert.secret_name, failure)
                alerts.postpone(tx, alert, tx.now() + min(SECOND << alert.tries, HOUR))
                if gives_up:
                    alerts.give_up(tx, alert)
        self.wake()
        if failure:
            then = "Giving up." if gives_up else "It will be tried again."
            which = f"An alert of task {alert.task_id} to {alert.secret_name}"
            self._config.report(f"{which} was not delivered: {failure} {then}")
