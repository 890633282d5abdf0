"""The largest replies that valid rows can make. The client of these tests fails any reply over 64 KiB."""

import json

from qinglong.model.limits import SAFE_INTEGER as MOST
from qinglong.model.states import DETAIL_LENGTH, RECENT_RUNS
from qinglong.store.audit import AuditRecord
from tests.projection.play import FAILED, add_runs, execute, independent_steps, play

LONG = [f"{number:03}".ljust(128, "x") for number in range(65)]
# JSON takes six bytes for this character.
COSTLY = "\x01"


def test_a_worst_case_run_page_holds_all_64(any_api):
    add_runs(any_api.site, [MOST] * 65, task=LONG[0], status="cancelled", prefix="r" * 126)
    sql = "UPDATE runs SET revision = ?, version = ?, event_sequence = ?, origin = 'scheduled_system'"
    execute(any_api.site, sql, MOST, MOST, MOST)
    reply = any_api.get("runs?limit=64")
    assert (len(reply.json["runs"]), reply.json["runs"][0]["createdAtMs"]) == (64, MOST)
    assert len(reply.body) > 36_000


def test_a_worst_case_step_page_holds_all_64(any_api):
    any_api.site.apply(independent_steps(LONG))
    run_id = any_api.site.start("wide")
    times = ", ".join(f"{name}_at_ms = {MOST}" for name in ("created", "ready", "started", "finished", "updated"))
    execute(
        any_api.site,
        f"""UPDATE steps SET id = step_key, parent_id = step_key, kind = 'subworkflow', required = 0,
        status = 'cancelled', version = {MOST}, attempt_count = {2**31 - 1}, result_code = '{"c" * 64}', {times}""",
    )
    reply = any_api.get(f"runs/{run_id}/steps?limit=64")
    assert len(reply.json["steps"]) == 64
    assert len(reply.body) > 48_000


def test_task_pages_end_early_and_lose_nothing(api):
    api.site.apply("".join(f'[tasks.{name}]\nrun = "true"\n' for name in LONG))
    recent = json.dumps([{"runId": LONG[0], "status": "cancelled", "finishedAtMs": MOST}] * RECENT_RUNS)
    execute(api.site, "UPDATE tasks SET name = ?, recent = ?", COSTLY * 200, recent)
    execute(api.site, "UPDATE tasks SET skip_reason = 'queue_full', skip_at_ms = ?, skip_run_id = id", MOST)
    execute(api.site, "UPDATE tasks SET schedule = ?, schedule_error = ?", "\n".join(["*" * 256] * 16), COSTLY * 2000)
    for route in ("tasks", "overview"):
        pages = api.pages(f"{route}?limit=64", {"after_task_id": "taskId"})
        assert len(pages[0]["tasks"]) < 64
        assert [task["taskId"] for page in pages for task in page["tasks"]] == LONG


def test_attempt_and_graph_pages_end_early_and_lose_nothing(api):
    keys = [key[:40] for key in LONG[:48]]
    steps = {key: {"run": "true", "needs": keys[:index]} for index, key in enumerate(keys)}
    parent = "p" * 80
    api.put("tasks/inner/definition", {"steps": steps})
    api.put("tasks/outer/definition", {"steps": {parent: {"task": "inner"}}})
    run_id = api.site.start("outer")
    play(api.site)
    execute(api.site, "UPDATE attempts SET detail = ?, node = ?", COSTLY * DETAIL_LENGTH, COSTLY * 255)
    attempts = api.pages(f"runs/{run_id}/attempts?limit=64", {"after_attempt_id": "attemptId"})
    graph = api.pages(f"runs/{run_id}/graph?limit=64", {"after_step_key": "stepKey"})
    full_keys = [f"{parent}.{key}" for key in keys]
    assert min(len(attempts), len(graph)) > 1
    assert [attempt["stepKey"] for page in attempts for attempt in page["attempts"]] == full_keys
    assert [step["stepKey"] for page in graph for step in page["steps"]] == [parent, *full_keys]


def test_audit_pages_end_early_and_lose_nothing(api):
    record = AuditRecord("default", LONG[0], LONG[0], "s" * 300, "denied", " ".join(["c" * 64] * 4), "t" * 400, MOST)
    from_set_up = len(api.site.read("audit.list")["records"])
    api.site.store.append_audit(*[record] * 70)
    pages = api.pages("audit?limit=64", {"after_sequence": "sequence"})
    assert len(pages[0]["records"]) < 64
    assert [each["sequence"] for page in pages for each in page["records"]] == list(range(from_set_up + 71, 0, -1))


def test_logs_excerpts_and_diagnoses_of_the_costliest_output_fit(api):
    api.site.apply(independent_steps(LONG[:10]))
    run_id = api.site.start("wide")
    outcome = FAILED._replace(detail="\U0001f600" * DETAIL_LENGTH)
    play(api.site, logs=dict.fromkeys(LONG, b"\xff" * 50_000), **dict.fromkeys(LONG, outcome))
    attempt = api.site.attempts(run_id)[0]["id"]
    assert api.get(f"runs/{run_id}/attempts/{attempt}/log").json["range"]["endExclusive"] == 32768
    assert api.get(f"runs/{run_id}/excerpt").json["truncated"]
    assert api.get(f"runs/{run_id}/diagnosis").json["moreCauses"]


def test_the_largest_definition_comes_back_and_a_huge_mistake_gets_a_short_error(api):
    definition = {"run": "true", "params": {"A": "é" * 30_000}}
    api.put("tasks/big/definition", definition)
    assert api.get("tasks/big/definition").json["params"] == api.get("tasks/big/params").json["params"]
    assert api.post("tasks/big/definition/check", {"definition": definition}, 200).json["valid"]
    assert "60" in api.put("tasks/big/definition", {"run": "x" * 62_000}, 400).json["message"]
    for mistake in ({"k" * 100_000: 1}, {"run": "true", "schedule": "x" * 100_000}, {"steps": {"k" * 100_000: {}}}):
        api.put("tasks/big/definition", mistake, 400)
        assert not api.post("tasks/big/definition/check", {"definition": mistake}, 200).json["valid"]
    assert not api.post("tasks/big/definition/check", {"toml": f"[{'k' * 100_000}]\n" * 2}, 200).json["valid"]
