"""A request that is sent twice does its work once, and one approval allows one retry."""

import sqlite3
from contextlib import closing

import pytest

from qinglong.model.errors import ConflictError
from qinglong.model.states import Outcome
from qinglong.store.schema import upgrade_statements
from qinglong.store.sqlite.store import TYPES
from tests.support.stepper import Stepper

FAILED = Outcome("failed", "exit_nonzero")
RELEASE = """
    [tasks.t]
    steps.ask = ASK
    steps.build = { run = "x", needs = ["ask"] }
    steps.deploy = { run = "x", needs = ["build"] }
    [tasks.gate]
    steps.check.run = "x"
    steps.sure = { approval = "Go?", needs = ["check"] }
"""


def start(site, **body):
    return site.perform("run.start", body, taskId="t")


def test_a_retry_sent_again_with_its_mutation_id_is_the_same_run(any_api):
    site, stepper = any_api.site, Stepper(any_api.site)
    site.apply('tasks.t.run = "x"')
    failed = start(site, mutationId="start")["runId"]
    stepper.finish(stepper.claim(), FAILED)
    assert "retriedBy" not in site.read("run.diagnose", runId=failed)
    again = any_api.post(f"runs/{failed}/retry", {"mutationId": "m"}).json["runId"]
    stepper.finish(stepper.claim(), FAILED)
    assert any_api.post(f"runs/{failed}/retry", {"mutationId": "m"}, 200).json == {"status": "existing", "runId": again}
    assert site.read("run.diagnose", runId=failed)["retriedBy"] == again
    for path, mutation_id in ((f"runs/{again}/retry", "m"), (f"runs/{failed}/retry", "start"), ("tasks/t/runs", "m")):
        any_api.post(path, {"mutationId": mutation_id}, 409, "mutation_id_reused")
    assert len(site.runs()) == 2


def test_a_mutation_id_with_other_parameters_is_refused_even_after_an_edit(site):
    site.apply('tasks.t = { run = "x", params = { A = "1", B = "2" } }')
    run_id = start(site, mutationId="m", params={"A": "9", "B": "2"})["runId"]
    site.apply('tasks.t = { run = "x", params = { A = "9" } }')
    for same in ({"A": "9"}, {"A": "9", "B": "2"}):
        assert start(site, mutationId="m", params=same) == {"status": "existing", "runId": run_id}
    for other in ({}, {"A": "8"}, {"A": "9", "B": "3"}, {"A": "9", "C": ""}):
        with pytest.raises(ConflictError, match=f"already started run {run_id}"):
            start(site, mutationId="m", params=other)


@pytest.mark.parametrize("approves", [True, False])
@pytest.mark.parametrize(
    ("ask", "approval"),
    [
        ('{ approval = "Go?" }', "ask"),
        ('{ approval = "Go?", for_each = ["a"] }', "ask.1"),
        ('{ task = "gate" }', "ask.sure"),
        ('{ task = "gate", for_each = ["a"] }', "ask.1.sure"),
    ],
)
def test_a_second_retry_needs_a_new_approval_and_repeats_nothing_else(site, ask, approval, approves):
    def play():
        keys = []
        while claim := stepper.claim():
            keys.append(claim.place.step_key)
            stepper.finish(claim, FAILED) if keys[-1] == "deploy" else stepper.finish(claim)
        return keys

    stepper = Stepper(site)
    site.apply(RELEASE.replace("ASK", ask))
    run_id = site.start("t")
    play()
    site.decide(run_id, approval, True)
    assert play() == ["build", "deploy"]
    site.retry(run_id)
    assert play() == ["deploy"]
    second = site.retry(run_id)
    assert (play(), site.run(second)["status"]) == ([], "waiting_approval")
    site.decide(second, approval, approves)
    assert (play(), site.run(second)["status"]) == (["deploy"] if approves else [], "failed")
    if not approves:
        third = site.retry(second)
        assert (play(), site.run(third)["status"]) == ([], "waiting_approval")


def test_an_upgraded_store_knows_which_runs_were_retried():
    with closing(sqlite3.connect(":memory:")) as db:
        for statement in upgrade_statements(0, TYPES, until=1):
            db.execute(statement)
        db.executemany(
            """INSERT INTO runs (id, retry_of, project_id, task_id, revision, origin, status, version, event_sequence,
            created_at_ms, updated_at_ms, finished_at_ms)
            VALUES (?, ?, 'p', 't', 1, 'manual', 'failed', 1, 1, 0, 0, 0)""",
            [("a", None), ("b", "a"), ("c", "a"), ("d", "b")],
        )
        for statement in upgrade_statements(1, TYPES):
            db.execute(statement)
        assert dict(db.execute("SELECT id, retried_by FROM runs")) == {"a": "c", "b": "d", "c": None, "d": None}
