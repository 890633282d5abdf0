"""Locks, daemons and drains across nodes."""

from tests.cluster.nodes import GATED
from tests.support.waiting import is_running, pids_in, wait_for

HEADLESS = ["--headless", "--grace", "0s"]


def test_a_lock_and_a_daemon_are_one_across_nodes_and_a_drain_hands_them_on(cluster):
    site = cluster.site
    site.apply(f"""
        [tasks.daemon]
        keep_alive = true
        run = "echo $$ >> daemon; exec sleep 600"
        [tasks.flow]
        lock = "db"
        steps.first.run = '{GATED}'
        steps.second = {{ needs = ["first"], run = "mkdir inside && rmdir inside" }}
        [tasks.quick]
        lock = "db"
        overlap = "allow"
        run = "mkdir inside && sleep 0.02 && echo $QINGLONG_RUN_ID >> order && rmdir inside"
    """)
    old, flow = cluster.start("a", flags=HEADLESS), site.start("flow")
    pids_in(site.root / "started"), pids_in(site.root / "daemon")
    cluster.start("b", "c", flags=HEADLESS)
    quick = [site.start("quick") for _ in range(10)]
    site.cli("drain", "a", "--detach")
    assert not (site.root / "order").exists()
    (site.root / "go").touch()
    assert old.process.wait(60) == 0
    assert {site.wait(run_id)["status"] for run_id in (flow, *quick)} == {"succeeded"}
    assert [node == "a" for node, _ in cluster.history(flow)] == [True, False]
    assert (site.root / "order").read_text().split() == quick
    assert list(map(is_running, pids_in(site.root / "daemon", 2))) == [False, True]
    assert [run["status"] for run in site.runs(task_id="daemon")] == ["running", "cancelled"]


def test_a_restarted_node_ends_its_old_holder_before_another_node_gets_the_lock(cluster):
    site = cluster.site
    site.apply("""
        [tasks.holder]
        lock = "db"
        runs_on = ["a"]
        run = 'exec > /dev/null 2>&1; trap "sleep 1.5; touch gone; exit" TERM; echo $$ > pid; sleep 600 & wait'
        [tasks.waiter]
        lock = "db"
        run = "test -e gone"
    """)
    doomed = cluster.start("a", flags=[*HEADLESS, "--label", "a"], lease=30)
    cluster.start("b", flags=HEADLESS, lease=3)
    site.start("holder")
    pids_in(site.root / "pid")
    waiter = site.start("waiter")
    doomed.kill()
    cluster.start("a", flags=HEADLESS)
    assert site.wait(waiter)["status"] == "succeeded"
    # On a machine of its own, the other node could not have ended those processes.
    assert "Recovering" not in cluster.nodes["b"].log
    wait_for(lambda: cluster.registered() == ["a", "b"], cluster.logs)
