"""The bundles under the limits that we promise: not root, a read-only root, no network and no temp folder."""

import os
import signal
import sqlite3
from contextlib import closing

import pytest

from qinglong.model.limits import MIB
from qinglong.store.folder import DataFolder
from tests.bench import bundle_load as load
from tests.bench.bundle_site import Installation
from tests.deploy.sandbox import Cgroups, child_of, container
from tests.http.wire import Wire
from tests.support.waiting import wait_for

# Every loop is bounded, so that a limit that failed to hold could not harm the machine.
TASKS = """
[tasks.walls]
run = '''
id -u; echo "parent $PPID"; grep CapEff /proc/self/status; grep -c : /proc/net/dev
for folder in / /tmp /var/tmp /dev/shm /usr .; do touch "$folder/x" 2>/dev/null && echo "wrote $folder"; done; true
'''

[tasks.hog]
run = ["python3", "-c", "kept = [b'x' * 2**20 for _ in range(512)]"]

[tasks.hog-in-a-shell]
run = "head -c 512M /dev/zero | tail -n 1 >/dev/null"

[tasks.forks]
run = 'for n in $(seq 300); do flock -s "DATA/gate" true & done; wait'

[tasks.slow]
run = 'touch "DATA/started"; until [ -e "DATA/may-end" ]; do sleep 0.05; done'

[tasks.fine]
run = "true"
"""


@pytest.fixture
def confine(bundle, python_bin, tmp_path, need, program):
    program("bwrap")
    need(os.geteuid() == 0, "root")
    made = []

    def confined(artifact, memory_mib, pids, **settings):
        try:
            made.append(limits := Cgroups(memory_mib * MIB, pids))
        except OSError as error:
            need(False, f"cgroups of its own ({error})")
        prefix = [*limits.prefix(), *container(bundle(artifact), python_bin, tmp_path)]
        installation = Installation(bundle(artifact), tmp_path, python_bin, prefix, **settings)
        installation.apply(TASKS.replace("DATA", str(installation.data)))
        return installation, limits

    yield confined
    for limits in made:
        limits.remove()


def stop_while_a_job_runs(installation, server):
    run_id = installation.output("run", "slow", "--detach")
    wait_for((installation.data / "started").exists, "the job to start")
    os.kill(child_of(server.pid), signal.SIGTERM)
    wait_for(lambda: "stopping" in server.log.lower(), "the server to begin stopping")
    (installation.data / "may-end").touch()
    server.expect_clean_exit()
    assert load.ended(installation, run_id) == "succeeded"
    with closing(sqlite3.connect(installation.data / "qinglong.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("PRAGMA foreign_key_check").fetchall() == []


def result_code(installation, task):
    run_id = installation.output("run", task, "--detach")
    load.ended(installation, run_id)
    (step,) = installation.json("show", run_id)["steps"]
    return step["resultCode"]


@pytest.mark.parametrize(
    ("profile", "memory_mib", "pids", "clients"), [("edge", 128, 64, 16), ("standalone", 256, 256, 128)]
)
def test_workflows_run_under_api_and_mcp_load(confine, tmp_path, profile, memory_mib, pids, clients):
    listen = f"unix:{tmp_path}/data/s"
    installation, limits = confine("edge", memory_mib, pids, profile=profile, listen=listen, grace="2m")
    token = load.furnish(installation)
    with installation.serving() as server:
        load.bear_everything(installation, server, token, workflows=2, clients=clients, requests=512)
        assert installation.output("health") == "ready"
        stop_while_a_job_runs(installation, server)
    assert (limits.oom_kills(), limits.refused_forks()) == (0, 0)


def test_http_sleeps_and_wakes_as_pid_1_with_every_pid_taken(confine, tmp_path):
    listen = f"unix:{tmp_path}/data/s"
    installation, limits = confine("edge", 128, 64, listen=listen, http_idle="50ms", grace="2m")
    installation.apply('[tasks.daemon]\nkeep_alive = true\nrun = "echo started; exec sleep 600"')
    token = installation.json("token", "create", "--role", "viewer")["token"]
    with installation.serving() as server:
        installation.command = installation.command[len(limits.prefix()) :]
        wait_for(lambda: installation.attempt("logs", "daemon").stdout == "started\n", "the daemon to start")
        (limits.pids / "pids.max").write_text((limits.pids / "pids.current").read_text())
        for count in (1, 2):
            with closing(Wire(listen)) as wire:
                assert wire.get("/api/v3/projects/default/runs", token)[0] == 200
            wait_for(lambda count=count: server.log.count("HTTP sleeps") == count, lambda: server.log)
        assert [run["status"] for run in installation.json("runs")["runs"]] == ["running"]
        (limits.pids / "pids.max").write_text("64")
        installation.output("disable", "daemon")
        stop_while_a_job_runs(installation, server)


def test_the_service_outlives_jobs_that_exhaust_memory_and_pids(confine):
    installation, limits = confine("headless", 128, 64, grace="2m")
    with installation.serving() as server:
        assert result_code(installation, "walls") is None
        assert installation.output("logs", "walls").split() == ["65534", "parent", "1", "CapEff:", "0" * 16, "1"]

        # The owner's commands are not the subject here, and a job could starve them.
        installation.command = installation.command[len(limits.prefix()) :]
        assert result_code(installation, "hog") == "out_of_memory"
        assert result_code(installation, "hog-in-a-shell") == "out_of_memory"
        assert "memory" in installation.attempt("why", "hog").stdout
        (installation.data / "gate").mkdir()
        # Its children stay for as long as we hold the lock.
        with DataFolder(installation.data / "gate").locked():
            assert result_code(installation, "forks") == "out_of_pids"
        assert limits.oom_kills() >= 2
        assert limits.refused_forks() >= 1

        wait_for(lambda: int((limits.pids / "pids.current").read_text()) < 10, "the orphans to be reaped")
        assert result_code(installation, "fine") is None
        stop_while_a_job_runs(installation, server)
