"""No statement's work grows with history. Every function of store.reads and store.writes is found and tried."""

import inspect
import itertools
import pkgutil
import re
import types
import typing
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from importlib import import_module

import pytest

from qinglong.control import attempts, runs
from qinglong.keys.ring import KeyRing
from qinglong.model.errors import QinglongError
from qinglong.model.run import Run
from qinglong.model.states import SUCCEEDED
from qinglong.store import reads, writes
from qinglong.store.base import Reader, Transaction
from qinglong.store.logs.chunks import LogChunks
from qinglong.store.writes import queue
from tests.store import scenario

HISTORY = 20_000
LIMIT = 400
# Each of these holds no more than a stated limit or an owner's own commands put there.
BOUNDED = {"projects", "credentials", "secrets", "tasks", "owners", "queue", "alerts", "storage_limit"}
BOUNDED |= {"receivers", "alert_rules", "alerts_given_up", "secret_items", "secret_undo", "sources", "subscriptions"}
BOUNDED |= {"kept_alive"}
# What a parameter of that name must be for its statement to meet the history.
VALUES = {
    "project": [scenario.PROJECT, "quiet"],
    "project_id": [scenario.PROJECT],
    "task_id": ["a", "b"],
    "status": ["succeeded", "failed", "queued"],
    "count": [8],
    "most": [8],
    "overview": [False, True],
    "labels": ["gpu arm"],
    "add": [{"run_bytes": 1}],
    "run_id": ["old3000"],
    "prefix": ["old300"],
}


class Undo(Exception):
    pass


def candidates(name, kind):
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return [None] * (name != "add") + candidates(name, parts[0])
    if name in VALUES and not (inspect.isclass(kind) and issubclass(kind, Enum)):
        return VALUES[name]
    if origin in (list, Sequence, Iterable, Collection):
        return [candidates("", parts[0])[-1:] * 2]
    if origin in (set, frozenset):
        return [origin(candidates("", parts[0])[-1:])]
    if origin in (dict, Mapping):
        return [{candidates("", parts[0])[-1]: candidates("", parts[1])[-1]}]
    if origin is typing.Literal:
        return list(parts)
    if inspect.isclass(kind) and issubclass(kind, Enum):
        return list(kind) if name == "status" else list(kind)[:1]
    if origin is tuple:
        return [tuple(candidates("", part)[0] for part in parts if part is not ...)]
    if kind is Run:
        return [Run("old3000", scenario.PROJECT, "a", 1, "manual", 0)]
    if hasattr(kind, "_fields"):
        return [kind(*(candidates(*field)[-1] for field in typing.get_type_hints(kind).items()))]
    return {str: ["x"], int: [20], float: [0.5], bool: [True], bytes: [b"x"], typing.Any: ["x"]}[kind]


def calls():
    for package in (reads, writes):
        for found in pkgutil.iter_modules(package.__path__):
            module = import_module(f"{package.__name__}.{found.name}")
            for name, function in inspect.getmembers(module, inspect.isfunction):
                first, *rest = [*inspect.signature(function).parameters.values()] or [None]
                ours = function.__module__ == module.__name__ and name != "save"
                if ours and first and first.annotation in (Reader, Transaction):
                    choices = [candidates(each.name, each.annotation) for each in rest if each.kind != each.VAR_KEYWORD]
                    for arguments in itertools.product(*choices):
                        yield function, arguments


class Recorder(Transaction):
    """Notes the statements of one call."""

    def __init__(self, tx, statements):
        super().__init__(tx.store)
        self._tx, self._statements = tx, statements

    def rows(self, sql, params=()):
        self._statements.append((sql, tuple(params)))
        return self._tx.rows(sql, params)

    def execute(self, sql, params=()):
        self._statements.append((sql, tuple(params)))
        return self._tx.execute(sql, params)

    def insert_serial(self, sql, params):
        self._statements.append((sql, tuple(params)))
        return self._tx.insert_serial(sql, params)

    def lock(self, select, params, wait=True):
        return bool(self.rows(select, params))


def whole_job(tx):
    """`save` takes a workflow, which only a real run gives."""
    runs.start(tx, scenario.PROJECT, "b", {})
    place = queue.claimable(tx, scenario.OWNER, None, tx.now(), 1)[0]
    attempts.finish(
        tx, None, attempts.Result(place, attempts.claim(tx, None, scenario.OWNER, place).number, SUCCEEDED), 0
    )


def log_reads(tx):
    logs = LogChunks(tx)
    logs.size("b-a5"), logs.read("b-a5", 0, 5)


def all_statements(store, tmp_path):
    keys, seen = KeyRing(str(tmp_path / "keys.json")), []
    keys.add_key()
    scenario.play(store, keys, tmp_path)
    for function, arguments in [*calls(), (whole_job, ()), (log_reads, ())]:
        before = len(seen)
        try:
            with suppress(Undo), store.transaction() as tx:
                if isinstance(result := function(Recorder(tx, seen), *arguments), Iterator):
                    list(result)
                raise Undo
        except QinglongError as error:
            # Made-up arguments may name nothing or break a constraint, but the statement itself must be sound.
            assert error.code != "store_unavailable" or "constraint" in error.message, error.message
        assert len(seen) > before or None in arguments, function
    return [(sql, params) for sql, params in dict.fromkeys(seen) if not re.match(r"INSERT[^?]*VALUES", sql)]


def add_history(store):
    """Ended runs of one task, each with its rows. As in a real store, they are older than most of what is asked for."""
    numbers = f"WITH RECURSIVE n(i) AS (SELECT 1000 UNION ALL SELECT i + 1 FROM n WHERE i < {HISTORY + 1000}) SELECT"
    tables = {
        """runs (seq, id, project_id, task_id, revision, origin, status, version, event_sequence, created_at_ms,
        updated_at_ms, finished_at_ms, mutation_id)""": """i, 'old' || i, 'default', 'a', 1, 'manual', 'succeeded',
        3, 1, i, i, i, 'm' || i""",
        """steps (run_seq, step_key, position, id, kind, required, status, version, attempt_count, created_at_ms,
        updated_at_ms, width, result_code)""": "i, 'main', 0, 's' || i, 'task', 0, 'failed', 3, 1, i, i, 0, 'killed'",
        "events (run_seq, sequence, type, actor, created_at_ms)": "i, 1, 'run.created', 'user', i",
        """attempts (run_seq, number, step_key, attempt, status, owner_id, node, started_at_ms, finished_at_ms,
        log_bytes)""": "i, 1, 'main', 1, 'succeeded', 'x', 'x', i, i, 9",
        "outputs (run_seq, step_key, key_id, content)": "i, 'main', NULL, ''",
        "revisions (project_id, task_id, revision, created_at_ms, changed_keys, secret_names, definition)": (
            "'default', 'a', i, i, '', '', '{}'"
        ),
        "log_chunks (attempt_id, start, content)": "'old' || i || '-a1', 0, ''",
        "audit (seq, project_id, request_id, operation_id, subject, outcome, reasons, target, occurred_at_ms)": (
            "i, 'default', 'r', 'run.list', NULL, 'allowed', '', NULL, i"
        ),
    }
    for table, values in tables.items():
        with store.transaction() as tx:
            tx.execute(f"INSERT INTO {table} {numbers} {values} FROM n")


def work(store, sql, params):
    """Roughly how many rows a statement goes through, by the plan that it really gets."""
    # An index may pass over entries without returning them, but not without fetching its pages.
    counter = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) + 4 * sum(pg_stat_get_xact_blocks_fetched(oid))
        FROM pg_class WHERE relnamespace = CAST('public' AS regnamespace)"""
    ticks = []
    with suppress(Undo), store.transaction() as tx:
        if store.clustered:
            before = tx.rows(counter)[0][0]
            tx.rows(sql, params)
            done = tx.rows(counter)[0][0] - before
        else:
            store._connection.set_progress_handler(lambda: ticks.append(1), 5)
            tx.rows(sql, params)
            store._connection.set_progress_handler(None, 0)
            done = len(ticks)
        # A rollback would also make psycopg forget its prepared statements.
        if not sql.startswith("SELECT"):
            raise Undo
    return done


def too_costly(store, statements):
    costs = {sql: cost for sql, params in statements if (cost := work(store, sql, params)) > LIMIT}
    return "\n".join(f"{cost}: {sql}" for sql, cost in costs.items())


def test_no_statement_walks_the_history(store, tmp_path):
    statements = all_statements(store, tmp_path)
    assert len(statements) > 100
    add_history(store)
    if store.clustered:
        # As autovacuum would. Nearly all that it finds belongs to one task, of one project, with one status.
        with store.transaction() as tx:
            tx.execute("ANALYZE")
    assert too_costly(store, [("SELECT 1 FROM runs WHERE origin = 'boot'", ())])
    assert not (found := too_costly(store, statements)), found


@pytest.mark.parametrize("kind", ["postgres"])
def test_plans_made_for_a_new_store_hold_when_it_fills(store, tmp_path):
    """A connection keeps its plans until the next ANALYZE. Only history by task and status at once needs one."""
    hot = [
        (sql, params)
        for sql, params in all_statements(store, tmp_path)
        if sql.startswith("SELECT") and "task_id = ? AND finished_at_ms IS NOT NULL" not in sql
    ]
    for statement in hot * 2:
        store.rows(*statement)
    add_history(store)
    assert store.rows("SELECT count(*) FROM pg_prepared_statements WHERE generic_plans > 0")[0][0] >= len(dict(hot))
    assert not (found := too_costly(store, hot)), found


@pytest.mark.parametrize("kind", ["sqlite"])
def test_sqlite_plans_use_an_index_wherever_a_table_has_no_bound(store, tmp_path):
    partial = {name for (name,) in store.rows("SELECT name FROM sqlite_master WHERE sql LIKE '%INDEX%WHERE%'")}
    tables = {name for (name,) in store.rows("SELECT name FROM sqlite_master WHERE type = 'table'")}
    scans = set()
    for sql, params in all_statements(store, tmp_path):
        for *_, step in store.rows(f"EXPLAIN QUERY PLAN {sql}", params):
            words = step.split()
            unbounded = words[0] == "SCAN" and words[1] in tables - BOUNDED and words[-1] not in partial
            if unbounded or "AUTOMATIC" in words:
                scans.add(f"{step}: {sql}")
    assert not scans, "\n".join(scans)
