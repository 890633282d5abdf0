"""Alerts, delivered to a receiver on this machine."""

import json
import os

import pytest

from qinglong.store.reads.alerts import undelivered
from qinglong.store.writes.alerts import rules
from tests.support.receiver import receiving
from tests.support.released import load_format1
from tests.support.waiting import wait_for

TASK = '[tasks.t]\nrun = "echo private output; test -e ok"\nnotify = ["HOOK"]'


def test_one_alert_for_many_failures_and_one_for_the_recovery(any_site, receiver):
    any_site.secret("HOOK", f"http://me:p%40ss@{receiver.place}")
    any_site.apply(TASK)
    first, *_ = [any_site.execute("t") for _ in range(5)]
    any_site.write("ok", "")
    any_site.execute("t")
    any_site.execute("t")
    assert receiver.events(2) == ["run_failed", "run_recovered"]
    wait_for(lambda: not any_site.store.rows("SELECT 1 FROM alerts"))
    alert, _ = receiver.received
    assert (alert["runId"], alert["stepKey"], alert["resultCode"]) == (first, "main", "exit_nonzero")
    assert receiver.taken[0].headers["Authorization"] == "Basic bWU6cEBzcw=="
    assert "private" not in json.dumps(alert)
    assert alert["host"] == os.uname().nodename


def test_a_flapping_task_is_limited_and_its_last_word_is_kept(site, receiver):
    site.secret("HOOK", receiver.url)
    site.apply('[tasks.t]\nrun = "exit $CODE"\nnotify = ["HOOK"]\nparams.CODE = 0')
    for number in range(1, 12):
        site.execute("t", CODE=str(number % 2))
    assert receiver.events(4) == ["run_failed", "run_recovered"] * 2
    wait_for(lambda: len(site.store.rows("SELECT 1 FROM alerts")) == 1)
    ((deferred, payload),) = site.store.rows("SELECT deferred, payload FROM alerts")
    assert (deferred, json.loads(payload)["event"]) == (1, "run_failed")


@pytest.mark.parametrize("status", [500, 302])
def test_delivery_is_retried_in_order_across_a_restart(site, receiver, status):
    receiver.status = status
    site.secret("HOOK", receiver.url)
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
    assert receiver.events(2) == ["run_failed", "run_recovered"]


def test_a_receiver_that_hangs_delays_no_job(site, receiver):
    receiver.may_answer.clear()
    site.secret("HOOK", receiver.url)
    site.apply(f'{TASK}\n[tasks.other]\nrun = "true"')
    site.serve("--headless", "--max-jobs", 1)
    site.execute("t")
    receiver.events(1)
    assert site.run(site.execute("other"))["status"] == "succeeded"
    assert site.store.rows("SELECT tries FROM alerts") == [(1,)]
    receiver.may_answer.set()


def test_a_foreground_run_sends_its_alert_through_apprise(site, receiver):
    site.secret("HOOK", f"json://{receiver.place}")
    site.apply(TASK)
    site.cli("run", "t", code=1)
    assert [(alert["title"], alert["type"]) for alert in receiver.received] == [("qinglong: t failed", "failure")]


def test_a_run_behind_hung_jobs_names_them_and_is_alerted(site, receiver):
    site.secret("HOOK", receiver.url)
    site.apply(f'{TASK}\n[tasks.hung]\nrun = "sleep 600"')
    site.serve("--headless", "--max-jobs", 1, "--wait-alert", "200ms")
    hung, waiting = site.start("hung"), site.start("t")
    assert receiver.events(1) == ["run_waiting"]
    assert receiver.received[0]["runId"] == waiting
    assert site.read("run.diagnose", runId=waiting)["waiting"]["runIds"] == [hung]


def test_a_firing_missed_while_the_service_was_down_is_alerted(site, receiver, monkeypatch):
    site.secret("HOOK", receiver.url)
    an_hour_ago = site.store.now() - 3_600_000
    with monkeypatch.context() as patch:
        patch.setattr(site.store, "now", lambda: an_hour_ago)
        site.apply('[tasks.t]\nrun = "true"\nnotify = ["HOOK"]\nschedule = "*/10 * * * *"')
    site.serve("--headless")
    assert receiver.events(1) == ["firing_missed"]


def test_a_receiver_that_hangs_does_not_hold_up_another(site, receiver):
    with receiving() as dead:
        dead.may_answer.clear()
        site.secret("DEAD", dead.url)
        site.secret("HOOK", receiver.url)
        site.apply('tasks.t = { run = "false", notify = ["DEAD", "HOOK"] }')
        site.execute("t")
        assert receiver.events(1) == ["run_failed"]
        assert site.store.rows("SELECT tries FROM alerts WHERE secret_name = 'DEAD'") == [(1,)]
        assert "not delivered" not in site.servers[0].log


def test_what_is_undelivered_or_given_up_is_kept_in_view_until_a_test_passes(any_site, receiver):
    site, receiver.status = any_site, 500
    site.secret("HOOK", receiver.url)
    site.apply(TASK)
    site.execute("t")
    (waiting,) = wait_for(lambda: undelivered(site.store, "default", "t"))
    assert (waiting.name, waiting.waiting, waiting.given_up, waiting.failure[:3]) == ("HOOK", 1, 0, "500")
    site.change(lambda tx: tx.execute("UPDATE alerts SET tries = 35"))
    wait_for(lambda: undelivered(site.store, "default")[0][2:4] == (0, 1), "giving up")
    listed = site.cli("alerts")
    assert "1 given up" in listed.stdout and "500 Internal Server Error" in listed.stderr
    receiver.status = 200
    site.perform("alert.test", name="HOOK")
    assert undelivered(site.store, "default") == []


def test_a_stuck_run_is_alerted_again_if_its_alert_was_given_up(any_site, receiver):
    site, receiver.status = any_site, 500
    site.secret("HOOK", receiver.url)
    site.apply('tasks.t = { run = "test -e done && sleep 600; touch done", notify = "HOOK" }')
    site.serve("--headless", "--wait-alert", "300ms")
    site.execute("t")
    site.start("t")
    wait_for(lambda: undelivered(site.store, "default", "t"))
    site.change(lambda tx: tx.execute("UPDATE alerts SET tries = 35"))
    wait_for(lambda: undelivered(site.store, "default")[0].given_up, "giving up")
    receiver.status = 200
    wait_for(lambda: any("has seemed stuck" in alert["message"] for alert in receiver.received))


def test_only_a_receiver_that_asks_gets_the_masked_end_of_the_log(any_site, receiver):
    any_site.secret("COOKIE", "cookie-value-123")
    any_site.perform("alert.add", {"url": f"{receiver.url}/full", "withOutput": True}, name="FULL")
    any_site.perform("alert.add", {"url": f"{receiver.url}/brief"}, name="BRIEF")
    any_site.apply('tasks.t = { run = "seq 9000; echo bad $COOKIE; false", secrets = ["COOKIE"] }')
    any_site.execute("t")
    receiver.events(4)
    by_path = {posted.path.rpartition("/")[2]: posted.json for posted in receiver.taken[2:]}
    assert by_path["full"]["output"].endswith("9000\nbad ***") and len(by_path["full"]["output"]) <= 2048
    assert "output" not in by_path["brief"]


def test_a_steps_message_arrives_masked(site, receiver):
    site.secret("HOOK", receiver.url)
    site.secret("COOKIE", "cookie-value-123")
    site.apply(
        """tasks.t = { run = 'echo "签到 $COOKIE" > $QINGLONG_NOTIFY', secrets = ["COOKIE"], notify = "HOOK" }"""
    )
    site.cli("run", "t")
    assert [(alert["event"], alert["message"]) for alert in receiver.received] == [("message", "签到 ***")]


def test_a_running_server_alerts_a_task_that_is_overdue(any_site, receiver):
    any_site.secret("HOOK", receiver.url)
    any_site.serve("--headless")
    any_site.apply('tasks.t = { run = "true", notify = "HOOK", expect = "1s" }')
    assert receiver.events(1) == ["success_overdue"]


def test_the_tasks_of_a_released_store_keep_their_receivers(any_site):
    load_format1(any_site)
    stored = any_site.store.rows(
        """SELECT tasks.project_id, id, definition FROM tasks JOIN revisions USING (project_id, revision)
        WHERE task_id = id AND deleted = 0"""
    )
    named = {(project, task_id): json.loads(text).get("notify") for project, task_id, text in stored}
    assert ["PHONE"] in named.values() and None in named.values()
    for task, notify in named.items():
        assert rules(any_site.store, *task).notify == (notify and " ".join(notify))


def test_a_run_that_seems_stuck_is_alerted_by_name_and_left_to_go_on(site, receiver):
    site.perform("alert.add", {"url": receiver.url}, name="PHONE")
    site.apply('tasks.t = { name = "Sync", run = "test -e done && sleep 600; touch done" }')
    site.serve("--headless", "--wait-alert", "300ms")
    site.execute("t")
    stuck = site.start("t")
    assert receiver.events(2) == ["test", "run_stuck"]
    assert (receiver.received[1]["title"], receiver.received[1]["runId"]) == ("qinglong: Sync seems stuck", stuck)
    assert site.run(stuck)["status"] == "running"
