"""The engine, put together: a supervisor on the main thread and a coordinator beside it."""

import signal
import threading
from collections.abc import Callable

from qinglong.engine.config import EngineConfig
from qinglong.engine.coordinator import Coordinator
from qinglong.engine.executor import Executor
from qinglong.engine.membership import Membership
from qinglong.keys.ring import KeyRing
from qinglong.process.ledger import Ledger
from qinglong.store.audit import new_id
from qinglong.store.base import Store, Transaction
from qinglong.store.folder import DataFolder
from qinglong.store.writes.queue import Scope


class Engine:
    """Use it as a context manager: `join` in a transaction, then `run`."""

    def __init__(self, store: Store, keys: KeyRing, folder: DataFolder, config: EngineConfig) -> None:
        self.owner_id = new_id()
        self._ledger = Ledger(folder, self.owner_id)
        self._wakeups = store.listen(self.owner_id)
        self._executor = Executor(folder, self._ledger, config, lambda result: self._coordinator.receive(result))
        self._membership = Membership(store, keys, folder, self._executor, config, self.owner_id)
        self._coordinator: Coordinator = Coordinator(
            store, keys, self._executor, self._membership, self._wakeups, config
        )
        self._thread = threading.Thread(target=self._coordinate, name="coordinator", daemon=True)

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *_: object) -> None:
        self._wakeups.close()
        self._ledger.close()

    def join(self, tx: Transaction) -> None:
        self._membership.join(tx)

    def confine(self, scope: Scope) -> None:
        self._coordinator.dispatcher.scope = scope

    def wind_down(self) -> None:
        """Any thread. Start no more jobs, and end when those under way have."""
        self._coordinator.stop()

    def stop(self) -> None:
        """Like `wind_down`, but jobs get only the grace period. A second call cuts that short."""
        self.wind_down()
        self._executor.order(self._executor.stop)

    def run(self, on_signal: Callable[[], None], on_ready: Callable[[], None] = lambda: None) -> None:
        """On the main thread, until stopped. `on_signal` must not wait for the store."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            # Under nohup, a hang-up is meant to be ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda *_: self._executor.order(on_signal))
        self._thread.start()
        on_ready()
        self._executor.run()
        self._thread.join()

    def _coordinate(self) -> None:
        try:
            self._coordinator.run()
        finally:
            self._executor.close()
