import json
import os
import re
import signal
import subprocess
from base64 import b64decode
from itertools import pairwise

import pytest

from qinglong.model.states import attempt_id, attempt_number
from qinglong.store.writes import retention
from tests.support.site import QINGLONG
from tests.support.terminal import on_terminal, terminal, without_colour
from tests.support.waiting import is_running, pids_in

TASKS = r"""
[tasks.greet]
params = { WHO = "world" }
run = 'echo "hello $WHO"'

[tasks.flow]
steps.pack = { for_each = ["a", "b"], run = 'printf "packed $QINGLONG_ITEM"; echo >> packs' }
steps.upload = { needs = ["pack"], run = 'test -e fixed || { echo no route; exit 3; }' }
steps.announce = { needs = ["upload"], run = "echo announced" }

[tasks.noisy]
run = 'printf "\033[31mred\033]0;title\007\377\r\nend"'

[tasks.hold]
run = 'echo $$ > pid; echo waiting; until test -e go; do sleep 0.05; done; echo released'

[tasks.ask]
steps.confirm.approval = "Go on?"
steps.then = { needs = ["confirm"], run = "echo went on" }
"""


@pytest.fixture
def site(site):
    site.apply(TASKS)
    return site


def raw(site, *words):
    return subprocess.run([*QINGLONG, *words], env=site.env, capture_output=True, check=True).stdout


def test_run_prints_only_the_jobs_output_and_leaves_other_runs_queued(site):
    done = site.cli("run", "flow", "--detach")
    assert "waits for a server" in done.stderr
    assert site.cli("run", "-p", "WHO=a=b $(x)", "greet").stdout == "hello a=b $(x)\n"
    assert site.run(done.stdout.strip())["status"] == "queued"
    assert "Did you mean 'WHO'?" in site.cli("run", "greet", "-p", "who=x", code=2).stderr
    assert "NAME=VALUE" in site.cli("run", "greet", "-p", "WHO", code=2).stderr
    assert len(site.runs()) == 2


def test_a_failure_is_shown_explained_and_retried(site):
    done = site.cli("run", "flow", code=1)
    assert sorted(done.stdout.splitlines()) == ["no route", "packed a", "packed b"]
    assert "Step upload failed" in done.stderr
    rows = [line.split() for line in site.cli("show", "flow").stdout.splitlines()[4:9]]
    assert [row[:2] for row in rows] == [
        ["pack", "succeeded"], ["├", "pack.1"], ["└", "pack.2"], ["upload", "failed"], ["announce", "skipped"]
    ]  # fmt: skip
    assert "█" in rows[3][3] and rows[3][4] == "exit_nonzero"
    why = site.cli("why", site.runs()[0]["id"][:6]).stdout
    assert "Exit code 3" in why and "  no route\n" in why
    assert site.cli("logs", "flow", "pack").stdout.count("packed") == 2
    assert site.cli("logs", "flow", "pack.2").stdout == "packed b"
    assert "Did you mean 'upload'?" in site.cli("logs", "flow", "uplaod", code=2).stderr
    site.write("fixed", "")
    assert site.cli("retry", "flow").stdout == "announced\n"
    assert (site.root / "packs").read_text() == "\n\n"
    assert "carried over" in site.cli("show", "flow").stdout


def test_after_an_edit_the_advice_is_to_run_not_retry(site):
    site.apply("[tasks.t]\nrun = 'false'")
    site.cli("run", "t", code=1)
    site.apply("[tasks.t]\nrun = 'true'")
    assert site.cli("why", "t").stdout.endswith("qinglong run t\n")
    assert "'qinglong run t'" in site.cli("retry", "t", code=1).stderr


def test_json_is_the_body_of_the_route(any_site):
    site = any_site
    site.apply(TASKS)
    server, token = site.serve(), site.token()
    started = json.loads(site.cli("run", "flow", "--json", code=1).stdout)
    run_id = site.runs()[0]["id"]
    assert started == {"status": "accepted", "runId": run_id}
    log = f"runs/{run_id}/attempts/{site.attempts(run_id)[-1]['id']}/log"
    for line, path in {
        "tasks": "overview",
        "runs --task flow --status failed": "history?task_id=flow&status=failed",
        f"why {run_id}": f"runs/{run_id}/diagnosis",
        "why flow": "tasks/flow/diagnosis",
        "logs flow upload": log,
    }.items():
        assert raw(site, *line.split(), "--json") == server.get(path, token).body + b"\n"
    bodies = [server.get(f"runs/{run_id}{path}", token).json for path in ("", "/steps")]
    assert site.cli_json("show", "flow") == bodies[0] | bodies[1]
    assert site.cli_json("cancel", "flow") == server.post(f"runs/{run_id}/cancellation", token).json


def test_output_is_raw_in_a_pipe_and_plain_on_a_terminal(site):
    assert raw(site, "run", "noisy") == raw(site, "logs", "noisy") == b"\x1b[31mred\x1b]0;title\x07\xff\r\nend"
    assert on_terminal(site, "logs", "noisy") == "red\ufffd\nend\n"


def test_logs_say_what_was_cut(site):
    site.apply("[tasks.flood]\nrun = 'seq 100000'")
    site.cli("run", "flood", "--log-cap", "64KiB")
    done = site.cli("logs", "flood")
    assert done.stdout.startswith("1\n2\n") and done.stdout.endswith("\n100000\n") and len(done.stdout) < 70_000
    assert "is cut here" in done.stderr


def test_logs_tell_removed_output_from_none(any_site):
    site = any_site
    site.apply("[tasks.some]\nfor_each = ['one', '', 'three', 'four']\nrun = 'printf %s \"$QINGLONG_ITEM\"'")
    run_id = site.execute("some")
    numbers = {each["stepKey"]: attempt_number(run_id, each["id"]) for each in site.attempts(run_id)}
    for log in retention.oldest_logs(site.store, (0, 0), 8):
        if log.number in (numbers["main.1"], numbers["main.4"]):
            site.store.logs.retire([attempt_id(run_id, log.number)])
            site.change(retention.shrink_log, log, 0)
    done = site.cli("logs", "some")
    assert done.stdout == "three"
    as_json = site.cli("logs", "some", "--json")
    assert sorted(b64decode(json.loads(line)["content"]) for line in as_json.stdout.splitlines()) == [b"", b"three"]
    for remarks in (done.stderr, as_json.stderr):
        assert sorted(re.findall(r"output of (\S+) was removed", remarks)) == ["main.1", "main.4"]


def test_a_reader_that_leaves_does_not_end_the_run(site):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*QINGLONG, "run", "greet"], env=site.env, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, site.runs()[0]["status"]) == (0, "succeeded")


def test_output_that_cannot_be_written_is_reported_and_the_run_goes_on(site):
    with open("/dev/full", "wb") as full:
        done = subprocess.run([*QINGLONG, "run", "greet"], env=site.env, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, site.runs()[0]["status"]) == (0, "succeeded")
    assert done.stderr.count(b"No space left on device") == 1


def test_without_a_server_an_interrupt_cancels_the_run(site):
    with terminal(site, "run", "hold") as session:
        session.expect("waiting\n")
        session.expect("running ")
        session.process.send_signal(signal.SIGINT)
        assert "hold cancelled" in session.finish(1)
    assert not is_running(pids_in(site.root / "pid")[0])


def test_with_a_server_an_interrupt_only_stops_following(any_site):
    site = any_site
    site.apply(TASKS)
    site.serve("--headless")
    with terminal(site, "run", "hold") as session:
        session.expect("waiting\n")
        session.process.send_signal(signal.SIGINT)
        assert f"qinglong cancel {site.runs()[0]['id']}" in session.finish(130)
    with terminal(site, "logs", "hold", "-f", "main") as session:
        session.expect("waiting\n")
        site.write("go", "")
        assert "released\n" in session.finish()


def test_a_cluster_with_no_node_queues_the_run_and_says_so(cluster_site):
    cluster_site.apply(TASKS)
    with terminal(cluster_site, "run", "greet") as session:
        session.expect("waits for a server")
        cluster_site.serve("--headless")
        assert "hello world" in session.finish()


@pytest.mark.parametrize(("verb", "code"), [("approve", 0), ("reject", 1)])
def test_a_run_that_asks_says_how_to_answer(site, verb, code):
    with terminal(site, "run", "ask") as session:
        session.expect("Go on?")
        session.expect(f"qinglong approve {site.runs()[0]['id']} confirm")
        site.cli(verb, "ask", "confirm")
        assert ("then | went on" in without_colour(session.finish(code))) == (verb == "approve")


def test_a_run_is_found_by_a_unique_prefix_only(site):
    ids = sorted(site.start("greet") for _ in range(17))
    shared = next(one[0] for one, other in pairwise(ids) if one[0] == other[0])
    assert "Several runs" in site.cli("cancel", shared, code=2).stderr
    assert site.cli_json("cancel", ids[0][:12]) == {"status": "accepted", "runId": ids[0]}
    assert "has not run yet" in site.cli("show", "flow", code=2).stderr
    assert "Did you mean 'greet'?" in site.cli("why", "gret", code=2).stderr
    assert [run["id"] for run in site.runs(status="cancelled")] == ids[:1]
