"""Damaged records end a run, with its events and its alert. Our own mistakes end nothing, and are logged."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from qinglong.control import workflow_cache, workflows
from qinglong.model.task import Task
from qinglong.model.units import HOUR
from qinglong.model.workflow import Workflow
from qinglong.store.writes import queue
from tests.support.patching import patched
from tests.support.stepper import NEW_YEAR, Stepper
from tests.support.waiting import is_running, pids_in, wait_for

FLOW = """
    [tasks.t]
    notify = ["HOOK"]
    schedule = "0 3 * * *"
    steps.first.run = "true"
    steps.second = { task = "called", needs = ["first"] }
    [tasks.called]
    run = "true"
"""
DAMAGE = [
    "UPDATE runs SET inputs = 'not json' WHERE seq = ?",
    "UPDATE runs SET inputs = '[]' WHERE seq = ?",
    """UPDATE runs SET inputs = '{"params": 3}' WHERE seq = ?""",
    "UPDATE runs SET inputs = NULL WHERE seq = ?",
    "UPDATE runs SET revision = 99 WHERE seq = ?",
    "UPDATE steps SET status = 'odd' WHERE run_seq = ? AND step_key = 'second'",
    "UPDATE steps SET step_key = 'no.such' WHERE run_seq = ? AND step_key = 'second'",
    "DELETE FROM steps WHERE run_seq = ? AND step_key = 'second'",
]


def damage(site, sql, run_id=None):
    params = site.store.rows("SELECT seq FROM runs WHERE id = ?", (run_id,))[0] if run_id else ()
    site.change(lambda tx: tx.execute(sql, params))
    workflows._committed.clear()


def alerts(site):
    return [json.loads(payload) for (payload,) in site.store.rows("SELECT payload FROM alerts ORDER BY seq")]


def test_a_damaged_run_fails_with_its_events_and_its_alert_and_frees_the_next(stepper):
    site = stepper.site
    site.apply(FLOW)
    for number, sql in enumerate(DAMAGE):
        stepper.now += 7 * HOUR
        running = site.start("t")
        claim = stepper.claim()
        waiting, sound = site.start("t"), site.start("t")
        for run_id in (running, waiting):
            damage(site, sql, run_id)
        damage(site, "UPDATE runs SET bytes = 500 WHERE seq = ?", running)
        stepper.finish(claim)
        assert site.read("overview")["tasks"][1]["failing"], sql
        ended_bytes = site.store.rows("SELECT sum(bytes) FROM runs WHERE finished_at_ms IS NOT NULL")
        assert site.store.rows("SELECT sum(run_bytes) FROM tasks") == ended_bytes
        stepper.finish_all()
        assert [site.run(each)["status"] for each in (running, waiting, sound)] == ["failed", "failed", "succeeded"]
        for run_id in (running, waiting):
            events = site.events(run_id)
            assert [event["sequence"] for event in events] == list(range(1, site.run(run_id)["eventSequence"] + 1))
            assert [event["type"] for event in events[-2:]] == ["step.failed", "run.failed"]
            assert {step["resultCode"] for step in site.steps(run_id).values()} == {"records_damaged"}
        failures = [alert for alert in alerts(site) if alert["event"] == "run_failed"]
        assert (len(failures), failures[-1]["runId"]) == (number + 1, running)
        assert "damaged" in failures[-1]["message"]
    assert site.store.rows("SELECT 1 FROM queue") == queue.open_attempts(site.store, stepper.owner.id) == []


@pytest.mark.parametrize("task_id", ["t", "called"])
def test_a_damaged_definition_skips_its_firing_with_an_alert(site, task_id):
    stepper = Stepper(site)
    site.apply(FLOW)
    damage(site, f"""UPDATE revisions SET definition = '{{"steps": 3}}' WHERE task_id = '{task_id}'""")
    stepper.fire_at(NEW_YEAR + 3 * HOUR)
    assert [(alert["event"], alert["reason"]) for alert in alerts(site)] == [("firing_missed", "cannot_start")]


def test_damaged_summaries_stop_nothing(site):
    stepper = Stepper(site)
    site.apply(FLOW)
    damage(site, """UPDATE tasks SET recent = '{', recent_skips = '[3, {"count": "x"}]' WHERE id = 't'""")
    run_id = site.start("t")
    stepper.fire_at(NEW_YEAR + 3 * HOUR)
    stepper.finish_all()
    task = site.read("overview")["tasks"][1]
    assert (site.run(run_id)["status"], [skip["runId"] for skip in task["recentSkips"]]) == ("succeeded", [run_id])


def test_the_job_of_a_damaged_run_is_ended(site):
    site.apply('tasks.t.run = "echo $$ >> pids; exec sleep 600"')
    site.serve("--headless")
    run_id = site.start("t")
    (pid,) = pids_in(site.root / "pids")
    damage(site, DAMAGE[0], run_id)
    site.cancel(run_id)
    wait_for(lambda: site.attempts(run_id)[0]["status"] == "cancelled")
    assert (site.run(run_id)["status"], is_running(pid)) == ("failed", False)


@pytest.mark.parametrize("mistake", [AttributeError, TypeError, KeyError, ValueError])
def test_our_own_mistake_is_raised_and_changes_nothing(site, monkeypatch, mistake):
    def fail(*_):
        raise mistake

    stepper = Stepper(site)
    site.apply(FLOW)
    run_id = site.start("t")
    workflows._committed.clear()
    workflows._load_task.cache_clear()
    with monkeypatch.context() as patch:
        patch.setattr(Task, "__init__", fail)
        for action in (stepper.claim, lambda: site.cancel(run_id), lambda: stepper.fire_at(NEW_YEAR + 3 * HOUR)):
            with pytest.raises(mistake):
                action()
    stepper.finish_all()
    stepper.fire_at(stepper.now)
    assert [run["status"] for run in site.runs()] == ["queued", "succeeded"]


def test_a_server_logs_its_own_mistake_with_the_place_and_runs_the_rest(site):
    site.apply('tasks.t.run = "true"\ntasks.other.run = "true"')
    broken = site.write("broken", "")
    fault = f"""
        import os
        from qinglong.model.workflow import Workflow

        def adopt(self, step, original=Workflow.adopt):
            if self.run.task_id == "t" and os.path.exists({str(broken)!r}):
                step.no_such_field
            return original(self, step)

        Workflow.adopt = adopt
    """
    run_id = site.start("t")
    server = site.serve("--headless", env=patched(site, fault))
    assert site.run(site.execute("other"))["status"] == "succeeded"
    assert site.run(run_id)["status"] == "queued"
    lines = [line for line in server.log.splitlines() if "Unexpected AttributeError" in line]
    # It is met once in a shared commit, and from then on in a commit of its own.
    assert ["in adopt, called from control/workflows.py" in line for line in lines] == [True, True]
    broken.unlink()
    assert site.wait(run_id)["status"] == "succeeded"


def test_no_thread_walks_a_cached_workflow_that_another_is_changing(site, monkeypatch):
    stepper = Stepper(site)
    site.apply('tasks.t = { run = "x", overlap = "allow" }')
    claims = [stepper.claim() for _ in range(8) if site.start("t")]
    cache, clashes, changing = workflow_cache.WorkflowCache(), [], set()
    loaded = [workflows._load(site.store, claim.place.run_seq, claim.place.run_id) for claim in claims]

    def has_running_step(workflow):
        for _ in range(50):
            clashes.extend(changing & {workflow.run.id})
        return True

    def change_often(workflow):
        for _ in range(200):
            cache.take(workflow.run.id)
            changing.add(workflow.run.id)
            sum(range(200))
            changing.remove(workflow.run.id)
            cache.put(workflow)

    monkeypatch.setattr(workflow_cache, "_MOST_STEPS", 0)
    monkeypatch.setattr(Workflow, "has_running_step", property(has_running_step))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(len(loaded)) as pool:
            list(pool.map(change_often, loaded))
    finally:
        sys.setswitchinterval(interval)
    assert clashes == []
