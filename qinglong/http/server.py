"""The HTTP server, as `serve` sees it. Falcon and Waitress are loaded only by `_load`."""

from collections.abc import Callable
from threading import Thread
from time import monotonic
from typing import TYPE_CHECKING, Any

from qinglong.http.listener import Listener
from qinglong.http.replies import FaultLog
from qinglong.http.workers import Workers
from qinglong.installation import Installation
from qinglong.process import threads

if TYPE_CHECKING:
    from qinglong.admission.gate import Gate
    from qinglong.http.transport import Transport


class Server:
    """The listener and the threads."""

    def __init__(self, listener: Listener, workers: int, waiting: int, report: Callable[[str], None]) -> None:
        self._listener, self._waiting, self._faults = listener, waiting, FaultLog(report)
        self.address, self._report = listener.address, report
        self._workers = Workers(workers, self._faults)
        self._transport: Transport | None = None
        self._loop: Thread | None = None
        self._is_draining = self._is_stopping = False

    def _load(self, app: Any) -> "Transport":
        from qinglong.http.transport import Transport

        transport = self._transport = Transport(
            app, self._listener.socket.fileno(), self._workers, self._waiting, self._faults
        )
        # Another thread may have asked for these meanwhile.
        if self._is_draining:
            transport.draining = True
        if self._is_stopping:
            transport.stop_when_answered()
        return transport

    def start(self, start_thread: threads.StartThread = threads.start_thread) -> None:
        self._workers.start(start_thread)
        self._loop = start_thread("http", self._run)

    def _run(self) -> None:
        assert self._transport
        self._transport.run()

    def drain(self) -> None:
        """From now on, new requests get 503. Those already accepted go on, and those that wait are answered."""
        self._is_draining = True
        if self._transport:
            self._transport.draining = True
        self.wake_waiters()

    def end_waits(self) -> None:
        """Any thread. Answer the calls that are waiting now."""
        if self._transport:
            self._transport.waits_ended_at = monotonic()
        self.wake_waiters()

    def wake_waiters(self) -> None:
        """Any thread. Something may have changed."""
        if self._transport:
            self._transport.wake_waiters()

    def join(self) -> None:
        """Drain, wait until the accepted requests are answered, and release the address."""
        self.drain()
        if self._loop and self._loop.is_alive():
            self._stop_loop()
            self._loop.join()
        self._listener.close()
        workers_have_ended = self._workers.stop(seconds=1)
        if not workers_have_ended:
            self._report("http: a request was still being worked on, and gets no reply.")
        if self._transport:
            self._transport.release(workers_have_ended)

    def _stop_loop(self) -> None:
        self._is_stopping = True
        if self._transport:
            self._transport.stop_when_answered()


class WsgiServer(Server):
    """Always awake. It binds at construction, so that a taken address is known before anything else starts."""

    def __init__(self, app: Any, listen: str, threads: int, waiting: int, report: Callable[[str], None]) -> None:
        super().__init__(Listener(listen), threads, waiting, report)
        self._load(app)


class HttpServer(WsgiServer):
    def __init__(
        self,
        installation: Installation,
        gate: "Gate",
        listen: str,
        threads: int,
        waiting: int,
        report: Callable[[str], None],
    ) -> None:
        from qinglong.http.app import create_app

        super().__init__(create_app(installation, gate, report), listen, threads, waiting, report)
