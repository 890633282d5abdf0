import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from qinglong.control import runs
from qinglong.model.errors import StoreError
from tests.cluster.failover import fail_over
from tests.cluster.nodes import GATED
from tests.support.waiting import is_running, pids_in, wait_for

WAITING_COMMITS = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture
def standby(own_postgres):
    server = own_postgres.start_standby()
    yield server
    server.stop()


@pytest.fixture
def cluster_site(own_postgres, make_site):
    return make_site(own_postgres.new_database())


def test_a_failover_loses_nothing_that_was_accepted(own_postgres, standby, make_site):
    failover = fail_over(own_postgres, standby, make_site)
    site, node = failover.cluster.site, failover.cluster.nodes["a"]
    accepted = [each.reply for each in failover.exchanges if each.reply.status == 202]
    refused = [each for each in failover.exchanges if each.reply.status != 202]
    assert "Unexpected" not in failover.cluster.logs()
    assert failover.readiness == [503, 503, 200, 200]
    assert {each.reply.status for each in refused} == {503}

    audited = {request_id for (request_id,) in site.store.rows("SELECT request_id FROM audit")}
    assert {reply.headers["X-Request-Id"] for reply in accepted} <= audited
    # A refusal may hide a commit. Asking again with the same mutationId must still make one run.
    again = [node.post("tasks/quick/runs", failover.token, {"mutationId": each.mutation_id}) for each in refused]
    run_ids = sorted(reply.json["runId"] for reply in accepted + again)
    assert sorted(run["id"] for run in site.runs(task_id="quick")) == run_ids
    assert {site.wait(run_id)["status"] for run_id in [*run_ids, failover.long_run]} == {"succeeded"}
    assert sorted((site.root / "ran").read_text().split()) == run_ids
    assert site.log(failover.long_run) == "attempt 1\nend of 1\n"


def test_an_outage_of_ten_seconds_loses_no_running_job_and_no_result(cluster, own_postgres):
    site = cluster.site
    site.apply(f"[tasks.ends]\nrun = '{GATED}'\n[tasks.lasts]\nrun = '{GATED.replace('-e go', '-e later')}'")
    node, token = cluster.start("a", "b", lease=30), site.token()
    run_ids = [site.start("ends"), site.start("lasts")]
    pids = pids_in(site.root / "started", 2)

    # First it answers nothing, then it is gone.
    own_postgres.signal(signal.SIGSTOP)
    back_at = time.monotonic() + 10
    (site.root / "go").touch()
    assert [node.get(path, token).status for path in ("/livez", "runs")] == [200, 503]
    own_postgres.kill()
    assert node.get("/readyz").status == 503
    time.sleep(max(0, back_at - time.monotonic()))
    assert sorted(map(is_running, pids)) == [False, True]
    own_postgres.start()

    wait_for(lambda: node.get("/readyz").status == 200, cluster.logs)
    (site.root / "later").touch()
    for run_id in run_ids:
        assert (site.wait(run_id)["status"], site.log(run_id)) == ("succeeded", "attempt 1\nend of 1\n")
    assert cluster.registered() == ["a", "b"]


def test_a_node_that_cannot_renew_ends_its_jobs_and_the_outage_costs_no_node_its_place(cluster, own_postgres):
    site = cluster.site
    site.apply(f"[tasks.job]\nretries = 1\nretry_delay = '0s'\nrun = '{GATED}'")
    cluster.start("a", "b", flags=["--headless"])
    run_id = site.start("job")
    (pid,) = pids_in(site.root / "started")
    (leases_end,) = site.store.row("SELECT max(lease_until_ms) FROM owners")
    own_postgres.kill()
    wait_for(lambda: not is_running(pid), cluster.logs)
    wait_for(lambda: time.time() * 1000 > leases_end + 1000)
    (site.root / "go").touch()
    own_postgres.start()

    assert site.wait(run_id)["status"] == "succeeded"
    lost, _ = site.attempts(run_id)
    assert (lost["status"], "before the lease ran out" in lost["detail"]) == ("lost", True)
    assert "for dead" not in cluster.logs()


def test_without_its_standby_a_commit_is_unknown_and_no_more_pile_up(cluster, own_postgres, standby):
    site = cluster.site
    site.apply("[tasks.t]\noverlap = 'allow'\nrun = 'echo $QINGLONG_RUN_ID >> ran'")
    node, token = cluster.start("a"), site.token()
    standby.kill()

    assert {node.post("tasks/t/runs", token).status for _ in range(30)} == {503}
    assert node.get("/readyz").status == 503
    assert 1 <= len(own_postgres.sql(WAITING_COMMITS)) <= 3

    standby.start()
    wait_for(lambda: node.get("/readyz").status == 200, cluster.logs)
    run_id = node.post("tasks/t/runs", token).json["runId"]
    assert (site.wait(run_id)["status"], (site.root / "ran").read_text()) == ("succeeded", f"{run_id}\n")
    assert node.stop() == 0


def test_a_claim_whose_commit_was_never_answered_runs_once(cluster):
    site = cluster.site
    site.apply("[tasks.t]\nrun = 'echo $QINGLONG_ATTEMPT >> ran'")
    # A deferred trigger runs within COMMIT, and this one for longer than the node will wait.
    with site.store.transaction() as tx:
        tx.execute("""CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(4); RETURN NULL; END'""")
        tx.execute("""CREATE CONSTRAINT TRIGGER linger AFTER INSERT ON attempts INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION linger()""")
    node, run_id = cluster.start("a", flags=["--headless"], lease=12), site.start("t")
    assert site.wait(run_id)["status"] == "succeeded"
    assert "did not answer in time" in node.log
    assert ((site.root / "ran").read_text(), cluster.history(run_id)) == ("1\n", [("a", "succeeded")])


def test_a_commit_that_someone_cancels_is_not_taken_for_durable(cluster, own_postgres, standby):
    site = cluster.site
    site.apply("[tasks.t]\nrun = 'true'")
    standby.kill()
    with ThreadPoolExecutor() as threads:
        start = threads.submit(site.change, runs.start, "default", "t", {})
        ((pid,),) = wait_for(lambda: own_postgres.sql(WAITING_COMMITS))
        own_postgres.sql(f"SELECT pg_cancel_backend({pid})")
        with pytest.raises(StoreError, match="gave up waiting for its standby"):
            start.result()


def test_readyz_follows_a_database_that_turns_read_only(cluster, own_postgres):
    node = cluster.start("a", lease=30)
    for setting, status in (("on", 503), ("off", 200)):
        own_postgres.sql(f"ALTER SYSTEM SET default_transaction_read_only = {setting}")
        own_postgres.sql("SELECT pg_reload_conf()")
        wait_for(lambda expected=status: node.get("/readyz").status == expected, cluster.logs)
