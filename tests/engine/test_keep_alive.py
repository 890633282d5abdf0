"""Daemons under a real server."""

import os
import signal

from tests.support.waiting import is_running, pids_in, wait_for

DAEMON = '[tasks.daemon]\nkeep_alive = true\nrun = "echo $$ >> pids; exec sleep 600"\n'


def test_it_takes_no_slot_comes_back_and_stops_when_disabled(any_site):
    site, pids = any_site, any_site.root / "pids"
    site.apply('[tasks.gated]\nrun = "echo $$ >> gated; until [ -e go ]; do sleep 0.02; done"')
    site.serve("--headless", "--max-jobs", 1)
    gated = site.start("gated")
    pids_in(site.root / "gated")
    site.apply(DAEMON)
    os.kill(pids_in(pids)[0], signal.SIGKILL)
    second = pids_in(pids, 2)[1]
    (site.root / "go").touch()
    site.wait(gated)
    assert site.wait(site.start("gated"))["status"] == "succeeded"
    assert is_running(second)
    site.switch("daemon", False)
    wait_for(lambda: [run["status"] for run in site.runs(task_id="daemon")] == ["cancelled", "failed"])
    assert not is_running(second)


def test_there_is_one_copy_after_a_stop_and_after_a_crash(site):
    pids = site.root / "pids"
    site.apply(DAEMON)
    server = site.serve("--headless", "--grace", "0s")
    pids_in(pids)
    assert server.stop() == 0
    assert site.read("task.diagnose", taskId="daemon")["cancelReason"] == "server_stopped"
    server = site.serve("--headless")
    pids_in(pids, 2)
    server.kill()
    site.serve("--headless")
    assert list(map(is_running, pids_in(pids, 3))) == [False, False, True]


def test_its_log_is_bounded_and_shows_the_latest_output_while_it_runs(site):
    site.apply('[tasks.daemon]\nkeep_alive = true\nrun = "seq 300000; echo latest; exec sleep 600"')
    site.serve("--headless", "--log-cap", "64KiB")
    run_id = wait_for(lambda: site.runs(status="running"))[0]["id"]
    wait_for(lambda: site.log(run_id).endswith("300000\nlatest\n"))
    assert sum(entry.stat().st_size for entry in os.scandir(site.folder.logs)) <= 65 * 1024


def test_a_program_that_goes_into_the_background_does_not_pile_up(site):
    site.apply('[tasks.daemon]\nkeep_alive = true\nrun = "setsid sleep 600 & echo $! >> pids"')
    site.serve("--headless")
    assert not is_running(pids_in(site.root / "pids", 2)[0])
