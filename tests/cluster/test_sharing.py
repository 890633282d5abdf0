"""Several live nodes, one store."""

import base64
import os
from concurrent.futures import ThreadPoolExecutor

from tests.cluster.nodes import GATED
from tests.support.waiting import is_running, pids_in, wait_for


def test_nodes_may_start_together_on_an_empty_database(cluster_site):
    servers = [cluster_site.serve("--headless", "--node-name", name, wait=False) for name in "cab"]
    for server in servers:
        wait_for(lambda each=server: " ready\n" in each.log or each.process.poll() is not None)
    nodes = cluster_site.cli_json("nodes")["nodes"]
    assert [node["name"] for node in nodes] == ["a", "b", "c"], [server.log for server in servers]
    assert [node["keyIds"] for node in nodes] == [[cluster_site.keys.active_id()]] * 3


def test_labels_divide_the_work_and_any_node_shows_it(cluster):
    site = cluster.site
    site.apply(f"""
        [tasks.train]
        runs_on = ["gpu", "big"]
        run = '{GATED}'
    """)
    front, token = cluster.start("front", flags=["--no-worker", "--label", "gpu,big"], lease=30), site.token()
    cluster.start("small", flags=["--headless", "--label", "gpu"], lease=30)
    run_id = front.post("tasks/train/runs", token).json["runId"]
    assert "none that runs jobs has all of the labels" in site.cli("why", run_id, code=None).stdout

    cluster.start("large", flags=["--headless", "--label", "big", "--label", "gpu"], lease=30)
    (pid,) = pids_in(site.root / "started")
    listed = {node["name"]: node for node in site.cli_json("nodes")["nodes"]}
    assert {name: (node["status"], node["jobs"], node["maxJobs"]) for name, node in listed.items()} == {
        "front": ("no_worker", 0, 0),
        "large": ("working", 1, 16),
        "small": ("working", 0, 16),
    }
    assert (listed["front"]["listen"], listed["large"]["labels"]) == (front.address, ["big", "gpu"])
    assert site.cli("nodes").stdout.splitlines()[2].split()[:5] == ["large", "working", "1/16", "big", "gpu"]

    path = f"runs/{run_id}/attempts/{site.attempts(run_id)[0]['id']}/log"
    wait_for(lambda: base64.b64decode(front.get(path, token).json["content"]) == b"attempt 1\n", "the live log")
    assert front.post(f"runs/{run_id}/cancellation", token).status == 202
    assert (site.wait(run_id)["status"], is_running(pid)) == ("cancelled", False)
    assert cluster.nodes["large"].stop() == 0
    assert base64.b64decode(front.get(path, token).json["content"]).startswith(b"attempt 1\n")
    assert (os.listdir(site.root / "large/logs"), cluster.registered()) == ([], ["front", "small"])


def test_overlap_holds_across_nodes(cluster):
    site = cluster.site
    site.apply("""
        [tasks.alone]
        schedule = "* * * * * *"
        overlap = "queue"
        run = "mkdir held && sleep 0.02 && rmdir held"

        [tasks.skips]
        schedule = "* * * * * *"
        run = "until [ -e go ]; do sleep 0.1; done"
    """)
    cluster.start("a", "b", "c", lease=30)
    token, nodes = site.token(), list(cluster.nodes.values())
    with ThreadPoolExecutor(6) as threads:
        started = list(threads.map(lambda node: node.post("tasks/alone/runs", token).json["runId"], nodes * 10))
        same = list(threads.map(lambda node: node.post("tasks/alone/runs", token, {"mutationId": "m"}), nodes * 2))
    assert sorted(reply.status for reply in same) == [200] * 5 + [202]
    assert len({reply.json["runId"] for reply in same}) == 1
    assert {site.wait(run_id)["status"] for run_id in started} == {"succeeded"}
    assert site.runs(status="failed") == []
    wait_for(lambda: site.store.rows("SELECT 1 FROM tasks WHERE id = 'skips' AND skip_count >= 2"), "two skips")
    assert len(site.runs(task_id="skips")) == 1


def test_each_step_runs_once_and_a_run_stays_on_its_node(cluster):
    site = cluster.site
    site.apply("""
        [tasks.diamond]
        overlap = "allow"
        steps.fan = { for_each = ["1", "2", "3"], run = "echo $QINGLONG_RUN_ID $QINGLONG_STEP >> ran" }
        steps.join = { needs = ["fan"], run = "echo $QINGLONG_RUN_ID $QINGLONG_STEP >> ran" }
    """)
    cluster.start("a", "b", "c", flags=["--headless", "--max-jobs", "2"], lease=30)
    run_ids = [site.start("diamond") for _ in range(40)]
    assert {site.wait(run_id)["status"] for run_id in run_ids} == {"succeeded"}
    expected = [f"{run_id} {key}" for run_id in run_ids for key in ("fan.1", "fan.2", "fan.3", "join")]
    assert sorted((site.root / "ran").read_text().splitlines()) == sorted(expected)
    homes = [{node for node, _ in cluster.history(run_id)} for run_id in run_ids]
    assert {len(nodes) for nodes in homes} == {1}
    assert len(set.union(*homes)) > 1


def test_a_node_that_lacks_a_key_in_use_refuses_to_start(cluster_site):
    cluster_site.secret("TOKEN", "value")
    elsewhere = cluster_site.root / "elsewhere"
    refusal = cluster_site.cli("serve", "--headless", "--data", elsewhere, code=1).stderr
    assert f"key {cluster_site.keys.active_id()}, which {elsewhere}/keys.json lacks" in refusal
    assert (cluster_site.cli_json("nodes"), (elsewhere / "keys.json").exists()) == ({"nodes": []}, False)


def test_a_rotation_waits_for_every_node_and_needs_no_restart(cluster):
    site = cluster.site
    site.secret("WORD", "sesame")
    site.apply('[tasks.t]\nsecrets = ["WORD"]\nrun = \'test "$WORD" = sesame\'')
    mounted, old_token = site.write("mounted.json", (site.data / "keys.json").read_text()), site.token()
    node = cluster.start("a", flags=["--keys", mounted])
    assert site.cli_json("keys", "rotate")["status"] == "pending"
    assert site.run(site.execute("t"))["status"] == "succeeded"
    assert "these live nodes lack: a" in site.cli("token", "create", "--role", "viewer", code=1).stderr

    site.write("next.json", (site.data / "keys.json").read_text()).replace(mounted)
    wait_for(lambda: len(site.cli_json("nodes")["nodes"][0]["keyIds"]) == 2, "the node to see the key")
    assert site.cli_json("keys", "reseal")["resealed"] == 1
    assert site.run(site.execute("t"))["status"] == "succeeded"
    assert [node.get("runs", token).status for token in (old_token, site.token())] == [200, 200]
