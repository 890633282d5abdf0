"""A run that lasts far too long is marked and alerted once, and goes on."""

import json

import pytest

from qinglong.control.alerts import REPEAT_AFTER_MS
from qinglong.engine.watchdog import check_runs
from qinglong.model.states import Outcome
from qinglong.model.units import DAY, HOUR, MINUTE
from tests.support.stepper import NEW_YEAR

WAIT = 10 * MINUTE
HOURLY = '[tasks.t]\nnotify = ["HOOK"]\nschedule = "0 * * * *"\n'


def check(stepper, event="run_stuck"):
    """The runs that have been alerted."""
    check_runs(stepper.site.store, stepper.clock, WAIT)
    sent = [json.loads(payload) for (payload,) in stepper.site.store.rows("SELECT payload FROM alerts")]
    return [alert["runId"] for alert in sent if alert["event"] == event]


def succeed(stepper, lasts):
    stepper.site.start("t")
    claim = stepper.claim()
    stepper.wait(lasts)
    stepper.finish(claim)


@pytest.mark.parametrize(("successes", "limit"), [([1000], WAIT), ([MINUTE, HOUR, MINUTE], 3 * HOUR)])
def test_it_is_stuck_after_the_wait_and_three_times_its_longest_recent_success(stepper, successes, limit):
    site = stepper.site
    site.apply(HOURLY + 'run = "x"')
    for lasts in successes:
        succeed(stepper, lasts)
    run_id, claim = site.start("t"), stepper.claim()
    stepper.wait(limit)
    assert check(stepper) == []
    stepper.wait(1)
    assert check(stepper) == [run_id]
    stepper.wait(DAY)
    assert check(stepper) == [run_id]
    assert site.read("overview")["tasks"][0]["stuckRun"] == {"runId": run_id}
    stepper.finish(claim)
    assert (site.run(run_id)["status"], "stuckRun" in site.read("overview")["tasks"][0]) == ("succeeded", False)


@pytest.mark.parametrize(
    ("definition", "firings"),
    [('run = "x"', 1), ('steps.ask.approval = "Go?"', 1), ('run = "x"\noverlap = "queue"', 2)],
)
def test_with_no_success_it_is_stuck_once_it_has_made_a_firing_skip(stepper, definition, firings):
    stepper.site.apply(HOURLY + definition)
    run_id = stepper.site.start("t")
    stepper.claim()
    for _ in range(firings):
        stepper.wait(HOUR)
        assert check(stepper) == []
        stepper.fire_at(stepper.now)
    assert check(stepper) == [run_id]


def test_with_no_success_it_is_stuck_once_a_later_firing_runs_beside_it(stepper):
    stepper.site.apply(HOURLY + 'run = "x"\noverlap = "allow"')
    run_id = stepper.site.start("t")
    stepper.claim()
    stepper.wait(HOUR)
    assert check(stepper) == []
    stepper.fire_at(stepper.now)
    stepper.claim()
    assert check(stepper) == [run_id]


def test_a_jump_of_the_clock_is_not_time_spent(stepper):
    stepper.site.apply(HOURLY + 'run = "x"')
    succeed(stepper, 1000)
    stepper.site.switch("t", False)
    run_id = stepper.site.start("t")
    stepper.claim()
    stepper.site.start("t")
    stepper.fire_at(NEW_YEAR + 10 * DAY)
    assert (check(stepper), stepper.site.store.rows("SELECT 1 FROM alerts")) == ([], [])
    stepper.wait(WAIT + 1)
    assert check(stepper) == [run_id]


def test_a_run_from_a_clock_that_was_years_ahead_can_still_be_stuck(stepper):
    stepper.fire_at(NEW_YEAR + 3650 * DAY)
    stepper.site.apply(HOURLY + 'run = "x"')
    succeed(stepper, 1000)
    run_id = stepper.site.start("t")
    stepper.claim()
    stepper.fire_at(NEW_YEAR)
    assert check(stepper) == []
    stepper.wait(WAIT + 1)
    assert check(stepper) == [run_id]


@pytest.mark.parametrize("event", ["run_stuck", "run_waiting"])
def test_an_alert_that_would_come_too_soon_is_put_off_and_not_lost(stepper, event):
    stepper.site.apply(HOURLY + 'run = "x"')
    succeed(stepper, 1000)
    run_ids = []
    for _ in range(2):
        run_ids.append(stepper.site.start("t"))
        claim = stepper.claim() if event == "run_stuck" else None
        stepper.wait(WAIT + 1)
        assert check(stepper, event) == run_ids[:1]
        if len(run_ids) == 1:
            stepper.finish(claim or stepper.claim(), Outcome("failed", "exit_nonzero"))
    for _ in range(2):
        stepper.wait(REPEAT_AFTER_MS)
        assert check(stepper, event) == run_ids
