"""The official client, which checks each result against the tool's output schema, beside HTTP on the same store."""

import asyncio
import json
from urllib.parse import urlencode

from mcp import Client, StdioServerParameters

from tests.mcp.host import COMMAND, STATELESS, without_nulls

TASKS = """
    [tasks.backup]
    name = "夜间备份"
    steps.pack = { for_each = ["a", "b"], run = 'echo "packing $QINGLONG_ITEM"; [ $QINGLONG_ITEM = a ]' }
    steps.upload = { needs = ["pack"], run = "true" }

    [tasks.ping]
    schedule = "0 0 29 2 *"
    run = "echo pong"
"""
MODES = {"legacy": "2025-11-25", "auto": STATELESS, STATELESS: STATELESS}


def questions(site):
    """Each is a tool with its arguments, and the route with its query."""
    ping, _, run = (site.execute(task) for task in ("ping", "ping", "backup"))
    newest, step = site.runs()[0], site.steps(run)["pack"]
    after = {"createdAtMs": newest["createdAtMs"], "runId": newest["id"]}
    cursor = {"after_created_at_ms": after["createdAtMs"], "after_run_id": after["runId"]}
    return [
        ("run.list", {}, "runs", {}),
        ("run.list", {"limit": 1, "after": after}, "runs", {"limit": 1, **cursor}),
        ("run.get", {"runId": run}, f"runs/{run}", {}),
        ("run.events.list", {"runId": run}, f"runs/{run}/events", {}),
        ("run.events.list", {"runId": run, "afterSequence": 2, "limit": 3},
         f"runs/{run}/events", {"after_sequence": 2, "limit": 3}),
        ("run.steps.list", {"runId": run}, f"runs/{run}/steps", {}),
        ("run.steps.list", {"runId": run, "limit": 1, "afterStepKey": "pack", "afterStepRunId": step["id"]},
         f"runs/{run}/steps", {"limit": 1, "after_step_key": "pack", "after_step_run_id": step["id"]}),
        ("run.history", {"status": "failed"}, "history", {"status": "failed"}),
        ("run.history", {"taskId": "ping", "after": after, "limit": 1},
         "history", {"task_id": "ping", "limit": 1, **cursor}),
        ("run.history", {"task_id": "ping", **cursor}, "history", {"task_id": "ping", **cursor}),
        ("task.list", {"limit": 1}, "tasks", {"limit": 1}),
        ("task.list", {"afterTaskId": "backup", "limit": None}, "tasks", {"after_task_id": "backup"}),
        ("task.get", {"taskId": "backup"}, "tasks/backup", {}),
        ("overview", {}, "overview", {}),
        ("overview", {"search": "备份 夜", "state": "all"}, "overview", {"search": "备份 夜", "state": "all"}),
        ("run.history", {"since": newest["createdAtMs"]}, "history", {"since": newest["createdAtMs"]}),
        ("log.search", {"text": "packing b"}, "logs/search", {"text": "packing b"}),
        ("run.diagnose", {"runId": run}, f"runs/{run}/diagnosis", {}),
        ("run.diagnose", {"runId": ping}, f"runs/{ping}/diagnosis", {}),
        ("run.diagnose", {"taskId": "backup"}, "tasks/backup/diagnosis", {}),
        ("run.log.excerpt", {"runId": run}, f"runs/{run}/excerpt", {}),
        ("run.log.excerpt", {"runId": run, "stepKey": "pack.1"}, f"runs/{run}/excerpt", {"step_key": "pack.1"}),
        ("run.log.excerpt", {"runId": run, "stepKey": "upload"}, f"runs/{run}/excerpt", {"step_key": "upload"}),
        ("run.get", {"runId": "none"}, "runs/none", {}),
        ("run.steps.list", {"runId": "none"}, "runs/none/steps", {}),
        ("task.get", {"taskId": "none"}, "tasks/none", {}),
    ]  # fmt: skip


def as_a_tool_gives_it(path, reply):
    if reply.status == 404:
        return {"found": False}
    assert reply.status == 200, reply.body
    facts = without_nulls(reply.json)
    if "run" in facts:
        facts = facts["run"]
        del facts["projectId"]
    return {"found": True, **facts} if path.startswith(("runs/", "tasks/")) else facts


def test_every_tool_gives_the_facts_of_its_route_in_every_mode(any_site):
    any_site.apply(TASKS)
    server, token = any_site.serve(), any_site.token("viewer")
    expected = [
        (
            f"qinglong.{tool}",
            arguments,
            as_a_tool_gives_it(path, server.get(f"{path}?{urlencode(query)}".rstrip("?"), token)),
        )
        for tool, arguments, path, query in questions(any_site)
    ]
    assert [facts for *_, facts in expected].count({"found": False}) == 4
    started = StdioServerParameters(command=COMMAND[0], args=COMMAND[1:], env=any_site.env | {"QINGLONG_TOKEN": token})

    async def ask(mode):
        async with Client(started, mode=mode) as client:
            assert client.protocol_version == MODES[mode]
            # The digest holds the time of the call, and has a test of its own.
            listed = {tool.name for tool in (await client.list_tools()).tools}
            assert listed == {"qinglong.digest", *(name for name, *_ in expected)}
            for name, arguments, facts in expected:
                result = await client.call_tool(name, arguments)
                assert not result.is_error, result.content
                assert result.structured_content == json.loads(result.content[0].text) == facts
            refused = await client.call_tool("qinglong.run.list", {"limit": 65})
            assert (refused.is_error, refused.structured_content) == (True, None)

    for mode in MODES:
        asyncio.run(ask(mode))
