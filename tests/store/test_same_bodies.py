import itertools
from types import SimpleNamespace

import pytest

from qinglong.keys.ring import KeyRing
from qinglong.model.errors import QinglongError
from qinglong.model.states import RunStatus
from qinglong.operations.operation import Call
from qinglong.operations.table import READS
from qinglong.projection.pages import encode
from qinglong.store.reads import tasks
from tests.store import scenario

_CURSORS = {
    "createdAtMs": "after_created_at_ms",
    "runId": "after_run_id",
    "stepKey": "after_step_key",
    "stepRunId": "after_step_run_id",
    "taskId": "after_task_id",
    "attemptId": "after_attempt_id",
    "name": "after_name",
    "sequence": "after_sequence",
    "position": "after_position",
}
# The room that runs take depends on the database, and so does the cursor of changes. Scripts are files.
_NOT_COMPARED = {"metrics.read", "changes.read", "script.list", "script.read"}


def pages(store, keys, operation, args):
    while True:
        try:
            body = READS[operation].handler(
                Call(store, SimpleNamespace(keys=keys, timezone="UTC"), scenario.PROJECT, "admin", args)
            )
        except QinglongError as error:
            assert error.status == 404, error.message
            body = {"code": error.code}
        yield body
        if not body.get("hasMore"):
            return
        cursor = body.get("next") or {"sequence": body["nextAfterSequence"]}
        args = args | {_CURSORS[name]: value for name, value in cursor.items()}


def every_body(store, keys, run_ids):
    task_ids, bodies = tasks.ids(store, scenario.PROJECT), {}
    for name, operation in READS.items():
        if name in _NOT_COMPARED:
            continue
        if "{attemptId}" in operation.path:
            variants = [
                {"runId": run_id, "attemptId": attempt["id"], "offset": 1}
                for run_id in run_ids
                for page in pages(store, keys, "run.attempts.list", {"runId": run_id})
                for attempt in page["attempts"]
            ]
        elif "{runId}" in operation.path:
            variants = [{"runId": run_id} for run_id in run_ids]
        elif "{taskId}" in operation.path:
            variants = [{"taskId": task_id} for task_id in task_ids]
        elif "secrets/{name}" in operation.path:
            variants = [{"name": secret} for secret in scenario.SECRETS]
        elif name == "run.history":
            variants = [{"task_id": task_id} for task_id in task_ids] + [{"status": each} for each in RunStatus]
        elif name == "run.ids.find":
            variants = [{"prefix": prefix} for prefix in scenario.KEYS]
        elif name == "log.search":
            variants = [{"text": text} for text in ("OUTPUT of a", "of fan.1", "absent")]
        elif "{subscription}" in operation.path:
            variants = [{"subscription": "absent"}]
        else:
            variants = [{}]
        for args in variants:
            bodies[name, *args.values()] = [encode(body) for body in pages(store, keys, name, args | {"limit": 3})]
    return bodies


@pytest.fixture
def keys(tmp_path):
    keys = KeyRing(str(tmp_path / "keys.json"))
    keys.add_key()
    return keys


def test_identical_data_gives_identical_bodies(opener, keys, tmp_path):
    stores = [opener(kind)("create") for kind in ("sqlite", "postgres")]
    local, cluster = (every_body(store, keys, scenario.play(store, keys, tmp_path)) for store in stores)
    assert {key[0] for key in local} == READS.keys() - _NOT_COMPARED
    assert local.keys() == cluster.keys()
    for key in local:
        assert local[key] == cluster[key], key


def test_pages_go_by_bytes(store, keys, tmp_path):
    run_ids = scenario.play(store, keys, tmp_path)

    def column(operation, items, field, **args):
        found = itertools.chain.from_iterable(
            page[items] for page in pages(store, keys, operation, args | {"limit": 2})
        )
        return [item[field] for item in found]

    assert [key for key in column("task.list", "tasks", "taskId") if key in scenario.KEYS] == sorted(scenario.KEYS)
    assert column("secret.list", "secrets", "name") == sorted(scenario.SECRETS)
    assert column("run.list", "runs", "id")[2:] == sorted(run_ids[:-2], reverse=True)
    steps = column("run.steps.list", "steps", "stepKey", runId=column("run.history", "runs", "id", task_id="wide")[0])
    assert steps == sorted(steps) and {*scenario.KEYS, "fan.10", "fan.2"} <= set(steps)


def test_the_database_under_test_does_not_sort_by_bytes(opener):
    store = opener("postgres")("create")
    if store.rows("SELECT 1 FROM pg_collation WHERE collname = 'en-x-icu'") == []:
        pytest.skip("This PostgreSQL was built without ICU.")
    assert store.rows("SELECT 'a' < 'B', 'a-c' < 'ab'") == [(True, False)]
