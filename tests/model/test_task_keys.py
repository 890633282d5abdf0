"""The JSON Schema and the checks come from one declaration, and must agree."""

import json
import re
import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from qinglong.model.definition import encode, normalise_task
from qinglong.model.errors import InputError
from qinglong.model.fields import check_word
from qinglong.model.task_keys import STEP_KEYS, TASK_KEYS, definition_schema
from qinglong.model.taskfile import task_file_schema
from tests.support.site import ROOT

VALIDATOR = Draft202012Validator(definition_schema())
# Properly spelled: the checks also take " Queue" and "3", and the schema does not advertise those.
ATOMS = [None, True, False, -1, 0, 1, 2.5, 64, 1025, "", "a", "A_1", "a-b", "a.B", "JD_*", "*", "1h30m", "two words"]
ATOMS += ["old:*", "old:A"]
ATOMS += ["QINGLONG_STEP", "skip", "queue", "once", "always", "@daily", "UTC", "/srv", "x" * 129, "x" * 2001]
INNER_KEYS = ["A", "a-b", "QINGLONG_STEP", "secret", "split", "output", "read", "write", "network", "run"]
TABLES = [{}, *({key: atom} for key in INNER_KEYS for atom in ATOMS)]
VALUES = [*ATOMS, [], ["a"] * 17, *([atom] for atom in ATOMS), *(["a", atom] for atom in ATOMS), *TABLES]
VALUES += [{"A": table} for table in TABLES] + [{"secret": "S", key: atom} for key in ("split", "x") for atom in ATOMS]
# What no schema can know: whether a schedule fires, a zone exists or a step is there.
BEYOND_THE_SCHEMA = "Schedule '|Unknown time zone|there is no step|the task needs steps|in a cycle|would not reach"


def refusal(check, value):
    try:
        check(value)
    except InputError as error:
        return error.message
    return None


def assert_agreement(validator, check, value):
    problem = refusal(check, value)
    if not (problem and re.search(BEYOND_THE_SCHEMA, problem)):
        assert validator.is_valid(value) == (problem is None), (value, problem)
    if problem is None:
        assert validator.is_valid(check(value)), value


@pytest.mark.parametrize("name", [name for name in TASK_KEYS | STEP_KEYS if name != "steps"])
def test_each_keys_schema_agrees_with_its_check(name):
    value_type = (TASK_KEYS | STEP_KEYS)[name].type
    validator = Draft202012Validator(value_type.schema)
    assert any(map(validator.is_valid, VALUES))
    for value in VALUES:
        # Tools that read OpenAPI mishandle prefixItems, so the schema does not say that a program must be a word.
        if not (name == "run" and isinstance(value, list) and value and refusal(check_word, value[0])):
            assert_agreement(validator, value_type.check, value)


def tables(keys, **more):
    """A few keys at a time, each with a value that is right by itself."""
    right = {
        name: st.sampled_from([value for value in (*ATOMS, ["a"], {"A": "1"}) if not refusal(key.type.check, value)])
        for name, key in keys.items()
        if name != "steps"
    } | more
    actions = st.sampled_from([name for name in ("run", "task", "approval", "steps") if name in right])
    names = st.builds(lambda first, rest: [first, *rest], actions, st.lists(st.sampled_from(list(right)), max_size=2))
    return names.flatmap(lambda chosen: st.fixed_dictionaries({name: right[name] for name in chosen}))


@settings(max_examples=300)
@given(tables(TASK_KEYS, steps=st.dictionaries(st.sampled_from(["a", "b", "a.b"]), tables(STEP_KEYS), max_size=2)))
def test_the_schema_agrees_with_the_rules_between_keys(definition):
    assert_agreement(VALIDATOR, lambda raw: normalise_task("t", raw, "/srv", "UTC"), definition)


def test_the_schema_is_well_formed_and_each_default_is_a_right_value():
    Draft202012Validator.check_schema(task_file_schema())
    for name, schema in definition_schema()["properties"].items():
        if "default" in schema:
            assert TASK_KEYS[name].type.check(schema["default"]) == schema["default"]


def test_the_manual_has_every_key():
    page = (ROOT / "docs/task-files.md").read_text()
    assert [name for name in TASK_KEYS | STEP_KEYS if not re.search(rf"(?m)^\|[^|]*`{name}`", page)] == []


def test_what_format_1_stored_is_stored_the_same_today():
    database = sqlite3.connect(":memory:")
    database.executescript((ROOT / "tests/store/format1/local/qinglong.sql").read_text())
    stored = [text for (text,) in database.execute("SELECT definition FROM revisions")]
    every_key = (
        '{"name":"n","description":"d","schedule":"@daily","timezone":"UTC","jitter":"1s","overlap":"skip",'
        '"missed":"skip","notify":[],"runs_on":["a"],"run":"x","required":true,"for_each":{"secret":"S","split":"&",'
        '"pick":"1"},"parallel":1,"retries":0,"retry_delay":"10s","timeout":"1m","workdir":"~","user":"u",'
        '"secrets":["*"],"env":{"A":"1"},"params":{"B":"2"}}'
    )
    assert stored
    for text in (*stored, every_key):
        assert encode(normalise_task("t", json.loads(text), "/elsewhere", "Asia/Tokyo")) == text
