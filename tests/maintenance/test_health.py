"""health, doctor, /readyz and why, when a firing is overdue."""

import json
import os
import signal
import sqlite3
from contextlib import closing

from qinglong.diagnosis.readiness import OVERDUE_MS, find_stall
from tests.projection.play import execute
from tests.support.waiting import wait_for

YEARLY = "tasks.job = {run = 'true', schedule = '@yearly'}"


def make_overdue(site):
    """No wake-up is sent, so a server that sleeps does not notice."""
    execute(site, "UPDATE tasks SET next_at_ms = ?", site.store.now() - OVERDUE_MS - 18_000)


def assert_all_say(site, cause, fix):
    doctor = json.loads(site.cli("doctor", "--json", code=1).stdout)
    (finding,) = [each for each in doctor["findings"] if each["status"] == "problem"]
    why = site.cli("why", "job").stdout
    for text in (site.cli("health", code=1).stderr, f"{finding['message']} {finding['fix']}", why):
        assert f"overdue: {cause}" in text and fix in text, text
    assert "Overdue firing" in why
    observed = site.read("task.diagnose", role="observer", taskId="job")
    assert observed["notRunning"]["reason"] == "stalled" and fix not in str(observed)


def test_a_stopped_server(site):
    site.apply(YEARLY)
    server = site.serve("--headless")
    with site.store.transaction():
        # So that it is not stopped within a transaction of its own.
        server.process.send_signal(signal.SIGSTOP)
    site.cli("health")
    make_overdue(site)
    assert_all_say(site, "the server's process has been stopped", f"kill -CONT {server.pid}")
    assert site.read("run.diagnose", runId=site.start("job"))["waiting"]["reason"] == "stalled"
    server.process.send_signal(signal.SIGCONT)
    site.switch("job", False)
    site.cli("health")


def test_a_write_lock_held_elsewhere(site):
    site.apply(YEARLY)
    server = site.serve()
    with closing(sqlite3.connect(site.folder.database, isolation_level=None)) as other:
        make_overdue(site)
        other.execute("BEGIN IMMEDIATE")
        site.folder.wake("s")
        assert_all_say(site, "another process holds the store's write lock", f"process {os.getpid()}")
        reply = server.get("/readyz")
        assert (reply.status, reply.json["code"]) == (503, "not_ready")
        assert "holds the store's write lock" in reply.json["message"]
        assert str(os.getpid()) not in reply.json["message"] and str(site.data) not in reply.json["message"]
    wait_for(lambda: server.get("/readyz").status == 200)


def test_a_lock_held_in_postgresql(cluster_site):
    site = cluster_site
    site.apply(YEARLY)
    server = site.serve()
    make_overdue(site)
    with site.store.transaction() as tx:
        ((session,),) = tx.rows("SELECT pg_backend_pid() FROM tasks FOR UPDATE")
        reply = wait_for(lambda: tx.rows("SELECT 1") and (each := server.get("/readyz")).status == 503 and each)
        assert "another session holds a lock in the database" in reply.json["message"]
        assert f"pg_terminate_backend({session})" in site.cli("health", code=1).stderr


def test_a_server_that_has_just_started_may_catch_up(stepper):
    store, long_ago = stepper.site.store, stepper.now - 10 * OVERDUE_MS
    assert find_stall(store, stepper.now - OVERDUE_MS + 1) is None
    assert find_stall(store, long_ago).message == "A firing is 10m overdue: the server is not making progress."
    execute(stepper.site, "UPDATE owners SET started_at_ms = ?", stepper.now - 1)
    assert find_stall(store, long_ago) is None
    execute(stepper.site, "DELETE FROM owners")
    assert find_stall(store, long_ago).cause == "no server is running"
