"""The work and memory of a change do not grow with the runs around it."""

import gc

from qinglong.control import tasks, workflows
from qinglong.model.workflow import Workflow
from qinglong.store.writes import runs
from tests.support.stepper import Stepper


def test_large_runs_side_by_side_are_not_loaded_again_for_each_result(site, monkeypatch):
    stepper, loads, load = Stepper(site), [], runs.load_steps
    site.apply(f'tasks.t = {{ run = "x", for_each = {[0] * 1000}, parallel = 1, overlap = "allow" }}')
    for _ in range(4):
        site.start("t")
    running = [stepper.claim() for _ in range(4)]
    monkeypatch.setattr(runs, "load_steps", lambda *args: loads.append(args) or load(*args))
    for _ in range(20):
        assert stepper.finish(running.pop(0))
        running.append(stepper.claim())
    assert loads == []


def test_cancelling_many_waiting_runs_holds_none_of_them_until_the_commit(site):
    def alive():
        gc.collect()
        return sum(type(each) is Workflow for each in gc.get_objects())

    site.apply('tasks.t.run = "x"')
    for _ in range(30):
        site.start("t")
    workflows._committed.clear()
    before = alive()
    with site.store.transaction() as tx:
        tasks.delete(tx, "default", "t")
        assert alive() <= before
    assert {run["status"] for run in site.runs()} == {"cancelled"}
