"""When a task with keep_alive starts again, and what is said about it."""

import json

import pytest

from qinglong.control.restarts import STEADY_MS
from qinglong.engine.keep_alive import notice_steady_runs
from qinglong.engine.watchdog import check_runs
from qinglong.model.errors import ConflictError, InputError
from qinglong.model.limits import KEPT_ALIVE_TASKS
from qinglong.model.states import CANCELLED, SUCCEEDED, AttemptStatus, Outcome
from qinglong.model.units import DAY, HOUR, MINUTE, SECOND

DAEMON = '[tasks.d]\nkeep_alive = true\nnotify = ["HOOK"]\nrun = "x"\n'
FAILED = Outcome(AttemptStatus.FAILED, "exit_nonzero")


def next_start(site):
    return site.read("overview")["tasks"][0].get("nextFiringAtMs")


def restart(stepper):
    """Returns how long it had to wait, and the attempt."""
    delay = next_start(stepper.site) - stepper.now
    stepper.wait(delay)
    stepper.fire_at(stepper.now)
    return delay, stepper.claim()


def alerts(site):
    return [json.loads(payload)["event"] for (payload,) in site.store.rows("SELECT payload FROM alerts ORDER BY seq")]


@pytest.mark.parametrize("outcome", [FAILED, SUCCEEDED])
def test_a_crash_loop_backs_off_and_is_alerted_once(stepper, outcome):
    site, delays = stepper.site, []
    site.apply(DAEMON)
    while sum(delays) < HOUR:
        delay, claim = restart(stepper)
        delays.append(delay)
        stepper.finish(claim, outcome)
    assert [delay // SECOND for delay in delays[:12]] == [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]
    assert [run["executionOrigin"] for run in site.runs()] == ["keep_alive"] * 21
    assert alerts(site) == ["run_failed"]
    diagnosis = site.read("task.diagnose", taskId="d")
    assert diagnosis["task"]["failing"] and diagnosis["causes"][0]["resultCode"] == (outcome.code or "keeps_ending")
    assert [run["status"] for run in site.runs()].count("succeeded") == (0 if outcome.code else 2)

    _, claim = restart(stepper)
    stepper.wait(MINUTE)
    stepper.finish(claim, outcome)
    assert restart(stepper)[0] == SECOND


def test_a_run_that_stays_up_is_a_recovery_and_never_stuck(stepper):
    site = stepper.site
    site.apply(DAEMON)
    stepper.finish(restart(stepper)[1], SUCCEEDED)
    stepper.finish(restart(stepper)[1], FAILED)
    restart(stepper)
    for wait, events in ((STEADY_MS - 1, ["run_failed"]), (1, ["run_failed", "run_recovered"])):
        assert site.read("overview")["tasks"][0]["failing"]
        stepper.wait(wait)
        notice_steady_runs(site.store)
        assert alerts(site) == events
    stepper.wait(DAY)
    check_runs(site.store, stepper.clock, MINUTE)
    (task,) = site.read("overview")["tasks"]
    assert (task["failing"], "stuckRun" in task, len(alerts(site))) == (False, False, 2)


@pytest.mark.parametrize(
    ("change", "reason", "comes_back"),
    [
        (lambda site, run_id: site.cancel(run_id), "requested", True),
        (lambda site, _: site.apply(DAEMON + 'env.A = "1"'), "task_edited", True),
        (lambda site, _: site.apply('[tasks.d]\nrun = "x"'), "task_edited", False),
        (lambda site, _: site.apply(DAEMON + "enabled = false"), "task_disabled", False),
        (lambda site, _: site.switch("d", False), "task_disabled", False),
        (lambda site, _: (site.switch("d", False), site.switch("d", True)), "task_disabled", True),
        (lambda site, _: site.delete("d"), "task_deleted", False),
    ],
)
def test_what_stops_it(stepper, change, reason, comes_back):
    site = stepper.site
    site.apply(DAEMON)
    _, claim = restart(stepper)
    site.apply(DAEMON)
    assert "cancelReason" not in site.read("run.diagnose", runId=claim.place.run_id)
    change(site, claim.place.run_id)
    stepper.fire_at(stepper.now + MINUTE)
    assert len(site.runs()) == 1
    stepper.finish(claim, CANCELLED)
    assert site.read("run.diagnose", runId=claim.place.run_id)["cancelReason"] == reason
    stepper.fire_at(stepper.now + SECOND)
    assert (stepper.claim() is not None, alerts(site)) == (comes_back, [])


def test_a_start_by_hand_makes_no_second_copy(stepper):
    site = stepper.site
    site.apply(DAEMON + 'params.A = "1"')
    by_hand = site.start("d")
    stepper.fire_at(stepper.now)
    assert site.perform("run.start", {}, taskId="d") == {"status": "existing", "runId": by_hand}
    with pytest.raises(ConflictError, match="one copy"):
        site.start("d", A="2")
    stepper.finish(stepper.claim(), FAILED)
    assert site.retry(by_hand) == site.retry(by_hand) != by_hand
    assert (restart(stepper)[0], len(site.runs())) == (SECOND, 2)


def test_a_clock_that_steps_back_does_not_put_off_the_restart(stepper):
    stepper.site.apply(DAEMON)
    stepper.finish(restart(stepper)[1], FAILED)
    stepper.fire_at(stepper.now - DAY)
    assert stepper.claim()


def test_what_is_refused(site):
    with pytest.raises(InputError, match=r"tasks\.d\.schedule: cannot stand beside keep_alive"):
        site.apply(DAEMON + 'schedule = "@boot"')
    with pytest.raises(InputError, match=f"limit of {KEPT_ALIVE_TASKS}"):
        site.apply("".join(DAEMON.replace(".d]", f".d{number}]") for number in range(KEPT_ALIVE_TASKS + 1)))


def test_a_failing_task_that_gets_keep_alive_is_seen_to_recover(stepper):
    site = stepper.site
    site.apply(DAEMON.replace("keep_alive = true", ""))
    site.start("d")
    stepper.finish(stepper.claim(), FAILED)
    site.apply(DAEMON)
    restart(stepper)
    stepper.wait(STEADY_MS + 1)
    notice_steady_runs(site.store)
    assert (alerts(site), site.read("overview")["tasks"][0]["failing"]) == (["run_failed", "run_recovered"], False)
