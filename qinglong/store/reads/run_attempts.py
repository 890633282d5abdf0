"""Attempts, as callers read them. A page's first column names whose rows they are, for the re-check."""

from collections.abc import Sequence
from typing import NamedTuple

from qinglong.store.base import Reader
from qinglong.store.records import record
from qinglong.store.sql import Row

_ATTEMPT = """run_seq, number, step_key, attempt, status, exit_code, signal, result_code, detail, started_at_ms,
    finished_at_ms, cpu_ms, peak_bytes, node, scripts"""


def attempt_page(db: Reader, seq: int, after: int, count: int) -> Sequence[Row]:
    sql = f"SELECT {_ATTEMPT} FROM attempts WHERE run_seq = ? AND number > ? ORDER BY number LIMIT ?"
    return db.page(sql, (seq, after, count), 15)


class AttemptRow(NamedTuple):
    number: int
    step_key: str
    attempt: int
    status: str
    result_code: str | None
    detail: str | None
    exit_code: int | None
    signal: int | None
    log_retired: int


_ATTEMPT_ROW = f"SELECT {', '.join(AttemptRow._fields)} FROM attempts WHERE run_seq = ?"


def attempt(db: Reader, seq: int, number: int | None) -> AttemptRow | None:
    row = db.row(f"{_ATTEMPT_ROW} AND number = ?", (seq, number)) if number else None
    return record(AttemptRow, row) if row else None


class LoggedAttempt(NamedTuple):
    number: int
    step_key: str
    started_at_ms: int


def logged_attempts(db: Reader, seq: int, first: int, count: int) -> list[LoggedAttempt]:
    """From that number on, those that have a log or may yet write one."""
    sql = """SELECT number, step_key, started_at_ms FROM attempts
        WHERE run_seq = ? AND number >= ? AND (log_bytes + 0 > 0 OR status = 'running') ORDER BY number LIMIT ?"""
    return [record(LoggedAttempt, row) for row in db.rows(sql, (seq, first, count))]


def retired_logs(db: Reader, seq: int, first: int, last: int) -> set[int]:
    """The attempts between these numbers whose logs have been removed."""
    sql = "SELECT number FROM attempts WHERE run_seq = ? AND number BETWEEN ? AND ? AND log_retired = 1"
    return {number for (number,) in db.rows(sql, (seq, first, last))}


def latest_attempt(db: Reader, seq: int) -> AttemptRow | None:
    row = db.row(f"{_ATTEMPT_ROW} ORDER BY number DESC LIMIT 1", (seq,))
    return record(AttemptRow, row) if row else None


def script_digests(db: Reader, seq: int) -> list[str]:
    """What the run's attempts recorded of their scripts, as JSON. The children of a fan-out mostly record the same."""
    sql = "SELECT DISTINCT scripts FROM attempts WHERE run_seq = ? AND scripts IS NOT NULL ORDER BY scripts LIMIT 256"
    return [scripts for (scripts,) in db.rows(sql, (seq,))]


class RunningAttempt(NamedTuple):
    owner_id: str
    project_id: str
    run_id: str
    step_key: str


def running_attempts(db: Reader) -> list[RunningAttempt]:
    """Of all projects. There are no more than the servers can run at once."""
    rows = db.rows(
        """SELECT attempts.owner_id, project_id, runs.id, step_key FROM attempts CROSS JOIN runs
        WHERE attempts.finished_at_ms IS NULL AND runs.seq = run_seq"""
    )
    return [record(RunningAttempt, row) for row in rows]


def slot_holders(db: Reader) -> list[RunningAttempt]:
    """The running attempts that take a job slot, which those of a keep_alive task do not."""
    rows = db.rows(
        """SELECT attempts.owner_id, project_id, runs.id, step_key FROM attempts CROSS JOIN runs
        WHERE attempts.finished_at_ms IS NULL AND runs.seq = run_seq AND NOT EXISTS (
            SELECT 1 FROM kept_alive WHERE kept_alive.project_id = runs.project_id AND kept_alive.task_id = runs.task_id
        )"""
    )
    return [record(RunningAttempt, row) for row in rows]
