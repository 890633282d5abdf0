"""Runs, their steps, events and attempts. A page's first column names whose rows they are, for the re-check."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from qinglong.model.errors import NotFoundError, StoreError
from qinglong.model.states import ACTIVE_RUN, ENDED_RUN, RunStatus
from qinglong.store.base import Reader
from qinglong.store.reads.tasks import TaskRow
from qinglong.store.records import record
from qinglong.store.sql import Row

_RUN = """project_id, id, task_id, CAST(revision AS TEXT), status, version, event_sequence, origin,
    created_at_ms, started_at_ms, finished_at_ms"""
_ATTEMPT = """run_seq, number, step_key, attempt, status, exit_code, signal, result_code, detail, started_at_ms,
    finished_at_ms, cpu_ms, peak_bytes, node, scripts"""
# The project is compared as an expression. Otherwise a planner with no statistics yet may pick an index that starts
# with the project, and not the one on id.
_THIS_RUN = "id = ? AND project_id || '' = ?"


class RunRow(NamedTuple):
    seq: int
    id: str
    project_id: str
    task_id: str
    revision: int
    status: str
    held: int
    cancel_requested: str | None
    owner_id: str | None
    created_at_ms: int
    finished_at_ms: int | None
    retry_of: str | None
    retried_by: str | None
    stuck_at_ms: int | None


_RUN_ROW = f"SELECT {', '.join(RunRow._fields)} FROM runs"


def run_not_found() -> NotFoundError:
    return NotFoundError("There is no such run in this project.", "run_not_found")


def require(db: Reader, project: str, run_id: str) -> RunRow:
    """Another project's run is no run."""
    row = db.row(f"{_RUN_ROW} WHERE {_THIS_RUN}", (run_id, project))
    if row is None:
        raise run_not_found()
    run = record(RunRow, row)
    if (run.id, run.project_id) != (run_id, project):
        raise StoreError("The store returned a foreign run.", "store_damaged")
    return run


def at(db: Reader, seq: int | None) -> RunRow | None:
    row = db.row(f"{_RUN_ROW} WHERE seq = ?", (seq,)) if seq is not None else None
    return record(RunRow, row) if row else None


def latest(db: Reader, project: str, task_id: str, task: TaskRow) -> RunRow | None:
    """By insertion. Retention may have taken a last run that was cancelled, but never a last success or failure."""
    for seq in (task.last_run_seq, max(task.last_success_seq or 0, task.last_failure_seq or 0)):
        if (run := at(db, seq)) and (run.project_id, run.task_id) == (project, task_id):
            return run
    return None


def inputs(db: Reader, seq: int) -> str | None:
    row = db.row("SELECT inputs FROM runs WHERE seq = ?", (seq,))
    return row[0] if row else None


def ids_with_prefix(db: Reader, project: str, prefix: str) -> list[str]:
    """Up to two: enough to tell a unique prefix from an ambiguous one."""
    sql = "SELECT id FROM runs WHERE id >= ? AND id < ? AND project_id || '' = ? ORDER BY id LIMIT 2"
    return [run_id for (run_id,) in db.rows(sql, (prefix, prefix + "\x7f", project))]


def one(db: Reader, project: str, run_id: str) -> str:
    return db.page_text(f"SELECT {_RUN} FROM runs WHERE {_THIS_RUN}", (run_id, project), 11)


def page(db: Reader, project: str, after: tuple[int, str] | None, count: int) -> str:
    """By time of creation, newest first."""
    if after is None:
        sql = f"SELECT {_RUN} FROM runs WHERE project_id = ? ORDER BY created_at_ms DESC, id DESC LIMIT ?"
    else:
        sql = f"""SELECT {_RUN} FROM runs WHERE project_id = ? AND (created_at_ms, id) < (?, ?)
            ORDER BY created_at_ms DESC, id DESC LIMIT ?"""
    return db.page_text(sql, (project, *(after or ()), count), 11)


def seq_of_cursor(db: Reader, project: str, created_at_ms: int, run_id: str) -> int:
    """History goes on below this seq. If the cursor's own run is gone, it goes on with the one created before it."""
    row = db.row(
        """SELECT seq, id FROM runs WHERE project_id = ? AND (created_at_ms, id) <= (?, ?)
        ORDER BY created_at_ms DESC, id DESC LIMIT 1""",
        (project, created_at_ms, run_id),
    )
    if row is None:
        return 0
    seq, found_id = row
    return int(seq if found_id == run_id else seq + 1)


class Period(NamedTuple):
    """The runs created from `since_ms` to `until_ms`, which lie from `first_seq` to `last_seq`."""

    since_ms: int
    until_ms: int
    first_seq: int
    last_seq: int


def period(db: Reader, project: str, since_ms: int, until_ms: int, count: int) -> Period:
    """Runs are stored nearly in the order of their times, so a look at `count` of them finds each end."""
    sql = """SELECT
        (SELECT min(seq) FROM (SELECT seq FROM runs WHERE project_id = ? AND created_at_ms BETWEEN ? AND ?
            ORDER BY created_at_ms LIMIT ?) AS earliest),
        (SELECT max(seq) FROM (SELECT seq FROM runs WHERE project_id = ? AND created_at_ms BETWEEN ? AND ?
            ORDER BY created_at_ms DESC LIMIT ?) AS latest)"""
    first_seq, last_seq = db.rows(sql, (project, since_ms, until_ms, count) * 2)[0]
    return Period(since_ms=since_ms, until_ms=until_ms, first_seq=first_seq or 0, last_seq=last_seq or 0)


@cache
def _history_statement(columns: str, by_task: bool, status: RunStatus | None, in_period: bool) -> tuple[str, int]:
    """Each ended status has its own range of an index, and active runs have another. Also gives their number.

    One statement merges the ranges, so a run that ends meanwhile is listed once.
    """
    ranges = [f"finished_at_ms IS NOT NULL AND status = '{ended}'" for ended in ENDED_RUN if status in (None, ended)]
    if status is None:
        ranges.append("finished_at_ms IS NULL")
    elif status in ACTIVE_RUN:
        ranges.append(f"finished_at_ms IS NULL AND status = '{status}'")
    task = "AND task_id = ?" if by_task else ""
    times = "AND seq + 0 >= ? AND created_at_ms + 0 BETWEEN ? AND ?" if in_period else ""
    selects = [
        f"""SELECT * FROM (SELECT seq AS found_seq FROM runs WHERE project_id = ? {task} AND {condition}
        AND seq + 0 < ? {times} ORDER BY seq + 0 DESC LIMIT ?) AS part"""
        for condition in ranges
    ]
    sql = f"""SELECT {columns}, seq FROM ({" UNION ALL ".join(selects)} ORDER BY found_seq DESC LIMIT ?) AS found
        CROSS JOIN runs WHERE seq = found_seq ORDER BY found_seq DESC"""
    return sql, len(ranges)


def _history_values(project: str, before_seq: int, count: int, task_id: str | None, within: Period | None) -> Row:
    """For one range of that statement."""
    whose = (project, task_id) if task_id else (project,)
    if within is None:
        return (*whose, before_seq, count)
    return (*whose, min(before_seq, within.last_seq + 1), within.first_seq, within.since_ms, within.until_ms, count)


def history_page(
    db: Reader,
    project: str,
    before_seq: int,
    count: int,
    task_id: str | None,
    status: RunStatus | None,
    within: Period | None,
) -> str:
    """In the order in which they were stored, latest first, with seq as the last column."""
    sql, ranges = _history_statement(_RUN, bool(task_id), status, within is not None)
    values = list(_history_values(project, before_seq, count, task_id, within))
    return db.page_text(sql, [*values * ranges, count], 12)


class ListedRun(NamedTuple):
    project_id: str
    id: str
    task_id: str
    revision: int
    created_at_ms: int
    seq: int


def latest_first(
    db: Reader, project: str, before_seq: int, count: int, task_id: str | None, within: Period | None
) -> list[ListedRun]:
    """In the order of `history_page`."""
    columns = "project_id, id, task_id, revision, created_at_ms"
    sql, ranges = _history_statement(columns, bool(task_id), None, within is not None)
    values = list(_history_values(project, before_seq, count, task_id, within))
    return [record(ListedRun, row) for row in db.page(sql, [*values * ranges, count], len(ListedRun._fields))]


def active(db: Reader, project: str, task_id: str, count: int) -> list[RunRow]:
    """A task's unfinished runs, in the order of their turns."""
    sql = f"{_RUN_ROW} WHERE project_id = ? AND task_id = ? AND finished_at_ms IS NULL ORDER BY seq LIMIT ?"
    return [record(RunRow, row) for row in db.rows(sql, (project, task_id, count))]


def active_counts(db: Reader, project: str) -> dict[str, int]:
    # As an expression, the status cannot draw the planner to the indexes of ended runs.
    sql = "SELECT status || '', count(*) FROM runs WHERE project_id = ? AND finished_at_ms IS NULL GROUP BY 1"
    return {row[0]: row[1] for row in db.rows(sql, (project,))}


def active_task_ids(db: Reader, project: str) -> set[str]:
    sql = "SELECT DISTINCT task_id || '' FROM runs WHERE project_id = ? AND finished_at_ms IS NULL"
    return {task_id for (task_id,) in db.rows(sql, (project,))}


def stuck(db: Reader, project: str) -> list[RunRow]:
    sql = f"""{_RUN_ROW} WHERE project_id = ? AND finished_at_ms IS NULL AND stuck_at_ms IS NOT NULL
        ORDER BY task_id, seq"""
    return [record(RunRow, row) for row in db.rows(sql, (project,))]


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
