"""Waitress, with shedding, drain, deadlines and a bound on memory. Every use of its internals is in this file.

Left alone, Waitress queues without limit, lets a client that does not read hold a worker, and wakes every second.
Here a worker only computes a reply. Sockets and counts belong to the I/O thread, so they need no locks.
"""

import os
import socket
import sys
from collections import Counter, deque
from collections.abc import Callable
from math import inf
from operator import attrgetter
from time import monotonic
from typing import Any

from waitress import wasyncore
from waitress.adjustments import Adjustments
from waitress.channel import HTTPChannel
from waitress.server import BaseWSGIServer
from waitress.task import ErrorTask, WSGITask

from qinglong.http.connections import IDLE_SECONDS, LINGER_SECONDS, TRANSFER_SECONDS, Connections
from qinglong.http.pages import PageBatches
from qinglong.http.replies import DRAINING, JSON, STATUS_HEADERS, FaultLog, common_headers, error_body, new_request_id
from qinglong.http.waiting import EARLIER_WAIT, NEXT_WAIT, Wait
from qinglong.http.workers import Workers
from qinglong.model.errors import QinglongError
from qinglong.model.limits import BODY_BYTES, HEADER_BYTES, KIB

DRAIN_SECONDS = 20.0
#: Connections beyond those whose requests are accepted.
SPARE_CONNECTIONS = 128
#: Calls that wait for a change. Their connections are among the spare ones.
MOST_WAITERS = 64
#: For /readyz to get a worker.
READY_SECONDS = 1.0
_BATCH_PAGES = 32
_PROBES = ("/livez", "/readyz")
_NEWCOMER_SECONDS = 0.1
_since = attrgetter("since")

_OVERLOADED = QinglongError("The server is busy. Try again shortly.", "server_overloaded")
_TOO_MANY_WAITERS = QinglongError(
    f"At most {MOST_WAITERS} calls may wait at once, and this token has the most.", "too_many_waiters"
)
_WORKERS_STUCK = QinglongError(
    f"No request has finished for {READY_SECONDS:g} s. Another process may hold the store's write lock, or its disk "
    "may have stalled.",
    "not_ready",
)
_MALFORMED = QinglongError("The request is not well-formed HTTP/1.1.", "invalid_request", 400)
_PAST_A_LIMIT = {
    413: QinglongError(f"The body is larger than the limit of {BODY_BYTES // KIB} KiB.", "body_too_large", 413),
    431: QinglongError(
        f"The headers are larger than the limit of {HEADER_BYTES // KIB} KiB.", "headers_too_large", 431
    ),
}


class _Refusal:
    """Stands in for one of Waitress's own errors, to give it our body and headers."""

    def __init__(self, error: QinglongError, with_body: bool) -> None:
        self._error, self._with_body = error, with_body

    def to_response(self, ident: str | None = None) -> tuple[str, list[tuple[str, str]], bytes]:
        from http import HTTPStatus

        status = self._error.status
        headers = [("Content-Type", JSON), *common_headers(new_request_id())]
        headers += [STATUS_HEADERS[status]] if status in STATUS_HEADERS else []
        return f"{status} {HTTPStatus(status).phrase}", headers, error_body(self._error) if self._with_body else b""


class _Channel(HTTPChannel):
    """A connection. It parses no request until the last reply has left, so it holds at most one of either."""

    server: "Transport"
    socket: Any
    request: Any
    unread = unsent = b""
    #: With a worker, waiting for one, or parked.
    busy = False
    #: Its request waits for a change, and is not with a worker.
    parked = False
    wait: Wait | None = None
    #: The server's count of wake-ups when the request last went to the workers.
    wakeups_seen = 0
    answered = False
    #: The reply has left, and we only wait for the client to close: closing first could destroy the reply.
    lingering = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._reply: list[bytes] = []
        self._allow(TRANSFER_SECONDS)

    def _allow(self, seconds: float) -> None:
        self.since = monotonic()
        self.set_deadline(self.since + seconds)

    def set_deadline(self, moment: float) -> None:
        self.deadline = moment
        self.server.next_deadline = min(self.server.next_deadline, moment)

    def held_bytes(self) -> int:
        if self.wait:
            # MOST_WAITERS bounds these. They must not take the room of other requests.
            return 0
        received: int = self.request.header_bytes_received + self.request.body_bytes_received if self.request else 0
        return received + len(self.unread) + len(self.unsent)

    def is_idle(self) -> bool:
        return not (self.request or self.unread or self.unsent or self.lingering)

    def readable(self) -> bool:
        # A parked connection is read only to notice that the client has gone.
        return not self.unread if self.parked else not (self.busy or self.unsent)

    def writable(self) -> bool:
        return bool(self.unsent)

    def received(self, data: bytes) -> bool:
        if not self.lingering:
            self.unread += data
            self._advance()
        return True

    def _advance(self) -> None:
        while self.unread and self.connected and not (self.busy or self.unsent):
            self._parse()
        if not self.busy and (self.request or self.unsent):
            self.server.bound_memory()

    def _parse(self) -> None:
        if self.request is None:
            self.request = self.parser_class(self.adj)
            self._allow(TRANSFER_SECONDS)
        request = self.request
        try:
            self.unread = self.unread[request.received(self.unread) :]
        except ValueError:  # Waitress lets these escape for "http://[" and for a Content-Length of 5,000 digits.
            return self.refuse(_MALFORMED)
        if request.error:
            self.refuse(_PAST_A_LIMIT.get(request.error.code, _MALFORMED))
        elif request.empty:
            self.request = None
        elif request.completed:
            self.server.add_task(self)
        elif request.expect_continue:
            request.expect_continue = False
            self.send(b"HTTP/1.1 100 Continue\r\n\r\n")
        return None

    def refuse(self, error: QinglongError) -> None:
        self.request.error = _Refusal(error, getattr(self.request, "command", "") != "HEAD")
        self.run_task(ErrorTask(self, self.request))
        self.send_reply()

    def answer_at_once(self) -> None:
        self.run_task(WSGITask(self, self.request))
        self.send_reply()

    def service(self) -> None:
        """On a worker."""
        try:
            task = WSGITask(self, self.request)
            env = task.get_environment()
            env[EARLIER_WAIT], self.wait = self.wait, None
            self.run_task(task)
            if wait := env.get(NEXT_WAIT):
                self.wait, self._reply = wait, []
        finally:
            self.server.hand_back(self)

    def run_task(self, task: ErrorTask | WSGITask) -> None:
        self.close_when_flushed = True
        if self.server.draining:
            task.set_close_on_finish()
        task.service()
        self.close_when_flushed = task.close_on_finish

    def write_soon(self, data: bytes) -> int:
        self._reply.append(data)
        return len(data)

    def send_reply(self) -> None:
        if getattr(self.request, "path", None) not in _PROBES:
            self.server.last_used_at = monotonic()
        self.unsent, self._reply, self.request = b"".join(self._reply), [], None
        self.busy, self.parked, self.wait, self.answered = False, False, None, True
        if self.connected:
            self._flush()
        if self.unsent:
            self._allow(TRANSFER_SECONDS)

    def handle_write(self) -> None:
        if self.connected:
            self._flush()
            self._advance()

    def _flush(self) -> None:
        sent = self.send(self.unsent)
        self.unsent = self.unsent[sent:]
        if self.unsent or not self.connected:
            return
        if self.close_when_flushed:
            self.lingering, self.unread = True, b""
            self._allow(LINGER_SECONDS)
            self.socket.shutdown(socket.SHUT_WR)
        else:
            self._allow(IDLE_SECONDS)

    def resume(self, refusal: QinglongError | None = None) -> None:
        """On the I/O thread, once a worker has made the reply, or with a refusal in its place."""
        try:
            if refusal:
                self.refuse(refusal)
            else:
                self.send_reply()
            self._advance()
        except Exception:
            self.handle_error()

    def handle_close(self) -> None:
        if self.parked:
            self.parked = False
            self.server.waiters.remove(self)
        super().handle_close()

    def handle_error(self) -> None:
        if (error := sys.exception()) and not isinstance(error, OSError):
            self.server.faults.note("connection_failed", error)
        self.handle_close()


class _PageBatch:
    def __init__(self, server: "Transport", batches: PageBatches, channels: list[_Channel]) -> None:
        self.server, self.batches, self.channels = server, batches, channels

    def service(self) -> None:
        """On a worker."""
        tasks = {channel: WSGITask(channel, channel.request) for channel in self.channels}
        # After a fault, whoever has no verdict passes the gate alone.
        with self.server.faults.noting("request_failed"):
            self.batches.admit(task.get_environment() for task in tasks.values())
        for channel, task in tasks.items():
            with self.server.faults.noting("request_failed"):
                channel.run_task(task)
        self.server.hand_back(*self.channels)


class Transport(BaseWSGIServer):
    channel_class = _Channel
    active_channels: dict[int, _Channel]  # type: ignore[assignment]
    trigger: Any

    def __init__(self, app: Any, listener: int, workers: Workers, waiting: int, faults: FaultLog) -> None:
        self.faults, self.draining, self.next_deadline = faults, False, inf
        self._workers, self._capacity, self._accepted = workers, workers.count + waiting, 0
        self._buffer_limit = max(3 * BODY_BYTES, self._capacity * 48 * KIB)
        #: Parked, or with a worker again. They do not count as accepted.
        self.waiters: list[_Channel] = []
        self.waits_ended_at = 0.0
        #: When the last request but a probe was answered.
        self.last_used_at = monotonic()
        self._wakeups = 0
        self._page_batches: PageBatches | None = getattr(app, "page_batches", None)
        #: Requests for pages: those that wait for the next batch, and those of the batch that is with a worker.
        self._next_pages: list[_Channel] = []
        self._pages_under_way: set[_Channel] = set()
        self._answered: deque[_Channel] = deque()
        self._stop_by, self._paused_until = inf, 0.0
        self._sockets: dict[int, Any] = {}
        # Waitress refuses a size equal to its limit, hence the + 1. With this overflow, no body is written to a file.
        adjustments = Adjustments(
            listen="127.0.0.1:0",
            ident="qinglong",
            max_request_header_size=HEADER_BYTES + 1,
            max_request_body_size=BODY_BYTES + 1,
            inbuf_overflow=2 * BODY_BYTES,
            clear_untrusted_proxy_headers=False,
            log_socket_errors=False,
        )
        self._listening = listening = socket.socket(fileno=os.dup(listener))
        self._over_tcp = listening.family != socket.AF_UNIX
        # Given none, Waitress would start threads of its own.
        dispatcher: Any = workers
        super().__init__(app, self._sockets, True, listening, dispatcher, adjustments, bind_socket=False)

    def getsockname(self) -> tuple[str, str]:
        return "localhost", "0"

    def fix_addr(self, addr: Any) -> Any:
        return addr if self._over_tcp else ("localhost", 0)

    def set_socket_options(self, conn: socket.socket) -> None:
        # The kernel's buffers count as our memory too, and would grow to megabytes for a client that does not read.
        conn.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 64 * KIB)
        if self._over_tcp:
            conn.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def adopt(self, connections: Connections) -> None:
        """Connections that were accepted elsewhere."""
        self.last_used_at = monotonic()
        for descriptor, deadline in connections.items():
            connection = socket.socket(fileno=descriptor)
            self.set_socket_options(connection)
            channel = _Channel(self, connection, ("localhost", 0), self.adj, map=self._sockets)
            channel.set_deadline(deadline)

    def give_up_connections(self) -> Connections:
        """Once `run` has found the server quiet. They stay open, as a request may be on its way."""
        channels = list(self.active_channels.values())
        for channel in channels:
            channel.del_channel()
        return {channel.socket.detach(): channel.deadline for channel in channels}

    def add_task(self, channel: Any) -> None:
        if channel.request.path == "/livez":
            # It touches no store, and a supervisor must not take a busy or draining server for a dead one.
            channel.answer_at_once()
        elif self.draining or self._accepted >= self._capacity:
            channel.refuse(DRAINING if self.draining else _OVERLOADED)
        else:
            self._accepted += 1
            self._dispatch(channel)

    def _dispatch(self, channel: _Channel) -> None:
        channel.busy, channel.parked, channel.deadline, channel.wakeups_seen = True, False, inf, self._wakeups
        if channel.wait and (self.draining or channel.since <= self.waits_ended_at):
            channel.wait.ends_at = 0
        request = channel.request
        if request.path == "/readyz":
            channel.set_deadline(monotonic() + READY_SECONDS)
            self._workers.add(channel, goes_first=True)
        elif self._page_batches and self._page_batches.takes(request.command, request.path):
            self._next_pages.append(channel)
        else:
            self._workers.add(channel)

    def _dispatch_pages(self) -> None:
        assert self._page_batches
        channels, self._next_pages = self._next_pages[:_BATCH_PAGES], self._next_pages[_BATCH_PAGES:]
        self._pages_under_way.update(channels)
        self._workers.add(_PageBatch(self, self._page_batches, channels))

    def _give_up_on_workers(self, probe: _Channel) -> None:
        """It was first in the queue, so if it is still there, every worker is stuck."""
        probe.deadline = inf
        if self._workers.withdraw(probe):
            self._accepted -= 1
            probe.resume(_WORKERS_STUCK)

    def _take_back(self, channel: _Channel) -> None:
        self._pages_under_way.discard(channel)
        if channel in self.waiters:
            self.waiters.remove(channel)
        else:
            self._accepted -= 1
        if channel.wait and channel.connected:
            self._park(channel, channel.wait)
        else:
            channel.resume()

    def _park(self, channel: _Channel, wait: Wait) -> None:
        self.waiters.append(channel)
        channel.parked = True
        channel.set_deadline(wait.check_at)
        if len(self.waiters) > MOST_WAITERS:
            self._refuse_a_waiter()

    def _refuse_a_waiter(self) -> None:
        """The latest of the token that has the most, so that no caller can keep the others from waiting."""
        tokens = {channel: channel.wait.caller.token for channel in self.waiters if channel.parked and channel.wait}
        counts = Counter(tokens.values())
        refused = max(tokens, key=lambda channel: (counts[tokens[channel]], channel.since))
        self.waiters.remove(refused)
        refused.resume(_TOO_MANY_WAITERS)

    def wake_waiters(self) -> None:
        """Any thread. The count also reaches a request that is with a worker now, and will be parked afterwards."""
        self._wakeups += 1
        if self.waiters:
            self.pull_trigger()

    def _ask_again(self) -> None:
        for channel in self.waiters:
            if channel.parked and channel.wakeups_seen != self._wakeups:
                self._dispatch(channel)

    def hand_back(self, *channels: _Channel) -> None:
        """On a worker."""
        self._answered.extend(channels)
        self.pull_trigger()

    def run(self, quiet_at: Callable[[], float] = lambda: inf) -> None:
        """Until it is stopped, or until that moment has passed and every connection is idle."""
        while not self._finished():
            wake_at = min(self.next_deadline, self._stop_by, self._paused_until or inf)
            if monotonic() < (moment := quiet_at()):
                wake_at = min(wake_at, moment)
            elif self._is_idle():
                return
            timeout: Any = None if wake_at == inf else min(max(0.0, wake_at - monotonic()), 3600) + 0.001
            gathered = 0 if self._pages_under_way else len(self._next_pages)
            wasyncore.poll2(0 if gathered else timeout, self._sockets)
            while self._answered:
                self._take_back(self._answered.popleft())
            if self._next_pages and not self._pages_under_way and self._is_batch_complete(gathered):
                self._dispatch_pages()
            self._ask_again()
            self._keep_deadlines()

    def _is_batch_complete(self, size_before_look: int) -> bool:
        """Clients that have just had their replies may be back, so we look again for as long as that adds to it."""
        size = len(self._next_pages)
        return size == size_before_look or size >= min(_BATCH_PAGES, len(self.active_channels))

    def _is_idle(self) -> bool:
        # A worker may still be at the request of a client that has gone.
        return not (self._accepted or self.waiters) and all(each.is_idle() for each in self.active_channels.values())

    def _finished(self) -> bool:
        if self._stop_by == inf:
            return False
        has_work = self._accepted or self.waiters or any(channel.unsent for channel in self.active_channels.values())
        return not has_work or monotonic() >= self._stop_by

    def _keep_deadlines(self) -> None:
        now = monotonic()
        if now >= self._paused_until:
            self._paused_until = 0.0
        if now >= self.next_deadline or not self.active_channels:
            for channel in [channel for channel in self.active_channels.values() if channel.deadline <= now]:
                if channel.parked:
                    self._dispatch(channel)
                elif channel.busy:
                    self._give_up_on_workers(channel)
                else:
                    channel.handle_close()
            self.next_deadline = min((channel.deadline for channel in self.active_channels.values()), default=inf)

    def readable(self) -> bool:
        return not self._paused_until

    def accept(self) -> Any:
        """At the limit, the connection that has been stalled longest makes room."""
        stalest = None
        if len(self.active_channels) >= self._capacity + SPARE_CONNECTIONS:
            stalest = min(self._evictable(), key=_since)
            if not stalest.answered and monotonic() < stalest.since + _NEWCOMER_SECONDS:
                self._paused_until = stalest.since + _NEWCOMER_SECONDS
                return None
        try:
            accepted = super().accept()
        except OSError as error:
            # Out of descriptors or memory. The listener stays readable, so trying again at once would spin.
            self.faults.note("accept_failed", error)
            self._paused_until = monotonic() + _NEWCOMER_SECONDS
            accepted, stalest = None, min(self._evictable(), key=_since, default=None)
        # Closed only after the accept. Otherwise the new connection would reuse its descriptor, and get its events.
        if stalest:
            stalest.handle_close()
        return accepted

    def _evictable(self) -> list[_Channel]:
        return [channel for channel in self.active_channels.values() if not channel.busy]

    def bound_memory(self) -> None:
        """Past the limit on what is buffered, the transfers that began longest ago are dropped."""
        excess = sum(channel.held_bytes() for channel in self.active_channels.values()) - self._buffer_limit
        for channel in sorted(self._evictable(), key=_since) if excess > 0 else ():
            if excess > 0 and (held := channel.held_bytes()):
                excess -= held
                if channel.request:
                    channel.refuse(_OVERLOADED)
                else:
                    channel.handle_close()

    def stop_when_answered(self) -> None:
        self._stop_by = monotonic() + DRAIN_SECONDS
        self.pull_trigger()

    def release(self, workers_have_ended: bool) -> None:
        self._listening.close()
        for channel in list(self.active_channels.values()):
            channel.handle_close()
        # A worker that outlived the drain will still pull the trigger, whose descriptor must not be reused by then.
        if workers_have_ended:
            self.trigger.close()
