"""Firings and delays on a clock that jumps."""

import pytest

from qinglong.engine.batch import Batch
from qinglong.engine.clock import ClockWatch
from qinglong.engine.scheduler import Scheduler
from qinglong.model.states import Outcome
from qinglong.model.units import DAY, HOUR, MINUTE, SECOND
from tests.support.stepper import NEW_YEAR


def task(stepper, schedule, more=""):
    stepper.site.apply(f'[tasks.t]\nrun = "true"\noverlap = "allow"\nschedule = "{schedule}"\n{more}')


def fired(stepper):
    return [row[0] - NEW_YEAR for row in stepper.site.store.rows("SELECT slot_ms FROM runs ORDER BY seq")]


def overview(stepper):
    return stepper.site.read("overview")["tasks"][0]


@pytest.mark.parametrize("missed", ["skip", "once"])
def test_an_hour_forward_under_a_5_s_schedule_makes_one_run(stepper, missed):
    task(stepper, "*/5 * * * * *", f'missed = "{missed}"')
    stepper.fire_at(NEW_YEAR + HOUR + 2 * SECOND)
    assert fired(stepper) == [HOUR]
    assert overview(stepper)["nextFiringAtMs"] == NEW_YEAR + HOUR + 5 * SECOND


@pytest.mark.parametrize(
    ("missed", "late", "expected"),
    [("skip", MINUTE, [3 * HOUR]), ("skip", MINUTE + 1, []), ("once", 3 * DAY + HOUR, [3 * DAY + 3 * HOUR])],
)
def test_a_late_firing_runs_or_leaves_its_reason(stepper, missed, late, expected):
    task(stepper, "0 3 * * *", f'missed = "{missed}"')
    stepper.fire_at(NEW_YEAR + 3 * HOUR + late)
    assert fired(stepper) == expected
    assert overview(stepper).get("lastNotRun", {}).get("reason") == (None if expected else "missed")


@pytest.mark.parametrize("step", [10 * SECOND, HOUR, 400 * DAY])
@pytest.mark.parametrize("missed", ["skip", "once"])
def test_a_slot_fires_once_though_the_clock_goes_back_and_returns(stepper, step, missed):
    task(stepper, "0 3 * * *", f'missed = "{missed}"')
    for now in (3 * HOUR, 3 * HOUR - step, 3 * HOUR + SECOND, DAY + 3 * HOUR):
        stepper.fire_at(NEW_YEAR + now)
    assert fired(stepper) == [3 * HOUR, DAY + 3 * HOUR]


def test_a_slot_that_comes_round_again_says_why_it_starts_nothing(stepper):
    task(stepper, "0 3 * * *")
    for now in (3 * HOUR, HOUR, 3 * HOUR):
        stepper.fire_at(NEW_YEAR + now)
    assert (fired(stepper), overview(stepper)["lastNotRun"]["reason"]) == ([3 * HOUR], "already_run")


def test_jitter_counts_from_a_runs_turn_until_someone_waits_behind_it(stepper):
    site = stepper.site
    site.apply('[tasks.t]\nrun = "true"\nschedule = "0 3 * * *"\noverlap = "queue"\njitter = "3000d"')
    site.start("t")
    first = stepper.claim()
    stepper.fire_at(NEW_YEAR + 3 * HOUR)
    stepper.finish(first)
    assert stepper.claim() is None
    site.start("t")
    stepper.finish_all()
    assert [run["status"] for run in site.runs()] == ["succeeded"] * 3


def test_schedules_resume_now_when_a_clock_that_was_years_ahead_is_corrected(stepper):
    stepper.now = NEW_YEAR + 3650 * DAY
    task(stepper, "* * * * *")
    for now in (3650 * DAY + MINUTE, 0, MINUTE):
        stepper.fire_at(NEW_YEAR + now)
    assert fired(stepper) == [3650 * DAY + MINUTE, MINUTE]
    latest = stepper.site.read("task.diagnose", taskId="t")["runId"]
    assert stepper.site.run(latest)["createdAtMs"] == NEW_YEAR + MINUTE


def test_a_run_ends_and_lists_though_the_clock_steps_back_in_its_retry_delay(stepper):
    site = stepper.site
    site.apply('[tasks.t]\nrun = "true"\nretries = 1')
    run_id = site.start("t")
    stepper.finish(stepper.claim(), Outcome("failed", "exit_nonzero"))
    stepper.fire_at(NEW_YEAR - 400 * DAY)
    assert stepper.claim() is None
    stepper.now += 10 * SECOND
    stepper.finish_all()
    assert (site.run(run_id)["status"], site.steps(run_id)["main"]["finishedAtMs"]) == ("succeeded", NEW_YEAR)


def test_retry_delays_double_up_to_an_hour(stepper):
    stepper.site.apply('[tasks.t]\nrun = "true"\nretries = 11')
    run_id, delays = stepper.site.start("t"), []
    while stepper.finish(stepper.claim(), Outcome("lost", "lost")) and stepper.site.run(run_id)["status"] != "failed":
        until = stepper.site.read("run.diagnose", runId=run_id)["waiting"]["untilMs"]
        delays.append((until - stepper.now) // SECOND)
        stepper.now = until
    assert delays == [10, 20, 40, 80, 160, 320, 640, 1280, 2560, 3600, 3600]


def test_jitter_delays_scheduled_runs_only(stepper):
    task(stepper, "0 3 * * *", 'jitter = "3000d"')
    stepper.fire_at(NEW_YEAR + 3 * HOUR)
    assert stepper.claim() is None
    by_hand = stepper.site.start("t")
    assert stepper.claim().place.run_id == by_hand
    stepper.now += 3000 * DAY
    assert stepper.claim()


def test_an_edit_does_not_lose_a_firing_that_is_due(stepper):
    task(stepper, "0 3 * * *")
    stepper.now = NEW_YEAR + 3 * HOUR + 1
    task(stepper, "0 3 * * *", 'name = "Edited"')
    stepper.fire_at(stepper.now)
    assert fired(stepper) == [3 * HOUR]


def test_a_disabled_task_neither_fires_nor_catches_up(stepper):
    task(stepper, "0 3 * * *", 'missed = "once"')
    stepper.site.switch("t", False)
    stepper.fire_at(NEW_YEAR + DAY)
    stepper.site.switch("t", True)
    stepper.fire_at(NEW_YEAR + DAY + 1)
    assert (fired(stepper), overview(stepper)["nextFiringAtMs"]) == ([], NEW_YEAR + DAY + 3 * HOUR)


def test_an_archived_project_fires_nothing_and_says_so(stepper):
    task(stepper, "0 3 * * *")
    stepper.site.perform("project.archive", name="default")
    stepper.fire_at(NEW_YEAR + 3 * HOUR)
    assert (fired(stepper), overview(stepper)["lastNotRun"]["reason"]) == ([], "project_archived")


def skips(stepper):
    """Newest first, with times counted from the new year."""
    return [
        (skip["reason"], skip["count"], skip["firstAtMs"] - NEW_YEAR, skip["atMs"] - NEW_YEAR)
        for skip in overview(stepper).get("recentSkips", [])
    ]


@pytest.mark.parametrize("late", [75 * SECOND, 20 * HOUR])
def test_a_running_server_that_is_late_still_fires(stepper, late):
    task(stepper, "0 3 * * *")
    stepper.wait(3 * HOUR + late)
    stepper.fire_at(stepper.now)
    assert (fired(stepper), skips(stepper)) == ([3 * HOUR], [])


def test_a_late_server_makes_one_run_of_many_slots_and_does_not_say_that_it_was_down(stepper):
    task(stepper, "0 * * * *")
    stepper.wait(4 * HOUR + 30 * MINUTE)
    stepper.fire_at(stepper.now)
    assert (fired(stepper), skips(stepper)) == ([4 * HOUR], [("late", 3, HOUR, 3 * HOUR)])


def test_a_server_that_starts_and_is_then_late_runs_only_what_came_due_while_it_was_up(stepper):
    task(stepper, "0 * * * *")
    stepper.fire_at(NEW_YEAR + 2 * HOUR + 30 * MINUTE)
    stepper.wait(HOUR)
    stepper.fire_at(stepper.now)
    assert (fired(stepper), skips(stepper)) == ([3 * HOUR], [("missed", 2, HOUR, 2 * HOUR)])


def test_tasks_due_together_all_fire_however_slow_the_commits_are(stepper):
    store = stepper.site.store
    stepper.site.apply("".join(f'tasks.t{n} = {{ run = "x", schedule = "0 3 * * *" }}\n' for n in range(100)))
    stepper.wait(3 * HOUR)
    scheduler = Scheduler(store, stepper.clock, boot="")
    while scheduler.is_due(stepper.now):
        with Batch(store) as batch:
            scheduler.fire(batch)
        stepper.wait(MINUTE)
    assert fired(stepper) == [3 * HOUR] * 100


def test_a_node_that_joins_late_servers_fires_what_they_owe(stepper):
    task(stepper, "0 3 * * *")
    stepper.now += 4 * HOUR
    newcomer = Scheduler(stepper.site.store, ClockWatch(stepper.site.store), boot="")
    newcomer.refresh()
    with Batch(stepper.site.store) as batch:
        newcomer.fire(batch)
    assert fired(stepper) == [3 * HOUR]


@pytest.mark.parametrize("missed", ["skip", "once"])
@pytest.mark.parametrize("boots", [1, 2])
def test_a_router_that_boots_days_behind_owes_nothing_from_before_the_task_existed(stepper, missed, boots):
    stepper.now = NEW_YEAR + 12 * HOUR
    task(stepper, "0 3 * * *", f'missed = "{missed}"')
    for boot in range(boots):
        stepper.fire_at(NEW_YEAR - (10 + boot) * DAY)
    stepper.fire_at(NEW_YEAR + 13 * HOUR)
    assert (fired(stepper), skips(stepper)) == ([], [])
    stepper.fire_at(NEW_YEAR + DAY + 3 * HOUR)
    assert fired(stepper) == [DAY + 3 * HOUR]


@pytest.mark.parametrize("missed", ["skip", "once"])
def test_a_router_that_boots_days_behind_has_missed_only_what_it_really_missed(stepper, missed):
    task(stepper, "0 3 * * *", f'missed = "{missed}"')
    for now in (3 * HOUR, DAY + 3 * HOUR, -10 * DAY, 2 * DAY + 5 * HOUR):
        stepper.fire_at(NEW_YEAR + now)
    lost = 2 * DAY + 3 * HOUR
    expected = ([lost], []) if missed == "once" else ([], [("missed", 1, lost, lost)])
    assert (fired(stepper)[2:], skips(stepper)) == expected


def test_a_clock_that_was_years_ahead_takes_no_later_catching_up_away(stepper):
    stepper.now = NEW_YEAR + 3650 * DAY
    task(stepper, "0 3 * * *", 'missed = "once"')
    for now in (3650 * DAY + 3 * HOUR, 0, 5 * HOUR):
        stepper.fire_at(NEW_YEAR + now)
    assert fired(stepper) == [3650 * DAY + 3 * HOUR, 3 * HOUR]


def test_the_latest_skips_are_kept_with_their_counts_after_later_firings_have_run(stepper):
    task_hours = range(0, 28, 4)
    stepper.site.apply('tasks.t = { run = "true", schedule = "0 * * * *" }')
    for first in task_hours:
        for hour in range(first + 1, first + 5):
            stepper.fire_at(NEW_YEAR + hour * HOUR)
        stepper.finish_all()
    stepper.fire_at(NEW_YEAR + 29 * HOUR)
    assert skips(stepper) == [("overlap", 3, (hour + 2) * HOUR, (hour + 4) * HOUR) for hour in task_hours[:-6:-1]]


def test_a_gap_too_long_to_count_says_so(stepper):
    task(stepper, "* * * * * *")
    stepper.fire_at(NEW_YEAR + 3650 * DAY)
    assert skips(stepper) == [("missed", 100, SECOND, 3650 * DAY - SECOND)]
    assert overview(stepper)["recentSkips"][0]["orMore"]
