"""What a job is given, and how its processes end."""

import glob
import json
import os
import resource
import signal
import subprocess
import sys

import pytest

from qinglong.model.errors import InputError
from qinglong.process.ending import Ending
from qinglong.process.sandbox.host import this_host
from qinglong.process.table import identify, kernel_boot
from tests.support.site import QINGLONG
from tests.support.waiting import is_running, pids_in, wait_for

PRINT_ENV = json.dumps([sys.executable, "-Ic", "import json; print(json.dumps(open('/proc/self/environ').read()))"])
# A plain child, one in its own group, one in its own session, one orphaned there too, and those with no environment.
TREE = """
    sleep 600 & echo $! >> pids
    timeout 600 sh -c 'echo $$ >> pids; exec sleep 600' &
    setsid sh -c 'echo $$ >> pids; exec sleep 600' &
    (setsid sh -c 'echo $$ >> pids; exec sleep 600' &)
    (env -i /bin/sh -c 'echo $$ >> pids; exec sleep 600' &)
    (setsid env -i /bin/sh -c 'echo $$ >> pids; exec sleep 600' &)
    echo $$ >> pids
    wait
"""
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def environment_of(site, run_id):
    return dict(entry.split("=", 1) for entry in json.loads(site.log(run_id)).split("\0") if entry)


def test_a_job_gets_nothing_else_of_the_servers(site):
    site.apply(f'[tasks.t]\nrun = {PRINT_ENV}\ntimezone = "Asia/Shanghai"')
    site.serve("--headless", env={"PRIVATE": "1"})
    environment = environment_of(site, run_id := site.execute("t"))
    own = {"QINGLONG_RUN_ID": run_id, "QINGLONG_STEP": "main", "QINGLONG_ATTEMPT": "1", "TZ": "Asia/Shanghai"}
    files = ["QINGLONG_OUTPUT", "QINGLONG_SECRETS", "QINGLONG_NOTIFY"]
    store = ["QINGLONG_DATA", "QINGLONG_SETTINGS"]
    assert set(environment) == {
        "PATH",
        "HOME",
        "USER",
        "LOGNAME",
        "SHELL",
        "LANG",
        "PYTHONUNBUFFERED",
        *store,
        *files,
        *own,
    }
    assert own.items() <= environment.items()


def test_a_job_gets_the_variables_that_pass_env_names(site):
    site.apply('[tasks.t]\nrun = "echo $PASSED ${OTHER-unset} ${ABSENT-unset}"')
    site.serve("--headless", "--pass-env", "PASSED", "--pass-env", "ABSENT", env={"PASSED": "1", "OTHER": "2"})
    assert site.log(site.execute("t")) == "1 unset unset\n"


def test_a_job_starts_in_a_clean_state_whatever_started_the_service(site):
    soil = """if True:
        import os, signal, sys
        for name in ("HUP", "INT", "QUIT", "TERM", "CHLD", "USR1", "TTOU"):
            signal.signal(getattr(signal, f"SIG{name}"), signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD, signal.SIGUSR2, signal.SIGTERM])
        os.umask(0o777 & ~0o700)
        os.dup2(0, 20)
        os.execv(sys.argv[1], sys.argv[1:])
    """
    site.apply("""
        [tasks.t.steps]
        signals.run = ["grep", "-E", "Sig(Blk|Ign)|Umask", "/proc/self/status"]
        descriptors.run = ["ls", "/proc/self/fd"]
        boxed.run = ["grep", "-E", "Sig(Blk|Ign)|Umask", "/proc/self/status"]
        boxed.sandbox = true
        boxed.workdir = "@project"
    """)
    server = site.serve("--headless", prefix=[sys.executable, "-c", soil])
    run_id = site.execute("t")
    umask, blocked, ignored = (int(value, 16) for value in site.log(run_id, "signals").split()[1::2])
    # The C library keeps signals 32 and 33 for itself, and lets no program change them. Under make they arrive ignored.
    assert (umask, blocked, ignored & ~(0b11 << 31)) == (0x22, 0, 0)
    assert site.log(run_id, "boxed") == site.log(run_id, "signals")
    assert site.log(run_id, "descriptors").split() == ["0", "1", "2", "3"]
    server.process.send_signal(signal.SIGHUP)
    assert site.run(site.execute("t"))["status"] == "succeeded"
    assert (len(site.servers), server.stop()) == (1, 0)


def test_python_output_appears_as_it_is_printed(site):
    site.write("x.py", "import time; print('first'); time.sleep(600)")
    site.apply(f'[tasks.t]\nrun = "{sys.executable} x.py"')
    site.serve("--headless")
    run_id = site.start("t")
    wait_for(lambda: site.attempts(run_id) and site.log(run_id) == "first\n")


def test_a_job_that_runs_qinglong_finds_the_services_store(any_site):
    site = any_site
    site.write("more.toml", '[tasks.added]\nrun = "true"')
    command = f"env > variables; {' '.join(QINGLONG)} apply more.toml"
    site.apply(f'[tasks.t]\nrun = "{command}"\nenv.PYTHONPATH = "{site.env["PYTHONPATH"]}"')
    url = {"QINGLONG_DATABASE": site.database.replace("@", ":a-password@")} if site.database else {}
    site.serve("--headless", env={"HOME": str(site.root / "home"), **url})
    run_id = site.execute("t")
    assert [task["taskId"] for task in site.read("task.list")["tasks"]] == ["added", "t"], site.log(run_id)
    assert "a-password" not in (site.root / "variables").read_text()
    assert not (site.root / "home").exists()


def test_values_arrive_byte_for_byte(any_site):
    value = 'it\'s "q" `id` ${x} $(id); echo 杭州\\n\nline two\r\n'
    any_site.secret("S", value)
    any_site.apply(f"""
        [tasks.t]
        run = 'printf %s "$E|$P|$S|$QINGLONG_ITEM|$OTHER" > seen'
        env = {{ E = {json.dumps(value)}, OTHER = "intact" }}
        params = {{ P = "" }}
        secrets = ["S"]
        for_each = [{json.dumps(value)}]
    """)
    any_site.serve("--headless", env={"LC_ALL": "C", "PYTHONUTF8": "0"})
    any_site.execute("t", P=value)
    assert (any_site.root / "seen").read_bytes().decode() == "|".join([value] * 4 + ["intact"])


def test_a_value_past_linuxs_limit_is_refused_and_one_at_it_works(site):
    site.apply('[tasks.t]\nrun = "echo ${#P}"\nparams = { P = "" }')
    with pytest.raises(InputError, match=r"P takes 200,003 bytes.*128 KiB"):
        site.start("t", P="x" * 200_000)
    with pytest.raises(InputError, match=r"BIG takes"):
        site.secret("BIG", "x" * 200_000)
    assert site.log(site.execute("t", P="x" * 131_069)) == "131069\n"
    assert len(site.runs()) == 1


@pytest.mark.parametrize("how", ["cancelled", "timed_out"])
def test_every_descendant_has_ended_before_the_status_changes(site, how):
    site.apply(f"[tasks.t]\nrun = '''{TREE}'''\n" + ('timeout = "4s"' if how == "timed_out" else ""))
    site.serve("--headless")
    run_id = site.start("t")
    pids = pids_in(site.root / "pids", 7)
    if how == "cancelled":
        assert site.cancel(run_id) == "accepted"
    assert site.wait(run_id)["status"] == how
    assert [pid for pid in pids if is_running(pid)] == []
    assert site.cancel(run_id) == "already_terminal"


def test_sigterm_comes_first_and_sigkill_after(site):
    site.apply("""
        [tasks.t.steps]
        polite = { run = "trap 'sleep 0.3 && echo tidied; exit' TERM; echo $$ >> pids; sleep 600 & wait" }
        deaf = { run = "trap '' TERM; echo $$ >> pids; sleep 600", retries = 3 }
        tidy = { run = "true", needs = ["deaf"], when = "always" }
    """)
    site.serve("--headless")
    run_id = site.start("t")
    pids_in(site.root / "pids", 2)
    site.cancel(run_id)
    assert site.cancel(run_id) == "already_requested"
    site.wait(run_id)
    assert site.log(run_id, "polite") == "tidied\n"
    assert [each["signal"] for each in site.attempts(run_id) if each["stepKey"] == "deaf"] == [signal.SIGKILL]
    assert {step["status"] for step in site.steps(run_id).values()} == {"cancelled"}


@pytest.mark.parametrize("executor", ["server", "foreground"])
def test_a_background_process_lives_on_and_holds_nothing_up(site, executor):
    daemon = "until [ -e go ]; do sleep 0.02; done; seq 100000 >&2 && touch wrote"
    site.apply(f'[tasks.t]\nrun = "({daemon}) & echo started"')
    if executor == "server":
        assert site.log(site.execute("t")) == "started\n"
    else:
        assert "started" in site.cli("run", "t").stdout
    site.write("go", "")
    wait_for((site.root / "wrote").exists)


@pytest.mark.parametrize("keys", ["", 'sandbox = true\nworkdir = "@project"'], ids=["plain", "sandboxed"])
def test_output_that_is_still_in_a_filter_when_the_command_exits_is_kept(site, keys):
    if keys and this_host().obstacle:
        pytest.skip("needs a sandbox")
    # As after `exec > >(tee FILE)`, but this filter is always the slower one.
    script = "exec > >(while kill -0 $$ 2>&-; do :; done; cat); echo last words"
    site.apply(f'[tasks.t]\nrun = ["bash", "-c", "{script}"]\n{keys}')
    assert site.log(site.execute("t")) == "last words\n"


@pytest.mark.parametrize("size", [65_536, 65_537, 1_000_000])
def test_all_output_is_kept(any_site, size):
    any_site.apply(f'[tasks.t]\nrun = "seq 1000000 | head -c {size}"')
    assert any_site.log(any_site.execute("t")) == "".join(f"{n}\n" for n in range(1, 200_000))[:size]


def test_a_line_without_end_keeps_its_start_and_its_end(any_site):
    any_site.apply('[tasks.t]\nrun = "printf START; head -c 50000000 /dev/zero; printf END"')
    any_site.serve("--headless", "--log-cap", "64KiB")
    log = any_site.log(run_id := any_site.execute("t"))
    assert (log[:5], log[-3:], len(log)) == ("START", "END", 65_536)
    reply = any_site.read("run.log.read", runId=run_id, attemptId=any_site.attempts(run_id)[0]["id"])
    assert reply["truncation"] == {"truncated": True, "omittedBytes": 50_000_008 - 65_536, "omittedAtOffset": 32_768}


def test_the_kernel_prefers_to_kill_jobs(site):
    site.apply('[tasks.t]\nrun = "cat /proc/self/oom_score_adj"')
    score = int(site.log(site.execute("t")))
    with open(f"/proc/{site.servers[0].pid}/oom_score_adj") as own:
        assert score > int(own.read())


def test_peak_memory_is_given_only_when_it_is_the_jobs_own(site):
    large = json.dumps([sys.executable, "-c", "b'x' * (100 << 20)"])
    site.apply(f'[tasks.t.steps]\nlarge.run = {large}\nsmall.run = "true"')
    peaks = {each["stepKey"]: each.get("peakMemoryBytes") for each in site.attempts(site.execute("t"))}
    assert peaks["small"] is None
    assert 100 << 20 < peaks["large"] < 130 << 20


@pytest.mark.parametrize("sandbox", ["", "sandbox = true\nworkdir = '@project'"])
def test_a_folder_in_the_place_of_a_return_file_fails_the_step_and_is_removed(site, sandbox):
    if sandbox and this_host().obstacle:
        pytest.skip("needs a host that can confine jobs")
    site.apply(f"""
        [tasks.t]
        {sandbox}
        run = 'mkdir -p $QINGLONG_OUTPUT/report && cd $QINGLONG_OUTPUT/report && touch $(seq 200)'
    """)
    run_id = site.execute("t")
    assert site.steps(run_id)["main"]["resultCode"] == "invalid_output"
    wait_for(lambda: not list((site.data / "run").glob(f"{run_id}*")))


@needs_root
def test_a_step_runs_as_its_user_and_cannot_read_the_store(site):
    site.apply(f"""
        [tasks.t]
        workdir = "/"
        steps.a = {{ user = "nobody", run = 'echo U=$(id -un):$USER > $QINGLONG_OUTPUT && ! ls {site.data}' }}
        steps.d = {{ user = "nobody", run = 'echo hello > /dev/stderr' }}
        steps.e = {{ user = "nobody", run = 'sed -i s/a/b/ $QINGLONG_OUTPUT' }}
        steps.f = {{ user = "{"9" * 5000}", run = "true" }}
        steps.b = {{ run = 'echo $U', needs = ["a"] }}
        steps.c = {{ user = "no-such-user", run = "true" }}
    """)
    run_id = site.execute("t")
    assert site.log(run_id, "b") == "nobody:nobody\n"
    codes = [site.steps(run_id)[key]["resultCode"] for key in "acdef"]
    assert codes == [None, "user_unavailable", None, "invalid_output", "user_unavailable"]


@needs_root
def test_a_secret_that_another_user_wrote_before_a_crash_is_stored_and_its_files_go(site):
    site.secret("S", "old")
    site.apply("""
        [tasks.renew]
        workdir = "/"
        user = "nobody"
        writes = ["S"]
        run = 'echo S=renewed >> $QINGLONG_SECRETS; echo ${QINGLONG_SECRETS%.*}; exec sleep 600'
        [tasks.check]
        secrets = ["S"]
        run = 'test $S = renewed'
    """)
    server = site.serve("--headless")
    run_id = site.start("renew")
    wait_for(lambda: site.attempts(run_id) and site.log(run_id).endswith("\n"))
    stem = site.log(run_id).strip()
    server.kill()
    site.serve("--headless")
    site.wait(run_id)
    assert glob.glob(f"{stem}.*") == []
    assert site.run(site.execute("check"))["status"] == "succeeded"
    assert glob.glob(f"{site.folder.run}/*-a*") == []


def test_a_start_waits_while_the_server_has_no_descriptor_left(site):
    site.apply('[tasks.t]\nrun = "echo ran"')
    server = site.serve("--headless")
    limits = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    run_id = site.start("t")
    wait_for(lambda: "waits to start" in server.log or server.process.poll() is not None)
    assert server.process.poll() is None, server.log
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, limits)
    assert (site.wait(run_id)["status"], site.log(run_id)) == ("succeeded", "ran\n")


def test_more_jobs_than_descriptors_allow_are_refused_or_made_room_for(site):
    site.apply(f'[tasks.t]\nrun = "echo; echo $$ >> pids; exec sleep 600"\nfor_each = {[0] * 40}\nparallel = 40')
    refused = site.serve("--max-jobs", 40, prefix=["prlimit", "--nofile=64"], wait=False)
    assert (refused.process.wait(60), "Lower --max-jobs" in refused.log) == (2, True)
    site.serve("--max-jobs", 40, prefix=["prlimit", "--nofile=64:1024"])
    run_id = site.start("t")
    pids = pids_in(site.root / "pids", 40)
    site.cancel(run_id)
    site.wait(run_id)
    assert not any(map(is_running, pids))


@needs_root
def test_as_pid_1_it_reaps_orphans(site):
    site.apply("""
        [tasks.orphans]
        run = "for i in 1 2 3; do (true &); done"
        [tasks.look]
        run = 'while cat /proc/[0-9]*/stat 2>/dev/null | grep -q ") Z 1 "; do sleep 0.02; done; echo $PPID'
        timeout = "30s"
    """)
    server = site.serve("--headless", prefix=["unshare", "--pid", "--kill-child", "--mount-proc"])
    site.execute("orphans")
    assert site.log(site.execute("look")) == "1\n"
    server.kill()


def test_an_interrupted_foreground_run_is_cancelled(site):
    site.apply(f"[tasks.t]\nrun = '''{TREE}'''\n[tasks.other]\nrun = 'true'\nschedule = '* * * * * *'")
    waiting = site.start("other")
    with subprocess.Popen([*QINGLONG, "run", "t"], env=site.env, stderr=subprocess.DEVNULL) as command:
        pids = pids_in(site.root / "pids", 7)
        command.send_signal(signal.SIGINT)
    assert command.returncode == 1
    assert [pid for pid in pids if is_running(pid)] == []
    assert [(run["taskId"], run["status"]) for run in site.runs()] == [("t", "cancelled"), ("other", "queued")]
    assert site.runs()[1]["id"] == waiting


def test_processes_that_version_0_1_0_left_behind_are_recovered(site):
    """It listed each leader in a line of 256 bytes, and marked the others with this limit on file locks."""
    site.folder.create()
    with (
        subprocess.Popen(["sleep", "600"], start_new_session=True) as leader,
        subprocess.Popen(["prlimit", "--locks=1591908662", "sleep", "600"], start_new_session=True) as daemon,
    ):
        try:
            line = f"{kernel_boot()} 0123456789abcdef main 1 {leader.pid} {identify(leader.pid).started}\n"
            (site.data / "run/dead.jobs").write_bytes(b"\n".ljust(256, b"\0") + line.encode())
            site.serve("--headless")
            assert [leader.wait(30), daemon.wait(30)] == [-signal.SIGTERM] * 2
        finally:
            leader.kill()
            daemon.kill()


def test_one_empty_look_is_not_taken_for_the_end():
    """A shell can fork and exit between the listing of /proc and the reading of its entry."""

    class Looks:
        def __init__(self, *found):
            self._found = list(found)

        def members(self, *_):
            return self._found.pop(0)

    with subprocess.Popen(["sleep", "600"]) as missed:
        looks, ending = Looks(set(), {identify(missed.pid)}, set(), set()), Ending(None, None, True, 10)
        assert [ending.sweep(looks) for _ in range(4)] == [False, False, False, True]
    assert missed.returncode == -signal.SIGTERM
