"""What the scheduler reads of a task's row."""

from typing import NamedTuple

from qinglong.store.base import Reader
from qinglong.store.writes.queue import TaskKey


class ScheduleRow(NamedTuple):
    project_id: str
    task_id: str
    revision: int
    enabled: int
    schedule: str | None
    timezone: str | None
    #: For a task with keep_alive, which has no schedule: its next restart.
    next_at_ms: int | None
    schedule_error: str | None
    #: When the schedule was last set or switched on.
    scheduled_since_ms: int | None
    recent_skips: str
    #: Whether no firing has started a run since the latest skip.
    skip_is_latest: int


def find(db: Reader, project: str, task_id: str) -> ScheduleRow | None:
    sql = """SELECT project_id, id, revision, enabled, schedule, timezone, next_at_ms, schedule_error,
        scheduled_since_ms, recent_skips, skip_is_latest FROM tasks WHERE project_id = ? AND id = ? AND deleted = 0"""
    row = db.row(sql, (project, task_id))
    return ScheduleRow(*row) if row else None


def soonest(db: Reader, most: int) -> list[tuple[TaskKey, int]]:
    sql = "SELECT project_id, id, next_at_ms FROM tasks WHERE next_at_ms IS NOT NULL ORDER BY next_at_ms LIMIT ?"
    return [((project, task_id), at_ms) for project, task_id, at_ms in db.rows(sql, (most,))]


def planned_after(db: Reader, moment: int) -> list[TaskKey]:
    rows = db.rows("SELECT project_id, id FROM tasks WHERE next_at_ms > ? AND planned_at_ms > ?", (moment, moment))
    return [(project, task_id) for project, task_id in rows]


def zones(db: Reader) -> list[tuple[str, bool]]:
    """The zones of scheduled tasks, each with whether those tasks have a schedule error."""
    sql = "SELECT DISTINCT timezone, schedule_error IS NOT NULL FROM tasks WHERE next_at_ms > 0 AND schedule <> ''"
    return [(zone, bool(has_error)) for zone, has_error in db.rows(sql)]


def in_zone(db: Reader, zone: str) -> list[TaskKey]:
    rows = db.rows("SELECT project_id, id FROM tasks WHERE next_at_ms > 0 AND timezone = ?", (zone,))
    return [(project, task_id) for project, task_id in rows]


def awaiting_boot(db: Reader, boot: str) -> list[TaskKey]:
    rows = db.rows("SELECT project_id, id FROM tasks WHERE boot <> ? AND deleted = 0 ORDER BY project_id, id", (boot,))
    return [(project, task_id) for project, task_id in rows]


def slot_was_run(db: Reader, project: str, task_id: str, slot_ms: int) -> bool:
    sql = "SELECT 1 FROM runs WHERE project_id = ? AND task_id = ? AND slot_ms = ? LIMIT 1"
    return bool(db.rows(sql, (project, task_id, slot_ms)))


def last_slot_run(db: Reader, project: str, task_id: str, now: int) -> int | None:
    """The latest slot up to now that has a run."""
    sql = "SELECT slot_ms FROM runs WHERE project_id = ? AND task_id = ? AND slot_ms <= ? ORDER BY slot_ms DESC LIMIT 1"
    row = db.row(sql, (project, task_id, now))
    return row[0] if row else None


def running_since(db: Reader, project: str, task_id: str, moment: int) -> str | None:
    """The id of an unfinished run of the task that had started by then."""
    sql = """SELECT id FROM runs WHERE project_id = ? AND task_id = ? AND finished_at_ms IS NULL AND started_at_ms <= ?
        ORDER BY seq LIMIT 1"""
    row = db.row(sql, (project, task_id, moment))
    return row[0] if row else None
