import tracemalloc

import pytest

from qinglong.model.definition import normalise_task
from qinglong.model.fields import DefinitionError


def normalised(raw, task_id="t", timezone="UTC"):
    return normalise_task(task_id, raw, "/srv", timezone)


def steps(**tables):
    return {"steps": {key: {"run": "true", **table} for key, table in tables.items()}}


REFUSALS = [
    ({"run": "x", "shedule": "@daily"}, "shedule", "Did you mean 'schedule'?"),
    ({"run": "x", "Run": "y"}, "Run", "given twice"),
    ({}, "", "exactly one of run, task, approval or steps"),
    ({"run": "x", "task": "y"}, "", "it has run and task"),
    ({"run": " "}, "run", "must be a shell command"),
    ({"run": []}, "run", "must be a shell command"),
    ({"run": "a\0b"}, "run", "NUL"),
    ({"run": "rm a\xa0b"}, "run", "no-break or zero-width space at character 5 of the command's line 1"),
    ({"run": "echo \\' $# 'a' # it's\nls\u200b -l 'b'"}, "run", "character 3 of the command's line 2"),
    ({"run": ["sleep", 1.10]}, "run", "text in quotes"),
    ({"run": "x", "schedule": "61 * * * *"}, "schedule", "minute"),
    ({"run": "x", "schedule": "0 0 30 2 *"}, "schedule", "0 0 30 2 *"),
    ({"run": "x", "timezone": "Asia/Shanghia"}, "timezone", "Asia/Shanghai"),
    ({"run": "x", "overlap": "queued"}, "overlap", "Did you mean 'queue'?"),
    ({"run": "x", "retries": 64}, "retries", "0 to 63"),
    ({"run": "x", "retries": True}, "retries", "an integer"),
    ({"run": "x", "retries": "three"}, "retries", "an integer"),
    ({"run": "x", "enabled": "1"}, "enabled", "true or false"),
    ({"run": "x", "timeout": "0s"}, "timeout", "longer than zero"),
    ({"run": "x", "timeout": "soon"}, "timeout", "not a duration"),
    ({"run": "x", "timeout": "1s" * 200}, "timeout", "limit of 256"),
    ({"run": "x", "workdir": "@subscription/../x"}, "workdir", "the name after @subscription/"),
    ({"run": "x", "parallel": 2}, "parallel", "only with for_each"),
    ({"run": "x", "env": {"A-B": "1"}}, "env.A-B", "variable name"),
    ({"run": "x", "env": {"QINGLONG_STEP": "1"}}, "env.QINGLONG_STEP", "set by qinglong"),
    ({"run": "x", "env": {"A": {"pick": "1"}}}, "env.A", "must name a secret"),
    ({"run": "x", "secrets": ["JD-*"]}, "secrets", "* stands for any text"),
    ({"run": "x", "writes": ["JD_*"]}, "writes", "variable name"),
    ({"run": "x", "sandbox": "yes"}, "sandbox", "true, false, or a table"),
    ({"run": "x", "sandbox": {"reed": ["/srv"]}}, "sandbox.reed", "Did you mean 'read'?"),
    ({"run": "x", "alert_after": 0}, "alert_after", "from 1 to"),
    ({"run": "x", "expect": 0}, "expect", "longer than zero"),
    ({"run": "x", "for_each": {"output": "a.B"}}, "for_each", "needs steps"),
    ({"run": "x", "for_each": [str(n) for n in range(1024)]}, "", "1,024 steps"),
    ({"run": "x" * 61440}, "", "60 KiB"),
    ({"approval": "Go?", "timeout": "1m"}, "timeout", "only to a step with run"),
    ({"steps": {}}, "steps", "from 1 to 1,024"),
    ({"run": "x", **steps(a={})}, "run", "beside steps"),
    (steps(pack={}, b={"needs": ["pakc"]}), "steps.b.needs", "Did you mean 'pack'?"),
    (steps(a={"needs": "b"}, b={"needs": "a"}), "steps", "in a cycle"),
    (steps(a={"needs": "a"}), "steps", "a -> a"),
    (steps(a={"when": "failure"}), "steps.a.when", "add needs"),
    (steps(a={"for_each": {"output": "lst.X"}}, list={}), "steps.a.for_each", "Did you mean 'list'?"),
    (steps(**{"a.b": {}}), "steps.a.b", "a step key"),
    (steps(**{"a" * 128: {"for_each": ["x"]}}), "", "over 128 characters"),
]


@pytest.mark.parametrize(("raw", "key", "words"), REFUSALS, ids=range(len(REFUSALS)))
def test_a_refusal_names_the_key_and_the_cause(raw, key, words):
    with pytest.raises(DefinitionError) as refusal:
        normalised(raw)
    assert refusal.value.key == f"tasks.t.{key}".rstrip(".")
    assert words in refusal.value.problem


@pytest.mark.parametrize("task_id", ["", "a b", "a:b", "-a", "任务", "a" * 129])
def test_a_task_id_must_pass_through_a_url(task_id):
    with pytest.raises(DefinitionError, match="a task id must be"):
        normalised({"run": "x"}, task_id)


@pytest.mark.parametrize(
    "command",
    ["echo '5\xa0€'", 'echo "\\"5\xa0€"', "echo 5\\\xa0€", "ls # 5\xa0€", "cat <<E\n5\xa0€\nE", ["echo", "5\xa0€"]],
)
def test_a_no_break_space_that_is_meant_stays(command):
    assert normalised({"run": command})["run"] == command


def test_spelling_does_not_change_the_stored_form():
    clean = {"run": "x", "enabled": False, "overlap": "queue", "retries": 3, "timeout": "1m30s", "secrets": ["A"]}
    loose = {" Secrets": "A ", "TIMEOUT": 90, "retries": " 3", "overlap": "Queue ", "enabled": "False", "run": "x"}
    assert list(normalised(loose).items()) == list(normalised(clean).items())
    assert normalised(clean) == clean | {"workdir": "/srv"}


def test_a_called_task_may_have_a_number_for_an_id():
    assert normalised({"task": "12"})["task"] == "12"


@pytest.mark.parametrize(("written", "stored"), [("sub/../bin", "/srv/bin"), ("/opt/", "/opt"), ("~/x", "~/x")])
def test_workdir_is_fixed_against_the_files_folder(written, stored):
    assert normalised({"run": "x", "workdir": written})["workdir"] == stored


def test_a_fan_out_needs_the_step_whose_output_it_reads():
    assert normalised(steps(a={}, b={"for_each": {"output": "a.X"}}))["steps"]["b"]["needs"] == ["a"]


def test_a_host_zone_without_a_name_is_refused_only_when_it_is_needed():
    assert "timezone" not in normalised({"run": "x"}, timezone="")
    assert normalised({"run": "x", "schedule": "@daily", "timezone": "utc"}, timezone="")["timezone"] == "UTC"
    with pytest.raises(DefinitionError, match="--timezone"):
        normalised({"run": "x", "schedule": "@daily"}, timezone="")


def test_no_refusal_quotes_a_command():
    for run in ("curl -u me:hunter2\xa0x", "hunter2\0", ["hunter2", 1.5], {"hunter": 2}, "hunter2" * 9000):
        with pytest.raises(DefinitionError) as refusal:
            normalised({"run": run})
        assert "hunter" not in refusal.value.message


def test_the_tasks_variables_are_not_copied_for_each_step():
    raw = steps(**{f"s{n}": {"env": {"A": ""}} for n in range(800)}) | {"env": {f"V{n}": "" for n in range(2500)}}
    tracemalloc.start()
    try:
        normalised(raw)
        assert tracemalloc.get_traced_memory()[1] < 4 * 2**20
    finally:
        tracemalloc.stop()
