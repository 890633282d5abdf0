"""A drain ends no job, starts none, and loses no firing."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from qinglong.model.units import MINUTE
from qinglong.store.writes import queue
from tests.support.receiver import receiving
from tests.support.site import QINGLONG
from tests.support.waiting import is_running, pids_in, wait_for

GATED = "echo $$ >> started; until [ -e go ]; do sleep 0.02; done"


def test_running_jobs_finish_and_the_rest_waits_for_the_next_server(any_site):
    site = any_site
    site.apply(f"""
        [tasks.backup]
        steps.dump.run = "{GATED}"
        steps.upload = {{ needs = ["dump"], run = "true" }}
        [tasks.daemon]
        keep_alive = true
        run = "echo $$ >> daemon; exec sleep 600"
        [tasks.quick]
        run = "true"
    """)
    server, token, backup = site.serve("--grace", "0s"), site.token(), site.start("backup")
    (daemon,) = pids_in(site.root / "daemon")
    pids_in(site.root / "started")
    command = subprocess.Popen([*QINGLONG, "drain"], env=site.env, stdout=subprocess.PIPE, text=True)
    wait_for(lambda: "waiting for 1 job to finish" in server.log, lambda: server.log)
    quick = server.post("tasks/quick/runs", token).json["runId"]
    assert server.get(f"runs/{quick}/diagnosis", token).json["waiting"]["reason"] == "draining"
    assert site.perform("node.list")["nodes"][0]["status"] == "draining"
    assert "The server is draining, so no job starts." in site.cli("doctor").stdout
    assert (command.poll(), is_running(daemon)) == (None, True)
    (site.root / "go").touch()
    assert command.communicate(timeout=60)[0] == "The server has stopped.\n"
    assert (command.returncode, server.process.wait(60), is_running(daemon)) == (0, 0, False)
    assert [step["status"] for step in site.steps(backup).values()] == ["succeeded", "ready"]
    assert site.run(quick)["status"] == "queued"

    site.serve("--headless")
    assert [site.wait(run_id)["status"] for run_id in (backup, quick)] == ["succeeded"] * 2
    pids_in(site.root / "daemon", 2)


def test_a_waiting_call_is_answered_and_the_last_jobs_alert_is_sent(site):
    with receiving() as receiver, ThreadPoolExecutor() as pool:
        site.secret("HOOK", receiver.url)
        site.apply(f'[tasks.t]\nnotify = ["HOOK"]\nrun = "{GATED}; false"')
        server, token = site.serve(), site.token()
        site.start("t")
        pids_in(site.root / "started")
        cursor = server.get("changes", token).json["cursor"]
        waiting = pool.submit(server.get, f"changes?after={cursor}&wait=50", token)
        wait_for(lambda: len(site.store.rows("SELECT 1 FROM audit WHERE operation_id = 'changes.read'")) >= 2)
        assert site.perform("node.drain")["status"] == "accepted"
        assert site.perform("node.drain")["status"] == "already_draining"
        assert waiting.result(20).status == 200
        (site.root / "go").touch()
        assert server.process.wait(60) == 0
        assert [alert["event"] for alert in receiver.received] == ["run_failed"]


def test_a_job_can_drain_its_own_server(site):
    site.apply(f"[tasks.upgrade]\nrun = {[*QINGLONG, 'drain']!r}\nenv.PYTHONPATH = {site.env['PYTHONPATH']!r}")
    assert site.cli("drain").stdout == "No server is running.\n"
    server = site.serve("--headless")
    assert "No running server is named 'nobody'" in site.cli("drain", "nobody", code=2).stderr
    run_id = site.start("upgrade")
    assert (server.process.wait(60), site.run(run_id)["status"]) == (0, "succeeded")


@pytest.mark.parametrize(
    ("overlap", "statuses", "skipped"),
    [("replace", ["running"], 3), ("skip", ["running"], 3), ("allow", ["queued", "running"], 2)],
)
def test_a_firing_in_a_drain_waits_or_leaves_its_reason(stepper, overlap, statuses, skipped):
    site = stepper.site
    site.apply(f'[tasks.t]\nrun = "x"\nschedule = "* * * * *"\noverlap = "{overlap}"')
    run_id = site.start("t")
    stepper.claim()
    site.change(queue.start_drain, stepper.owner.id)
    for _ in range(3):
        stepper.fire_at(stepper.now + MINUTE)
    assert [run["status"] for run in site.runs()] == statuses
    assert "cancelReason" not in site.read("run.diagnose", runId=run_id)
    assert site.read("overview")["tasks"][0]["lastNotRun"]["count"] == skipped
