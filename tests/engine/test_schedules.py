"""Schedules under a real server and the real clock."""

import os

import pytest

from tests.support.waiting import is_running, pids_in, wait_for

EACH_SECOND = 'schedule = "* * * * * *"'
HANGS = f'[tasks.t]\n{EACH_SECOND}\nrun = "echo $$ >> pids; exec sleep 600"'


def overview(site, task_id="t"):
    return next(task for task in site.read("overview")["tasks"] if task["taskId"] == task_id)


def slots(site):
    return [row[0] for row in site.store.rows("SELECT slot_ms FROM runs ORDER BY seq")]


@pytest.mark.parametrize(
    ("overlap", "statuses", "reason"),
    [("skip", ["running"], "overlap"), ("queue", ["queued", "running"], "queue_full")],
)
def test_skip_and_queue_leave_their_reason(site, overlap, statuses, reason):
    site.serve("--headless")
    site.apply(f'{HANGS}\noverlap = "{overlap}"')
    wait_for(lambda: overview(site).get("lastNotRun"))
    assert [run["status"] for run in site.runs()] == statuses
    not_run = overview(site)["lastNotRun"]
    assert (not_run["reason"], not_run["runId"]) == (reason, site.runs()[0]["id"])


def test_replace_ends_the_old_run_first(site):
    site.serve("--headless")
    site.apply(f'{HANGS}\noverlap = "replace"')
    assert not is_running(pids_in(site.root / "pids", 2)[0])
    old, *newer = reversed(site.runs())
    assert old["status"] == "cancelled"
    assert all(old["finishedAtMs"] <= run["startedAtMs"] for run in newer if "startedAtMs" in run)


def test_each_slot_runs_once_across_restarts(site):
    site.apply(f'[tasks.t]\n{EACH_SECOND}\nrun = "true"\noverlap = "allow"')
    for _ in range(3):
        server, count = site.serve("--headless"), len(slots(site))
        wait_for(lambda count=count: len(slots(site)) > count)
        server.kill()
    fired = slots(site)
    assert fired == list(range(fired[0], fired[-1] + 1, 1000))
    assert {run["executionOrigin"] for run in site.runs()} == {"scheduled_system"}


def test_a_task_edited_while_it_runs_is_still_running_cancellable_and_scheduled(site):
    site.serve("--headless")
    site.apply(HANGS)
    pids_in(site.root / "pids")
    site.apply(f'[tasks.t]\n{EACH_SECOND}\nname = "Renamed"\nrun = "touch edited"')
    running = overview(site)["activeRun"]
    assert running["status"] == "running"
    site.cancel(running["runId"])
    assert site.wait(running["runId"])["status"] == "cancelled"
    wait_for((site.root / "edited").exists)


def test_a_deleted_tasks_waiting_runs_never_start(any_site):
    any_site.apply('[tasks.t]\nrun = "echo $$ >> pids; until [ -e go ]; do sleep 0.02; done"')
    any_site.serve("--headless")
    first, *waiting = [any_site.start("t") for _ in range(3)]
    pids_in(any_site.root / "pids")
    any_site.delete("t")
    any_site.write("go", "")
    assert [any_site.wait(run_id)["status"] for run_id in (first, *waiting)] == ["succeeded", "cancelled", "cancelled"]
    assert len(pids_in(any_site.root / "pids")) == 1


def test_a_task_whose_zone_is_gone_says_so_and_the_others_fire(site):
    site.apply(f"""
        tasks.t = {{ run = "true", {EACH_SECOND}, timezone = "Asia/Shanghai" }}
        tasks.other = {{ run = "true", {EACH_SECOND} }}
    """)
    site.write("no-tzdata/tzdata.py", "raise ImportError")
    path = f"{site.root / 'no-tzdata'}:{site.env['PYTHONPATH']}"
    server = site.serve("--headless", env={"PYTHONTZPATH": "", "PYTHONPATH": path})
    wait_for(lambda: site.runs(task_id="other"))
    assert "Asia/Shanghai" in overview(site)["scheduleError"]
    assert site.runs(task_id="t") == []
    server.stop()
    site.serve("--headless")
    wait_for(lambda: site.runs(task_id="t"))
    assert "scheduleError" not in overview(site)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_boot_fires_once_for_each_start_of_the_host_or_container(site):
    site.apply('[tasks.t]\nrun = "true"\nschedule = "@reboot"\n[tasks.probe]\nrun = "true"')
    container = ["unshare", "--pid", "--kill-child", "--mount-proc"]
    for prefix, count in (((), 1), ((), 1), (container, 2)):
        server = site.serve("--headless", prefix=prefix)
        site.execute("probe")
        assert [site.wait(run["id"])["executionOrigin"] for run in site.runs(task_id="t")] == ["boot"] * count
        server.kill()
