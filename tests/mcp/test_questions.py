"""What an agent is asked each morning, answered through the official client."""

import asyncio
import time

from mcp import Client, StdioServerParameters

from tests.mcp.host import COMMAND
from tests.support.troubles import plant


def test_each_morning_question_takes_one_small_call_and_names_exactly_the_planted_tasks(any_site):
    plant(any_site, int(time.time() * 1000))
    env = any_site.env | {"QINGLONG_TOKEN": any_site.token("viewer")}

    async def ask(client, **arguments):
        result = await client.call_tool("qinglong.digest", arguments)
        # All of it, though a host shows the model only the text or the structure.
        assert len(result.model_dump_json(exclude_none=True).encode()) <= 8000
        return result.structured_content

    async def converse():
        async with Client(StdioServerParameters(command=COMMAND[0], args=COMMAND[1:], env=env)) as client:
            listed = await client.list_tools()
            assert listed.tools[0].name == "qinglong.digest"
            assert len(listed.model_dump_json(exclude_none=True, by_alias=True)) < 16_000
            return await ask(client, since="12h"), await ask(client), await ask(client, ahead="1h")

    night, day, hour = asyncio.run(converse())
    assert night["taskCount"] == 50
    failed = {item["taskId"]: item for item in night["failing"]}
    assert {
        task_id: [(c["stepKey"], c["resultCode"], c["runs"]) for c in failed[task_id]["causes"]] for task_id in failed
    } == {
        "backup": [("main", "exit_nonzero", 3)],
        "report": [("main", "timeout", 1)],
        "publish": [("purge", "exit_nonzero", 1)],
        "ping": [("main", "exit_nonzero", 2)],
    }
    assert [(task_id, item["failuresInRow"]) for task_id, item in failed.items()][:2] == [("backup", 3), ("report", 1)]
    assert failed["backup"]["causes"][0]["lastLine"] == "ssh: Could not resolve hostname new"
    assert failed["publish"]["causes"][0]["optional"]

    assert [(item["taskId"], item["retries"], item["flips"]) for item in day["flaky"]] == [
        ("ping", 0, 4),
        ("fetch", 1, 0),
    ]
    assert [(item["taskId"], item["durationMs"], item["usualMs"]) for item in day["slow"]] == [("index", 9000, 1000)]

    changed = {item["taskId"]: item["changes"]["keys"] for item in day["failing"] if "changes" in item}
    assert changed == {"backup": ["env.HOST"]}

    assert {item["taskId"] for item in hour["upcoming"]} == {"soon", "hourly"}
    assert (day["stillFailing"], day["stuck"], day["overdue"], day["skipped"], day["omitted"]) == ([], [], [], [], {})
