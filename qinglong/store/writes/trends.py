"""Add to what a task keeps of its runs, and hold it to its limits. The caller holds the task's lock."""

from collections.abc import Sequence
from typing import NamedTuple

from qinglong.model.trends import (
    FIRST_MONDAY_MS,
    KEPT_FAILURES,
    KEPT_RESULTS,
    KEPT_WEEKS,
    WEEK,
    RunResult,
    Troubles,
)
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads.trends import TROUBLE_COLUMNS, Failure
from qinglong.store.records import sound_records

_ADD_TO_WEEKS = f"""INSERT INTO task_weeks
    (project_id, task_id, start_ms, runs, failures, total_ms, longest_ms, cpu_ms, peak_bytes)
    SELECT project_id, task_id, (finished_at_ms - {FIRST_MONDAY_MS}) / {WEEK} * {WEEK} + {FIRST_MONDAY_MS}, count(*),
        sum(CASE WHEN status = 'succeeded' THEN 0 ELSE 1 END), sum(duration_ms), max(duration_ms),
        coalesce(sum(cpu_ms), 0), coalesce(max(peak_bytes), 0)
    FROM task_results WHERE project_id = ? AND task_id = ? GROUP BY 1, 2, 3
    ON CONFLICT (project_id, task_id, start_ms) DO UPDATE SET
        runs = task_weeks.runs + excluded.runs,
        failures = task_weeks.failures + excluded.failures,
        total_ms = task_weeks.total_ms + excluded.total_ms,
        cpu_ms = task_weeks.cpu_ms + excluded.cpu_ms,
        longest_ms = CASE WHEN excluded.longest_ms > task_weeks.longest_ms
            THEN excluded.longest_ms ELSE task_weeks.longest_ms END,
        peak_bytes = CASE WHEN excluded.peak_bytes > task_weeks.peak_bytes
            THEN excluded.peak_bytes ELSE task_weeks.peak_bytes END"""


class RunUsage(NamedTuple):
    """Of all the attempts of a run."""

    working_ms: int = 0
    cpu_ms: int | None = None
    peak_bytes: int | None = None


def usage(db: Reader, seq: int) -> RunUsage:
    sql = """SELECT coalesce(sum(finished_at_ms - started_at_ms), 0), sum(cpu_ms), max(peak_bytes)
        FROM attempts WHERE run_seq = ?"""
    found = sound_records(RunUsage, db.rows(sql, (seq,)))
    return found[0] if found else RunUsage()


def next_number(db: Reader, project: str, task_id: str) -> int | None:
    """None for a deleted task, which keeps no results."""
    sql = """SELECT (SELECT coalesce(max(number + 1), 1) FROM task_results WHERE project_id = ? AND task_id = ?)
        FROM tasks WHERE project_id = ? AND id = ? AND deleted = 0"""
    row = db.row(sql, (project, task_id, project, task_id))
    return int(row[0]) if row else None


def put_result(tx: Transaction, project: str, task_id: str, result: RunResult) -> None:
    sql = """INSERT INTO task_results (project_id, task_id, slot,
        number, run_seq, run_id, status, finished_at_ms, duration_ms, retried, cpu_ms, peak_bytes)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (project_id, task_id, slot) DO UPDATE SET
        number = excluded.number, run_seq = excluded.run_seq, run_id = excluded.run_id, status = excluded.status,
        finished_at_ms = excluded.finished_at_ms, duration_ms = excluded.duration_ms, retried = excluded.retried,
        cpu_ms = excluded.cpu_ms, peak_bytes = excluded.peak_bytes"""
    tx.execute(sql, (project, task_id, result.number % KEPT_RESULTS, *result))


def add_ring_to_weeks(tx: Transaction, project: str, task_id: str) -> None:
    task = (project, task_id)
    tx.execute(_ADD_TO_WEEKS, task)
    sql = """DELETE FROM task_weeks WHERE project_id = ? AND task_id = ? AND start_ms <= (
        SELECT start_ms FROM task_weeks WHERE project_id = ? AND task_id = ? ORDER BY start_ms DESC LIMIT 1 OFFSET ?)"""
    tx.execute(sql, (*task, *task, KEPT_WEEKS))


def add_failures(tx: Transaction, project: str, task_id: str, failures: Sequence[Failure]) -> None:
    task = (project, task_id)
    sql = """INSERT INTO task_failures
        (project_id, task_id, run_seq, step_key, run_id, at_ms, result_code, required, steps)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"""
    for failure in failures:
        tx.execute(sql, (*task, *failure))
    # With DISTINCT in place of GROUP BY, SQLite 3.40 ignores this OFFSET.
    sql = """DELETE FROM task_failures WHERE project_id = ? AND task_id = ? AND run_seq <= (
        SELECT run_seq FROM task_failures WHERE project_id = ? AND task_id = ?
        GROUP BY run_seq ORDER BY run_seq DESC LIMIT 1 OFFSET ?)"""
    tx.execute(sql, (*task, *task, KEPT_FAILURES))


def put_troubles(tx: Transaction, project: str, task_id: str, troubles: Troubles) -> None:
    tx.execute("DELETE FROM task_troubles WHERE project_id = ? AND task_id = ?", (project, task_id))
    tx.insert(f"task_troubles (project_id, task_id, {TROUBLE_COLUMNS})", [(project, task_id, *troubles)])


def forget(tx: Transaction, project: str, task_id: str) -> None:
    for table in ("task_results", "task_weeks", "task_failures", "task_troubles"):
        tx.execute(f"DELETE FROM {table} WHERE project_id = ? AND task_id = ?", (project, task_id))
