"""Lists of tasks, and their totals."""

from collections.abc import Sequence
from typing import NamedTuple

from qinglong.store.base import Reader
from qinglong.store.records import records
from qinglong.store.sql import Row, among

_SUMMARY = "project_id, id, revision, name, kind, enabled, updated_at_ms"
_FIRST_ACTIVE = """(SELECT runs.id || ' ' || status FROM runs
    WHERE runs.project_id = tasks.project_id AND task_id = tasks.id AND finished_at_ms IS NULL ORDER BY seq LIMIT 1)"""
_FIRST_STUCK = """(SELECT runs.id AS stuck_run_id FROM runs
    WHERE runs.project_id = tasks.project_id AND task_id = tasks.id
    AND finished_at_ms IS NULL AND stuck_at_ms IS NOT NULL ORDER BY seq LIMIT 1)"""
# The one definition of failing. A run that was cancelled or has not ended counts neither way.
_FAILING = "CASE WHEN deleted = 0 AND last_failure_seq > coalesce(last_success_seq, 0) THEN 1 ELSE 0 END"
# With an error, next_at_ms is when the schedule will be evaluated again.
_NEXT_FIRING = "CASE WHEN schedule_error IS NULL THEN next_at_ms END"
_OVERVIEW = f"""{_SUMMARY}, schedule, timezone, {_NEXT_FIRING}, schedule_error, recent, {_FIRST_ACTIVE}, {_FAILING},
    {_FIRST_STUCK}, skip_reason, skip_at_ms, skip_count, skip_is_latest, skip_run_id, recent_skips,
    CASE WHEN webhook IS NOT NULL THEN 1 END,
    (SELECT 1 FROM kept_alive WHERE kept_alive.project_id = tasks.project_id AND task_id = tasks.id)"""


class OverviewRow(NamedTuple):
    project_id: str
    task_id: str
    revision: int
    name: str
    kind: str
    enabled: int
    updated_at_ms: int
    schedule: str | None
    timezone: str | None
    next_at_ms: int | None
    schedule_error: str | None
    recent: str
    #: The id and status of the first unfinished run, with a space between.
    active_run: str | None
    failing: int
    stuck_run_id: str | None
    skip_reason: str | None
    skip_at_ms: int | None
    skip_count: int
    skip_is_latest: int
    skip_run_id: str | None
    recent_skips: str
    has_webhook: int | None
    keep_alive: int | None


def page(db: Reader, project: str, after: str, count: int, overview: bool) -> Sequence[Row]:
    columns, width = (_OVERVIEW, len(OverviewRow._fields)) if overview else (_SUMMARY, 7)
    sql = f"SELECT {columns} FROM tasks WHERE project_id = ? AND id > ? AND deleted = 0 ORDER BY id LIMIT ?"
    return db.page(sql, (project, after, count), width)


def one(db: Reader, project: str, task_id: str, overview: bool) -> Sequence[Row]:
    sql = f"SELECT {_OVERVIEW if overview else _SUMMARY} FROM tasks WHERE project_id = ? AND id = ? AND deleted = 0"
    return db.rows(sql, (project, task_id))


def overviews(db: Reader, project: str, task_ids: Sequence[str]) -> Sequence[Row]:
    listed, values = among(task_ids)
    sql = f"SELECT {_OVERVIEW} FROM tasks WHERE project_id = ? AND id {listed} AND deleted = 0 ORDER BY id"
    return db.page(sql, (project, *values), len(OverviewRow._fields))


def search_rows(db: Reader, project: str, after: str, count: int) -> Sequence[Row]:
    """Each task's id and name, and whether it is enabled, is failing, and has a schedule error."""
    sql = f"""SELECT id, name, enabled, {_FAILING}, CASE WHEN schedule_error IS NULL THEN 0 ELSE 1 END
        FROM tasks WHERE project_id = ? AND id > ? AND deleted = 0 ORDER BY id LIMIT ?"""
    return db.page(sql, (project, after, count), 5)


class LineRow(NamedTuple):
    task_id: str
    name: str
    enabled: int
    schedule: str | None
    next_at_ms: int | None
    recent: str
    #: Whether it has a schedule error or a skipped firing.
    has_remark: int
    has_webhook: int
    keep_alive: int


def line_rows(db: Reader, project: str, after: str, count: int) -> list[LineRow]:
    sql = f"""SELECT id, name, enabled, schedule, {_NEXT_FIRING}, recent,
        CASE WHEN schedule_error IS NULL AND skip_reason IS NULL THEN 0 ELSE 1 END,
        CASE WHEN webhook IS NULL THEN 0 ELSE 1 END,
        (SELECT count(*) FROM kept_alive WHERE kept_alive.project_id = tasks.project_id AND task_id = tasks.id)
        FROM tasks WHERE project_id = ? AND id > ? AND deleted = 0 ORDER BY id LIMIT ?"""
    return records(LineRow, db.rows(sql, (project, after, count)))


class Totals(NamedTuple):
    tasks: int
    enabled: int
    unschedulable: int
    failing: int
    successes: int
    failures: int
    skips: int
    run_bytes: int
    log_bytes: int
    #: 0 if no task has a firing to come.
    earliest_firing_ms: int


def totals(db: Reader, project: str) -> Totals:
    (row,) = db.rows(
        f"""SELECT sum(1 - deleted), sum(enabled), count(schedule_error), sum({_FAILING}), sum(success_count),
        sum(failure_count), sum(skip_count), sum(run_bytes), sum(log_bytes), min({_NEXT_FIRING})
        FROM tasks WHERE project_id = ?""",
        (project,),
    )
    return Totals(*(int(value or 0) for value in row))
