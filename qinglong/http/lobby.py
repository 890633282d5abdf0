"""Where connections wait while the HTTP stack is asleep. It answers probes, and leaves any other request unread."""

import _socket as socket
import re
import select
from collections.abc import Callable
from contextlib import suppress
from math import inf
from time import monotonic

from qinglong.http.connections import LINGER_SECONDS, TRANSFER_SECONDS, Connections
from qinglong.http.replies import JSON, STATUS_HEADERS, common_headers, error_body, json_bytes, new_request_id
from qinglong.model.errors import QinglongError
from qinglong.model.limits import HEADER_BYTES, KIB
from qinglong.process.doorbell import Doorbell

# Beyond this many, the connections need the transport, which knows whom to shed.
_MOST_CONNECTIONS = 64
_PROBE_STARTS = (b"GET /livez ", b"GET /readyz ", b"HEAD /livez ", b"HEAD /readyz ")
_PROBE = rb"(?i)\S+ (\S+) HTTP/1\.[01]\r\n(?:(?!content-length|transfer-encoding)[\w-]+:[^\r\n]*\r\n)*\r\n"


class Lobby:
    """For one thread at a time, apart from `bell`."""

    def __init__(self, listening: socket.socket, probe: Callable[[str], str]) -> None:
        """`probe` gives the status for a probe's path, or raises."""
        self._listening, self._probe = listening, probe
        self.bell = Doorbell()
        #: Those that have made no request yet, each with its deadline.
        self._waiting: dict[socket.socket, float] = {}
        #: Those that have their reply. Closing before the client does could destroy it.
        self._answered: dict[socket.socket, float] = {}
        self._poll = select.epoll()
        listening.setblocking(False)
        self._poll.register(listening, select.EPOLLIN)
        self._poll.register(self.bell.reader, select.EPOLLIN)

    def add(self, connections: Connections) -> None:
        for descriptor, deadline in connections.items():
            connection = socket.socket(fileno=descriptor)
            connection.setblocking(False)
            # Edge-triggered, because what has come stays unread.
            self._poll.register(connection, select.EPOLLIN | select.EPOLLET)
            self._waiting[connection] = deadline

    def connections(self) -> Connections:
        return {connection.fileno(): deadline for connection, deadline in self._waiting.items()}

    def give_up_connections(self) -> Connections:
        for connection in list(self._answered):
            self._close(connection)
        connections = self.connections()
        for connection in self._waiting:
            self._poll.unregister(connection)
            connection.detach()
        self._waiting.clear()
        return connections

    def wait(self, until: float) -> None:
        moment = min([until, *self._waiting.values(), *self._answered.values()])
        self._poll.poll(None if moment == inf else min(max(0.0, moment - monotonic()), 3600))
        self.bell.clear()

    def attend(self, refusal: QinglongError | None = None) -> bool:
        """True if the HTTP stack is needed. With a `refusal`, that is the answer to all but probes."""
        for connection, deadline in list(self._answered.items()):
            if _receive(connection, 64 * KIB) == b"" or monotonic() >= deadline:
                self._close(connection)
        # Also before the accept, which may fail for want of the descriptors that this frees.
        for connection in list(self._waiting):
            self._attend_to(connection, refusal)
        with suppress(BlockingIOError, ConnectionError):
            while len(self._waiting) < _MOST_CONNECTIONS:
                descriptor, _ = self._listening._accept()  # type: ignore[attr-defined]
                self.add({descriptor: monotonic() + TRANSFER_SECONDS})
        has_requests = [self._attend_to(connection, refusal) for connection in list(self._waiting)]
        if refusal and len(self._waiting) >= _MOST_CONNECTIONS:
            self._close(next(iter(self._waiting)))
        return any(has_requests) or len(self._waiting) >= _MOST_CONNECTIONS

    def _attend_to(self, connection: socket.socket, refusal: QinglongError | None) -> bool:
        """True if it holds a request that is left for the HTTP stack."""
        received = _receive(connection, HEADER_BYTES, socket.MSG_PEEK)
        if not received or _may_become_a_probe(received):
            if received == b"" or monotonic() >= self._waiting[connection]:
                self._close(connection)
        elif received.startswith(_PROBE_STARTS) and (probe := re.fullmatch(_PROBE, received)):
            try:
                self._reply(connection, received, 200, json_bytes({"status": self._probe(probe[1].decode())}))
            except QinglongError as error:
                self._reply(connection, received, 503, error_body(error))
        elif refusal:
            self._reply(connection, received, 503, error_body(refusal))
        else:
            return True
        return False

    def _reply(self, connection: socket.socket, request: bytes, status: int, body: bytes) -> None:
        headers = [("Content-Type", JSON), ("Content-Length", str(len(body))), ("Connection", "close")]
        headers += [*common_headers(new_request_id()), *([STATUS_HEADERS[status]] if status == 503 else [])]
        lines = [f"HTTP/1.1 {status} {'OK' if status == 200 else 'Service Unavailable'}", *map(": ".join, headers)]
        with suppress(OSError):
            connection.recv(len(request))
            connection.send("\r\n".join([*lines, "", ""]).encode() + (b"" if request.startswith(b"HEAD ") else body))
            connection.shutdown(socket.SHUT_WR)
        del self._waiting[connection]
        self._answered[connection] = monotonic() + LINGER_SECONDS
        if len(self._answered) > _MOST_CONNECTIONS:
            self._close(next(iter(self._answered)))

    def _close(self, connection: socket.socket) -> None:
        self._waiting.pop(connection, None)
        self._answered.pop(connection, None)
        self._poll.unregister(connection)
        connection.close()


def _receive(connection: socket.socket, size: int, flags: int = 0) -> bytes | None:
    """None if nothing has come, and empty if the client has gone."""
    try:
        return connection.recv(size, flags)
    except BlockingIOError:
        return None
    except OSError:
        return b""


def _may_become_a_probe(received: bytes) -> bool:
    """A shell script sends its request line by line."""
    has_ended = b"\n\r\n" in received or b"\n\n" in received or len(received) >= HEADER_BYTES
    return not has_ended and any(received.startswith(start) or start.startswith(received) for start in _PROBE_STARTS)
