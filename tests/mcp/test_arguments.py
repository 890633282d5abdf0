"""Arguments as models really write them."""

import json

import pytest

from qinglong.mcp import tools
from qinglong.model.errors import InputError
from tests.mcp.host import host_of

CURSOR = {"after_created_at_ms": 7, "after_run_id": "r"}


def translate(tool, arguments):
    return tools.named(f"qinglong.{tool}").translate(arguments)[1]


@pytest.mark.parametrize(
    ("tool", "sent", "meant"),
    [
        *(("run.list", {"limit": limit}, {"limit": 5}) for limit in ("5", " 5\n", "5.0")),
        *(("run.list", {"limit": blank, "after": blank}, {}) for blank in (None, "", " ", "null", {}, [])),
        ("run.list", {"after": {"createdAtMs": 0, "runId": ""}}, {}),
        ("run.list", {"after": {"createdAtMs": "7", "runId": "r"}}, CURSOR),
        ("run.list", {"after": '{"createdAtMs": 7, "runId": "r"}'}, CURSOR),
        ("run.list", {"afterCreatedAtMs": 7, "after_run_id": "r"}, CURSOR),
        ("task.list", {"after": {"taskId": "t"}}, {"after_task_id": "t"}),
        ("run.history", {"status": "Timed out", "taskId": ""}, {"status": "timed_out"}),
        *(("run.history", {"names": names}, {"names": "true"}) for names in (True, "True")),
        *(("run.history", {"names": names}, {}) for names in (False, "false")),
        ("run.history", {"taskId": "t", "task_id": "t"}, {"task_id": "t"}),
        ("run.events.list", {"run_id": " r ", "afterSequence": "0"}, {"runId": "r", "after_sequence": 0}),
        ("run.steps.list", {"RunID": "r", "afterStepKey": "", "afterStepRunId": ""}, {"runId": "r"}),
        ("run.diagnose", {"runId": "", "taskId": "t"}, {"taskId": "t"}),
        ("task.get", {"taskId": 123}, {"taskId": "123"}),
        *(("task.get", {"taskId": name}, {"taskId": name}) for name in ("null", "007", "1.0", "Backup")),
    ],
)
def test_what_has_one_meaning_is_accepted(tool, sent, meant):
    assert translate(tool, sent) == meant


@pytest.mark.parametrize(
    ("tool", "sent", "words"),
    [
        *(("run.list", {"limit": limit}, "limit must be") for limit in ("5.5", "65", "true", "NaN", "1e999", [5])),
        ("run.list", {"limit": "[" * 100_000}, "limit must be"),
        ("run.list", {"after": "r"}, "'after'"),
        ("run.list", {"after": {"createdAtMs": 7, "runId": ""}}, "after.createdAtMs and after.runId"),
        ("run.get", {"runId": ""}, "needs the field runId"),
        ("run.get", {"runId": True}, "runId must be"),
        ("run.diagnose", {"runId": "", "taskId": " "}, "exactly one of"),
    ],
)
def test_what_is_unclear_is_refused(tool, sent, words):
    with pytest.raises(InputError, match=words):
        translate(tool, sent)


def test_a_host_that_sends_every_argument_as_text_can_page_and_diagnose(site):
    site.apply('[tasks.job]\nrun = "true"')
    started = {site.start("job") for _ in range(2)}
    with host_of(site, site.token("observer")) as host:
        first = host.call("run.list", limit="1", after="")
        second = host.call("run.list", limit="1", after=json.dumps(first["next"]))
        assert {run["id"] for run in first["runs"] + second["runs"]} == started
        assert host.call("run.diagnose", runId="", taskId="job")["runId"] in started


def test_a_mistyped_task_does_not_read_as_no_failures(site):
    site.apply('[tasks.job]\nrun = "true"')
    with host_of(site, site.token("observer")) as host:
        assert host.call("run.history", taskId="job", status="failed")["runs"] == []
        assert host.call("run.history", taskId="jbo", status="failed")["code"] == "task_not_found"
