"""Raw lines to the real process, with no store behind it."""

import json
import os
import random
import subprocess

import pytest
from jsonschema import Draft202012Validator
from mcp_types import methods, version

from qinglong.mcp import protocol
from qinglong.mcp.stdio import LINE_VALUES
from qinglong.model.limits import MCP_LINE_BYTES, MIB
from tests.mcp.host import COMMAND, STATELESS, Host, envelope, request
from tests.support.site import ROOT

TOOLS = {
    *("run.list", "run.get", "run.events.list", "run.steps.list", "run.history"),
    *("task.list", "task.get", "overview", "run.diagnose", "run.log.excerpt", "digest", "log.search"),
}
STATELESS_FIELDS = {"resultType", "ttlMs", "cacheScope", "_meta"}
PONG = {"jsonrpc": "2.0", "id": 1, "result": {}}


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    data = tmp_path_factory.mktemp("protocol") / "absent"
    yield {**os.environ, "QINGLONG_DATA": str(data), "PYTHONPATH": str(ROOT)}
    assert not data.exists()


@pytest.fixture(scope="module")
def host(env):
    with Host(env) as host:
        yield host


def test_every_revision_of_the_official_sdk_is_spoken():
    assert protocol.HANDSHAKE_REVISIONS == version.HANDSHAKE_PROTOCOL_VERSIONS
    assert protocol.STATELESS_REVISIONS == version.MODERN_PROTOCOL_VERSIONS


@pytest.mark.parametrize("revision", version.HANDSHAKE_PROTOCOL_VERSIONS)
def test_handshake_revision(host, revision):
    results = {
        "initialize": host.initialize(revision),
        "ping": host.result("ping"),
        "tools/list": host.result("tools/list"),
        "tools/call": host.result("tools/call", {"name": "qinglong.run.list"}),
    }
    assert (results["initialize"]["protocolVersion"], results["ping"]) == (revision, {})
    assert results["initialize"]["capabilities"] == {"tools": {}}
    for method, result in results.items():
        methods.validate_server_result(method, revision, result)
        assert STATELESS_FIELDS.isdisjoint(result)
    assert host.exchange(request("server/discover"))["error"]["code"] == -32601


@pytest.mark.parametrize("asked", ["1999-01-01", STATELESS])
def test_initialize_offers_its_newest_revision_for_any_other(host, asked):
    assert host.initialize(asked)["protocolVersion"] == "2025-11-25"


def test_stateless_revision_needs_no_opening(env):
    with Host(env) as host:
        calls = {"tools/call": {"name": "qinglong_run_list"}, "tools/list": {}, "server/discover": {}}
        for method, params in calls.items():
            result = host.result(method, params | envelope())
            methods.validate_server_result(method, STATELESS, result)
            assert result["resultType"] == "complete"
            assert ({"ttlMs", "cacheScope"} <= result.keys()) == (method != "tools/call")
        assert result["supportedVersions"] == [STATELESS]
        for removed in ("ping", "initialize"):
            assert host.exchange(request(removed, envelope()))["error"]["code"] == -32601


def test_unknown_stateless_revision_is_told_the_known_ones(host):
    error = host.exchange(request("server/discover", envelope("2099-01-01")))["error"]
    assert (error["code"], error["data"]) == (-32022, {"supported": [STATELESS], "requested": "2099-01-01"})


def test_batches_belong_to_one_revision(host):
    notification = {"jsonrpc": "2.0", "method": "notifications/cancelled"}
    host.initialize("2025-03-26")
    host.send([notification])
    replies = host.exchange([request("ping"), notification, 7, [], request("nope", id="b")])
    assert replies[0] == PONG
    assert [(reply["id"], reply["error"]["code"]) for reply in replies[1:]] == [(None, -32600)] * 2 + [("b", -32601)]
    assert host.exchange([])["error"]["code"] == -32600
    host.initialize("2025-06-18")
    assert host.exchange([request("ping")])["error"]["code"] == -32600


@pytest.mark.parametrize("id", [0, -1, 2**63, "", "号\u2028", "\ud800"], ids=ascii)
def test_ids_come_back_as_they_went(host, id):
    assert host.exchange(request("ping", id=id)) == PONG | {"id": id}


def test_notifications_responses_and_blank_lines_get_no_reply(host):
    host.send({"jsonrpc": "2.0", "method": "tools/call", "params": 5})
    host.send({"jsonrpc": "2.0", "id": 9, "result": {}})
    host.send({"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "no"}})
    host.send(b"\n \t\r")
    assert host.exchange(request("ping")) == PONG


def padded_ping(size):
    line = json.dumps(request("ping", {"pad": ""})).encode()
    return line.replace(b'""', b'"%s"' % (b"," * (size - len(line))))


BAD_LINES = {
    "text": (b"hello", None, -32700),
    "cut short": (b'{"jsonrpc":"2.0","id":1,', None, -32700),
    "not utf-8": (b'"\xff"', None, -32700),
    "nan": (b'{"jsonrpc":"2.0","id":NaN,"method":"ping"}', None, -32700),
    "endless number": (b"1" * 100_000, None, -32700),
    "endless escapes": (b'"' + b'\\"' * 100_000, None, -32700),
    "scalar": (b"null", None, -32600),
    "deep": (b"[" * 1500 + b"]" * 1500, None, -32600),
    "deeper": (b"[" * 200_000, None, -32600),
    "too many values": (request("ping", {"pad": [{}] * LINE_VALUES}), None, -32600),
    "one byte too long": (padded_ping(MCP_LINE_BYTES + 1), None, -32600),
    "too long, after spaces": (b" " * MIB + b"{}", None, -32600),
    "old json-rpc": ({"id": 1, "method": "ping"}, 1, -32600),
    "no method": ({"jsonrpc": "2.0", "id": 1}, 1, -32600),
    "null id": (request("ping", id=None), None, -32600),
    "boolean id": (request("ping", id=True), None, -32600),
    "unknown method": (request("resources/list"), 1, -32601),
    "listed params": (request("ping", [1]), 1, -32602),
    "no revision": (request("initialize", {}), 1, -32602),
    "numeric revision": (request("tools/list", envelope(2026)), 1, -32602),
    "no capabilities": (request("tools/list", {"_meta": dict([*envelope()["_meta"].items()][:1])}), 1, -32602),
    "cursor": (request("tools/list", {"cursor": "x"}), 1, -32602),
    "no tool": (request("tools/call", {"name": ["x"]}), 1, -32602),
    "writing tool": (request("tools/call", {"name": "qinglong.run.start"}), 1, -32602),
    "listed arguments": (request("tools/call", {"name": "qinglong.run.list", "arguments": []}), 1, -32602),
}


@pytest.mark.parametrize("case", BAD_LINES)
def test_bad_line_gets_one_error_and_the_loop_goes_on(host, case):
    line, id, code = BAD_LINES[case]
    host.initialize("2025-11-25")
    reply = host.exchange(line)
    assert (reply["id"], reply["error"]["code"]) == (id, code)
    assert len(reply["error"]["message"]) < 300
    assert host.exchange(request("ping")) == PONG


@pytest.mark.parametrize("ending", [b"", b"\r"])
def test_line_at_the_limit_is_served(host, ending):
    line = padded_ping(MCP_LINE_BYTES)
    assert len(line) == MCP_LINE_BYTES
    assert host.exchange(line + ending) == PONG


def test_byte_order_mark_and_a_last_line_without_its_end(env):
    line = json.dumps(request("ping")).encode()
    done = subprocess.run(COMMAND, env=env, input=b"\xef\xbb\xbf" + line + b"\r\n" + line, capture_output=True)
    assert (list(map(json.loads, done.stdout.splitlines())), done.stderr, done.returncode) == ([PONG] * 2, b"", 0)


def test_memory_does_not_follow_the_size_of_a_line_or_of_a_batch_s_replies(env):
    with Host(env) as host:
        host.initialize("2025-03-26")
        host.result("tools/list")
        before = host.memory_kib("VmRSS")
        for line in (b"x" * 32 * MIB, b"[" + b"{}," * 80_000 + b"1]", ('"😀' + "a" * 260_000 + '"').encode()):
            assert "error" in host.exchange(line)
        assert len(host.exchange([request("tools/list")] * 200)) == 200
        assert host.memory_kib("VmHWM") - before < 4096


def test_random_requests_never_meet_an_internal_error(host):
    chance = random.Random(6)
    names = ["name", "arguments", "_meta", "protocolVersion", "runId", "taskId", "limit", "after", "task_id", "status"]

    def value(depth):
        if depth and chance.random() < 0.5:
            return {chance.choice(names): value(depth - 1) for _ in range(chance.randrange(3))}
        return chance.choice([None, True, 0, 64, -1, 1.5, 2**70, "", "a", "\ud800", "a\n", [], [[]], {}])

    for _ in range(400):
        method = chance.choice(["initialize", "ping", "tools/list", "tools/call"])
        call = {"name": f"qinglong.{chance.choice(sorted(TOOLS))}", "arguments": value(2)}
        for message in (request(method, value(3)), request("tools/call", call)):
            assert host.exchange(message).get("error", {"code": -32602})["code"] == -32602


def test_tools_are_described_fully_and_in_either_spelling(host, env):
    tools = host.result("tools/list")["tools"]
    assert sorted(tool["name"] for tool in tools) == sorted(f"qinglong.{name}" for name in TOOLS)
    for tool in tools:
        for schema in (tool["inputSchema"], tool["outputSchema"]):
            Draft202012Validator.check_schema(schema)
            assert (schema["type"], schema["additionalProperties"]) == ("object", False)
            assert '"null"' not in json.dumps(schema)
        assert tool["annotations"]["readOnlyHint"] is True
    with Host(env, [*COMMAND, "--tool-names", "portable"]) as portable:
        renamed = [tool | {"name": tool["name"].replace(".", "_")} for tool in tools]
        assert portable.result("tools/list")["tools"] == renamed
        mistake = portable.exchange(request("tools/call", {"name": "qinglong_run_diagnosis"}))
        assert "'qinglong_run_diagnose'" in mistake["error"]["message"]


def test_inputs_are_exactly_these(host):
    tools = host.result("tools/list")["tools"]
    assert {tool["name"].removeprefix("qinglong."): set(tool["inputSchema"]["properties"]) for tool in tools} == {
        "run.list": {"limit", "after"},
        "run.get": {"runId"},
        "run.events.list": {"runId", "afterSequence", "limit"},
        "run.steps.list": {"runId", "afterStepKey", "afterStepRunId", "limit"},
        "run.history": {"limit", "after", "taskId", "status", "since", "until", "names"},
        "digest": {"since", "ahead", "limit"},
        "log.search": {"text", "taskId", "since", "until", "limit", "afterPosition"},
        "task.list": {"limit", "afterTaskId"},
        "task.get": {"taskId"},
        "overview": {"limit", "afterTaskId", "search", "state"},
        "run.diagnose": {"runId", "taskId"},
        "run.log.excerpt": {"runId", "stepKey"},
    }


def test_a_fault_of_ours_is_logged_with_its_place_and_the_session_goes_on(monkeypatch, capsys):
    monkeypatch.setattr("qinglong.mcp.tools.listing", lambda portable: 1 // 0)
    session = protocol.Session(reader=None, portable_names=False)
    assert session.answer(request("tools/list"))["error"]["code"] == -32603
    logged = capsys.readouterr().err
    assert "ZeroDivisionError" in logged and "mcp/test_protocol.py:" in logged
    assert session.answer(request("ping")) == PONG


def test_call_without_a_store_says_so(host):
    assert host.call("overview")["code"] == "store_missing"
