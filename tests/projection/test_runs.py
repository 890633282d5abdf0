import random

from tests.projection.play import FAILED, add_runs, execute, play

CURSOR = {"after_created_at_ms": "createdAtMs", "after_run_id": "runId"}
FIELDS = (
    "id taskId taskRevision status version eventSequence priority executionOrigin executionOwner createdAtMs queuedAtMs"
)
JOB = '[tasks.job]\nrun = "echo hidden-command"'


def ids(*pages):
    return [run["id"] for page in pages for run in page["runs"]]


def test_empty_default_and_largest_pages(any_api):
    assert any_api.get("runs").json == {"runs": [], "hasMore": False}
    newest_first = add_runs(any_api.site, range(65))[::-1]
    default, largest = any_api.get("runs").json, any_api.get("runs?limit=64").json
    assert (ids(default), default["hasMore"]) == (newest_first[:32], True)
    assert default["next"] == {"createdAtMs": 33, "runId": "r33"}
    assert ids(largest) == newest_first[:64]
    exactly_full = any_api.get("runs?limit=1&after_created_at_ms=1&after_run_id=r1").json
    assert (ids(exactly_full), exactly_full["hasMore"], "next" in exactly_full) == (["r0"], False, False)
    assert any_api.get("runs?after_created_at_ms=0&after_run_id=r0").json == {"runs": [], "hasMore": False}


def test_ties_in_time_are_ordered_by_the_bytes_of_the_id(any_api):
    made = [
        run
        for prefix in ("a", "B", "a-", "a.", "a_", "a:", "a0", "9")
        for run in add_runs(any_api.site, [7], prefix=prefix)
    ]
    assert ids(*any_api.pages("runs?limit=3", CURSOR)) == sorted(made, reverse=True)


def test_runs_present_at_the_first_page_appear_once_while_more_are_inserted(any_api):
    chance = random.Random(2)
    present = add_runs(any_api.site, [chance.randrange(5, 15) for _ in range(60)])
    pages = [any_api.get("runs?limit=7").json]
    while pages[-1]["hasMore"]:
        add_runs(any_api.site, [chance.randrange(20) for _ in range(3)], prefix=f"{chance.choice('az')}{len(pages)}-")
        last = pages[-1]["next"]
        pages.append(
            any_api.get(f"runs?limit=7&after_created_at_ms={last['createdAtMs']}&after_run_id={last['runId']}").json
        )
    seen = ids(*pages)
    assert len(seen) == len(set(seen)) > len(present)
    assert set(present) <= set(seen)


def test_a_run_has_exactly_its_fields_at_each_stage(any_api):
    site = any_api.site
    site.apply(JOB + '\noverlap = "allow"')
    ended = site.start("job")
    play(site, main=FAILED)
    running = site.start("job")
    play(site, main=None)
    queued = site.start("job")
    listed = {run["id"]: run for run in any_api.get("runs").json["runs"]}
    assert list(listed[queued]) == FIELDS.split()
    assert list(listed[running]) == [*FIELDS.split(), "startedAtMs"]
    assert list(listed[ended]) == [*FIELDS.split(), "startedAtMs", "finishedAtMs"]
    assert [listed[run]["status"] for run in (queued, running, ended)] == ["queued", "running", "failed"]
    assert listed[ended]["taskRevision"] == "1"
    for run_id, run in listed.items():
        assert any_api.get(f"runs/{run_id}").json == {"run": {"projectId": "default", **run}}


def test_history_filters_by_task_and_status_and_keeps_to_its_project(any_api):
    site = any_api.site
    site.apply(JOB)
    failed = add_runs(site, range(5), status="failed", prefix="f")[::-1]
    others = add_runs(site, range(5), task="other", status="failed", prefix="o")[::-1]
    succeeded = add_runs(site, [9])
    add_runs(site, range(5), project="elsewhere", status="failed", prefix="e")
    queued = [site.start("job") for _ in range(3)]

    def history(query):
        return ids(*any_api.pages(f"history?limit=2&{query}", CURSOR))

    assert history("task_id=other") == others
    assert history("task_id=job&status=failed") == failed
    assert sorted(history("status=failed")) == sorted(failed + others)
    assert history("status=succeeded") == succeeded
    assert sorted(history("status=queued")) == sorted(queued)
    assert history("task_id=job&status=timed_out") == []
    any_api.get("history?task_id=nothing", 404, "task_not_found")
    any_api.get("logs/search?text=a&task_id=nothing", 404, "task_not_found")


def test_events_page_without_gaps_and_echo_the_cursor_at_the_end(any_api):
    site = any_api.site
    site.apply('[tasks.job]\nrun = "true"\nfor_each = [' + '"x",' * 20 + "]")
    run_id = site.start("job")
    play(site)
    path, total = f"runs/{run_id}/events", site.run(run_id)["eventSequence"]
    first = any_api.get(path).json
    assert list(first) == ["events", "hasMore", "nextAfterSequence"]
    assert list(first["events"][0]) == ["sequence", "type", "actorType", "createdAtMs"]
    assert (len(first["events"]), first["hasMore"], first["nextAfterSequence"]) == (32, True, 32)
    assert len(any_api.get(f"{path}?limit=64").json["events"]) == 64
    events, page = first["events"], first
    while page["hasMore"]:
        page = any_api.get(f"{path}?after_sequence={page['nextAfterSequence']}").json
        events += page["events"]
    assert [event["sequence"] for event in events] == list(range(1, total + 1))
    assert (events[0]["type"], events[-1]["type"]) == ("run.created", "run.succeeded")
    # Events share rows in the store, and a page may begin and end anywhere in one.
    for cursor in range(20):
        page = any_api.get(f"{path}?after_sequence={cursor}&limit=3").json
        assert page == {"events": events[cursor : cursor + 3], "hasMore": True, "nextAfterSequence": cursor + 3}
    for cursor in (total, 2**53 - 1):
        past = any_api.get(f"{path}?after_sequence={cursor}").json
        assert past == {"events": [], "hasMore": False, "nextAfterSequence": cursor}


def test_commands_outputs_and_error_text_never_pass_the_four_routes(api):
    api.site.apply(JOB + '\nparams = { A = "hidden-default" }')
    run_id = api.site.start("job", A="hidden-param")
    play(api.site, logs={"main": b"hidden-log"}, main=FAILED._replace(detail="hidden-detail"))
    assert "hidden-detail" in api.get(f"runs/{run_id}/attempts").text
    for path in ("runs", f"runs/{run_id}", f"runs/{run_id}/events", f"runs/{run_id}/steps", "tasks", "overview"):
        assert "hidden" not in api.get(path).text


def test_history_shows_the_really_latest_first_after_the_clock_jumped_ahead_and_back(any_api):
    site = any_api.site
    before = add_runs(site, [10, 11], prefix="a")
    ahead = add_runs(site, [9000, 9001], status="failed", prefix="b")
    after = add_runs(site, [12, 13], status="cancelled", prefix="c")
    for query in ("", "&task_id=job"):
        assert ids(*any_api.pages(f"history?limit=1{query}", CURSOR)) == [*before, *ahead, *after][::-1]
    assert ids(any_api.get("runs").json) == [*before, *after, *ahead][::-1]
    assert ids(site.cli_json("runs")) == [*before, *ahead, *after][::-1]


def test_a_history_cursor_outlives_its_run(any_api):
    made = add_runs(any_api.site, range(5))
    execute(any_api.site, "DELETE FROM runs WHERE id IN (?, ?)", made[3], made[0])
    assert ids(any_api.get(f"history?after_created_at_ms=3&after_run_id={made[3]}").json) == [made[2], made[1]]
    assert ids(any_api.get(f"history?after_created_at_ms=0&after_run_id={made[0]}").json) == []
