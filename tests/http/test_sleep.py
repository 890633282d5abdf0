"""--http-idle: the server starts again in place to give back memory, and nothing else can tell."""

import json
import os
import random
import resource
import shutil
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cronsim
import pytest

from qinglong.process.sandbox.host import this_host
from qinglong.store.reads import owners
from tests.http.wire import Wire, request
from tests.support.patching import patched
from tests.support.server import Server
from tests.support.site import ROOT
from tests.support.waiting import is_running, pids_in, wait_for

RUNS = "/api/v3/projects/default/runs"
QUICKLY = ("--http-idle", "50ms")
# How long a start took says nothing on a loaded machine. With no margin, firings also fall into the gap.
NO_MARGIN = "import time; time.process_time = lambda: 0\n"
NAMED_AT_FIRST = "import os; 'QINGLONG_HANDOVER' in os.environ or open('/proc/self/comm', 'wb', 0).write(b'qinglong')"


def sleeps(server):
    return server.log.count("HTTP sleeps")


def is_loaded(server):
    """Falcon brings asyncio, which nothing else of a Local server loads."""
    return "/falcon/" in (maps := Path(f"/proc/{server.pid}/maps").read_text()) or "_asyncio" in maps


def wake_and_sleep(server):
    before = sleeps(server)
    assert server.get("/api/v3/nothing").status == 404
    wait_for(lambda: sleeps(server) > before, lambda: f"sleep: {server.log}")


def held_in_the_gap(site):
    """While the file `hold` exists, the restarted program waits before it has done anything."""
    return patched(
        site,
        f"""
        import os, time
        if "QINGLONG_HANDOVER" in os.environ:
            open("{site.root}/in-gap", "w").close()
            while os.path.exists("{site.root}/hold"):
                time.sleep(0.01)
        """,
    )


def enter_gap(site, server):
    site.write("hold", "")
    (site.root / "in-gap").unlink(missing_ok=True)
    assert server.get("/api/v3/nothing").status == 404
    wait_for((site.root / "in-gap").exists, lambda: f"the restart: {server.log}")


def leave_gap(site):
    (site.root / "hold").unlink()


def test_it_starts_asleep_and_probes_neither_wake_it_nor_keep_it_awake(site, connect):
    server = site.serve("--http-idle", "300ms")
    assert server.get("/livez").json == {"status": "alive"}
    assert server.get("/readyz").json == {"status": "ready"}
    assert connect(server).send(request("HEAD", "/readyz")).rest().endswith(b"\r\n\r\n")
    connect(server).close()
    by_lines = connect(server).send(b"GET /livez HTTP/1.0\r\n")
    assert connect(server).get("/livez")[1]["connection"] == "close"
    assert by_lines.send(b"\r\n").reply()[0] == 200
    assert not is_loaded(server)

    kept = connect(server)
    assert kept.get(RUNS, site.token())[0] == 200
    assert is_loaded(server)
    wait_for(lambda: server.get("/readyz").status == 200 and sleeps(server))
    assert not is_loaded(server)
    assert kept.get(RUNS, site.token())[0] == 200


def test_zero_never_sleeps_and_is_the_default_beyond_edge(site):
    for flags in (("--http-idle", "0"), ("--profile", "standalone")):
        server = site.serve(*flags)
        assert is_loaded(server)
        server.stop()


def test_a_unix_socket_is_kept_and_then_removed(site, connect):
    path = site.root / "api.sock"
    server = site.serve(*QUICKLY, "--listen", f"unix:{path}")
    for count in (1, 2):
        assert connect(server).get("/api/v3/nothing")[0] == 404
        wait_for(lambda count=count: sleeps(server) == count)
    assert server.stop() == 0
    assert not path.exists()


def test_a_waiting_call_or_half_a_request_keeps_it_awake(site, connect):
    token, server = site.token(), site.serve(*QUICKLY)
    half = connect(server).send(b"GET /api/v3/nothing HTTP/1.1\r\n")
    cursor = server.get("changes", token).json["cursor"]
    assert server.get(f"changes?after={cursor}&wait=1", token).json["changed"] == []
    assert half.send(b"\r\n").reply()[0] == 404
    assert sleeps(server) == 0
    wait_for(lambda: sleeps(server))


def test_failed_authentications_are_not_forgotten_early(site):
    server = site.serve(*QUICKLY, env=patched(site, "import qinglong.admission.throttle as t; t.WINDOW_SECONDS = 1.5"))
    began = time.monotonic()
    assert server.get("runs", "wrong").status == 401
    wait_for(lambda: sleeps(server))
    assert time.monotonic() - began >= 1.5


DAEMON = """
[tasks.daemon]
keep_alive = true
secrets = ["KEY"]
run = '''
echo $$ >> pids; printf 'before %s' "${KEY%????}"; touch half
until [ -e go ]; do sleep 0.02; done
echo "${KEY#????} after"; head -c 100000 /dev/zero | tr '\\0' x; exit 7
'''
"""


def test_a_daemon_is_undisturbed_and_nobody_takes_the_server_for_dead(any_site):
    site = any_site
    site.secret("KEY", "s3cr3tly")
    site.apply(DAEMON)
    server = site.serve(*QUICKLY, env=held_in_the_gap(site))
    wait_for((site.root / "half").exists)
    (pid,), (run,), (owner,) = pids_in(site.root / "pids"), site.runs(), owners.servers(site.store)
    wake_and_sleep(server)
    enter_gap(site, server)
    site.cli("health")
    if not site.database:
        assert "already serving" in site.cli("serve", "--headless", code=1).stderr
    leave_gap(site)
    wait_for(lambda: sleeps(server) == 2)
    assert is_running(pid)
    assert [(each.id, each.started_at_ms) for each in owners.servers(site.store)] == [(owner.id, owner.started_at_ms)]
    site.write("go", "")
    assert site.wait(run["id"])["status"] == "failed"
    assert [attempt["exitCode"] for attempt in site.attempts(run["id"])] == [7]
    assert site.log(run["id"]) == "before *** after\n" + "x" * 100000
    assert "Recovering" not in server.log


def test_a_sandboxed_job_keeps_its_guard(site):
    if not (host := this_host()).scopes_signals and not host.may_switch_user:
        pytest.skip("Here a sandboxed job keeps the server awake.")
    # Only a job that shares a user has its chmod carried out by the server.
    site.apply(f"""
        [tasks.job]
        sandbox = true
        {'user = "nobody"' if host.may_switch_user else ""}
        workdir = "work"
        run = "echo $$ >> pids; until [ -e go ]; do sleep 0.02; done; chmod 700 pids && echo changed"
    """)
    site.write("work/pids", "")
    run, server = site.start("job"), site.serve(*QUICKLY)
    pids_in(site.root / "work/pids")
    wake_and_sleep(server)
    site.write("work/go", "")
    assert (site.wait(run)["status"], site.log(run)) == ("succeeded", "changed\n")


def test_what_happens_in_the_gap_is_seen_after_it(site, connect):
    site.apply("""
        [tasks.ends]
        run = "echo $$ >> pids; until [ -e go ]; do sleep 0.02; done; echo last words; exit 3"
        [tasks.cancelled]
        run = "echo $$ >> others; exec sleep 600"
        [tasks.new]
        run = "true"
    """)
    token, ends, cancelled = site.token(), site.start("ends"), site.start("cancelled")
    server = site.serve(*QUICKLY, env=held_in_the_gap(site))
    (pid,), _ = pids_in(site.root / "pids"), pids_in(site.root / "others")
    enter_gap(site, server)
    site.write("go", "")
    wait_for(lambda: not is_running(pid))
    site.cancel(cancelled)
    new, wire = site.start("new"), connect(server).send(request("GET", RUNS, token))
    leave_gap(site)
    assert wire.reply()[0] == 200
    assert [site.wait(run)["status"] for run in (ends, cancelled, new)] == ["failed", "cancelled", "succeeded"]
    assert (site.log(ends), site.attempts(ends)[0]["exitCode"]) == ("last words\n", 3)


@pytest.mark.parametrize("way", ["signal", "drain"])
def test_a_stop_that_comes_in_the_gap_is_obeyed(site, way):
    server = site.serve(*QUICKLY, env=held_in_the_gap(site))
    enter_gap(site, server)
    if way == "signal":
        server.process.send_signal(signal.SIGTERM)
    else:
        site.cli("drain", "--detach")
    leave_gap(site)
    assert server.process.wait(30) == 0
    assert server.log.endswith("Stopped.\n")
    assert os.listdir(site.folder.run) == []


def test_the_start_is_not_repeated_and_its_files_are_not_read_again(site):
    tasks = site.write("tasks.toml", '[tasks.boot]\nschedule = "@boot"\nrun = "true"')
    settings = site.write("settings.toml", 'http_idle = "50ms"')
    server = site.serve("--apply", tasks, env={"QINGLONG_SETTINGS": str(settings)})
    site.wait(wait_for(site.runs)[0]["id"])
    site.delete("boot")
    site.apply('[tasks.later]\nschedule = "@boot"\nrun = "true"')
    settings.write_text("not TOML")
    wake_and_sleep(server)
    wake_and_sleep(server)
    assert [task["taskId"] for task in site.read("task.list")["tasks"]] == ["later"]
    assert site.runs(task_id="later") == []
    assert server.log.count("ready\n") == 1


def down_for_a_restart(site):
    """While the file `down` exists, the store cannot be opened."""
    refuse = f"""
        import os
        {NO_MARGIN}
        from qinglong.model.errors import StoreError
        from qinglong.installation import Installation

        def connect(self, access, original=Installation._connect):
            if os.path.exists("{site.root}/down"):
                raise StoreError("It is down.")
            return original(self, access)

        Installation._connect = connect
    """
    return patched(site, refuse)


def test_the_password_stays_hidden_and_a_lost_database_is_waited_for(cluster_site):
    site = cluster_site
    site.apply('[tasks.job]\nrun = "echo $$ >> pids; until [ -e go ]; do sleep 0.02; done"')
    run, server = site.start("job"), site.serve(*QUICKLY, env=down_for_a_restart(site) | {"PGPASSWORD": "hunter2"})
    pids_in(site.root / "pids")
    down = site.write("down", "")
    server.get("/api/v3/nothing")
    wait_for(lambda: "It is down. Trying again." in server.log)
    assert not any(b"hunter2" in Path(f"/proc/{server.pid}/{name}").read_bytes() for name in ("environ", "cmdline"))
    down.unlink()
    site.write("go", "")
    assert site.wait(run)["status"] == "succeeded"


@pytest.mark.parametrize("way", ["lease", "signal"])
def test_jobs_do_not_outlast_a_lease_or_a_stop_while_the_database_is_away(cluster_site, way):
    site = cluster_site
    site.apply('[tasks.job]\nrun = "echo $$ >> pids; exec sleep 600"')
    run = site.start("job")
    server = site.serve(*QUICKLY, "--lease", "3s" if way == "lease" else "5m", env=down_for_a_restart(site))
    (pid,), down = pids_in(site.root / "pids"), site.write("down", "")
    server.get("/api/v3/nothing")
    wait_for(lambda: "It is down" in server.log)
    if way == "signal":
        assert server.stop() == 1
    wait_for(lambda: not is_running(pid))
    if way == "lease":
        down.unlink()
        site.wait(run)
        assert site.attempts(run)[0]["status"] == "lost"


@pytest.fixture
def installed(site):
    """A copy of the package, and the options under which a server runs from it."""
    copy = shutil.copytree(ROOT / "qinglong", site.root / "lib/qinglong")
    return copy, {"env": {"PYTHONPATH": str(copy.parent), "PYTHONSAFEPATH": "1"}}


def test_after_an_upgrade_it_does_not_wake_and_says_why(site, installed, connect):
    package, options = installed
    site.apply('[tasks.job]\nrun = "true"')
    server = site.serve(*QUICKLY, **options)
    package.rename(gone := package.with_name("gone"))
    assert connect(server).send(request("POST", RUNS, body=b"x" * 9000)).refusal() == (503, "restart_needed")
    assert (server.get("/livez").status, server.get("/readyz").status) == (200, 503)
    assert "have been replaced or removed since the server started. Restart it." in server.log
    assert site.wait(site.start("job"))["status"] == "succeeded"
    gone.rename(package)
    wake_and_sleep(server)


def test_after_an_upgrade_it_stays_awake_and_says_why(site, installed, connect):
    package, options = installed
    token, server = site.token(), site.serve(*QUICKLY, **options)
    half = connect(server).send(b"GET /api/v3/nothing HTTP/1.1\r\n")
    assert server.get("runs", token).status == 200
    (package / "service.py").write_text("raise SystemExit")
    half.send(b"\r\n")
    wait_for(lambda: "Cannot give back the HTTP stack's memory" in server.log)
    assert server.get("runs", token).status == 200
    assert server.stop() == 0


@pytest.mark.parametrize("change", ["launcher", "dependency", "working folder", "data folder"])
def test_it_stays_awake_when_a_restart_would_not_bring_it_back(site, change):
    launcher = site.write("bin/qinglong", "import sys\nfrom qinglong.cli.main import main\nsys.exit(main())")
    dependency = shutil.copytree(Path(cronsim.__file__).parent, site.root / "lib/cronsim")
    (workdir := site.root / "workdir").mkdir()
    command = ["env", "-C", workdir, sys.executable, launcher, "serve", "--listen", "127.0.0.1:0", *QUICKLY]
    env = site.env | {"PYTHONPATH": f"{dependency.parent}:{ROOT}:"}
    site.servers.append(server := Server(command, env, site.root / "server.log"))
    wake_and_sleep(server)
    {
        "launcher": lambda: launcher.write_text(""),
        "dependency": lambda: (dependency / "cronsim.py").write_text(""),
        "working folder": workdir.rmdir,
        "data folder": lambda: shutil.copytree(site.data.rename(site.root / "old") / "logs", site.data / "run"),
    }[change]()
    assert server.get("/api/v3/nothing").status == 404
    wait_for(lambda: "Cannot give back" in server.log, lambda: server.log)
    assert (server.get("/livez").status, sleeps(server)) == (200, 1)


def test_it_keeps_its_name(site):
    server = site.serve(*QUICKLY, env=patched(site, NAMED_AT_FIRST))
    wake_and_sleep(server)
    assert Path(f"/proc/{server.pid}/comm").read_text() == "qinglong\n"


def test_the_lobby_outlasts_a_shortage_of_descriptors(site, connect):
    server = site.serve()
    limit = len(os.listdir(f"/proc/{server.pid}/fd")) + 8
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (limit, limit))
    silent = [connect(server) for _ in range(16)]
    wait_for(lambda: "accept_failed" in server.log)
    for connection in silent:
        connection.close()
    assert server.get("/livez").status == 200


def test_a_restart_that_fails_changes_nothing(site):
    failing = "import os\ndef execve(*_): raise OSError(12, 'Cannot allocate memory')\nos.execve = execve"
    site.apply('[tasks.job]\nrun = "ls /proc/self/fd | wc -l"')
    token, server = site.token(), site.serve(*QUICKLY, env=patched(site, failing))
    assert server.get("runs", token).status == 200
    wait_for(lambda: "Cannot allocate memory" in server.log)
    assert site.log(site.wait(server.post("tasks/job/runs", token).json["runId"])["id"]) == "4\n"
    assert server.stop() == 0
    assert server.log.count("Cannot give back") == 1


def test_with_no_pid_for_its_threads_it_watches_its_jobs_and_waits(site):
    no_pid = f"""
        import os, threading

        def start(self, original=threading.Thread.start):
            if os.path.exists("{site.root}/full"):
                raise RuntimeError("can't start new thread")
            original(self)

        threading.Thread.start = start
    """
    site.apply('[tasks.job]\nrun = "echo $$ >> pids; until [ -e go ]; do sleep 0.02; done; seq 100000"')
    run, server = site.start("job"), site.serve(*QUICKLY, env=patched(site, no_pid))
    (pid,), full = pids_in(site.root / "pids"), site.write("full", "")
    assert server.get("/api/v3/nothing").status == 404
    wait_for(lambda: "No PID is free" in server.log)
    site.write("go", "")
    wait_for(lambda: not is_running(pid))
    full.unlink()
    assert site.wait(run)["status"] == "succeeded"
    assert site.log(run).endswith("\n100000\n")


def test_requests_and_firings_race_it(site):
    site.secret("KEY", "s3cr3tly")
    site.apply("""
        [tasks.tick]
        schedule = "* * * * * *"
        overlap = "allow"
        run = "echo $QINGLONG_RUN_ID >> ran"
        [tasks.asked]
        overlap = "allow"
        run = "echo $QINGLONG_RUN_ID >> ran"
        [tasks.daemon]
        keep_alive = true
        secrets = ["KEY"]
        run = "n=0; while [ ! -e end ]; do n=$((n + 1)); echo $n $KEY; sleep 0.01; done; echo end; exec sleep 600"
    """)
    eager = NO_MARGIN + "import qinglong.http.sleeping as s; s._OFFER_AGAIN_SECONDS = 0.01"
    token, server = site.token(), site.serve("--http-idle", "20ms", env=patched(site, eager))
    together, has_slept_enough = threading.Barrier(3, timeout=60), threading.Event()

    def client(seed):
        """All fall quiet together, and each comes back before, during or after the restart."""
        chance, kept, started = random.Random(seed), Wire(server.address), []
        while together.wait() >= 0 and not has_slept_enough.is_set():
            time.sleep(chance.uniform(0.015, 0.12))
            wire = chance.choice([kept, Wire(server.address)])
            status, _, body = wire.send(request("POST", "/api/v3/projects/default/tasks/asked/runs", token)).reply()
            assert status == 202, body
            started.append(json.loads(body)["runId"])
            if wire is not kept:
                wire.close()
            if seed == 0 and sleeps(server) >= 8:
                has_slept_enough.set()
            together.wait()
        return started

    with ThreadPoolExecutor(3) as pool:
        started = [run for runs in pool.map(client, range(3)) for run in runs]
    site.switch("tick", False)
    site.write("end", "")
    (daemon,), ticks = site.runs(task_id="daemon"), site.runs(task_id="tick")
    assert sorted(run["id"] for run in site.runs(task_id="asked")) == sorted(started)
    expected = [*started, *(run["id"] for run in ticks)]
    assert {site.wait(run)["status"] for run in expected} == {"succeeded"}
    assert sorted((site.root / "ran").read_text().split()) == sorted(expected)
    slots = [row[0] for row in site.store.rows("SELECT slot_ms FROM runs WHERE task_id = 'tick' ORDER BY 1")]
    assert slots == list(range(slots[0], slots[-1] + 1, 1000))
    *lines, _ = wait_for(lambda: (log := site.log(daemon["id"])).endswith("end\n") and log.splitlines())
    assert lines == [f"{number} ***" for number in range(1, len(lines) + 1)]
    assert len(server.log.splitlines()) == 2 + sleeps(server)
