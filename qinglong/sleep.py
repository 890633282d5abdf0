"""--http-idle. Python cannot unload the HTTP stack, so the server starts again in place, without it.

The process stays, and with it the jobs, the locks, the sockets and its row among the owners. So nobody else can tell.
"""

import os
import signal
import threading
from collections.abc import Callable
from contextlib import ExitStack
from time import monotonic, process_time, sleep
from typing import NamedTuple

from qinglong.engine.config import EngineConfig
from qinglong.engine.engine import Engine, EngineState
from qinglong.http.sleeping import SleepingServer, Sockets
from qinglong.installation import Installation
from qinglong.model.errors import QinglongError, describe_fault
from qinglong.process.launch import EndedBy
from qinglong.process.location import StoreLocation
from qinglong.process.program import Program
from qinglong.process.restart import restart
from qinglong.process.threads import STOP_SIGNALS
from qinglong.settings import Settings
from qinglong.store.base import Store

_RETRY_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 10


class FirstStart(NamedTuple):
    """What was settled at the first start. The files that it came from may have changed since."""

    #: With the database's password.
    settings: Settings
    store_location: StoreLocation | None
    program: Program
    #: Local: the descriptor that keeps other servers out.
    server_lock: int | None
    #: For how long a restart may keep the engine from its work.
    pause_seconds: float


def note_first_start(settings: Settings, config: EngineConfig, server_lock: int | None) -> FirstStart:
    return FirstStart(
        settings=settings,
        store_location=config.store_location,
        program=Program(),
        server_lock=server_lock,
        # A restart takes about as long as this start has, unless this one had the store to upgrade.
        pause_seconds=min(2 * process_time(), _LONGEST_PAUSE_SECONDS),
    )


class Handover(NamedTuple):
    first: FirstStart
    engine: EngineState
    sockets: Sockets


class Sleeper:
    def __init__(
        self,
        installation: Installation,
        store: Store,
        report: Callable[[str], None],
        first: FirstStart,
        sockets: Sockets | None = None,
    ) -> None:
        self._first, self._folder, self._report = first, installation.folder, report
        self.http = SleepingServer(installation, store, first.program, sockets, report)
        self._own_threads = 0
        self._last_fault = ""

    def start(self, engine: Engine) -> None:
        """On the main thread, once the engine's threads have started."""
        self.http.on_quiet = lambda: engine.order(lambda: self._try_to_sleep(engine))
        self.http.start(engine.start_thread)
        self._own_threads = threading.active_count()

    def _try_to_sleep(self, engine: Engine) -> None:
        """On the main thread. It returns if now is not the moment, or if the restart has failed."""
        try:
            with ExitStack() as stack:
                if handover := self._hold_still(engine, stack):
                    self._first.program.check_all()
                    self._check_store_is_in_place()
                    lock = [] if self._first.server_lock is None else [self._first.server_lock]
                    restart(handover, [*lock, *handover.engine.descriptors(), *handover.sockets.descriptors()])
        except Exception as error:
            self.http.put_off_sleep()
            fault = error.message if isinstance(error, QinglongError) else f"{describe_fault(error)}."
            if fault != self._last_fault:
                self._report(f"Cannot give back the HTTP stack's memory; all else goes on. {fault}")
            self._last_fault = fault

    def _check_store_is_in_place(self) -> None:
        """We would open whatever is at its path by now, with neither its lock nor a row among its owners."""
        lock, path = self._first.server_lock, self._folder.run
        if lock is not None and not (os.path.isdir(path) and os.path.samestat(os.fstat(lock), os.stat(path))):
            raise QinglongError(f"{self._folder.path} has been moved or replaced since the server started. Restart it.")

    def _hold_still(self, engine: Engine, stack: ExitStack) -> Handover | None:
        """Until the stack unwinds, the other threads change nothing, and a stop signal waits in the kernel."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        for lock in (self.http.busy, engine.busy):
            if not lock.acquire(blocking=False):
                return None
            stack.callback(lock.release)
        # Any other thread is finishing something for a job.
        if threading.active_count() > self._own_threads:
            return None
        sockets, state = self.http.hand_over(), engine.hand_over(self._first.pause_seconds)
        return Handover(self._first, state, sockets) if sockets and state else None


def reopen_store(
    installation: Installation, engine: EngineState, report: Callable[[str], None]
) -> tuple[Store, EngineState]:
    """A running server outlasts its store's faults, so this tries until it is stopped. Jobs' output waits meanwhile."""
    children, last_fault = engine.executor.children, ""
    while True:
        try:
            store = installation.open_store("open")
            # On a Cluster this asks the database, which the engine must not have to do while it is being made.
            store.now()
            return store, engine._replace(wakeups=engine.wakeups or store.listen(engine.owner.id))
        except QinglongError as error:
            if error.message != last_fault:
                report(f"{error.message} Trying again.")
            last_fault = error.message
            if any(each in STOP_SIGNALS and signal.getsignal(each) != signal.SIG_IGN for each in signal.sigpending()):
                children.kill(EndedBy.SHUTDOWN)
                raise
        if children.fence_at and monotonic() >= children.fence_at:
            children.kill(EndedBy.FENCE)
        sleep(_RETRY_SECONDS)
