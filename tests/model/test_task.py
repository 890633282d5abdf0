import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qinglong.model.definition import encode, normalise_task
from qinglong.model.task import DamagedTaskError, Sandbox, Task, changed_keys, load_task

FULL = {
    "name": "n", "schedule": "@daily", "jitter": 5, "overlap": "queue", "missed": "once", "notify": ["N"],
    "alert_after": 2, "expect": "1d", "runs_on": ["a"], "retries": 1, "retry_delay": 1, "timeout": 9, "secrets": ["A*"],
    "writes": ["W"], "sandbox": {"read": ["/r"], "write": ["w"], "network": False}, "params": {"P": "1"},
    "env": {"E": {"secret": "S", "pick": "1"}},
    "steps": {
        "a": {"run": ["x"], "workdir": "d", "user": "u", "env": {"F": "1"}, "sandbox": True, "required": False},
        "b": {"task": "t", "for_each": {"output": "a.X"}, "parallel": 2, "when": "always"},
        "c": {"approval": "Go?", "for_each": {"secret": "S"}},
    },
}  # fmt: skip


def task(raw):
    return Task(normalise_task("t", raw, "/srv", "UTC"))


def paths(value, path=()):
    yield path
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in inner:
        yield from paths(item, (*path, key))


STORED = encode(normalise_task("t", FULL, "/srv", "UTC"))


@settings(max_examples=600)
@given(st.sampled_from(list(paths(json.loads(STORED)))[1:]), st.sampled_from([None, 7, "", [], [7], {}, {"a": 7}]))
def test_damage_anywhere_gives_one_kind_of_error_or_a_task_that_works(path, damage):
    table = definition = json.loads(STORED)
    for key in path[:-1]:
        table = table[key]
    table[path[-1]] = damage
    changed_keys(definition, json.loads(STORED))
    try:
        loaded = load_task(json.dumps(definition))
    except DamagedTaskError:
        return
    assert all(type(name) is str for name in (*loaded.secret_names(), *loaded.notify, *loaded.params.values()))
    assert all(step.workdir.startswith("/") and step.delay_before_retry(1) >= 0 for step in loaded.steps.values())


@pytest.mark.parametrize("text", ["", "{", "[]", "null", "{}", '{"workdir":"/"}', "[" * 100_000], ids=range(7))
def test_text_that_is_no_definition_is_damage(text):
    with pytest.raises(DamagedTaskError, match="damaged"):
        load_task(text)


@pytest.mark.parametrize(
    ("shared", "own", "expected"),
    [
        (None, None, None),
        (True, None, Sandbox()),
        (False, {}, Sandbox()),
        ({"network": False}, False, None),
        ({"network": False}, True, Sandbox(network=False)),
        ({"network": False, "read": "/a"}, {"write": ["out", "~/b"]}, Sandbox(("/a",), ("out", "~/b"), False)),
    ],
)
def test_a_steps_sandbox_builds_on_the_tasks(shared, own, expected):
    def key(value):
        return {} if value is None else {"sandbox": value}

    assert task({"steps": {"a": {"run": "x", **key(own)}}, **key(shared)}).steps["a"].sandbox == expected


@pytest.mark.parametrize(
    ("shared", "own", "expected"),
    [
        ("@project", None, "."),
        ("@project/a/", "../b", "./b"),
        ("/opt", "@project//etc", "./etc"),
        ("@project/~", None, "./~"),
        ("@project", "..", "./.."),
        ("@project", "/opt", "/opt"),
        ("@projects", None, "/srv/@projects"),
    ],
)
def test_a_workdir_in_the_projects_folder_is_relative_to_it(shared, own, expected):
    step = {"run": "x", "workdir": own} if own else {"run": "x"}
    assert task({"workdir": shared, "steps": {"a": step}}).steps["a"].workdir == expected


def test_a_workdir_may_start_from_a_subscriptions_scripts():
    step = task({"workdir": "@subscription/club/a", "steps": {"a": {"run": "x", "workdir": "../b"}}}).steps["a"]
    assert (step.subscription, step.workdir) == ("club", "./b")
    with pytest.raises(DamagedTaskError):
        Task({"run": "x", "workdir": "@subscription/../x"})


def test_a_sandboxed_step_never_syncs():
    steps = [task({"run": ["@sync", "club"], "sandbox": sandbox}).steps["main"] for sandbox in (False, True)]
    assert [step.synced for step in steps] == ["club", None]


def test_no_notify_differs_from_an_empty_one():
    assert [task({"run": "x", **key}).uses_default_alerts for key in ({}, {"notify": []})] == [True, False]


def test_changed_keys_name_the_variable_and_never_its_value():
    before = {"env": {"A": "1", "B": "1"}, "steps": {"s": {"run": "x", "env": {"C": "1"}}}}
    after = {"env": {"A": "1", "B": "2"}, "params": {"P": ""}, "steps": {"s": {"run": "y"}}}
    assert changed_keys(before, after) == ["env.B", "params.P", "steps.s.run", "steps.s.env.C"]
