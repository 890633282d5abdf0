"""Which alerts are queued, on a clock that the test sets."""

import json

import pytest

from qinglong.control import alerts, attempts
from qinglong.engine import overdue
from qinglong.model.states import SUCCEEDED, Outcome
from qinglong.model.units import DAY, HOUR, MINUTE
from qinglong.store.reads import alerts as reads
from qinglong.store.writes import alerts as writes

FAILED = Outcome("failed", "exit_nonzero")


def run(stepper, outcome, task_id="t", message=None):
    stepper.site.start(task_id)
    claim = stepper.claim()
    result = attempts.Result(claim.place, claim.number, outcome, message=message)
    stepper.site.change(attempts.finish, stepper.site.keys, result, 0)


def queued(site):
    return [json.loads(payload) for (payload,) in site.store.rows("SELECT payload FROM alerts ORDER BY seq")]


def events(site):
    return [alert["event"] for alert in queued(site)]


def define(stepper, keys=""):
    stepper.site.apply(f'[tasks.t]\nrun = "x"\nnotify = ["HOOK"]\n{keys}')
    return stepper.site


def test_defaults_serve_the_tasks_that_have_no_notify(stepper):
    site = stepper.site
    site.apply("""
        tasks.usual = { run = "x", name = "Nightly 备份" }
        tasks.quiet = { run = "x", notify = [] }
        tasks.own = { run = "x", notify = ["OWN"] }
    """)
    site.change(writes.make_default, "default", "PHONE", False)
    site.change(writes.make_default, site.project("other"), "ELSEWHERE", False)
    for task_id in ("usual", "quiet", "own"):
        run(stepper, FAILED, task_id)
    rows = site.store.rows("SELECT task_id, secret_name FROM alerts ORDER BY seq")
    assert list(map(tuple, rows)) == [("usual", "PHONE"), ("own", "OWN")]
    assert (queued(site)[0]["title"], queued(site)[0]["host"]) == ("qinglong: Nightly 备份 failed", "stepper")
    assert reads.url_names(site.store, "default") == {"PHONE", "OWN"}
    site.delete("own")
    assert reads.url_names(site.store, "default") == {"PHONE"}


def test_a_failure_within_an_optional_sub_workflow_is_not_the_one_named(stepper):
    stepper.site.apply("""
        tasks.cleanup.run = "x"
        [tasks.t]
        notify = ["HOOK"]
        steps.tidy = { task = "cleanup", required = false }
        steps.backup = { run = "x", needs = ["tidy"] }
    """)
    run(stepper, FAILED)
    stepper.wait(1000)
    stepper.finish(stepper.claim(), FAILED)
    assert [alert["stepKey"] for alert in queued(stepper.site)] == ["backup"]


def test_alert_after_counts_only_failures_in_a_row(stepper):
    site = define(stepper, "alert_after = 3")
    for outcome in (FAILED, FAILED, SUCCEEDED, FAILED, FAILED):
        run(stepper, outcome)
    assert events(site) == []
    for outcome in (FAILED, FAILED, SUCCEEDED, FAILED, FAILED):
        run(stepper, outcome)
    assert events(site) == ["run_failed", "run_recovered"]


def test_messages_past_the_hours_limit_are_held_back_counted_and_sent_as_one(stepper):
    site = define(stepper)
    for number in range(1, 41):
        run(stepper, SUCCEEDED, message=f"\x1b[31mnumber {number}\n" + "x" * 200)
    *sent, held = queued(site)
    assert len(sent) == alerts.MESSAGES_AN_HOUR and sent[0]["message"].startswith("number 1\n")
    assert ["held back" in each["message"] for each in sent] == [False] * 4 + [True]
    assert held["heldBack"] == 35 and held["message"].startswith("Held back: 35 messages, newest first.\nnumber 40")
    assert "number 39" in held["message"] and held["message"].endswith("(cut short)") and len(held["message"]) < 4100
    assert site.store.rows("SELECT max(due_at_ms) FROM alerts")[0][0] == stepper.now + HOUR
    run(stepper, FAILED)
    stepper.now += HOUR
    run(stepper, SUCCEEDED, message="a new hour")
    assert events(site)[5:] == ["message", "run_failed", "message", "run_recovered"]


class Watch:
    """A server's watch for overdue tasks, on a machine whose clock can be set."""

    def __init__(self, stepper, monkeypatch):
        self._stepper = stepper
        monkeypatch.setattr(overdue, "uptime_ms", lambda: self._uptime)
        self.boot(0)

    def boot(self, clock_moves):
        self._uptime, self._timer = MINUTE, overdue.Overdue(self._stepper.site.store)
        self.set_clock(clock_moves)

    def wait(self, ms):
        self._uptime += ms
        return self.set_clock(ms)

    def set_clock(self, ms):
        self._stepper.now += ms
        self._timer.wake()
        while (seconds := self._timer.seconds_until_due()) is not None and seconds <= 0:
            self._timer.advance()
        return events(self._stepper.site)


@pytest.fixture
def watch(stepper, monkeypatch):
    return Watch(stepper, monkeypatch)


def test_a_task_that_never_ran_is_overdue_until_it_succeeds(stepper, watch):
    site, applied = define(stepper, 'expect = "26h"\nenabled = false'), stepper.now
    assert watch.wait(25 * HOUR) == [] and reads.overdue(site.store, "default") == []
    define(stepper, 'expect = "26h"\nenabled = false\nretries = 1')
    assert watch.wait(HOUR) == watch.wait(25 * HOUR) == ["success_overdue"]
    assert "no success for 1d2h" in queued(site)[0]["message"] and "disabled" in queued(site)[0]["message"]
    assert reads.overdue(site.store, "default", "t") == [("t", 26 * HOUR, applied)]
    assert watch.wait(HOUR) == ["success_overdue"] * 2
    run(stepper, SUCCEEDED)
    assert watch.wait(25 * HOUR)[2:] == ["run_recovered"] and reads.overdue(site.store, "default") == []
    assert watch.wait(HOUR)[3:] == ["success_overdue"]


@pytest.mark.parametrize("undo", [lambda stepper: define(stepper), lambda stepper: stepper.site.delete("t")])
def test_nothing_is_expected_once_the_key_or_the_task_is_gone(stepper, watch, undo):
    define(stepper, 'expect = "1h"')
    undo(stepper)
    assert watch.wait(DAY) == []


def test_a_watch_with_nothing_overdue_writes_nothing(stepper, watch, monkeypatch):
    define(stepper, 'expect = "26h"')
    monkeypatch.setattr(stepper.site.store, "transaction", None)
    watch.boot(HOUR)
    assert watch.wait(HOUR) == []


@pytest.mark.parametrize("steps", [[10 * DAY], [-10 * DAY], [3650 * DAY, -3650 * DAY]])
def test_setting_the_clock_neither_raises_the_alert_nor_puts_it_off(stepper, watch, steps):
    if stepper.site.database and steps[0] > 0:
        pytest.skip("A Cluster takes a step forward of its database's clock for time that has passed.")
    define(stepper, 'expect = "26h"')
    watch.wait(HOUR)
    for step in steps:
        assert watch.set_clock(step) == []
    assert watch.wait(24 * HOUR) == []
    assert watch.wait(2 * HOUR) == ["success_overdue"]


def test_a_router_that_boots_days_behind_keeps_the_true_deadline(stepper, watch):
    define(stepper, 'expect = "26h"')
    watch.wait(20 * HOUR)
    watch.boot(-10 * DAY)
    assert watch.set_clock(10 * DAY) == watch.wait(5 * HOUR) == []
    assert watch.wait(HOUR) == ["success_overdue"]


def test_an_accounts_label_is_given_with_its_step(stepper):
    site = define(stepper, 'for_each = { secret = "CK" }')
    site.perform("secret.item.add", {"value": "cookie-value", "label": "work"}, name="CK")
    run(stepper, FAILED, message="expired")
    said, failed = queued(site)
    assert said["message"] == "main.1 (work): expired"
    assert failed["message"].startswith("Step main.1 (work) failed: ") and failed["label"] == "work"
