"""`qinglong serve` itself, on the edge profile."""

import re
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from qinglong.model.limits import BODY_BYTES
from tests.http.wire import request
from tests.support.api import P
from tests.support.waiting import wait_for


def test_overload_then_sigterm_with_requests_waiting_for_the_store(site, connect):
    token, server = site.token(), site.serve()
    with closing(sqlite3.connect(site.folder.database, isolation_level=None)) as blocker:
        blocker.execute("BEGIN IMMEDIATE")
        wires = [connect(server).send(request("GET", f"{P}/runs", token)) for _ in range(17)]
        with ThreadPoolExecutor(len(wires)) as pool:
            replies = [pool.submit(wire.reply) for wire in wires]
            wait_for(lambda: any(reply.done() for reply in replies))
            server.process.send_signal(signal.SIGTERM)
            wait_for(lambda: server.get("/readyz").json["code"] == "server_draining")
            blocker.execute("ROLLBACK")
            assert sorted(reply.result()[0] for reply in replies) == [200] * 16 + [503]
    assert server.process.wait(60) == 0
    assert site.store.rows("SELECT count(*) FROM audit WHERE operation_id = 'run.list'") == [(16,)]


def test_slow_uploads_deaf_clients_and_costly_bodies_cost_little_memory(site, connect):
    token, server = site.token(), site.serve()

    def mib(name):
        return int(re.search(rf"{name}:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]) / 1024

    assert server.get("runs", token).status == 200
    idle = mib("VmRSS")
    upload = request("PUT", f"{P}/secrets/A", body=b"b" * BODY_BYTES)
    for _ in range(100):
        connect(server).offer(upload[:-1])
        connect(server, receive_buffer=4096).offer(request("GET", "/api/v3/openapi.json") * 20)
    bodies = [
        b'{"a":[' + item * count + b"0]}" for item, count in ((b"{},", 80_000), (b"{},", 16_000), (b"1.5,", 65_000))
    ]

    def post(body):
        return wait_for(lambda: server.post("tasks/a/runs", token, body).status == 400)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(post, bodies * 4))
    # Unbounded, the uploads alone would add 25 MiB.
    assert mib("VmHWM") - idle < 10
