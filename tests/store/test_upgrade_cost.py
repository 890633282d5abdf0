"""An upgrade's work grows no faster than the store. No server runs until it has ended."""

import re

from qinglong.store import schema
from qinglong.store.postgres import store as postgres
from qinglong.store.sqlite import store as sqlite

TASKS, EDITS, RUNS = 500, 1000, 2000
# Far below the product of any two of those.
LIMIT = 40 * RUNS


def fill(tx):
    """Each task has failures and a retry. An admin stored t1 many times, and t2 before its file did."""

    def insert(into, count, values):
        numbers = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})"
        tx.execute(f"INSERT INTO {into} {numbers} SELECT {values} FROM n")

    audit = "audit (project_id, request_id, operation_id, outcome, reasons, target, occurred_at_ms)"
    insert("projects", 1, "'p', 'active', 0")
    insert(
        "tasks (project_id, id, revision, name, kind, updated_at_ms, source)",
        TASKS,
        f"'p', 't' || i, CASE i WHEN 1 THEN {EDITS} ELSE 2 END, '', 'task', 0, CASE WHEN i <> 3 THEN 'tasks.toml' END",
    )
    insert("revisions", EDITS, "'p', 't1', i, i * 60000, '', '', '{}'")
    insert(audit, EDITS, "'p', 'r', 'task.definition.put', 'allowed', '', 't1', i * 60000 - 5")
    insert("revisions", 2, "'p', 't2', i, i * 60000, '', '', '{}'")
    insert(audit, 1, "'p', 'r', 'task.definition.put', 'allowed', '', 't2', 60000")
    insert(
        """runs (seq, id, project_id, task_id, revision, origin, status, version, event_sequence, created_at_ms,
        updated_at_ms, finished_at_ms, retry_of)""",
        RUNS,
        f"""i, 'r' || i, 'p', 't' || (i % {TASKS} + 1), 1, 'manual', 'failed', 1, 1, i, i, i,
        CASE WHEN i > {RUNS - TASKS} THEN 'r' || (i - {TASKS}) END""",
    )
    insert(
        """steps (run_seq, step_key, position, id, kind, required, status, version, attempt_count, result_code,
        created_at_ms, updated_at_ms, width)""",
        RUNS,
        "i, 'main', 1, 's', 'task', 1, 'failed', 1, 1, 'exit_nonzero', i, i, 0",
    )


def rows_handled(plan):
    own = plan["Actual Rows"] + sum(count for name, count in plan.items() if name.startswith("Rows Removed"))
    return own * plan["Actual Loops"] + sum(map(rows_handled, plan.get("Plans", ())))


def test_no_statement_compares_all_rows_with_all_others(open_store, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:1])
        for module in (postgres, sqlite):
            released.setattr(module, "FORMAT_VERSION", 1)
        with open_store("create").transaction() as tx:
            fill(tx)
    costs, execute = {}, type(tx).execute

    def measure(tx, sql, params=()):
        if not re.match(r"\s*(INSERT|UPDATE|CREATE TABLE \w+ AS)", sql):
            execute(tx, sql, params)
        elif tx.store.clustered:
            costs[sql] = rows_handled(tx.rows(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}", params)[0][0][0]["Plan"])
        else:
            ticks = []
            tx.store._connection.set_progress_handler(lambda: ticks.append(1), 20)
            execute(tx, sql, params)
            costs[sql] = len(ticks)

    monkeypatch.setattr(type(tx), "execute", measure)
    store = open_store("open")
    assert len(costs) > 10
    assert {sql: cost for sql, cost in costs.items() if cost > LIMIT} == {}
    assert store.rows("SELECT id FROM tasks WHERE edited = 1 ORDER BY id") == [("t1",), ("t3",)]
    assert store.rows("SELECT count(retried_by) FROM runs") == [(TASKS,)]
