"""Runs that wait, and tasks that do not run."""

from qinglong.store.writes import tasks
from tests.diagnosis.surfaces import ask
from tests.support.waiting import wait_for

HUNG = "[tasks.hung]\nrun = 'exec sleep 600'\n"
QUICK = "[tasks.quick]\nrun = 'true'\n"
YEARLY = "[tasks.yearly]\nrun = 'true'\nschedule = '@yearly'\n"


def serve(site, *flags):
    return site.serve("--grace", "0s", *flags)


def test_no_server(site):
    site.apply(YEARLY)
    diagnosis = ask(site, task="yearly")
    assert diagnosis["notRunning"]["reason"] == "no_server" and "qinglong serve" in diagnosis["summary"]
    site.start("yearly")
    diagnosis = ask(site, task="yearly")
    assert diagnosis["waiting"]["reason"] == "server" and diagnosis["summary"].count("qinglong serve") == 1


def test_slots_held_by_hung_jobs_here_and_in_another_project(any_site):
    any_site.apply(HUNG + QUICK)
    any_site.apply(HUNG.replace("hung", "private"), "other")
    server = serve(any_site, "--max-jobs", 2)
    hung, foreign = any_site.start("hung"), any_site.start("private", "other")
    any_site.wait(hung, "running")
    any_site.wait(foreign, "running", project="other")
    diagnosis = ask(any_site, server, run=any_site.start("quick"))
    assert (diagnosis["waiting"]["reason"], diagnosis["waiting"]["runIds"]) == ("slot", [hung])
    assert f"all 2 are held by task hung (run {hung}) and other projects." in diagnosis["summary"]
    assert foreign not in str(diagnosis) and "private" not in str(diagnosis)


def test_run_that_fills_the_slots_itself(site):
    site.apply("[tasks.wide]\nsteps.a.run = 'exec sleep 600'\nsteps.b.run = 'exec sleep 600'")
    server, run = serve(site, "--max-jobs", 1), site.start("wide")
    site.wait(run, "running")
    assert "the only one is held by its own steps" in ask(site, server, run=run)["summary"]


def test_firing_skipped_for_a_hung_run_and_a_start_behind_it(site):
    site.apply(HUNG + "schedule = '* * * * * *'")
    server = serve(site)
    hung = wait_for(lambda: site.read("overview")["tasks"][0].get("lastNotRun"))["runId"]
    site.wait(hung, "running")
    assert ask(site, server, task="hung")["summary"] == (
        f"The task's last firing started no run, because run {hung} was still active. "
        "The latest run is under way. Now running: main."
    )
    waiting = ask(site, server, run=site.start("hung"))["waiting"]
    assert (waiting["reason"], waiting["runIds"]) == ("turn", [hung]) and "still running" in waiting["message"]


def test_firing_missed_while_the_service_was_down(site):
    site.apply(YEARLY.replace("@yearly", "0 0 29 2 *"))
    site.change(tasks.update, "default", "yearly", next_at_ms=1_709_164_800_000, scheduled_since_ms=0)
    server = serve(site)
    wait_for(lambda: site.read("overview")["tasks"][0].get("lastNotRun"))
    diagnosis = ask(site, server, task="yearly")
    assert diagnosis["notRunning"]["reason"] == "missed" and "the service was down" in diagnosis["summary"]


def test_tasks_that_have_no_reason_to_run(site):
    site.apply(YEARLY + QUICK + YEARLY.replace("tasks.yearly", "tasks.off") + "enabled = false")
    server = serve(site)
    site.apply("[tasks.boot]\nrun = 'true'\nschedule = '@boot'")
    causes = {
        "off": ("disabled", "qinglong enable off"),
        "quick": ("no_schedule", "only when started by hand"),
        "yearly": ("not_due", "still to come"),
        "boot": ("not_due", "when its host next starts"),
    }
    for task, (reason, wording) in causes.items():
        diagnosis = ask(site, server, task=task)
        assert diagnosis["notRunning"]["reason"] == reason and wording in diagnosis["summary"]
    site.perform("project.archive", name="default")
    assert ask(site, server, task="yearly")["notRunning"]["reason"] == "project_archived"


def test_no_server_fits(site):
    site.apply(QUICK + "[tasks.render]\nrun = 'true'\nruns_on = ['gpu']")
    server = serve(site, "--no-worker")
    assert "--no-worker" in ask(site, server, run=site.start("quick"))["summary"]
    waiting = ask(site, server, run=site.start("render"))["waiting"]
    assert (waiting["reason"], waiting["labels"]) == ("node", ["gpu"]) and "the label gpu" in waiting["message"]


def test_step_between_retries_shows_its_last_failure_while_another_runs(site):
    site.apply("""
        [tasks.flaky]
        steps.fetch = { run = 'echo no route; exit 7', retries = 1, retry_delay = '1h' }
        steps.other.run = 'exec sleep 600'
    """)
    server, run = serve(site), site.start("flaky")
    wait_for(lambda: sorted(attempt["status"] for attempt in site.attempts(run)) == ["failed", "running"])
    diagnosis = ask(site, server, run=run)
    assert diagnosis["summary"] == (
        "Step fetch failed: its command reported an error. Exit code 7. The run waits to try step fetch again."
    )
    assert diagnosis["waiting"]["untilMs"] > site.store.now()
    assert (diagnosis["causes"][0]["logTail"]["text"], diagnosis["runningSteps"]) == ("no route\n", ["other"])


def test_jitter(site):
    site.apply(QUICK + "schedule = '* * * * * *'\njitter = '36500d'")
    server = serve(site)
    assert ask(site, server, run=wait_for(site.runs)[0]["id"])["waiting"]["reason"] == "jitter"


def test_run_that_is_slow_to_stop(site):
    site.apply("[tasks.deaf]\nrun = 'trap \"\" TERM; echo deaf; until [ -e go ]; do sleep 0.05; done'")
    serve(site)
    run = site.start("deaf")
    wait_for(lambda: site.attempts(run) and site.log(run))
    site.cancel(run)
    waiting = site.read("run.diagnose", runId=run)["waiting"]
    site.write("go", "")
    assert (waiting["reason"], site.wait(run)["status"]) == ("stopping", "cancelled")
