"""Stalls under real servers whose times are shortened. Each ends in a run, or in an alert and a true reason."""

import json
import os
import random
import signal
import time
from contextlib import contextmanager

import pytest

from qinglong.store.reads import owners
from tests.cluster.nodes import GATED, Cluster
from tests.support.patching import hanging_executor, patched
from tests.support.receiver import receiving
from tests.support.waiting import pids_in, wait_for

LATE_MS, JUMP_MS = 300, 5000
TICKERS = [f"tick{number}" for number in range(4)]
DAEMONS = [f"daemon{number}" for number in range(4)]
EACH_SECOND = 'schedule = "* * * * * *"\nnotify = ["HOOK"]\n'
# More seeds: QINGLONG_TEST_STALL_SEEDS=20 pytest tests/engine/test_stalls.py
SEEDS = int(os.environ.get("QINGLONG_TEST_STALL_SEEDS", "1"))


def test_a_stalled_node_takes_no_work_and_loses_its_runs_to_the_others(cluster_site):
    site, cluster, hang = cluster_site, Cluster(cluster_site), cluster_site.root / "hang"
    site.apply(f"tasks.t = {{ run = '{GATED}', retries = 1, retry_delay = '1s' }}\ntasks.quick.run = 'true'")
    own = ["--node-name", "stalled", "--data", site.root / "stalled", "--keys", site.keys.path, "--lease", "2s"]
    stalled = site.serve("--headless", *own, env=patched(site, hanging_executor(hang)))
    run_id = site.start("t")
    pids_in(site.root / "started")
    cluster.start("sound", flags=["--headless"], lease=2)
    hang.touch()
    stalled.process.send_signal(signal.SIGCHLD)
    wait_for(lambda: "has made no progress" in stalled.log)
    for _ in range(5):
        assert cluster.history(site.execute("quick")) == [("sound", "succeeded")]
    pids_in(site.root / "started", 2)
    assert cluster.history(run_id) == [("stalled", "lost"), ("sound", "running")]
    hang.unlink()
    wait_for(lambda: cluster.registered() == ["sound", "stalled"])
    site.write("go", "")
    assert site.wait(run_id)["status"] == "succeeded"


class Mishaps:
    """What can happen to a server. Each lasts until a firing is late."""

    def __init__(self, site):
        self.site, self.hang, self.jumps = site, site.root / "hang", site.write("jumps", "")
        #: The spans of time, on the store's clock, in which no server was running or which the clock jumped over.
        self.gaps = []
        real_now = site.store.now
        site.store.now = lambda: real_now() + JUMP_MS * self.jumps.stat().st_size

    def serve(self):
        store_class = type(self.site.store)
        times = f"""
from {store_class.__module__} import {store_class.__name__} as Store
from qinglong.control import firing, skips
from qinglong.engine import slots
firing.LATE_MS, skips.RECENT_SKIPS, slots.LONG_JOB_SECONDS, slots._SETTLE_SECONDS = {LATE_MS}, 1000, 0.2, 0.02
Store.now = lambda self, real=Store.now: real(self) + {JUMP_MS} * os.path.getsize({str(self.jumps)!r})
"""
        env = patched(self.site, hanging_executor(self.hang) + times)
        self.server = self.site.serve("--headless", "--profile", "edge", "--wait-alert", "1s", env=env)

    def earliest_firing(self):
        return self.site.store.rows("SELECT min(next_at_ms) FROM tasks")[0][0]

    def until_late(self):
        wait_for(lambda: self.site.store.now() - self.earliest_firing() > 1000 + LATE_MS)

    def until_caught_up(self):
        now = self.site.store.now()
        wait_for(lambda: self.earliest_firing() > now, lambda: self.server.log)

    @contextmanager
    def gap(self):
        began = self.earliest_firing()
        yield
        self.until_caught_up()
        self.gaps.append((began, self.site.store.now()))

    def stop_signal(self):
        self.server.process.send_signal(signal.SIGSTOP)
        # It may have been stopped with the database in hand, so we cannot ask.
        time.sleep(2 + LATE_MS / 1000)
        self.server.process.send_signal(signal.SIGCONT)

    def write_lock(self):
        with self.site.store.transaction() as tx:
            tx.lock("SELECT 1 FROM tasks", ())
            self.until_late()

    def hung_executor(self):
        self.hang.touch()
        self.server.process.send_signal(signal.SIGCHLD)
        self.until_late()
        self.hang.unlink()

    def clock_jump(self):
        with self.gap(), self.jumps.open("a") as jumps:
            jumps.write("x")

    def crash(self):
        with self.gap():
            self.server.kill()
            # As if its lease had run out too.
            self.site.change(lambda tx: tx.execute("UPDATE owners SET lease_until_ms = 0"))
            self.until_late()
            self.serve()

    def jobs_that_never_end(self):
        for task_id in DAEMONS:
            self.site.switch(task_id, True)

    def unanswered_approval(self):
        self.site.switch("asks", True)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_stalls_under_load(any_site, seed):
    site, rng = any_site, random.Random(f"{seed} {any_site.store.clustered}")
    tasks = {task_id: f'{EACH_SECOND}run = "true"\noverlap = "{rng.choice(["skip", "allow"])}"' for task_id in TICKERS}
    tasks |= dict.fromkeys(DAEMONS, f'{EACH_SECOND}run = "exec sleep 600"\nenabled = false')
    tasks["asks"] = f'{EACH_SECOND}steps.ask.approval = "Go?"\nenabled = false'
    tasks["load"] = f'run = "sleep 0.05"\noverlap = "allow"\nparallel = 50\nfor_each = {list(range(300))}'
    with receiving() as receiver:
        site.secret("HOOK", receiver.url)
        mishaps = Mishaps(site)
        mishaps.serve()
        site.apply("\n".join(f"[tasks.{task_id}]\n{text}" for task_id, text in tasks.items()))
        loads = [site.start("load") for _ in range(5)]
        timed = [mishaps.stop_signal, mishaps.write_lock, mishaps.hung_executor, mishaps.clock_jump, mishaps.crash]
        chosen = [*rng.sample(timed, 2), mishaps.jobs_that_never_end, mishaps.unanswered_approval]
        rng.shuffle(chosen)
        for mishap in chosen:
            mishap()
            mishaps.until_caught_up()

        def alerted(event):
            return {alert["taskId"] for alert in receiver.received if alert["event"] == event}

        # While those hold their slots and the load goes on, the others still run.
        wait_for(
            lambda: alerted("run_stuck") >= {"asks", *DAEMONS}, lambda: f"{receiver.received} {mishaps.server.log}"
        )
        for run_id in [site.start(task_id) for task_id in TICKERS]:
            assert site.wait(run_id)["status"] == "succeeded"
        for run_id in loads:
            site.cancel(run_id)
        for task_id in TICKERS:
            if check_every_slot(site, task_id, mishaps.gaps):
                wait_for(lambda task_id=task_id: task_id in alerted("firing_missed"), lambda: receiver.received)
    assert owners.servers(site.store)
    assert not [server.log for server in site.servers if "Unexpected" in server.log]


def check_every_slot(site, task_id, gaps):
    """Each has exactly one run or one true reason. Returns whether any was missed."""
    with site.store.transaction() as tx:
        tx.lock("SELECT 1 FROM tasks WHERE id = ?", (task_id,))
        since, until, skips = tx.row(
            "SELECT scheduled_since_ms, next_at_ms, recent_skips FROM tasks WHERE id = ?", (task_id,)
        )
        runs = tx.rows("SELECT slot_ms FROM runs WHERE task_id = ? AND slot_ms IS NOT NULL", (task_id,))
    slots, skips = [slot for (slot,) in runs], json.loads(skips)
    for skip in skips:
        skipped = range(skip["firstAtMs"], skip["atMs"] + 1, 1000)
        slots += skipped
        assert skip["count"] == len(skipped)
        if skip["reason"] == "missed":
            assert any(began <= skipped[-1] and skipped[0] <= ended for began, ended in gaps), (skip, gaps)
        elif skip["reason"] == "overlap":
            run = site.run(skip["runId"])
            assert run.get("finishedAtMs", until) >= skipped[-1]
        else:
            assert skip["reason"] == "late"
            # The run that stood in for them, unless an earlier one was in its way.
            following = skipped[-1] + 1000
            assert (following,) in map(tuple, runs) or any(each["firstAtMs"] == following for each in skips)
    assert sorted(slots) == list(range(since // 1000 * 1000 + 1000, until, 1000))
    return any(skip["reason"] == "missed" for skip in skips)
