"""Lists of runs. A page's first column names whose rows they are, for the re-check."""

from functools import cache
from typing import NamedTuple

from qinglong.model.states import ACTIVE_RUN, ENDED_RUN, RunStatus
from qinglong.store.base import Reader
from qinglong.store.reads.runs import THIS_RUN
from qinglong.store.records import record
from qinglong.store.sql import Row

_RUN = """project_id, id, task_id, CAST(revision AS TEXT), status, version, event_sequence, origin,
    created_at_ms, started_at_ms, finished_at_ms"""


def one(db: Reader, project: str, run_id: str) -> str:
    return db.page_text(f"SELECT {_RUN} FROM runs WHERE {THIS_RUN}", (run_id, project), 11)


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
