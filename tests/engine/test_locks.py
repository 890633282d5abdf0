"""Locks between real jobs."""

from tests.support.waiting import is_running, pids_in

HOLDER = """[tasks.holder]
lock = "db"
run = 'echo $$ > holder; until [ -e go ]; do sleep 0.02; done'
"""
# It fails if the holder's process is still there.
WAITER = """[tasks.waiter]
lock = "db"
run = '! grep -qs "^State:.[^Z]" /proc/$(cat holder)/status'
"""


def test_waiting_takes_no_slot_and_none_of_the_timeout(any_site):
    site = any_site
    site.apply(HOLDER + WAITER + 'timeout = "1s"\n[tasks.other]\nrun = "sleep 1.1"')
    site.serve("--headless", "--max-jobs", 2)
    site.start("holder")
    pids_in(site.root / "holder")
    waiter = site.start("waiter")
    assert site.wait(site.start("other"))["status"] == "succeeded"
    assert site.run(waiter)["status"] == "queued"
    assert "held by task holder" in site.cli("why", "waiter", code=None).stdout.replace("\n", " ")
    (site.root / "go").touch()
    assert site.wait(waiter)["status"] == "succeeded"


def test_after_a_crash_the_lock_is_passed_on_once_the_holders_processes_are_gone(site):
    site.apply(HOLDER.replace("echo", 'trap "sleep 0.5; exit" TERM; echo') + WAITER)
    server, holder = site.serve("--headless"), site.start("holder")
    (pid,) = pids_in(site.root / "holder")
    waiter = site.start("waiter")
    server.kill()
    assert is_running(pid)
    site.serve("--headless")
    assert (site.wait(waiter)["status"], site.steps(holder)["main"]["resultCode"]) == ("succeeded", "lost")


def test_a_foreground_run_does_not_wait_behind_a_run_that_needs_a_server(site):
    site.apply(HOLDER + '[tasks.now]\nlock = "db"\nrun = "true"')
    queued = site.start("holder")
    site.cli("run", "now")
    assert site.run(queued)["status"] == "queued"
