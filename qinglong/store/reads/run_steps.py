"""A run's steps and events. A page's first column names whose rows they are, for the re-check."""

from collections.abc import Sequence
from typing import NamedTuple

from qinglong.store.base import Reader
from qinglong.store.reads.runs import RunRow
from qinglong.store.records import record
from qinglong.store.sql import Row


def event_page(db: Reader, seq: int, after: int, count: int) -> Sequence[Row]:
    """A row holds one or more events: their types, with spaces between, and the sequence number of the last."""
    return db.page(
        """SELECT run_seq, sequence, type, actor, created_at_ms FROM events
        WHERE run_seq = ? AND sequence > ? ORDER BY sequence LIMIT ?""",
        (seq, after, count),
        5,
    )


def step_page(db: Reader, seq: int, after: tuple[str, str], count: int) -> str:
    # Keys are unique in a run, so their order is also that of (key, id).
    return db.page_text(
        """SELECT run_seq, id, parent_id, step_key, kind, required, status, version, attempt_count, ready_at_ms,
        started_at_ms, finished_at_ms, result_code, created_at_ms, updated_at_ms FROM steps
        WHERE run_seq = ? AND step_key >= ? AND (step_key > ? OR id > ?) ORDER BY step_key LIMIT ?""",
        (seq, after[0], *after, count),
        15,
    )


def graph_page(db: Reader, seq: int, after: str, count: int) -> Sequence[Row]:
    sql = """SELECT run_seq, step_key, position, needs, label FROM steps
        WHERE run_seq = ? AND step_key > ? ORDER BY step_key LIMIT ?"""
    return db.page(sql, (seq, after, count), 5)


class StepRow(NamedTuple):
    step_key: str
    status: str
    required: int
    result_code: str | None
    attempt_count: int
    last_attempt: int | None
    cause_key: str | None
    question: str | None
    label: str | None


_STEP_ROW = f"SELECT {', '.join(StepRow._fields)} FROM steps WHERE run_seq = ?"


def step(db: Reader, seq: int, key: str) -> StepRow | None:
    row = db.row(f"{_STEP_ROW} AND step_key = ?", (seq, key))
    return record(StepRow, row) if row else None


def faulty_steps(db: Reader, seq: int, count: int) -> list[StepRow]:
    """Steps that failed in their own right, the required ones first."""
    sql = f"""{_STEP_ROW} AND result_code IS NOT NULL AND status IN ('failed', 'timed_out')
        AND result_code <> 'child_not_succeeded' ORDER BY required DESC, finished_at_ms, position LIMIT ?"""
    return [record(StepRow, row) for row in db.page(sql, (seq, count), len(StepRow._fields))]


def skipped_steps(db: Reader, seq: int, count: int) -> list[StepRow]:
    sql = f"""{_STEP_ROW} AND result_code IS NOT NULL AND status = 'skipped' AND cause_key IS NOT NULL
        ORDER BY position LIMIT ?"""
    return [record(StepRow, row) for row in db.page(sql, (seq, count), len(StepRow._fields))]


def empty_fan_outs(db: Reader, seq: int, count: int) -> list[str]:
    """Only a step that was expanded has a width. Its children's keys go on with ".", which sorts just before "/"."""
    sql = """SELECT step_key FROM steps WHERE run_seq = ? AND width > 0 AND NOT EXISTS (
            SELECT 1 FROM steps AS child WHERE child.run_seq = steps.run_seq
            AND child.step_key > steps.step_key || '.' AND child.step_key < steps.step_key || '/'
        ) ORDER BY step_key LIMIT ?"""
    return [key for (key,) in db.rows(sql, (seq, count))]


def last_attempt_within(db: Reader, seq: int, key: str) -> int | None:
    """Of the steps in a fan-out or sub-workflow: the one that started last, among those that failed if any did."""
    sql = """SELECT last_attempt FROM steps WHERE run_seq = ? AND step_key > ? AND step_key < ? AND last_attempt > 0
        ORDER BY status IN ('failed', 'timed_out') DESC, last_attempt DESC LIMIT 1"""
    row = db.row(sql, (seq, f"{key}.", f"{key}/"))
    return row[0] if row else None


def steps_awaiting_approval(db: Reader, seq: int, count: int) -> list[StepRow]:
    sql = f"{_STEP_ROW} AND status = 'waiting_approval' ORDER BY step_key LIMIT ?"
    return [record(StepRow, row) for row in db.rows(sql, (seq, count))]


class QueuedStep(NamedTuple):
    step_key: str
    since_ms: int
    #: 0 unless it was given a delay.
    due_at_ms: int
    #: Each label that a node must have, as <label>.
    runs_on: str


def queued_steps(db: Reader, run: RunRow, count: int) -> list[QueuedStep]:
    sql = """SELECT step_key, since_ms, due_at_ms, runs_on FROM queue
        WHERE project_id = ? AND task_id = ? AND run_seq = ? ORDER BY position LIMIT ?"""
    return [record(QueuedStep, row) for row in db.rows(sql, (run.project_id, run.task_id, run.seq, count))]
