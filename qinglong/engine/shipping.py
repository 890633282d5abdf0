"""Cluster: copy the logs of running jobs to the database as they grow."""

from time import monotonic
from typing import Any

from qinglong.engine.executor import Executor
from qinglong.engine.membership import Membership
from qinglong.engine.timer import Timer
from qinglong.store.base import Store

_SHIP_SECONDS = 0.25


class LogShipper(Timer):
    def __init__(self, store: Store, executor: Executor, membership: Membership) -> None:
        self._logs, self._executor, self._membership = store.logs, executor, membership
        self._shipped_bytes: dict[str, int] = {}
        self._due_at = 0.0

    def follow(self, attempt: str) -> None:
        if self._logs.ships:
            self._shipped_bytes[attempt] = 0

    def forget(self, attempt: str) -> None:
        self._shipped_bytes.pop(attempt, None)

    def memory(self) -> object:
        return self._shipped_bytes

    def recall(self, memory: Any) -> None:
        self._shipped_bytes = dict(memory)

    def seconds_until_due(self) -> float | None:
        return self._due_at - monotonic() if self._shipped_bytes else None

    def advance(self) -> None:
        self._due_at = monotonic() + _SHIP_SECONDS
        for attempt, job in list(self._executor.jobs.items()):
            if attempt in self._shipped_bytes and (total := job.log.saved_total) != self._shipped_bytes[attempt]:
                self.ship(attempt, ended=False)
                self._shipped_bytes[attempt] = total

    def ship(self, attempt: str, ended: bool) -> None:
        # After an outage, every job may have its whole cap to copy.
        self._membership.renew_if_due()
        self._logs.ship(self._executor.files, attempt, ended)
