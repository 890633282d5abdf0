"""The server over real sockets, around an application whose requests the test can hold."""

import errno
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from qinglong.http import transport
from qinglong.http.server import WsgiServer
from qinglong.model.limits import BODY_BYTES, HEADER_BYTES
from tests.http.wire import request
from tests.support.waiting import wait_for

THREADS, WAITING = 2, 3
BIG = b"x" * 65536


class Served(WsgiServer):
    """Replies with the path and the body. /hold waits for `release`; /big is the largest reply that we give."""

    def __init__(self):
        self.release, self.calls, self.reports = threading.Event(), [], []
        super().__init__(self.app, "127.0.0.1:0", THREADS, WAITING, self.reports.append)
        self.channels = self._transport.active_channels

    def app(self, env, start_response):
        self.calls.append(path := env["PATH_INFO"])
        if path == "/hold":
            self.release.wait(60)
        start_response("200 OK", [])
        return [BIG if path == "/big" else path.encode() + env["wsgi.input"].read()]

    def hold(self, connect, count):
        held = [connect(self).send(request("GET", "/hold")) for _ in range(count)]
        wait_for(lambda: self._transport._accepted == count and self.calls.count("/hold") >= min(count, THREADS))
        return held

    def stalled_replies(self):
        return sum(bool(channel.unsent) for channel in list(self.channels.values()))


@pytest.fixture
def server(caplog, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    monkeypatch.setattr(transport, "DRAIN_SECONDS", 60)
    served = Served()
    served.start()
    yield served
    monkeypatch.setattr(transport, "DRAIN_SECONDS", 0)
    served.release.set()
    served.join()
    assert (served.reports, caplog.get_records("call")) == ([], [])


def test_readiness_does_not_wait_for_workers_that_are_stuck(server, connect, monkeypatch):
    monkeypatch.setattr(transport, "READY_SECONDS", 0.05)
    held = server.hold(connect, THREADS + 1)
    assert connect(server).send(request("GET", "/readyz")).refusal() == (503, "not_ready")
    monkeypatch.setattr(transport, "READY_SECONDS", 60)
    server.release.set()
    assert [wire.reply()[0] for wire in held] == [200] * len(held)
    assert connect(server).get("/readyz")[0] == 200
    assert server.calls.count("/readyz") == 1
    wait_for(lambda: server._transport._accepted == 0)


def test_overload_is_shed_at_once_and_accepted_requests_are_served(server, connect):
    held = server.hold(connect, THREADS + WAITING)
    assert [connect(server).send(request("GET", "/")).refusal() for _ in range(3)] == [(503, "server_overloaded")] * 3
    assert connect(server).send(request("HEAD", "/")).rest().endswith(b"\r\n\r\n")
    assert connect(server).get("/livez")[0] == 200
    server.release.set()
    assert [wire.reply()[0] for wire in held] == [200] * (THREADS + WAITING)
    assert held[0].get("/again")[2] == b"/again"
    assert "/" not in server.calls


def test_clients_that_hang_up_give_their_places_back(server, connect):
    for wire in server.hold(connect, THREADS + WAITING):
        wire.close()
    server.release.set()
    wait_for(lambda: not server.channels)
    server.release.clear()
    server.hold(connect, THREADS + WAITING)


def test_a_drain_finishes_accepted_requests_and_refuses_the_rest(server, connect):
    idle, half_sent = connect(server), connect(server).send(b"GET / HT")
    idle.get("/")
    held = server.hold(connect, THREADS + 1)
    server.drain()
    with ThreadPoolExecutor(1) as pool:
        joined = pool.submit(server.join)
        assert idle.send(request("GET", "/readyz")).refusal() == (503, "server_draining")
        assert connect(server).get("/livez")[0] == 200
        assert not joined.done()
        server.release.set()
        assert [wire.reply()[2] for wire in held] == [b"/hold"] * (THREADS + 1)
        joined.result()
    assert half_sent.rest() == b""


def test_a_request_that_never_ends_does_not_hold_up_the_exit(server, connect, monkeypatch):
    monkeypatch.setattr(transport, "DRAIN_SECONDS", 0.05)
    (stuck,) = server.hold(connect, 1)
    server.join()
    assert stuck.rest() == b""
    assert server.reports.pop() == "http: a request was still being worked on, and gets no reply."


def test_pipelined_requests_are_answered_in_order_whatever_the_packets(server, connect):
    sent = [request("POST", f"/{n}", body=b"b" * (n * 97)) if n % 2 else request("GET", "/livez") for n in range(40)]
    expected = [f"/{n}".encode() + b"b" * (n * 97) if n % 2 else b"/livez" for n in range(40)]
    stream = b"\r\n\r\n" + b"".join(sent)
    for size in (len(stream), 1000, 61):
        wire = connect(server)
        for start in range(0, len(stream), size):
            wire.send(stream[start : start + size])
        wire.socket.shutdown(socket.SHUT_WR)
        assert [wire.reply()[2] for _ in sent] == expected


def test_chunked_bodies_expect_continue_and_http_1_0(server, connect):
    wire = connect(server).send(request("POST", "/", headers=["Transfer-Encoding: chunked", "Expect: 100-continue"]))
    assert wire.reply()[0] == 100
    assert wire.send(b"2\r\nab\r\n1\r\nc\r\n0\r\n\r\n").reply()[2] == b"/abc"
    assert wire.send(b"GET /old HTTP/1.0\r\n\r\nGET /never HTTP/1.0\r\n\r\n").rest().endswith(b"/old")


def test_the_limits_themselves_are_allowed(server, connect):
    assert len(connect(server).send(request("PUT", "/", body=b"b" * BODY_BYTES)).reply()[2]) == BODY_BYTES + 1
    padding = HEADER_BYTES - len(request("GET", "/", headers=["X: "]))
    assert connect(server).send(request("GET", "/", headers=["X: " + "x" * padding])).reply()[0] == 200
    assert connect(server).send(request("GET", "/", headers=["X: x" + "x" * padding])).refusal()[0] == 431


CHUNKED = request("PUT", "/", headers=["Transfer-Encoding: chunked"])
REFUSED = {
    "body": (request("PUT", "/", body=b"b" * (BODY_BYTES + 1)), 413),
    "announced body": (request("PUT", "/", headers=["Content-Length: 9999999999", "Expect: 100-continue"]), 413),
    "chunked body": (CHUNKED + b"50000\r\n" + b"b" * 0x50000, 413),
    "endless header": (b"GET /" + b"a" * 20_000, 431),
    "not HTTP": (b"\x16\x03\x01 hello\r\n\r\n", 400),
    "bad header": (request("GET", "/", headers=["no colon"]), 400),
    "bad chunk": (CHUNKED + b"zz\r\n", 400),
    "two lengths": (request("PUT", "/", body=b"b", headers=["Content-Length: 2"]), 400),
    "huge length": (request("PUT", "/", headers=["Content-Length: " + "9" * 5000]), 400),
    "bad host": (request("GET", "http://[/"), 400),
    "unknown encoding": (request("PUT", "/", headers=["Transfer-Encoding: gzip"]), 400),
}


@pytest.mark.parametrize("name", REFUSED)
def test_the_servers_own_refusals_look_like_any_other_and_end_the_connection(server, connect, name):
    sent, status = REFUSED[name]
    wire = connect(server).send(sent + request("GET", "/next"))
    assert wire.refusal() == (status, {400: "invalid_request", 413: "body_too_large", 431: "headers_too_large"}[status])
    assert (wire.rest(), server.calls) == (b"", [])


@pytest.mark.parametrize(
    "opening",
    [b"", b"GET / HTTP/1.1\r\nX: ", request("PUT", "/", body=b"body")[:-1], request("GET", "/livez")],
    ids=["silent", "half a header", "half a body", "kept alive"],
)
def test_more_stalled_clients_than_connections_lock_nobody_out(server, connect, monkeypatch, opening):
    monkeypatch.setattr(transport, "SPARE_CONNECTIONS", 5)
    monkeypatch.setattr(transport, "TRANSFER_SECONDS", 600)
    (held,) = server.hold(connect, 1)
    stalled = [connect(server).offer(opening) for _ in range(30)]
    assert connect(server).get("/mine")[2] == b"/mine"
    assert len(server.channels) <= THREADS + WAITING + 5
    stalled[0].rest()
    server.release.set()
    assert held.reply()[0] == 200


def test_a_newcomer_does_not_inherit_the_events_of_the_connection_that_it_evicts(server, connect, monkeypatch):
    monkeypatch.setattr(transport, "SPARE_CONNECTIONS", 0)
    idle = [connect(server) for _ in range(THREADS + WAITING)]
    assert [wire.get("/")[0] for wire in idle] == [200] * len(idle)
    # With the loop held, one poll reports both the newcomer and the stalest connection's byte.
    held, go_on = threading.Event(), threading.Event()
    server._transport.trigger.pull_trigger(lambda: (held.set(), go_on.wait(60)))
    held.wait(60)
    newcomer = connect(server)
    idle[0].send(b"G")
    go_on.set()
    assert idle[0].rest() == b""
    assert idle[1].get("/")[0] == 200
    assert newcomer.get("/mine")[2] == b"/mine"


def test_clients_that_pipeline_and_never_read_hold_no_worker_and_little_memory(server, connect):
    deaf = []
    for count in range(1, THREADS + WAITING + 3):
        deaf.append(connect(server, receive_buffer=4096).send(request("GET", "/big") * 100))
        wait_for(lambda count=count: server.stalled_replies() == count and not server._transport._accepted)
    assert connect(server).get("/mine")[0] == 200
    assert server.calls.count("/big") < 8 * len(deaf)
    assert [deaf[0].reply()[2] == BIG for _ in range(10)] == [True] * 10


def test_dripping_idle_and_deaf_clients_are_closed_when_their_time_is_up(server, connect, monkeypatch):
    idle, deaf = connect(server), connect(server, receive_buffer=4096)
    idle.get("/")
    deaf.get("/")
    monkeypatch.setattr(transport, "TRANSFER_SECONDS", 0.2)
    monkeypatch.setattr(transport, "IDLE_SECONDS", 0.2)
    idle.get("/")
    deaf.offer(request("GET", "/big") * 100)
    connect(server)
    dripping = connect(server).offer(b"GET / HTTP/1.1\r\nX: ")
    wait_for(lambda: dripping.offer(b"x") and not server.channels)
    assert dripping.rest() == b""


def test_past_the_bound_on_buffers_the_oldest_uploads_are_refused(server, connect):
    upload = request("PUT", "/", body=b"b" * BODY_BYTES)
    slow = [connect(server).send(upload[:-1]) for _ in range(8)]
    assert slow[0].refusal() == (503, "server_overloaded")
    assert connect(server).send(upload).reply()[0] == 200
    assert [wire.refusal()[0] for wire in slow[1:6]] == [503] * 5
    assert slow[-1].send(b"b").reply()[0] == 200


def test_running_out_of_descriptors_is_reported_once_and_survived(server, connect, monkeypatch):
    accept, failures = socket.socket.accept, [OSError(errno.EMFILE, "Too many open files")] * 3

    def failing(listening):
        if failures:
            raise failures.pop()
        return accept(listening)

    monkeypatch.setattr(socket.socket, "accept", failing)
    assert connect(server).get("/")[0] == 200
    assert "Too many open files" in server.reports.pop()


def test_an_idle_server_never_wakes(server, connect, monkeypatch):
    poll, timeouts = transport.wasyncore.poll2, []
    monkeypatch.setattr(
        transport.wasyncore, "poll2", lambda timeout, map: (timeouts.append(timeout), poll(timeout, map))
    )
    wire = connect(server)
    wire.get("/")
    wire.close()
    wait_for(lambda: timeouts[-1] is None and not server.channels)
