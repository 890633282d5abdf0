"""Who stands in the way of a run that waits for a lock."""

from typing import NamedTuple

from qinglong.store.base import Reader
from qinglong.store.records import record


class LockWait(NamedTuple):
    name: str
    #: The rest is about whoever is first in line.
    task_id: str
    run_id: str
    #: Empty for the run as a whole.
    step_key: str
    #: If not, it has yet to start.
    is_holding: int


def waits(db: Reader, seq: int, count: int) -> list[LockWait]:
    """For each lock that the run or one of its steps cannot have yet. Those that someone holds come first."""
    sql = """SELECT DISTINCT mine.name, runs.task_id, runs.id, head.holder,
            CASE WHEN head.ticket = 0 THEN 1 ELSE 0 END AS is_holding
        FROM locks AS mine CROSS JOIN locks AS head CROSS JOIN runs
        WHERE mine.run_seq = ? AND head.project_id = mine.project_id AND head.name = mine.name
        AND head.scope = mine.scope AND head.ticket = (SELECT min(ticket) FROM locks
            WHERE project_id = mine.project_id AND name = mine.name AND scope = mine.scope)
        AND (head.ticket, head.run_seq) < (mine.ticket, mine.run_seq) AND runs.seq = head.run_seq
        ORDER BY is_holding DESC, mine.name LIMIT ?"""
    return [record(LockWait, row) for row in db.rows(sql, (seq, count))]
