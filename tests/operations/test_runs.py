from concurrent.futures import ThreadPoolExecutor

from qinglong.control import runs
from tests.projection.play import FAILED, independent_steps, play

JOB = '[tasks.job]\nrun = "true"\nparams = { TARGET = "/mnt" }'


def test_a_start_is_repeatable_by_its_mutation_id(any_api):
    any_api.site.apply(JOB)
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: any_api.post("tasks/job/runs", {"mutationId": "m1"}, None), range(6)))
    answers = sorted((reply.status_int, reply.json["status"]) for reply in replies)
    assert answers == [(200, "existing")] * 5 + [(202, "accepted")]
    assert {reply.json["runId"] for reply in replies} == {run["id"] for run in any_api.site.runs()}
    any_api.post("tasks/job/runs")
    assert len(any_api.site.runs()) == 2


def test_a_start_checks_the_revision_and_the_parameters(any_api):
    any_api.site.apply(JOB)
    assert any_api.get("tasks/job/params").json == {"revision": 1, "params": {"TARGET": "/mnt"}}
    any_api.post("tasks/job/runs", {"expectedRevision": 2}, 409, "revision_mismatch")
    any_api.post("tasks/none/runs", None, 404, "task_not_found")
    assert "TARGET" in any_api.post("tasks/job/runs", {"params": {"target": "x"}}, 400).json["message"]
    for body in ({"params": {"TARGET": 1}}, {"params": {"TARGET": "a\0b"}}, {"param": {}}, {"expectedRevision": True}):
        any_api.post("tasks/job/runs", body, 400, "invalid_request_body")
    assert any_api.site.runs() == []
    for revision in (1, "1"):
        any_api.post("tasks/job/runs", {"expectedRevision": revision, "params": {"TARGET": "/别的"}})


def test_too_many_waiting_runs_are_refused_with_a_time_to_come_back(api, monkeypatch):
    monkeypatch.setattr(runs, "WAITING_RUNS", 1)
    api.site.apply(JOB)
    api.post("tasks/job/runs")
    assert api.post("tasks/job/runs", None, 429, "too_many_waiting").headers["Retry-After"]


def test_cancellation_answers_by_the_state_of_the_run(any_api):
    site = any_api.site
    site.apply(JOB)
    running, queued = site.start("job"), site.start("job")
    play(site, main=None)
    for run_id, again in ((queued, "already_terminal"), (running, "already_requested")):
        assert any_api.post(f"runs/{run_id}/cancellation").json == {"status": "accepted", "runId": run_id}
        assert any_api.post(f"runs/{run_id}/cancellation", {}, 200).json["status"] == again
    assert [site.run(run_id)["status"] for run_id in (queued, running)] == ["cancelled", "running"]


def test_a_retry_repeats_only_what_did_not_succeed(any_api):
    site = any_api.site
    site.apply(independent_steps("ab"))
    first = site.start("wide")
    any_api.post(f"runs/{first}/retry", None, 409, "run_active")
    play(site, b=FAILED)
    second = any_api.post(f"runs/{first}/retry").json["runId"]
    play(site)
    assert ([each["stepKey"] for each in site.attempts(second)], site.run(second)["status"]) == (["b"], "succeeded")
    assert site.steps(second)["a"]["finishedAtMs"] == site.run(second)["createdAtMs"]
    any_api.post(f"runs/{second}/retry", None, 409, "nothing_to_retry")


def test_decisions(any_api):
    site = any_api.site
    site.apply('[tasks.flow.steps]\nyes = { approval = "?" }\nno = { approval = "?" }\nplain = { run = "true" }')
    run_id = site.start("flow")
    play(site)

    def decide(step, decision, status, code=None):
        return any_api.post(f"runs/{run_id}/steps/{step}/decision", {"decision": decision}, status, code).json

    decide("yes", "maybe", 400)
    decide("none", "approve", 404, "step_not_found")
    decide("plain", "approve", 409, "step_not_waiting")
    decide("yes", "approve", 202)
    assert decide("yes", "approve", 200)["status"] == "already_decided"
    decide("yes", "reject", 409)
    decide("no", "reject", 202)
    assert (site.run(run_id)["status"], site.steps(run_id)["no"]["resultCode"]) == ("failed", "rejected")
