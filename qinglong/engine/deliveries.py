"""Hand queued alerts, one at a time, to a short-lived courier process. It takes no job slot."""

import json
import os
import sys

import qinglong
from qinglong.control import secrets
from qinglong.control.attempts import Claim, Result
from qinglong.engine.config import EngineConfig
from qinglong.engine.executor import Executor
from qinglong.keys.ring import KeyRing, KeyRingError
from qinglong.model.environment import maskable
from qinglong.model.task import StepSpec
from qinglong.model.text import command, one_line
from qinglong.model.units import HOUR, SECOND
from qinglong.store.base import Store
from qinglong.store.writes import alerts
from qinglong.store.writes.alerts import Alert
from qinglong.store.writes.queue import Place

# With the delay doubling up to an hour, about a day.
_TRIES = 36
_COURIER_SECONDS = 30
_PASSED_ON = ("PYTHONPATH", "PYTHONHOME", "SSL_CERT_FILE", "SSL_CERT_DIR", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


class Deliveries:
    def __init__(self, store: Store, keys: KeyRing, executor: Executor, config: EngineConfig, owner_id: str) -> None:
        self._store, self._keys, self._executor, self._report = store, keys, executor, config.report
        self._serves, self._host = config.serves, config.name
        #: The "run" of our couriers, by which their results are told from jobs'.
        self.run_id = f"alert-{owner_id}"
        self.under_way: Alert | None = None
        self.result: Result | None = None
        #: On the store's clock. Zero asks the store.
        self.due_at_ms: int | None = 0

    def advance(self, stopping: bool) -> None:
        """A server's alerts wait in the store for its next start. A foreground run has none, so it tries each once."""
        if self.under_way and self.result:
            self._settle(self.under_way, self._complaint(self.result))
            self.under_way = self.result = None
        if (
            self.under_way
            or (stopping and self._serves)
            or self.due_at_ms is None
            or self.due_at_ms > self._store.now()
        ):
            return
        alert = alerts.soonest(self._store)
        alert = None if alert and alert.tries and stopping else alert
        self.due_at_ms = alert.due_at_ms if alert else None
        if alert and alert.due_at_ms <= self._store.now():
            self._send(alert)

    def _send(self, alert: Alert) -> None:
        with self._store.transaction() as tx:
            if not alerts.take(tx, alert, tx.now() + (_COURIER_SECONDS + 5) * SECOND):
                return None
        try:
            url = secrets.reveal(self._store, self._keys, alert.project_id, alert.secret_name)
        except KeyRingError as error:
            return self._settle(alert, error.message)
        if not url:
            advice = command(f"secret set {alert.secret_name}", alert.project_id)
            return self._settle(alert, f"The secret is not set. Run '{advice}'.")
        variables = {name: value for name, value in os.environ.items() if name.upper() in _PASSED_ON}
        # A bundle is not installed anywhere that Python looks.
        home = os.path.dirname(os.path.dirname(os.path.abspath(qinglong.__file__)))
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, (variables.get("PYTHONPATH"), home)))
        variables |= {
            "QINGLONG_ALERT_URL": url,
            "QINGLONG_ALERT": json.dumps({"host": self._host} | json.loads(alert.payload)),
        }
        step = {"run": [sys.executable, "-m", "qinglong.alerts.courier"], "timeout": _COURIER_SECONDS, "workdir": "/"}
        place = Place(alert.project_id, alert.task_id, self.run_id, 0, "courier")
        self.under_way = alert
        self._executor.launch(Claim(place, alert.seq, 1, StepSpec(step, step), variables, set(maskable(url))))
        return None

    def _complaint(self, result: Result) -> str | None:
        said = self._executor.files.read(result.id, -300, 300).content.decode(errors="replace")
        self._executor.files.retire([result.id])
        return None if result.outcome.status == "succeeded" else one_line(said, 300) or str(result.outcome.code)

    def _settle(self, alert: Alert, complaint: str | None) -> None:
        gives_up = alert.tries + 1 >= _TRIES
        with self._store.transaction() as tx:
            if not complaint:
                alerts.delete(tx, alert)
            elif gives_up:
                alerts.give_up(tx, alert)
            else:
                alerts.postpone(tx, alert, tx.now() + min(SECOND << alert.tries, HOUR))
        self.due_at_ms = 0
        if complaint:
            then = "Giving up." if gives_up else "It will be tried again."
            self._report(
                f"An alert of task {alert.task_id} to {alert.secret_name} was not delivered: {complaint} {then}"
            )
