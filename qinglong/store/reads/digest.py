"""The tasks in each list of the digest, worst first. No statement reads a run that has ended."""

from typing import NamedTuple

from qinglong.model.trends import Troubles
from qinglong.store.base import Reader
from qinglong.store.reads.trends import TROUBLE_COLUMNS
from qinglong.store.records import record

_TROUBLES = f"SELECT task_id, {TROUBLE_COLUMNS} FROM task_troubles WHERE project_id = ?"


class DigestTotals(NamedTuple):
    """Counts of tasks, with the full length of each list that the statements below cut short."""

    tasks: int
    unschedulable: int
    failing: int
    still_failing: int
    flaky: int
    slow: int
    skipped: int
    upcoming: int


def totals(db: Reader, project: str, since_ms: int, latest_ms: int, ahead_until_ms: int) -> DigestTotals:
    period = since_ms, latest_ms
    sql = """SELECT count(*), count(schedule_error),
        count(CASE WHEN skip_reason IS NOT NULL AND skip_at_ms BETWEEN ? AND ? THEN 1 END),
        count(CASE WHEN next_at_ms <= ? AND schedule_error IS NULL THEN 1 END)
        FROM tasks WHERE project_id = ? AND deleted = 0"""
    tasks, unschedulable, skipped, upcoming = db.rows(sql, (*period, ahead_until_ms, project))[0]
    sql = """SELECT count(CASE WHEN failed_at_ms BETWEEN ? AND ? THEN 1 END),
        count(CASE WHEN failed_at_ms NOT BETWEEN ? AND ? AND failures_in_row > 0 THEN 1 END),
        count(CASE WHEN flaky_at_ms BETWEEN ? AND ? THEN 1 END),
        count(CASE WHEN slow_at_ms BETWEEN ? AND ? THEN 1 END)
        FROM task_troubles WHERE project_id = ?"""
    failing, still_failing, flaky, slow = db.rows(sql, (*period * 4, project))[0]
    return DigestTotals(
        tasks=tasks,
        unschedulable=unschedulable,
        failing=failing,
        still_failing=still_failing,
        flaky=flaky,
        slow=slow,
        skipped=skipped,
        upcoming=upcoming,
    )


def failing(db: Reader, project: str, since_ms: int, latest_ms: int, count: int) -> dict[str, Troubles]:
    sql = f"""{_TROUBLES} AND failed_at_ms BETWEEN ? AND ?
        ORDER BY failures_in_row DESC, failed_at_ms DESC, task_id LIMIT ?"""
    rows = db.rows(sql, (project, since_ms, latest_ms, count))
    return {row[0]: record(Troubles, row[1:]) for row in rows}


def still_failing(db: Reader, project: str, since_ms: int, latest_ms: int, count: int) -> dict[str, Troubles]:
    sql = f"""{_TROUBLES} AND failed_at_ms NOT BETWEEN ? AND ? AND failures_in_row > 0
        ORDER BY failures_in_row DESC, failed_at_ms DESC, task_id LIMIT ?"""
    rows = db.rows(sql, (project, since_ms, latest_ms, count))
    return {row[0]: record(Troubles, row[1:]) for row in rows}


def flaky(db: Reader, project: str, since_ms: int, latest_ms: int, count: int) -> dict[str, Troubles]:
    sql = f"{_TROUBLES} AND flaky_at_ms BETWEEN ? AND ? ORDER BY retries + flips DESC, task_id LIMIT ?"
    rows = db.rows(sql, (project, since_ms, latest_ms, count))
    return {row[0]: record(Troubles, row[1:]) for row in rows}


def slow(db: Reader, project: str, since_ms: int, latest_ms: int, count: int) -> dict[str, Troubles]:
    sql = f"""{_TROUBLES} AND slow_at_ms BETWEEN ? AND ?
        ORDER BY is_slow DESC, slow_ms - usual_ms DESC, task_id LIMIT ?"""
    rows = db.rows(sql, (project, since_ms, latest_ms, count))
    return {row[0]: record(Troubles, row[1:]) for row in rows}


class SkippedTask(NamedTuple):
    task_id: str
    reason: str
    at_ms: int
    run_id: str | None
    #: As JSON.
    recent_skips: str


def skipped(db: Reader, project: str, since_ms: int, latest_ms: int, count: int) -> list[SkippedTask]:
    """Latest first, which the index gives without a look at the other tasks."""
    sql = """SELECT id, skip_reason, skip_at_ms, skip_run_id, recent_skips FROM tasks
        WHERE project_id = ? AND skip_reason IS NOT NULL AND skip_at_ms BETWEEN ? AND ? AND deleted = 0
        ORDER BY skip_at_ms DESC LIMIT ?"""
    return [record(SkippedTask, row) for row in db.rows(sql, (project, since_ms, latest_ms, count))]


def upcoming(db: Reader, project: str, until_ms: int, count: int) -> dict[str, int]:
    """Each task's next firing. The project is compared as an expression, so that the index of firings is used."""
    sql = """SELECT id, next_at_ms FROM tasks WHERE next_at_ms IS NOT NULL AND next_at_ms <= ?
        AND project_id || '' = ? AND schedule_error IS NULL ORDER BY next_at_ms LIMIT ?"""
    return {row[0]: row[1] for row in db.rows(sql, (until_ms, project, count))}


class HeldUpRun(NamedTuple):
    task_id: str
    run_id: str
    since_ms: int


def stuck(db: Reader, project: str) -> list[HeldUpRun]:
    """Longest first."""
    sql = """SELECT task_id, id, coalesce(started_at_ms, created_at_ms) FROM runs
        WHERE project_id = ? AND finished_at_ms IS NULL AND stuck_at_ms IS NOT NULL ORDER BY 3, 1"""
    return [record(HeldUpRun, row) for row in db.rows(sql, (project,))]


def awaiting_approval(db: Reader, project: str) -> list[HeldUpRun]:
    """Longest first."""
    sql = """SELECT task_id, id, updated_at_ms FROM runs
        WHERE project_id = ? AND finished_at_ms IS NULL AND status || '' = 'waiting_approval' ORDER BY 3, 1"""
    return [record(HeldUpRun, row) for row in db.rows(sql, (project,))]
