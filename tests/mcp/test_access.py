"""What the process may see and do, and where its token comes from."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from qinglong.model.errors import StoreError
from qinglong.store.sqlite.store import SqliteStore
from tests.mcp.host import COMMAND, Host, host_of, request
from tests.support.waiting import wait_for

TASK = "[tasks.job]\nrun = 'true'"
EMPTY = {"runs": [], "hasMore": False}


def audit(site):
    """What came through the gate."""
    records = [each for each in site.read("audit.list", limit=64)["records"] if each["reasons"] != ["store_owner"]]
    return [(record["operationId"], record["outcome"]) for record in reversed(records)]


def holds_the_store(host):
    folder = f"/proc/{host.process.pid}/fd"
    return any("qinglong.db" in os.path.realpath(f"{folder}/{name}") for name in os.listdir(folder))


def test_bad_input_is_refused_before_authentication_and_leaves_no_record(site):
    site.apply(TASK)
    cases = [
        ("run.list", {"limit": 0}, "limit must be"),
        ("run.list", {"limit": "five"}, "limit must be"),
        ("run.list", {"limit": True}, "limit must be"),
        ("run.list", {"limit": 1.5}, "limit must be"),
        ("run.list", {"projectId": "other"}, "projectId"),
        ("run.list", {"token": "x"}, "token"),
        ("run.list", {"after": {"runId": "a"}}, "createdAtMs"),
        ("run.get", {}, "runId"),
        ("run.get", {"runId": "a b"}, "runId must be"),
        ("run.get", {"rnuId": "a"}, "Did you mean 'runId'"),
        ("run.steps.list", {"runId": "a", "afterStepKey": "b"}, "afterStepKey and afterStepRunId"),
        ("run.events.list", {"runId": "a", "afterSequence": 2**53}, "afterSequence must be"),
        ("run.history", {"status": "broken"}, "one of queued"),
        ("run.history", {"task_id": ["a"]}, "task_id must be"),
        ("run.history", {"task_id": "a", "taskId": "b"}, "two spellings"),
        ("run.diagnose", {}, "exactly one of runId and taskId"),
        ("run.diagnose", {"runId": "a", "taskId": "b"}, "exactly one of runId and taskId"),
    ]
    with host_of(site, "wrong") as host:
        for tool, arguments, complaint in cases:
            refusal = host.call(tool, **arguments)
            assert refusal["code"].startswith("invalid_") and complaint in refusal["message"], refusal
        assert (audit(site), holds_the_store(host)) == ([], False)
        assert host.call("run.list")["code"] == "authentication_required"
    assert audit(site) == [("run.list", "authentication_rejected")]


def test_each_call_is_admitted_and_audited_by_itself(any_site):
    any_site.apply(TASK)
    any_site.apply(TASK, "other")
    ours, theirs = any_site.start("job"), any_site.start("job", "other")
    with host_of(any_site, any_site.token("observer", name="agent")) as host:
        assert host.call("run.get", runId=ours)["status"] == "queued"
        assert host.call("run.get", runId=theirs) == {"found": False}
        assert host.call("run.diagnose", taskId="job")["runId"] == ours
        refusal = host.call("run.log.excerpt", runId=ours)
        assert refusal["code"] == "forbidden" and "--logs" in refusal["message"]
        any_site.perform("token.revoke", name="agent")
        assert host.call("run.list")["code"] == "authentication_required"
    assert audit(any_site) == [
        *[("run.get", "allowed")] * 2,
        ("task.diagnose", "allowed"),
        ("run.log.excerpt", "denied"),
        ("run.list", "authentication_rejected"),
    ]


def test_project_comes_from_the_settings(site):
    token = site.token("admin", "other")
    with host_of(site, token) as default, host_of(site, token, QINGLONG_PROJECT="other") as other:
        assert (default.call("run.list")["code"], other.call("run.list")) == ("forbidden", EMPTY)


def test_no_facts_leave_while_the_audit_fails(site):
    with host_of(site, site.token()) as host:
        site.store.rows("CREATE TRIGGER jam BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'jammed'); END")
        refusal = host.call("run.list")
        assert refusal["code"] == "security_audit_unavailable" and "jammed" not in refusal["message"]
        site.store.rows("DROP TRIGGER jam")
        assert host.call("run.list") == EMPTY


def test_token_file_is_read_at_each_call_as_people_save_it(site):
    token, path = site.token("observer"), site.root / "token"
    with host_of(site, site.token("admin"), QINGLONG_TOKEN_FILE="~/token", HOME=str(site.root)) as host:
        assert "cannot be read: No such file" in host.call("run.list")["message"]
        for content in (token, f"\ufeff{token}\r\n", f"\n  {token} \n\n"):
            path.write_bytes(content.encode())
            assert host.call("run.list") == EMPTY
        assert host.call("run.log.excerpt", runId="a")["code"] == "forbidden"
        for content in (b"", token.encode("utf-16"), f"{token}\n{token}".encode()):
            path.write_bytes(content)
            refusal = host.call("run.list")
            assert "one token" in refusal["message"] and token not in refusal["message"]
    with Host(site.env) as host:
        assert "neither QINGLONG_TOKEN nor QINGLONG_TOKEN_FILE" in host.call("run.list")["message"]


def test_resting_process_lets_go_of_the_store_and_follows_its_replacement(make_site):
    old, new = make_site(), make_site()
    new.apply(TASK)
    path = old.write("token", old.token())
    with host_of(old, "", QINGLONG_TOKEN_FILE=str(path)) as host:
        assert host.call("task.get", taskId="job") == {"found": False}
        wait_for(lambda: not holds_the_store(host), "the store to be closed")
        path.write_text(new.token())
        old.close()
        shutil.rmtree(old.data)
        old.data.symlink_to(new.data)
        assert host.call("task.get", taskId="job")["found"]


def modules_loaded_by(site, token, *messages):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:]],
        env=site.env | {"QINGLONG_TOKEN": token},
        input="\n".join(map(json.dumps, messages)),
        capture_output=True,
        text=True,
    )
    replies = list(map(json.loads, done.stdout.splitlines()))
    assert len(replies) == len(messages) and not any(reply["result"].get("isError") for reply in replies)
    # What comes before `site` is the installation's doing.
    lines = done.stderr.partition("| site\n")[2].splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def among(modules, *prefixes):
    return {name for name in modules for prefix in prefixes if f"{name}.".startswith(f"{prefix}.")}


def test_process_loads_only_what_it_needs(site):
    site.apply("[tasks.job]\nschedule = '@yearly'\nrun = 'echo no; false'")
    run, token = {"runId": site.execute("job")}, site.token()
    opening = modules_loaded_by(site, token, request("initialize", {"protocolVersion": "2025-11-25"}))
    assert "qinglong.mcp.protocol" in opening
    assert not among(opening, "sqlite3", "hmac", "hashlib", "qinglong.projection", "qinglong.operations")

    calls = {
        **dict.fromkeys(("run_list", "run_history", "task_list", "overview"), None),
        **dict.fromkeys(("run_get", "run_events_list", "run_steps_list", "run_diagnose", "run_log_excerpt"), run),
        "task_get": {"taskId": "job"},
    }
    messages = [request("tools/call", {"name": f"qinglong_{name}", "arguments": calls[name]}) for name in calls]
    working = modules_loaded_by(site, token, request("tools/list"), *messages)
    assert {"sqlite3", "qinglong.diagnosis.causes"} <= working
    ours = ("control", "engine", "http", "store.writes", "store.schema", "operations.writes", "operations.table")
    assert not among(working, *(f"qinglong.{name}" for name in ours))
    assert not among(working, "falcon", "waitress", "psycopg", "nacl", "socket", "subprocess", "logging", "asyncio")


def test_process_itself_holds_its_connection_to_audit_appends(site):
    # A trigger makes the process's own audit insert attempt a change.
    site.apply(TASK)
    token = site.token()
    site.store.rows("CREATE TRIGGER sly AFTER INSERT ON audit BEGIN UPDATE tasks SET enabled = 0; END")
    with host_of(site, token) as host:
        assert host.call("task.list")["code"] == "security_audit_unavailable"
    assert site.read("task.get", taskId="job")["task"]["enabled"]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE runs SET held = 1",
        "DELETE FROM audit",
        "UPDATE audit SET outcome = 'allowed'",
        "INSERT INTO projects VALUES ('new', 'active', 0)",
        "DROP TABLE events",
        "CREATE TEMP TABLE scratch (x)",
        "PRAGMA user_version = 9",
        "ATTACH ':memory:' AS other",
    ],
)
def test_authorizer_refuses(site, statement):
    site.token()
    store = SqliteStore(str(site.data), "audit")
    with pytest.raises(StoreError, match="not authorized"):
        store.rows(statement)
    store.close()


def test_a_whole_number_may_be_written_as_a_double(site):
    site.apply('[tasks.a]\nrun = "true"\n[tasks.b]\nrun = "true"')
    with host_of(site, site.cli("token", "create", "--role", "observer").stdout.strip()) as host:
        assert [task["taskId"] for task in host.call("task.list", limit=1.0)["tasks"]] == ["a"]
