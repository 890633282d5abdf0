"""Stopping, being killed, and starting again."""

import subprocess

import pytest

from qinglong.process.pidfile import PidFile, abandoned
from qinglong.process.table import identify
from tests.support.site import QINGLONG
from tests.support.waiting import is_running, pids_in, wait_for

WORKFLOW = """
    [tasks.t.steps]
    first = { run = "echo first >> ran" }
    last = { run = "echo last >> ran", needs = ["middle"] }
    [tasks.t.steps.middle]
    needs = ["first"]
    retries = RETRIES
    retry_delay = "1ms"
    run = '''
        echo middle >> ran; echo so far
        [ $QINGLONG_ATTEMPT = 1 ] || exit 0
        (setsid sh -c 'echo $$ >> pids; exec sleep 600' &)
        echo $$ >> pids; exec env -i sleep 600'''
"""


def start_and_reach_the_middle(site, retries, *flags):
    site.apply(WORKFLOW.replace("RETRIES", str(retries)))
    server, run_id = site.serve("--headless", *flags), site.start("t")
    pids = pids_in(site.root / "pids", 2)
    wait_for(lambda: site.log(run_id, "middle"))
    return server, run_id, pids


def test_after_a_kill_survivors_are_ended_and_the_workflow_carries_on(any_site):
    server, run_id, pids = start_and_reach_the_middle(any_site, 1)
    server.kill()
    assert all(map(is_running, pids))
    any_site.serve("--headless")
    assert any_site.wait(run_id)["status"] == "succeeded"
    assert not any(map(is_running, pids))
    assert (any_site.root / "ran").read_text().split() == ["first", "middle", "middle", "last"]
    assert [each["status"] for each in any_site.attempts(run_id)] == ["succeeded", "lost", "succeeded", "succeeded"]


def test_a_lost_attempt_with_no_retries_fails_and_keeps_its_log(site):
    server, run_id, _ = start_and_reach_the_middle(site, 0)
    server.kill()
    site.serve("--headless")
    assert site.wait(run_id)["status"] == "failed"
    assert (site.steps(run_id)["middle"]["resultCode"], site.log(run_id, "middle")) == ("lost", "so far\n")


def test_a_run_cancelled_while_no_server_is_up_ends_cancelled(site):
    server, run_id, pids = start_and_reach_the_middle(site, 1)
    server.kill()
    site.cancel(run_id)
    site.serve("--headless")
    assert site.wait(run_id)["status"] == "cancelled"
    assert not any(map(is_running, pids))


def test_a_stranger_that_reused_the_pid_is_left_alone(site):
    site.apply('[tasks.t]\nrun = "true"')
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as stranger:
        pid, started = identify(stranger.pid)
        record = f"""if True:
            from qinglong.process.pidfile import *
            pid_file = PidFile(DataFolder({str(site.data)!r}), "dead")
            pid_file.record("r main 1", Identity({pid}, {started - 1}))"""
        subprocess.run([QINGLONG[0], "-c", record], env=site.env, check=True)
        assert abandoned(site.folder) == {"dead": {"r main 1": (pid, started - 1)}}
        site.execute("t")
        assert site.servers[0].stop() == 0
        assert (abandoned(site.folder), stranger.poll()) == ({}, None)
        stranger.kill()


def test_a_live_owners_pid_file_is_not_abandoned(site):
    site.folder.create()
    pid_file = PidFile(site.folder, "alive")
    assert abandoned(site.folder) == {}
    pid_file.close()


def test_sigterm_lets_jobs_finish_and_keeps_waiting_runs(site):
    site.apply('[tasks.t]\nrun = "echo $$ >> pids; until [ -e go ]; do sleep 0.02; done"\noverlap = "allow"')
    server = site.serve("--max-jobs", 1, "--grace", "2m")
    first, second = site.start("t"), site.start("t")
    pids_in(site.root / "pids")
    server.process.terminate()
    wait_for(lambda: "Stopping" in server.log)
    site.write("go", "")
    assert server.process.wait(60) == 0
    assert [site.run(run_id)["status"] for run_id in (first, second)] == ["succeeded", "queued"]
    site.serve("--headless")
    assert site.wait(second)["status"] == "succeeded"


def test_past_the_grace_period_jobs_are_ended_and_retried_at_the_next_start(site):
    server, run_id, pids = start_and_reach_the_middle(site, 1, "--grace", "50ms")
    assert server.stop() == 0
    assert not any(map(is_running, pids))
    assert site.run(run_id)["status"] == "retry_wait"
    site.serve("--headless")
    assert site.wait(run_id)["status"] == "succeeded"


def test_a_second_server_is_refused_before_it_applies_anything(site):
    site.serve("--headless")
    refused = site.cli("serve", "--headless", "--apply", site.write("t.toml", '[tasks.t]\nrun = "true"'), code=1)
    assert "already serving" in refused.stderr
    assert site.read("task.list")["tasks"] == []


def test_serve_applies_first_and_does_not_start_on_a_bad_file(site):
    assert "tasks.t.rnu" in site.cli("serve", "--apply", site.write("t.toml", '[tasks.t]\nrnu = "true"'), code=2).stderr
    site.serve("--headless", "--apply", site.write("t.toml", '[tasks.t]\nrun = "true"'))
    assert site.run(site.execute("t"))["status"] == "succeeded"


@pytest.mark.parametrize("killed", [False, True])
def test_a_server_leaves_a_foreground_run_alone_until_its_executor_dies(site, killed):
    site.apply("""
        [tasks.t.steps]
        a = { run = "echo $PPID >> pids; until [ -e go ]; do sleep 0.02; done" }
        b = { run = "echo $PPID >> pids", needs = ["a"], when = "always" }
        [tasks.other]
        run = "true"
    """)
    with subprocess.Popen([*QINGLONG, "run", "t"], env=site.env, stderr=subprocess.DEVNULL) as foreground:
        pids_in(site.root / "pids")
        server = site.serve("--headless")
        site.execute("other")
        foreground.kill() if killed else site.write("go", "")
    run = site.wait(site.runs(task_id="t")[0]["id"])
    assert run["status"] == ("failed" if killed else "succeeded")
    assert pids_in(site.root / "pids", 2) == [foreground.pid, server.pid if killed else foreground.pid]
