"""Alerts, delivered to a receiver on this machine."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.waiting import wait_for

TASK = '[tasks.t]\nrun = "echo private output; test -e ok"\nnotify = ["HOOK"]'


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.status
        (self.server.received if status == 200 else self.server.refused).append(body | {"headers": dict(self.headers)})
        self.server.may_answer.wait(60)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, server.refused, server.status, server.may_answer = [], [], 200, threading.Event()
        server.may_answer.set()
        server.place = f"127.0.0.1:{server.server_port}/hook-token"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.may_answer.set()
        server.shutdown()


def events(receiver, count):
    wait_for(lambda: len(receiver.received) >= count, f"{count} alerts")
    return [alert.get("event") for alert in receiver.received]


def test_one_alert_for_many_failures_and_one_for_the_recovery(any_site, receiver):
    any_site.secret("HOOK", f"http://me:p%40ss@{receiver.place}")
    any_site.apply(TASK)
    first, *_ = [any_site.execute("t") for _ in range(5)]
    any_site.write("ok", "")
    any_site.execute("t")
    any_site.execute("t")
    assert events(receiver, 2) == ["run_failed", "run_recovered"]
    wait_for(lambda: not any_site.store.rows("SELECT 1 FROM alerts"))
    alert, _ = receiver.received
    assert (alert["runId"], alert["stepKey"], alert["resultCode"]) == (first, "main", "exit_nonzero")
    assert alert["headers"]["Authorization"] == "Basic bWU6cEBzcw=="
    assert "private" not in json.dumps(alert)


def test_a_flapping_task_is_limited_and_its_last_word_is_kept(site, receiver):
    site.secret("HOOK", f"http://{receiver.place}")
    site.apply('[tasks.t]\nrun = "exit $CODE"\nnotify = ["HOOK"]\nparams.CODE = 0')
    for number in range(1, 12):
        site.execute("t", CODE=str(number % 2))
    assert events(receiver, 4) == ["run_failed", "run_recovered"] * 2
    wait_for(lambda: len(site.store.rows("SELECT 1 FROM alerts")) == 1)
    ((deferred, payload),) = site.store.rows("SELECT deferred, payload FROM alerts")
    assert (deferred, json.loads(payload)["event"]) == (1, "run_failed")


@pytest.mark.parametrize("status", [500, 302])
def test_delivery_is_retried_in_order_across_a_restart(site, receiver, status):
    receiver.status = status
    site.secret("HOOK", f"http://{receiver.place}")
    site.apply(TASK)
    site.execute("t")
    site.write("ok", "")
    site.execute("t")
    server = site.servers[0]
    wait_for(lambda: f"not delivered: {status}" in server.log)
    server.stop()
    assert "hook-token" not in server.log
    receiver.status = 200
    site.serve("--headless")
    assert events(receiver, 2) == ["run_failed", "run_recovered"]


def test_a_receiver_that_hangs_delays_no_job(site, receiver):
    receiver.may_answer.clear()
    site.secret("HOOK", f"http://{receiver.place}")
    site.apply(f'{TASK}\n[tasks.other]\nrun = "true"')
    site.serve("--headless", "--max-jobs", 1)
    site.execute("t")
    events(receiver, 1)
    assert site.run(site.execute("other"))["status"] == "succeeded"
    assert site.store.rows("SELECT tries FROM alerts") == [(1,)]
    receiver.may_answer.set()


def test_a_foreground_run_sends_its_alert_through_apprise(site, receiver):
    site.secret("HOOK", f"json://{receiver.place}")
    site.apply(TASK)
    site.cli("run", "t", code=1)
    assert [(alert["title"], alert["type"]) for alert in receiver.received] == [("qinglong: t failed", "failure")]


def test_a_run_behind_hung_jobs_names_them_and_is_alerted(site, receiver):
    site.secret("HOOK", f"http://{receiver.place}")
    site.apply(f'{TASK}\n[tasks.hung]\nrun = "sleep 600"')
    site.serve("--headless", "--max-jobs", 1, "--wait-alert", "200ms")
    hung, waiting = site.start("hung"), site.start("t")
    assert events(receiver, 1) == ["run_waiting"]
    assert receiver.received[0]["runId"] == waiting
    assert site.read("run.diagnose", runId=waiting)["waiting"]["runIds"] == [hung]


def test_a_firing_missed_while_the_service_was_down_is_alerted(site, receiver, monkeypatch):
    site.secret("HOOK", f"http://{receiver.place}")
    an_hour_ago = site.store.now() - 3_600_000
    with monkeypatch.context() as patch:
        patch.setattr(site.store, "now", lambda: an_hour_ago)
        site.apply('[tasks.t]\nrun = "true"\nnotify = ["HOOK"]\nschedule = "*/10 * * * *"')
    site.serve("--headless")
    assert events(receiver, 1) == ["firing_missed"]
