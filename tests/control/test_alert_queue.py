"""No receiver and no task holds up the alerts of the others."""

from qinglong.engine.watchdog import check_runs
from qinglong.store.reads.alerts import backlog
from qinglong.store.writes import alerts


def enqueue(site, task_id, secret, payload):
    site.change(alerts.enqueue, "default", task_id, [secret], payload, 0, False)


def test_a_dead_receiver_goes_behind_the_others_with_all_its_alerts(any_site):
    for task_id, secret in (("a", "DEAD"), ("b", "DEAD"), ("c", "LIVE")):
        enqueue(any_site, task_id, secret, "{}")
    any_site.change(alerts.postpone, alerts.soonest(any_site.store), 1000)
    assert alerts.soonest(any_site.store).task_id == "c"


def test_giving_up_leaves_only_the_newest_of_the_backlog(any_site):
    for payload in ("oldest", "older", "newest"):
        enqueue(any_site, "a", "DEAD", payload)
    for left in (["newest"], []):
        any_site.change(alerts.give_up, alerts.soonest(any_site.store))
        assert [row[0] for row in any_site.store.rows("SELECT payload FROM alerts")] == left


def test_one_tasks_long_queue_delays_no_other_tasks_alert(stepper):
    site = stepper.site
    site.apply('tasks.a.run = "x"\ntasks.z = { run = "x", notify = ["HOOK"] }')
    for task_id in "a" * 40 + "zz":
        site.start(task_id)
    stepper.now += 2000
    for _ in range(2):
        check_runs(site.store, stepper.clock, 1000)
        assert [row[0] for row in site.store.rows("SELECT task_id FROM alerts")] == ["z"]


def test_a_receiver_that_stays_dead_keeps_only_the_newest_and_the_rest_are_counted(any_site):
    for number in range(alerts.MOST_WAITING + 3):
        enqueue(any_site, "a", "DEAD", str(number))
    assert alerts.soonest(any_site.store).payload == "3"
    assert backlog(any_site.store, "default") == {"DEAD": (alerts.MOST_WAITING, 3)}
