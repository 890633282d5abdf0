"""What needs attention shows on every surface: skips, stuck runs, overdue successes, undelivered alerts."""

import json

from qinglong.model.units import HOUR, MINUTE
from tests.diagnosis.surfaces import ask
from tests.projection.play import FAILED, execute, play
from tests.support.stepper import NEW_YEAR


def metric(site, name):
    lines = site.read("metrics.read", role="observer")["text"].splitlines()
    return int(next(line for line in lines if line.startswith(f"qinglong_{name}{{")).rpartition(" ")[2])


def problems(site):
    findings = json.loads(site.cli("doctor", "--json", code=1).stdout)["findings"]
    return " ".join(f"{each['message']} {each['fix']}" for each in findings if each["status"] == "problem")


def test_skips_are_remembered_after_a_firing_has_run(stepper):
    site = stepper.site
    site.apply("tasks.job = {run = 'true', schedule = '* * * * *'}")
    stepper.fire_at(NEW_YEAR + MINUTE)
    slow = stepper.claim()
    for minute in (2, 3, 4):
        stepper.fire_at(NEW_YEAR + minute * MINUTE)
    stepper.finish(slow)
    stepper.fire_at(NEW_YEAR + 5 * MINUTE)
    stepper.finish_all()
    because = f"run {slow.place.run_id} was still active"
    assert site.read("task.diagnose", role="observer", taskId="job")["task"]["recentSkips"] == [
        {
            "reason": "overlap",
            "firstAtMs": NEW_YEAR + 2 * MINUTE,
            "atMs": NEW_YEAR + 4 * MINUTE,
            "count": 3,
            "runId": slow.place.run_id,
            "message": because,
        }
    ]
    assert f"2027-01-01 00:02:00 to 2027-01-01 00:04:00  3 firings: {because}" in site.cli("why", "job").stdout
    assert "job: 3 firings, the last " in site.cli("tasks").stdout


def test_a_cancelled_run_does_not_end_failing(any_site):
    def failing():
        return any_site.read("overview")["tasks"][0]["failing"], metric(any_site, "tasks_failing")

    any_site.apply("tasks.job.run = 'true'")
    assert failing() == (False, 0)
    any_site.start("job")
    play(any_site, main=FAILED)
    any_site.cancel(any_site.start("job"))
    assert failing() == (True, 1)
    assert "still failing" in any_site.read("task.diagnose", taskId="job")["summary"]
    any_site.start("job")
    play(any_site)
    assert failing() == (False, 0)


def test_a_stuck_run(any_site):
    any_site.apply("tasks.job.steps.ask.approval = 'Go on?'")
    run = any_site.start("job")
    execute(any_site, "UPDATE runs SET stuck_at_ms = created_at_ms")
    diagnosis = ask(any_site, task="job")
    assert diagnosis["stuck"] and diagnosis["summary"].count("seems stuck") == 1
    for text in (diagnosis["summary"], any_site.cli("tasks").stdout, problems(any_site)):
        assert "seems stuck" in text and f"qinglong cancel {run}" in text
    assert metric(any_site, "runs_stuck") == 1
    any_site.cancel(run)
    assert "stuck" not in str(any_site.read("task.diagnose", taskId="job"))
    assert metric(any_site, "runs_stuck") == 0


def test_an_overdue_success_and_undelivered_alerts(site):
    site.secret("PHONE", "https://example.invalid/hook")
    site.apply("tasks.job = {run = 'true', expect = '1h', notify = ['PHONE']}")
    execute(site, "UPDATE alert_rules SET since_ms = since_ms - ?", 2 * HOUR)
    execute(site, "INSERT INTO alerts_given_up VALUES ('default', 'PHONE', 'job', 2)")
    execute(site, "INSERT INTO receivers (project_id, name, failure) VALUES ('default', 'PHONE', 'Bad token.')")
    summary, tasks, doctor = ask(site, task="job")["summary"], site.cli("tasks").stdout, problems(site)
    assert all("success is overdue" in text and "2 alerts" in text for text in (summary, tasks, doctor))
    assert all("PHONE: Bad token." in text and "qinglong alerts test PHONE" in text for text in (summary, doctor))
    observed = str(site.read("task.diagnose", role="observer", taskId="job"))
    assert "2 alerts" in observed and "PHONE" not in observed and "Bad token" not in observed
    assert (metric(site, "tasks_success_overdue"), metric(site, "alerts_undelivered")) == (1, 2)
