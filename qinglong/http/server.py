"""The HTTP server, as `serve` sees it."""

from collections.abc import Callable
from threading import Thread
from time import monotonic
from typing import Any

from qinglong.admission.gate import Gate
from qinglong.http.app import create_app
from qinglong.http.listener import Listener
from qinglong.http.replies import FaultLog
from qinglong.http.transport import Transport
from qinglong.installation import Installation


class WsgiServer:
    """Binds at construction, so that a taken address is known before anything else starts."""

    def __init__(self, app: Any, listen: str, threads: int, waiting: int, report: Callable[[str], None]) -> None:
        self._listener = Listener(listen)
        self.address = self._listener.address
        self._transport = Transport(app, self._listener.socket, threads, waiting, FaultLog(report))
        self._loop = Thread(target=self._transport.run, name="http", daemon=True)

    def start(self) -> None:
        self._transport.start_workers()
        self._loop.start()

    def drain(self) -> None:
        """From now on, new requests get 503. Those already accepted go on, and those that wait are answered."""
        self._transport.draining = True
        self.wake_waiters()

    def end_waits(self) -> None:
        """Any thread. Answer the calls that are waiting now."""
        self._transport.waits_ended_at = monotonic()
        self.wake_waiters()

    def wake_waiters(self) -> None:
        """Any thread. Something may have changed."""
        self._transport.wake_waiters()

    def join(self) -> None:
        """Drain, wait until the accepted requests are answered, and release the address."""
        self.drain()
        if self._loop.is_alive():
            self._transport.stop_when_answered()
            self._loop.join()
        self._listener.close()
        self._transport.release()


class HttpServer(WsgiServer):
    def __init__(
        self,
        installation: Installation,
        gate: Gate,
        listen: str,
        threads: int,
        waiting: int,
        report: Callable[[str], None],
    ) -> None:
        super().__init__(create_app(installation, gate, report), listen, threads, waiting, report)
