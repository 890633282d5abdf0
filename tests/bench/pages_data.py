"""Stores for the page benchmarks: workflows that went through the real transitions, above a history of any length."""

import json
from typing import NamedTuple

from qinglong.admission.gate import Gate
from qinglong.control import tasks
from qinglong.model.definition import normalise_task
from qinglong.model.states import RECENT_RUNS
from tests.projection.play import FAILED, play

FIRST_MS, FIRST_ID = 1_700_000_000_000, 10**15
# One run in ten fails, and one in ten is task-0's, so that every filter fills a page even from 1,000 runs.
_HISTORY = f"""
INSERT INTO runs (id, project_id, task_id, revision, origin, status, version, event_sequence,
    created_at_ms, updated_at_ms, started_at_ms, finished_at_ms)
WITH RECURSIVE numbers(n) AS (SELECT CAST(0 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {{runs}})
SELECT CAST({FIRST_ID} + n AS TEXT), 'default',
    'task-' || CASE WHEN n / 10 * 10 = n THEN 0 ELSE n - n / {{tasks}} * {{tasks}} END, 1, 'scheduled_system',
    CASE WHEN n / 10 * 10 = n THEN 'failed' ELSE 'succeeded' END, 4, 9,
    {FIRST_MS} + n, {FIRST_MS} + n + 900, {FIRST_MS} + n + 3, {FIRST_MS} + n + 900 FROM numbers"""


class Filled(NamedTuple):
    installation: object
    gate: Gate
    token: str
    runs: int
    #: A failed run, by id.
    workflow: str


def fill(site, task_count, run_count, step_count):
    definitions = {f"task-{number}": {"run": "true", "schedule": "*/5 * * * *"} for number in range(task_count)}
    # Eight chains side by side. The last fails half way, so its remaining steps are skipped.
    steps = {f"s{n:04}": {"run": "true", "needs": [f"s{n - 8:04}"] if n >= 8 else []} for n in range(step_count)}
    definitions["workflow"] = {"steps": steps}
    recent = [{"runId": str(FIRST_ID + n), "status": "succeeded", "finishedAtMs": FIRST_MS} for n in range(RECENT_RUNS)]
    with site.store.transaction() as tx:
        normalised = {name: normalise_task(name, raw, None, "UTC") for name, raw in definitions.items()}
        tasks.apply(tx, "default", {name: tasks.Submitted(each, None) for name, each in normalised.items()})
        tx.execute("UPDATE tasks SET recent = ?", (json.dumps(recent, separators=(",", ":")),))
        tx.execute(_HISTORY.format(runs=run_count, tasks=task_count))
    for outcomes in ({}, {f"s{step_count // 2 - 1:04}": FAILED}):
        run_id = site.start("workflow")
        play(site, **outcomes)
    return Filled(site.installation, Gate(site.store, site.keys), site.token("viewer"), run_count, run_id)
