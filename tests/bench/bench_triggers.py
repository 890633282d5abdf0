"""How soon a waiting caller hears of a change, how soon a webhook's job starts, and what waiting costs."""

import http.client
import json
import os
import statistics
import time

from tests.bench.bench_jobs import first_instruction_ms
from tests.bench.report import STAMP, bare_spawn_ms, figure, heading, proc_field, scratch_site
from tests.support.api import P

SECRET = "0123456789abcdef" * 2


def waiting(server, token, count):
    cursor = server.get("changes", token).json["cursor"]
    connections = [http.client.HTTPConnection(server.address) for _ in range(count)]
    for connection in connections:
        connection.request("GET", f"{P}/changes?after={cursor}&wait=60", headers={"Authorization": f"Bearer {token}"})
    time.sleep(0.1)
    return connections


def hearing_ms(site, server, token, count):
    """From just before another process commits, until the last waiter has its answer."""
    samples = []
    for number in range(30):
        connections = waiting(server, token, count)
        began = time.perf_counter()
        site.switch("t", bool(number % 2))
        for connection in connections:
            assert json.load(connection.getresponse())["changed"] == ["tasks"]
            connection.close()
        samples.append((time.perf_counter() - began) * 1000)
    return statistics.median(samples)


def changes():
    heading("A change by another process, to the waiting caller's answer")
    with scratch_site() as site:
        site.apply('[tasks.t]\nrun = "true"')
        server, token = site.serve("--profile", "edge"), site.token()
        figure("one waiter, median", hearing_ms(site, server, token, 1), "ms", at_most=20)
        figure("the last of twelve, median", hearing_ms(site, server, token, 12), "ms", at_most=20)
        connections = waiting(server, token, 12)
        written = proc_field(server.pid, "io", "wchar")
        time.sleep(5)
        written = proc_field(server.pid, "io", "wchar") - written
        figure(f"written in 5 s with {len(connections)} waiters", written, "bytes", at_most=0)


def webhook():
    heading("Webhook to the job's first instruction")
    with scratch_site() as site:
        os.mkfifo(site.root / "stamps")
        site.apply(f'[tasks.t]\nwebhook = "HOOK"\nrun = "{STAMP} > {site.root}/stamps"')
        site.secret("HOOK", SECRET)
        connection = http.client.HTTPConnection(site.serve().address)

        def call():
            connection.request("POST", "/hooks/default/t", b"x" * 8192, {"Authorization": f"Bearer {SECRET}"})
            assert json.load(connection.getresponse())["status"] == "accepted"

        ours, bare = first_instruction_ms(site, call, 100), bare_spawn_ms()
        figure("with a payload of 8 KiB, median", ours, "ms")
        figure("against a bare spawn", ours / bare, "x", at_most=5, note=f"{bare:.2f} ms")


if __name__ == "__main__":
    changes()
    webhook()
