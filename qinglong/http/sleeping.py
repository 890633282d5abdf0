"""A server that loads the HTTP stack when a request comes, and offers to give it up after a quiet spell."""

import gc
from _thread import allocate_lock
from collections.abc import Callable
from importlib.util import find_spec
from math import inf
from time import monotonic, sleep
from typing import TYPE_CHECKING, NamedTuple

from qinglong.admission.throttle import FailureThrottle
from qinglong.http.connections import Connections
from qinglong.http.listener import Listener
from qinglong.http.lobby import Lobby
from qinglong.http.replies import DRAINING
from qinglong.http.server import Server
from qinglong.installation import Installation
from qinglong.model.errors import QinglongError
from qinglong.process.program import Program
from qinglong.store.base import Store

if TYPE_CHECKING:
    from qinglong.http.transport import Transport

# Not a whole second, which could fall in step with a schedule and find the engine busy every time.
_OFFER_AGAIN_SECONDS = 0.3
_PAUSE_SECONDS = 0.1
_CANNOT_LOAD = QinglongError("The server could not load its HTTP stack. Its log says why.", "cannot_wake")


class Sockets(NamedTuple):
    """What outlasts a restart in place."""

    listener: Listener
    connections: Connections

    def descriptors(self) -> list[int]:
        return [self.listener.socket.fileno(), *self.connections]


class SleepingServer(Server):
    """One thread runs the lobby and the transport in turn, and open connections pass between the two."""

    def __init__(
        self,
        installation: Installation,
        store: Store,
        program: Program,
        sockets: Sockets | None,
        report: Callable[[str], None],
    ) -> None:
        settings = installation.settings
        for name in ("falcon", "waitress"):
            if not sockets and not find_spec(name):
                raise QinglongError(
                    f"Serving HTTP needs {name}, which is not installed. Install it, or use --headless."
                )
        listener, connections = sockets or (Listener(settings.listen), {})
        super().__init__(listener, settings.threads, settings.waiting, report)
        self._installation, self._store, self._program = installation, store, program
        self._idle_seconds = settings.http_idle_ms / 1000
        self._throttle = FailureThrottle()
        self._lobby = Lobby(listener.socket, self._probe)
        self._lobby.add(connections)
        self._offer_at = inf
        #: Called on the server's thread, again and again, while the HTTP stack is loaded and not needed.
        self.on_quiet: Callable[[], None] = lambda: None
        #: Free only while the thread waits in the lobby. Whoever holds it keeps the thread there.
        self.busy = allocate_lock()

    def hand_over(self) -> Sockets | None:
        """Hold `busy`. None if the server must stay as it is."""
        # A request may have come since the offer, and been answered.
        if self._is_draining or monotonic() < self._quiet_at():
            return None
        return Sockets(self._listener, self._lobby.connections())

    def put_off_sleep(self) -> None:
        self._offer_at = monotonic() + self._idle_seconds

    def _run(self) -> None:
        while not self._is_stopping:
            if monotonic() >= self._offer_at:
                self._offer_at = monotonic() + _OFFER_AGAIN_SECONDS
                self.on_quiet()
            self._lobby.wait(until=self._offer_at)
            with self.busy:
                try:
                    self._attend()
                except Exception as error:
                    # Such as no descriptor for a connection. The listener stays readable, so this could spin.
                    self._faults.note("accept_failed", error)
                    sleep(_PAUSE_SECONDS)

    def _attend(self) -> None:
        if not self._lobby.attend(DRAINING if self._is_draining else None):
            return
        try:
            transport = self._transport or self._wake()
        except Exception as error:
            self._faults.note(_CANNOT_LOAD.code, error)
            self._lobby.attend(error if isinstance(error, QinglongError) else _CANNOT_LOAD)
            return
        transport.adopt(self._lobby.give_up_connections())
        transport.run(self._quiet_at)
        if not self._is_stopping:
            self._lobby.add(transport.give_up_connections())
            self._offer_at = 0

    def _quiet_at(self) -> float:
        assert self._transport
        # A restart forgets the failed authentications, so it waits until they no longer count.
        return max(self._transport.last_used_at + self._idle_seconds, self._throttle.window_ends)

    def _wake(self) -> "Transport":
        self._program.check_code()
        # As at boot: what is loaded now stays, so the collector need never look at it.
        gc.disable()
        try:
            from qinglong.admission.gate import Gate
            from qinglong.http.app import create_app

            gate = Gate(self._store, self._installation.keys, self._throttle)
            transport = self._load(create_app(self._installation, gate, self._report))
            gc.freeze()
            return transport
        finally:
            gc.enable()

    def _probe(self, path: str) -> str:
        if path == "/livez":
            return "alive"
        if self._is_draining:
            raise DRAINING
        try:
            if not self._transport:
                self._program.check_code()
            from qinglong.diagnosis.readiness import check_ready

            check_ready(self._store)
        except QinglongError as error:
            self._faults.note(error.code, error.__cause__ or error)
            raise
        return "ready"

    def _stop_loop(self) -> None:
        super()._stop_loop()
        self._lobby.bell.ring()
