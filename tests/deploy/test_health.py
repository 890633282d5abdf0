from tests.support.waiting import wait_for


def test_health_passes_only_while_a_server_serves(install):
    local = install("headless")
    assert local.attempt("health").returncode == 1
    assert not local.data.exists()
    with local.serving() as server:
        audit = local.json("audit")
        assert local.json("health") == {"status": "ready"}
        assert local.json("audit") == audit
        server.kill()
        done = local.attempt("health")
        assert (done.returncode, "No server is serving" in done.stderr) == (1, True)


def test_a_foreground_run_is_not_a_server(install):
    local = install("headless")
    local.apply('[tasks.slow]\nrun = "touch started; sleep 600"')
    with local.start("run", "slow") as run:
        wait_for((local.folder / "started").exists, "the job to start")
        status = local.attempt("health").returncode
        run.terminate()
    assert status == 1


def test_in_a_cluster_health_is_about_this_node(install, postgres):
    node = install("cluster", database=postgres.new_database(), node_name="a", headless=True)
    with node.serving() as server:
        assert node.output("health") == "ready"
        done = node.attempt("health", "--node-name", "b")
        assert (done.returncode, "No node named b" in done.stderr) == (1, True)
        server.stop_cleanly()
    assert node.attempt("health").returncode == 1
