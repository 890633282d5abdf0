"""What each task keeps of its runs: results, weekly sums, causes of failure, and troubles."""

from collections.abc import Sequence
from typing import NamedTuple

from qinglong.model.trends import RunResult, Troubles
from qinglong.store.base import Reader
from qinglong.store.records import record, sound_records
from qinglong.store.sql import among

TROUBLE_COLUMNS = ", ".join(Troubles._fields)


class Week(NamedTuple):
    start_ms: int
    runs: int = 0
    failures: int = 0
    total_ms: int = 0
    longest_ms: int = 0
    cpu_ms: int = 0
    peak_bytes: int = 0


class Failure(NamedTuple):
    """One cause in one run."""

    run_seq: int
    #: Of the first step that had it.
    step_key: str
    run_id: str
    at_ms: int
    result_code: str
    required: int
    steps: int


def results(db: Reader, project: str, task_id: str) -> list[RunResult]:
    """Oldest first."""
    sql = """SELECT number, run_seq, run_id, status, finished_at_ms, duration_ms, retried, cpu_ms, peak_bytes
        FROM task_results WHERE project_id = ? AND task_id = ? ORDER BY number"""
    return sound_records(RunResult, db.rows(sql, (project, task_id)))


def weeks(db: Reader, project: str, task_id: str) -> list[Week]:
    """Oldest first. They leave out the results since the ring last went round."""
    sql = """SELECT start_ms, runs, failures, total_ms, longest_ms, cpu_ms, peak_bytes
        FROM task_weeks WHERE project_id = ? AND task_id = ? ORDER BY start_ms"""
    return sound_records(Week, db.rows(sql, (project, task_id)))


def failures(db: Reader, project: str, task_id: str) -> list[Failure]:
    """Latest first."""
    sql = """SELECT run_seq, step_key, run_id, at_ms, result_code, required, steps
        FROM task_failures WHERE project_id = ? AND task_id = ? ORDER BY run_seq DESC, step_key"""
    return sound_records(Failure, db.rows(sql, (project, task_id)))


def troubles(db: Reader, project: str, task_id: str) -> Troubles:
    sql = f"SELECT {TROUBLE_COLUMNS} FROM task_troubles WHERE project_id = ? AND task_id = ?"
    found = sound_records(Troubles, db.rows(sql, (project, task_id)))
    return found[0] if found else Troubles()


def flaky_or_slow(db: Reader, project: str, first_task_id: str, last_task_id: str) -> dict[str, Troubles]:
    """The tasks in that range of ids that are so now."""
    sql = f"""SELECT task_id, {TROUBLE_COLUMNS} FROM task_troubles
        WHERE project_id = ? AND task_id BETWEEN ? AND ? AND (is_flaky = 1 OR is_slow = 1)"""
    return {row[0]: record(Troubles, row[1:]) for row in db.rows(sql, (project, first_task_id, last_task_id))}


def flaky_ids(db: Reader, project: str) -> set[str]:
    sql = "SELECT task_id FROM task_troubles WHERE project_id = ? AND is_flaky = 1"
    return {task_id for (task_id,) in db.rows(sql, (project,))}


def slow_ids(db: Reader, project: str) -> set[str]:
    sql = "SELECT task_id FROM task_troubles WHERE project_id = ? AND is_slow = 1"
    return {task_id for (task_id,) in db.rows(sql, (project,))}


class LastRuns(NamedTuple):
    task_id: str
    succeeded_at_ms: int | None
    #: Of its latest result, whether or not that is a success.
    duration_ms: int | None


def last_runs(db: Reader, project: str, task_ids: Sequence[str]) -> list[LastRuns]:
    listed, values = among(task_ids)
    sql = f"""SELECT id, (SELECT finished_at_ms FROM runs WHERE seq = last_success_seq),
        (SELECT duration_ms FROM task_results WHERE task_results.project_id = tasks.project_id AND task_id = tasks.id
            ORDER BY number DESC LIMIT 1)
        FROM tasks WHERE project_id = ? AND id {listed}"""
    return [record(LastRuns, row) for row in db.page(sql, (project, *values), len(LastRuns._fields))]
