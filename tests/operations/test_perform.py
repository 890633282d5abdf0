"""One way in for a token and for the owner, and what the audit says of each change."""

import pytest

from qinglong.control import runs
from qinglong.model.errors import QinglongError
from qinglong.model.script_path import PATH_BYTES, key_of
from qinglong.operations.table import READS, WRITES
from qinglong.projection import audit
from tests.support.site import all_operations

JOB = '[tasks.job]\nrun = "true"\n'


def endings(site, **query):
    """Oldest first."""
    records = site.read("audit.list", changes="true", limit=64, **query)["records"]
    return [(record["operationId"], record.get("result"), record.get("touched")) for record in reversed(records)]


def test_the_table_has_every_operation_with_a_route_and_the_rest_are_the_owners():
    operations = all_operations()
    assert {*READS, *WRITES, "webhook.call"} == {name for name, operation in operations.items() if operation.path}
    assert {operation.permission for operation in operations.values() if not operation.path} == {"store.manage"}
    assert [name for name, operation in READS.items() if operation.changes] == []


def test_a_changes_record_says_how_it_ended_and_what_it_touched(any_api):
    api, path = any_api, "tasks/job/definition"
    api.put(path, {"run": "true"})
    api.put(path, {"run": "true"})
    api.put(path, {"run": "false"}, 412, headers={"If-Match": '"7"'})
    api.put(path, b"{", 400)
    api.post("tasks/job/runs", {"expectedRevision": 7}, 409)
    run_id = api.post("tasks/job/runs").json["runId"]
    api.post(f"runs/{run_id}/cancellation")
    api.post(f"runs/{run_id}/cancellation", None, 200)
    api.get("tasks/job")
    api.put(path, {"run": "false"}, 403, token=api.site.token("viewer"))
    assert endings(api.site, task_id="job") == [
        ("task.definition.put", "created", ["task:job"]),
        ("task.definition.put", "unchanged", None),
        ("task.definition.put", "precondition_failed", None),
        ("task.definition.put", "invalid_request_body", None),
        ("run.start", "revision_mismatch", None),
        ("run.start", "accepted", ["task:job", f"run:{run_id}"]),
        ("run.cancel", "accepted", ["task:job", f"run:{run_id}"]),
    ]


def test_an_apply_lists_only_what_it_changed_and_any_of_those_finds_it(any_site):
    site, tasks = any_site, [f'[tasks.task_{number}]\nrun = "true"\n' for number in range(200)]
    site.cli("apply", site.write("all.toml", "".join(tasks)))
    site.cli("apply", "--prune", site.write("all.toml", "".join(tasks[1:]).replace("true", "false", 1)))
    second, first = site.cli_json("audit", "--changes")["records"]
    assert (second["target"], second["touched"]) == ("task_1 task_0", ["task:task_1", "task:task_0"])
    assert (first["touched"][-1], first["touchedOmitted"]) == ("task:task_31", 168)
    for task_id, count in {"task_0": 2, "task_199": 1, "task": 0, "TASK_0": 0, "task-0": 0}.items():
        assert len(site.cli_json("audit", "--task", task_id)["records"]) == count, task_id


def test_a_filter_looks_at_a_bounded_stretch_and_the_cursor_goes_on_from_there(any_api, monkeypatch):
    monkeypatch.setattr(audit, "_SEARCHED", 5)
    rare = any_api.site.token(name="rare")
    sent = []
    for number in range(30):
        reply = any_api.get("runs", token=rare if number % 11 == 0 else True)
        sent += [reply.headers["X-Request-Id"]] if number % 11 == 0 else []
    pages = any_api.pages("audit?subject=token:rare", {"after_sequence": "sequence"})
    assert [record["requestId"] for page in pages for record in page["records"]] == sent[::-1]
    assert len(pages) > 5
    assert [each["requestId"] for each in any_api.site.cli_json("audit", "--subject", "rare")["records"]] == sent[::-1]


def test_a_refused_call_with_the_longest_names_leaves_the_audit_readable(any_api):
    subscription, key = "s" * 128, key_of("folder/".ljust(PATH_BYTES - 20, "a") + "/" + "b" * 19)
    any_api.get(f"scripts/{key}?subscription={subscription}", 403, token=any_api.site.token("observer"))
    assert any_api.get("audit").json["records"][1]["target"] == f"{subscription} {key}"


def test_a_wide_space_in_a_path_does_not_split_what_was_touched(any_api):
    path = "签到\N{IDEOGRAPHIC SPACE}1.py"
    any_api.put(f"scripts/{key_of(path)}", {"text": "pass"})
    assert endings(any_api.site)[-1] == ("script.put", "created", [f"script:{path}"])


def test_the_command_line_and_a_token_give_the_same_reply_and_record(api):
    site = api.site
    site.apply(JOB + JOB.replace("job", "twin"))
    assert (
        site.cli_json("disable", "job") | {"taskId": "twin"} == api.put("tasks/twin/enabled", {"enabled": False}).json
    )
    assert endings(site)[-2:] == [("task.switch", "disabled", [f"task:{name}"]) for name in ("job", "twin")]


def test_in_an_archived_project_the_owner_may_wind_down_by_token_or_command_line(api):
    site = api.site
    site.apply(JOB)
    site.secret("A", "a")
    first, second, owner = site.start("job"), site.start("job"), site.token("owner")
    site.perform("project.archive", name="default")
    api.post(f"runs/{first}/cancellation", None, 403)
    api.post(f"runs/{first}/cancellation", token=owner)
    assert site.cancel(second) == "accepted"
    api.delete("secrets/A", token=owner)
    api.post("tasks/job/runs", None, 403, token=owner)
    with pytest.raises(QinglongError, match="archived"):
        site.start("job")


def test_a_mistake_of_ours_is_a_500_with_its_place_in_the_log_and_changes_nothing(api, monkeypatch):
    api.site.apply(JOB)
    start = runs.start
    monkeypatch.setattr(runs, "start", lambda *args, **more: start(*args, **more).no_such_attribute)
    api.post("tasks/job/runs", None, 500, "internal_error")
    assert "AttributeError" in api.reports[0] and "test_perform.py" in api.reports[0]
    assert (api.site.runs(), endings(api.site)[-1]) == ([], ("run.start", "internal_error", None))
