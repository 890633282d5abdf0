"""Runs that have waited, or have lasted, for too long."""

from typing import NamedTuple

from qinglong.store.base import Reader, Transaction
from qinglong.store.changes import Changed
from qinglong.store.writes.queue import TaskKey

# It has waited for its turn or for a slot since a moment (given twice), no attempt is under way, and nobody was told.
_HAS_WAITED = """finished_at_ms IS NULL AND wait_alerted = 0 AND updated_at_ms < ?
    AND (held = 1 OR EXISTS (SELECT 1 FROM queue WHERE queue.project_id = runs.project_id
        AND queue.task_id = runs.task_id AND run_seq = runs.seq AND due_at_ms + 0 < ?))
    AND NOT EXISTS (SELECT 1 FROM attempts WHERE run_seq = runs.seq AND attempts.finished_at_ms IS NULL)"""


def tasks_waiting_since(db: Reader, moment: int) -> list[TaskKey]:
    rows = db.rows(f"SELECT DISTINCT project_id, task_id FROM runs WHERE {_HAS_WAITED}", (moment, moment))
    return [(project, task_id) for project, task_id in rows]


def mark_wait_alerted(tx: Transaction, project: str, task_id: str, moment: int) -> str | None:
    """Marks all the task's runs that have waited since then, and returns the id of the one that is first in line."""
    params = (project, task_id, moment, moment)
    first = tx.row(
        f"SELECT id FROM runs WHERE project_id = ? AND task_id = ? AND {_HAS_WAITED} ORDER BY seq LIMIT 1", params
    )
    tx.execute(f"UPDATE runs SET wait_alerted = 1 WHERE project_id = ? AND task_id = ? AND {_HAS_WAITED}", params)
    return first[0] if first else None


class LongRun(NamedTuple):
    seq: int
    id: str
    project_id: str
    task_id: str
    status: str
    started_at_ms: int


def long_runs(db: Reader, since_ms: int, now: int) -> list[LongRun]:
    """For each task, its oldest unfinished run that is not marked as stuck and did not start between these times."""
    sql = """SELECT seq, id, project_id, task_id, status, started_at_ms FROM runs
        WHERE finished_at_ms IS NULL AND seq IN (
            SELECT min(seq) FROM runs WHERE finished_at_ms IS NULL AND stuck_at_ms IS NULL
            AND started_at_ms NOT BETWEEN ? AND ? GROUP BY project_id, task_id)"""
    return [LongRun(*row) for row in db.rows(sql, (since_ms, now))]


def longest_recent_success_ms(db: Reader, project: str, task_id: str, count: int) -> int | None:
    # The order is written as the index runs_ended_of_task has it.
    sql = """SELECT finished_at_ms - coalesce(started_at_ms, finished_at_ms) FROM runs
        WHERE project_id = ? AND task_id = ? AND finished_at_ms IS NOT NULL AND status = 'succeeded'
        ORDER BY seq + 0 DESC LIMIT ?"""
    return max((duration for (duration,) in db.rows(sql, (project, task_id, count))), default=None)


def was_overtaken(db: Reader, run: LongRun) -> bool:
    """Whether a later firing has started its run beside this one."""
    sql = """SELECT 1 FROM runs WHERE project_id = ? AND task_id = ? AND slot_ms > ? AND started_at_ms IS NOT NULL
        AND seq + 0 > ? LIMIT 1"""
    return bool(db.rows(sql, (run.project_id, run.task_id, run.started_at_ms, run.seq)))


def mark_stuck(tx: Transaction, run: LongRun, started_before_ms: int, now: int) -> bool:
    """Marks the run, and those of its task that started before that time. False if none was left to mark."""
    tx.note_change(run.project_id, Changed.RUNS)
    sql = """UPDATE runs SET stuck_at_ms = ? WHERE project_id = ? AND task_id = ? AND finished_at_ms IS NULL
        AND stuck_at_ms IS NULL AND (seq = ? OR started_at_ms < ?)"""
    return bool(tx.execute(sql, (now, run.project_id, run.task_id, run.seq, started_before_ms)))
