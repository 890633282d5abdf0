"""Audited pages against a constant reply, and what large stores and Cluster cost. Needs wrk."""

import re
import shutil
import statistics
import subprocess
import time
from contextlib import ExitStack, contextmanager

import falcon
import pytest

from qinglong.http.server import HttpServer, WsgiServer
from tests.bench.pages_data import FIRST_ID, FIRST_MS, fill
from tests.bench.report import figure, fsync_ms, heading, scratch_site
from tests.http.wire import Wire, request
from tests.support.postgres import start_server

P = "/api/v3/projects/default"
#: Connections, with the threads and waiting places of the profile that has as many threads.
PROFILES = {4: (4, 12), 32: (32, 96)}
ROUNDS = 3


class Constant:
    def on_get(self, request, response):
        response.data = b'{"ok":true}'


@contextmanager
def running(server):
    server.start()
    try:
        yield server
    finally:
        server.join()


def serving(filled, connections):
    return running(HttpServer(filled.installation, filled.gate, "127.0.0.1:0", *PROFILES[connections], print))


def rate(server, path, token, connections):
    options = ["-t1", f"-c{connections}", "-d1s", "-H", f"Authorization: Bearer {token}"]
    output = subprocess.check_output(["wrk", *options, f"http://{server.address}{path}"], text=True)
    assert not re.search("Non-2xx|Socket errors", output), output
    return float(re.search(r"Requests/sec:\s*(\S+)", output)[1])


def in_turns(measures, rounds):
    """The median of each. Taking turns spreads the machine's noise over all of them alike."""
    samples = [[measure() for measure in measures.values()] for _ in range(rounds)]
    return dict(zip(measures, map(statistics.median, zip(*samples, strict=True)), strict=True))


def throughput(local, cluster, connections):
    bare_app = falcon.App()
    bare_app.add_route("/", Constant())

    def measure(server, path, filled):
        return lambda: rate(server, path, filled.token, connections)

    with ExitStack() as stack:
        bare = stack.enter_context(running(WsgiServer(bare_app, "127.0.0.1:0", *PROFILES[connections], print)))
        server = stack.enter_context(serving(local, connections))
        measures = {
            "bare": measure(bare, "/", local),
            "32 runs": measure(server, f"{P}/runs", local),
            "32 steps": measure(server, f"{P}/runs/{local.workflow}/steps", local),
        }
        if cluster:
            measures["cluster"] = measure(stack.enter_context(serving(cluster, connections)), f"{P}/runs", cluster)
        rates = in_turns(measures, ROUNDS)
    heading(f"Audited pages at {connections} connections")
    figure("bare route", rates["bare"], "/s")
    for name in ("32 runs", "32 steps"):
        figure(f"{name}, of the bare route", rates[name] / rates["bare"], at_least=0.3, note=f"{rates[name]:,.0f}/s")
    if cluster:
        share, note = rates["cluster"] / rates["32 runs"], f"{rates['cluster']:,.0f}/s"
        figure("32 runs on Cluster, of Local", share, at_least=0.5, note=note)


def history_paths(filled):
    def after(number):
        return f"after_created_at_ms={FIRST_MS + number}&after_run_id={FIRST_ID + number}"

    middle = after(filled.runs // 2)
    return {
        "first page": "runs",
        "middle page": f"runs?{middle}",
        "oldest full page": f"runs?{after(40)}",
        "by task, middle": f"history?task_id=task-0&{middle}",
        "by status, middle": f"history?status=failed&{middle}",
        "by task and status, middle": f"history?task_id=task-0&status=failed&{middle}",
        "by a status that no run has": "history?status=running",
        "one run": f"runs/{FIRST_ID + filled.runs // 2}",
    }


def latency(wire, path, token):
    sent = request("GET", f"{P}/{path}", token)

    def measure():
        began = time.perf_counter()
        status = wire.send(sent).reply()[0]
        assert status == 200, (path, status)
        return (time.perf_counter() - began) * 1000

    return measure


def scale(small, large):
    others = {
        "overview": "overview?after_task_id=task-5000",
        "graph": f"runs/{large.workflow}/graph?after_step_key=s0500",
        "diagnosis": f"runs/{large.workflow}/diagnosis",
    }
    with serving(small, 4) as small_server, serving(large, 4) as large_server:
        to_small, to_large = Wire(small_server.address), Wire(large_server.address)
        few = {("small", name): latency(to_small, path, small.token) for name, path in history_paths(small).items()}
        many = {name: latency(to_large, path, large.token) for name, path in (history_paths(large) | others).items()}
        ms = in_turns(few | many, 200)
        to_small.close()
        to_large.close()
    heading(f"An audited read of {large.runs:,} runs, against {small.runs:,}")
    for name in history_paths(large):
        figure(name, ms[name] / ms["small", name], "times", at_most=1.3, note=f"{ms[name]:.2f} ms")
    heading("With 10,000 tasks, 1,000,000 runs and a 1,024-step run, against the first run page")
    for name in others:
        figure(name, ms[name] / ms["first page"], "times", at_most=3, note=f"{ms[name]:.2f} ms")


def main() -> None:
    if not shutil.which("wrk"):
        raise SystemExit("This benchmark needs wrk. Install it with the system's package manager.")
    with ExitStack() as stack:

        def filled(*sizes, database=None):
            return fill(stack.enter_context(scratch_site(database)), *sizes)

        small, cluster = filled(100, 1000, 64), None
        try:
            postgres = start_server(durable=True)
            stack.callback(postgres.stop)
            cluster = filled(100, 1000, 64, database=postgres.new_database())
        except pytest.skip.Exception as missing:
            print(f"Cluster is left out: {missing}")
        heading("The disk")
        figure("fsync", fsync_ms(), "ms")
        for connections in PROFILES:
            throughput(small, cluster, connections)
        scale(small, filled(9_999, 1_000_000, 1024))


if __name__ == "__main__":
    main()
