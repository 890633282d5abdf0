import os
import signal
from contextlib import closing

import pytest

from qinglong.model.errors import StoreError
from qinglong.store.postgres.store import PostgresStore
from qinglong.store.writes import tasks as task_writes
from tests.cluster.nodes import GATED, LEASE_SECONDS
from tests.support.waiting import is_running, pids_in, wait_for

RETRIED = f"""
    [tasks.job]
    retries = 1
    retry_delay = "0s"
    steps.first.run = '{GATED}'
    steps.second = {{ needs = ["first"], run = "true" }}
"""


def test_every_slot_starts_one_run_through_a_kill_a_freeze_and_a_rolling_restart(cluster):
    site, flags = cluster.site, ["--headless"]
    cluster.start("a", "b", "c", flags=flags)
    names = ("one", "two", "three")
    every_second = 'schedule = "* * * * * *"\noverlap = "allow"\nretries = 5\nretry_delay = "0s"\nrun = "sleep 0.7"'
    first_slots = {
        change["taskId"]: change["nextFiringAtMs"]
        for change in site.apply("".join(f"[tasks.{name}]\n{every_second}\n" for name in names))
    }

    def two_more_slots():
        enough = len(site.runs()) + 2 * len(names)
        wait_for(lambda: len(site.runs()) >= enough, cluster.logs)

    two_more_slots()
    cluster.nodes["a"].kill()
    cluster.nodes["b"].process.send_signal(signal.SIGSTOP)
    wait_for(lambda: cluster.registered() == ["c"], cluster.logs)
    cluster.nodes["b"].process.send_signal(signal.SIGCONT)
    cluster.start("a", flags=flags)
    wait_for(lambda: cluster.registered() == ["a", "b", "c"], cluster.logs)
    for name in "cba":
        assert cluster.nodes[name].stop() == 0
        cluster.start(name, flags=flags)
    two_more_slots()

    for name in names:
        site.switch(name, False)
    assert {site.wait(run["id"])["status"] for run in site.runs()} == {"succeeded"}
    for name in names:
        slots = [slot for (slot,) in site.store.rows("SELECT slot_ms FROM runs WHERE task_id = ? ORDER BY 1", (name,))]
        assert slots == list(range(first_slots[name], slots[-1] + 1, 1000))
        assert len(slots) > LEASE_SECONDS + 2


def test_a_killed_nodes_run_carries_on_elsewhere_and_its_log_stays(cluster):
    site = cluster.site
    site.apply(RETRIED + f"[tasks.once]\nrun = '{GATED}'")
    doomed = cluster.start("a", flags=["--headless"])
    retried, once = site.start("job"), site.start("once")
    pids_in(site.root / "started", 2)
    wait_for(lambda: site.log(once) == "attempt 1\n", "the log")
    cluster.start("b", flags=["--headless"])
    doomed.kill()
    (lease_until,) = site.store.row("SELECT lease_until_ms FROM owners WHERE name = 'a'")
    pids_in(site.root / "started", 3)
    (site.root / "go").touch()

    assert site.wait(retried)["status"] == "succeeded"
    assert cluster.history(retried) == [("a", "lost"), ("b", "succeeded"), ("b", "succeeded")]
    assert site.wait(once)["finishedAtMs"] >= lease_until
    assert (site.steps(once)["main"]["resultCode"], site.log(once)) == ("lost", "attempt 1\n")

    cluster.start("a", flags=["--headless"])
    wait_for(lambda: not os.listdir(site.root / "a/logs"), "the lost attempts' files to go")


def test_a_node_that_restarts_in_its_folder_ends_its_strays_without_waiting_for_the_lease(cluster):
    site = cluster.site
    site.apply(RETRIED)
    node, run_id = cluster.start("a", flags=["--headless"], lease=600), site.start("job")
    (stray,) = pids_in(site.root / "started")
    wait_for(lambda: site.log(run_id, "first"), "the log")
    node.kill()
    cluster.start("a", flags=["--headless"], lease=600)
    pids_in(site.root / "started", 2)
    assert not is_running(stray)
    assert (cluster.history(run_id), cluster.registered()) == ([("a", "lost"), ("a", "running")], ["a"])


def test_a_frozen_nodes_late_writes_are_rejected(cluster):
    site = cluster.site
    # On one machine, the other node would find the job by its two marks and end it.
    unmarked = ["prlimit", "--locks=unlimited", "env", "-u", "QINGLONG_RUN_ID", "sh", "-c", GATED]
    site.apply(RETRIED.replace(f"'{GATED}'", repr(unmarked)))
    frozen, run_id = cluster.start("a", flags=["--headless"]), site.start("job")
    (first,) = pids_in(site.root / "started")
    wait_for(lambda: site.log(run_id, "first"), "the log")
    cluster.start("b", flags=["--headless"])
    frozen.process.send_signal(signal.SIGSTOP)
    pids_in(site.root / "started", 2)
    # This is the overlap that the docs warn of.
    assert is_running(first)
    (site.root / "go").touch()
    ended, events = site.wait(run_id), site.events(run_id)
    wait_for(lambda: not is_running(first))

    frozen.process.send_signal(signal.SIGCONT)
    wait_for(lambda: cluster.registered() == ["a", "b"], cluster.logs)
    assert frozen.stop() == 0
    assert (site.run(run_id), site.events(run_id)) == (ended, events)
    assert cluster.history(run_id) == [("a", "lost"), ("b", "succeeded"), ("b", "succeeded")]
    assert site.store.logs.read(site.attempts(run_id)[0]["id"], 0, 99).content == b"attempt 1\n"
    assert "took this one for dead" in frozen.log


def test_a_transaction_left_open_blocks_nobody_for_long_and_never_commits(cluster):
    site = cluster.site
    site.apply('[tasks.t]\nrun = "true"')
    cluster.start("a", flags=["--headless"], lease=30)
    frozen = PostgresStore(site.database, "open", lease_ms=LEASE_SECONDS * 1000)
    with pytest.raises(StoreError, match="was lost"), closing(frozen), frozen.transaction() as tx:
        task_writes.update(tx, "default", "t", name="never")
        assert site.run(site.execute("t"))["status"] == "succeeded"
    assert site.read("task.get", taskId="t")["task"]["name"] == "t"
