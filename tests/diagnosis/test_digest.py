import json

import pytest

from qinglong.control import alerts, attempts, skips
from qinglong.model.states import SkipReason
from qinglong.model.units import DAY, HOUR, MINUTE, SECOND
from tests.projection.play import execute, play
from tests.support.troubles import FAILED, OK, TIMED_OUT, History, plant

MORNING = 1_799_020_800_000


def listed(digest, name):
    return [item["taskId"] for item in digest[name]]


@pytest.fixture
def history(site):
    site.apply("tasks.job.run = 'true'")
    return History(site)


def test_failures_are_grouped_by_cause_within_the_window_and_outlive_their_runs(any_api):
    site = any_api.site
    history = History(site)
    site.apply("[tasks.job]\nfor_each = ['a', 'b', 'c']\nrun = 'true'")
    history.run("job", FAILED)
    history.now += 2 * DAY
    history.run("job", TIMED_OUT)
    history.run("job", FAILED)
    last = history.run("job", OK, FAILED, FAILED, log=b"50%\r\x1b[31mno route\x1b[0m\n\n")
    (item,) = any_api.get("digest").json["failing"]
    assert (item["runId"], item["runs"], item["failuresInRow"]) == (last, 3, 4)
    assert [(each["stepKey"], each["resultCode"], each["runs"], each.get("steps")) for each in item["causes"]] == [
        ("main.2", "exit_nonzero", 2, 2),
        ("main.1", "timeout", 1, None),
    ]
    assert (item["causes"][0]["detail"], item["causes"][0]["lastLine"]) == ("Exit code 3.", "no route")
    assert any_api.get("digest?since=3d").json["failing"][0]["runs"] == 4

    seen_by_observer = any_api.get("digest", token=site.token("observer")).text
    assert "exit_nonzero" in seen_by_observer and "no route" not in seen_by_observer and "Exit" not in seen_by_observer
    other = any_api.get("/api/v3/projects/other/digest", token=site.token("viewer", "other")).json
    assert (other["taskCount"], other["failing"]) == (0, [])

    for table in ("events", "steps", "attempts", "runs"):
        execute(site, f"DELETE FROM {table}")
    assert [each["runs"] for each in any_api.get("digest").json["failing"][0]["causes"]] == [2, 1]


def test_steps_that_are_named_by_numbers_are_causes_of_their_own(site, history):
    site.apply("[tasks.job.steps]\n1.run = 'x'\n2.run = 'x'")
    history.run("job", FAILED, FAILED)
    (item,) = site.read("digest")["failing"]
    assert [(each["stepKey"], each.get("steps")) for each in item["causes"]] == [("1", None), ("2", None)]


def test_a_task_that_failed_before_the_window_is_listed_until_it_succeeds_or_is_deleted(site, history):
    site.apply("tasks.other.run = 'true'")
    for task_id in ("job", "job", "other"):
        history.run(task_id, FAILED)
    history.now += 2 * DAY
    site.cancel(site.start("job"))
    digest = site.read("digest")
    assert (listed(digest, "failing"), listed(digest, "stillFailing")) == ([], ["job", "other"])
    history.run("job")
    site.delete("other")
    assert site.read("digest")["stillFailing"] == []
    assert "other" not in json.dumps(site.read("digest", since="9d"))


def test_a_count_that_passes_what_is_kept_says_so(site, history):
    for _ in range(66):
        history.run("job", FAILED)
    (item,) = site.read("digest")["failing"]
    assert (item["runs"], item["orMore"], item["failuresInRow"]) == (64, True, 66)


def test_one_outage_is_not_flaky_and_flakiness_passes(site, history):
    def is_flaky():
        return "flaky" in site.read("overview")["tasks"][0]

    for outcome in (OK, FAILED, FAILED, OK):
        history.run("job", outcome)
    assert not is_flaky()
    history.run("job", FAILED)
    history.run("job")
    assert (
        "succeeded. The task is flaky: lately its result flipped 4 times."
        in site.read("task.diagnose", taskId="job")["summary"]
    )
    for _ in range(6):
        history.run("job")
    assert is_flaky()
    history.run("job")
    assert not is_flaky()


@pytest.mark.parametrize(
    ("usual", "takes", "is_slow"), [(2000, 6000, True), (2000, 5999, False), (100, 2100, True), (100, 2099, False)]
)
def test_slow_is_three_times_the_usual_and_two_seconds_more(site, history, usual, takes, is_slow):
    for each in (usual, 50 * usual, usual, takes):
        history.run("job", takes=each)
    assert listed(site.read("digest"), "slow") == ["job"] * is_slow
    assert ("The task is slow" in site.read("task.diagnose", taskId="job")["summary"]) == is_slow
    history.run("job", takes=usual)
    # It is well again, and was still slow in the night.
    assert "slow" not in site.read("overview")["tasks"][0]
    assert listed(site.read("digest"), "slow") == ["job"] * is_slow


def test_a_wait_for_approval_is_listed_and_does_not_make_a_run_slow(site, history):
    site.apply("[tasks.job.steps]\na.run = 'true'\nask = { needs = ['a'], approval = 'Go?' }")
    for wait in (SECOND, SECOND, SECOND, HOUR):
        run_id = site.start("job")
        history.finish_all()
        assert [item["runId"] for item in site.read("digest")["awaitingApproval"]] == [run_id]
        history.now += wait
        site.decide(run_id, "ask", True)
    assert site.read("digest")["slow"] == []


def test_who_rejected_is_shown_only_to_readers_of_the_audit(any_api):
    site = any_api.site
    site.apply("[tasks.job]\ndescription = 'Ship it'\nsteps.ask.approval = 'Go?'")
    run_id = site.start("job")
    any_api.post(f"runs/{run_id}/steps/ask/decision", {"decision": "reject"}, token=site.token(name="phone"))
    diagnosis = any_api.get("tasks/job/diagnosis").json
    assert (diagnosis["causes"][0]["rejectedBy"], diagnosis["description"]) == ("token:phone", "Ship it")
    assert "It was rejected by token:phone." in diagnosis["summary"]
    assert "phone" not in any_api.get("tasks/job/diagnosis", token=site.token("operator")).text
    assert "Ship it" not in any_api.get("tasks/job/diagnosis", token=site.token("observer")).text


def test_a_task_with_several_stuck_runs_counts_once_by_its_oldest(any_site):
    site, history = any_site, History(any_site)
    site.apply('tasks.many = { run = "true", overlap = "allow" }\ntasks.one.run = "true"')
    run_ids = []
    for task_id in ("many", "many", "many", "one"):
        run_ids.append(site.start(task_id))
        history.claim()
        history.now += MINUTE
    execute(site, "UPDATE runs SET stuck_at_ms = ?", history.now)
    digest = site.read("digest", limit=2)
    assert ([each["runId"] for each in digest["stuck"]], digest["omitted"]) == ([run_ids[0], run_ids[3]], {})


def test_stuck_overdue_skipped_and_upcoming(any_site):
    site, history = any_site, History(any_site)
    site.apply(
        """
        tasks.hung.run = "true"
        tasks.silent = { run = "true", expect = "1h" }
        tasks.daily = { run = "true", schedule = "0 4 * * *" }
        tasks.later = { run = "true", schedule = "0 9 * * *" }
        """
    )
    run_id = site.start("hung")
    history.claim()
    history.now += 3 * HOUR + 30 * MINUTE
    execute(site, "UPDATE runs SET stuck_at_ms = ?", history.now)
    for _ in range(2):
        site.change(skips.record, "default", "daily", SkipReason.OVERLAP, history.now, run_id)
    digest = site.read("digest")
    assert [listed(digest, name) for name in ("stuck", "overdue", "skipped", "upcoming")] == [
        ["hung"], ["silent"], ["daily"], ["daily"]
    ]  # fmt: skip
    assert (digest["skipped"][0]["count"], digest["upcoming"][0]["atMs"]) == (2, history.now + 30 * MINUTE)
    digest = site.read("digest", ahead="1d", limit=1)
    assert (listed(digest, "upcoming"), digest["omitted"]) == (["daily"], {"upcoming": 1})
    history.now += HOUR
    assert "overdue" in site.read("digest")["stalled"]
    execute(site, "UPDATE tasks SET schedule_error = 'no zone' WHERE id = 'daily'")
    digest = site.read("digest")
    assert (digest["unschedulable"], digest["upcoming"]) == (1, [])


def test_the_largest_digest_fits_and_counts_what_it_leaves_out(api):
    ids = [f"{number:02}".ljust(128, "x") for number in range(66)]
    api.site.apply("".join(f"[tasks.{each}]\nrun = 'true'\nschedule = '* * * * *'\n" for each in ids))
    for each in ids:
        api.site.start(each)
    play(api.site, logs={"main": "\U0001f600".encode() * 400}, main=FAILED._replace(detail="\U0001f600" * 400))
    execute(api.site, "UPDATE tasks SET name = ?", "\x01" * 200)
    digest = api.get("digest?limit=64").json
    for name in ("failing", "upcoming"):
        assert 0 < len(digest[name]) == 66 - digest["omitted"][name] < 64


def test_a_bad_time_is_refused(api):
    for query in ("since=yesterday", "since=2099-01-01", "ahead=03:00", "limit=65"):
        api.get(f"digest?{query}", 400, "invalid_digest_query")
    assert api.get("digest?since=1970-01-02T08%3A00%2B08%3A00").json["sinceMs"] == DAY


def test_metrics_give_each_task_and_the_troubled_first_when_not_all_fit(api):
    def samples():
        lines = api.get("/metrics").text.replace('project="default",', "").splitlines()
        return dict(line.removeprefix("qinglong_").rsplit(" ", 1) for line in lines if not line.startswith("#"))

    plant(api.site, MORNING)
    found = samples()
    states = {"backup": "failing", "ping": "flaky", "index": "slow", "off": "disabled", "mended": "ok"}
    assert all(found[f'task_state{{task="{task_id}",state="{state}"}}'] == "1" for task_id, state in states.items())
    assert found['task_last_duration_seconds{task="index"}'] == "9.0"
    succeeded_at = api.site.runs(task_id="backup", status="succeeded")[0]["finishedAtMs"]
    assert found['task_last_success_timestamp_seconds{task="backup"}'] == str(succeeded_at // 1000)
    assert found['tasks_omitted{project="default"}'] == "0"

    api.site.apply("".join(f"tasks.{f'a{number}':x<128}.run = 'true'\n" for number in range(400)))
    found = samples()
    shown = sum(name.startswith("task_state") for name in found)
    assert 200 < shown == 450 - int(found['tasks_omitted{project="default"}']) < 450
    assert 'task_state{task="report",state="failing"}' in found


@pytest.mark.parametrize("error", ["Error: Cannot find module 'axios'", "TypeError [ERR_X]: x is not a function"])
def test_the_line_of_a_node_crash_is_its_error(any_api, error):
    any_api.site.apply("tasks.job.run = 'true'")
    stack = "    at Module._load (node:internal/modules/cjs/loader:1038:27)\n" * 60
    log = f"Error: an earlier one\n  throw err;\n  ^\n\n{error}\n{stack}\nNode.js v20.20.2\n"
    History(any_api.site).run("job", FAILED, log=log.encode())
    assert any_api.get("digest").json["failing"][0]["causes"][0]["lastLine"] == error


def test_what_a_clock_far_ahead_dated_does_not_stay_in_every_digest(any_site):
    site = any_site
    site.apply("tasks.job.run = 'true'\ntasks.mended.run = 'true'")
    history = History(site)
    history.now += 3650 * DAY
    history.run("job", FAILED)
    history.run("mended", FAILED)
    site.change(skips.record, "default", "job", SkipReason.MISSED, history.now)
    history.now -= 3650 * DAY
    history.run("mended")
    digest = site.perform("digest")
    assert [listed(digest, name) for name in ("failing", "stillFailing", "skipped")] == [[], ["job"], []]
    assert digest["omitted"] == {}

    history.run("job", TIMED_OUT)
    site.change(skips.record, "default", "job", SkipReason.OVERLAP, history.now)
    digest = site.perform("digest")
    assert (digest["failing"][0]["runs"], digest["skipped"][0]["count"]) == (1, 1)


def test_a_job_that_runs_while_the_clock_is_set_forward_is_not_slow(site, history):
    for _ in range(4):
        history.run("job")
    run_id = site.start("job")
    claim = history.claim()
    history.now += 10 * DAY
    result = attempts.Result(claim.place, claim.number, OK, claimed_at=claim.claimed_at)
    site.change(attempts.finish, site.keys, result, 0)
    assert site.perform("digest")["slow"] == []
    for timed in (site.run(run_id), site.steps(run_id)["main"]):
        assert 0 <= timed["finishedAtMs"] - timed["startedAtMs"] < MINUTE
    history.run("job", takes=HOUR)
    assert listed(site.perform("digest"), "slow") == ["job"]


def test_why_says_that_a_running_task_is_failing(site, history):
    history.run("job", FAILED)
    assert "still failing" not in site.cli("why", "job").stdout
    site.start("job")
    history.claim()
    assert "still failing" in site.cli("why", "job").stdout


def test_why_an_overdue_heartbeat_points_to_rejected_calls(site):
    history = History(site)
    site.apply("tasks.beat = {webhook = 'BEAT', expect = '1h'}")
    history.run("beat")
    assert "rejected" not in site.perform("task.diagnose", taskId="beat")["summary"]
    history.now += 2 * HOUR
    site.change(alerts.success_overdue, "default", "beat")
    assert "shows calls that were rejected" in site.perform("task.diagnose", taskId="beat")["summary"]


def test_it_says_that_no_server_is_running_before_any_firing_is_overdue(any_site):
    any_site.apply('[tasks.a]\nrun = "true"\nschedule = "@yearly"')
    assert "qinglong serve" in any_site.read("digest")["noServer"]
    any_site.serve("--headless")
    assert "noServer" not in any_site.read("digest")
