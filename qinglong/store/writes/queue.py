"""The queue of ready steps, the attempts made of them, and the owners that make them."""

from typing import NamedTuple

from qinglong.model.limits import SAFE_INTEGER
from qinglong.model.states import Outcome
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads.owners import Owner

#: A project's id and a task's.
TaskKey = tuple[str, str]
BEFORE_ALL_TASKS: TaskKey = ("", "")

# For a row of the queue: someone is ahead of the step, or of its run, in the line for a lock. The parameter is whether
# a server asks. A foreground `run` passes those who only wait for a server, or it would wait with them for ever.
_IS_BEHIND = """EXISTS (SELECT 1 FROM locks AS mine CROSS JOIN locks AS ahead
    WHERE mine.run_seq = queue.run_seq AND mine.holder = {holder}
    AND ahead.project_id = mine.project_id AND ahead.name = mine.name AND ahead.scope = mine.scope
    AND (ahead.ticket, ahead.run_seq) < (mine.ticket, mine.run_seq)
    AND (? = 1 OR ahead.ticket = 0 OR EXISTS (SELECT 1 FROM runs AS other CROSS JOIN owners
        WHERE other.seq = ahead.run_seq AND owners.id = other.owner_id)))"""
# Asked twice, because for an IN, SQLite would build a table at each row of the queue.
_HAS_ITS_TURN = " AND ".join(f"NOT {_IS_BEHIND.format(holder=holder)}" for holder in ("''", "queue.step_key"))


class Place(NamedTuple):
    """A step of a run."""

    project_id: str
    task_id: str
    run_id: str
    run_seq: int
    step_key: str

    @property
    def task(self) -> TaskKey:
        return self.project_id, self.task_id


class RunRange(NamedTuple):
    """Some runs of one task: the only ones that a foreground executor takes."""

    project_id: str
    task_id: str
    first_seq: int
    last_seq: int


def claimable(
    db: Reader, owner: Owner, only: RunRange | None, now: int, count: int, after: TaskKey = BEFORE_ALL_TASKS
) -> list[Place]:
    """Due steps that wait for no lock, suit this owner's labels, and whose run no other live owner has taken.

    They come task by task, so `after` passes over a task's backlog at no cost. Within a task the oldest run is first.
    """
    # runs_on is like "<arm><gpu>". The owner's labels add up to its whole length, if it has them all.
    # It is a sum because SQLite's parser takes only some 30 nested calls.
    labels = [f"<{label}>" for label in set(owner.labels.split())]
    met_length = "0" + " + (length(runs_on) - length(replace(runs_on, ?, '')))" * len(labels)
    # With a run_seq past all others, SQLite seeks to the next task. Without one, it would step through this one's rows.
    start = (*after, SAFE_INTEGER)
    in_range = "AND queue.project_id = ? AND queue.task_id = ? AND run_seq BETWEEN ? AND ?" if only else ""
    rows = db.rows(
        f"""SELECT queue.project_id, queue.task_id, runs.id, run_seq, step_key FROM queue CROSS JOIN runs
        WHERE (queue.project_id, queue.task_id, run_seq) > (?, ?, ?) AND due_at_ms + 0 <= ?
        AND {met_length} = length(runs_on)
        AND runs.seq = run_seq AND (runs.owner_id IS NULL OR runs.owner_id = ?
            OR NOT EXISTS (SELECT 1 FROM owners WHERE owners.id = runs.owner_id AND slots > 0))
        AND {_HAS_ITS_TURN} {in_range} ORDER BY queue.project_id, queue.task_id, run_seq, position LIMIT ?""",
        (*start, now, *labels, owner.id, owner.serves, owner.serves, *(only or ()), count),
    )
    return [Place(*row) for row in rows]


def is_locked_out(db: Reader, owner: Owner, place: Place) -> bool:
    sql = f"""SELECT 1 FROM queue WHERE project_id = ? AND task_id = ? AND run_seq = ? AND step_key = ?
        AND NOT ({_HAS_ITS_TURN})"""
    return bool(db.rows(sql, (*place.task, place.run_seq, place.step_key, owner.serves, owner.serves)))


def lock_if_queued(tx: Transaction, place: Place) -> bool:
    """Its task's lock, without waiting. Every node goes for a new step, so losing the race must cost little."""
    sql = """SELECT 1 FROM tasks WHERE project_id = ? AND id = ? AND EXISTS (
        SELECT 1 FROM queue WHERE queue.project_id = ? AND task_id = ? AND run_seq = ? AND step_key = ?)"""
    return tx.lock(sql, (*place.task, *place.task, place.run_seq, place.step_key), wait=False)


def is_due(db: Reader, place: Place, position: int, now: int) -> bool:
    sql = "SELECT 1 FROM queue WHERE project_id = ? AND task_id = ? AND run_seq = ? AND position = ? AND due_at_ms <= ?"
    return bool(db.rows(sql, (*place.task, place.run_seq, position, now)))


def remove(tx: Transaction, place: Place) -> None:
    sql = "DELETE FROM queue WHERE project_id = ? AND task_id = ? AND run_seq = ? AND step_key = ?"
    tx.execute(sql, (*place.task, place.run_seq, place.step_key))


def make_due(tx: Transaction, project: str, task_id: str, seq: int) -> None:
    sql = "UPDATE queue SET due_at_ms = 0 WHERE project_id = ? AND task_id = ? AND run_seq = ? AND due_at_ms + 0 > 0"
    tx.execute(sql, (project, task_id, seq))


def next_due(db: Reader, now: int) -> int | None:
    # The first condition is that of the partial index.
    due: int | None = db.rows("SELECT min(due_at_ms) FROM queue WHERE due_at_ms > 0 AND due_at_ms > ?", (now,))[0][0]
    return due


def any_queued_after(db: Reader, moment: int) -> bool:
    return bool(db.rows("SELECT 1 FROM queue WHERE since_ms > ? LIMIT 1", (moment,)))


def restart_delays(tx: Transaction, moment: int) -> None:
    """The clock stepped back: count each delay that began in what is now the future from `moment` instead."""
    sql = """UPDATE queue SET due_at_ms = CASE WHEN due_at_ms > 0 THEN due_at_ms - since_ms + ? ELSE 0 END, since_ms = ?
        WHERE since_ms > ?"""
    tx.execute(sql, (moment, moment, moment))


def insert_attempt(tx: Transaction, place: Place, number: int, attempt: int, owner: Owner, now: int) -> None:
    sql = """INSERT INTO attempts (run_seq, number, step_key, attempt, status, owner_id, node, started_at_ms)
        VALUES (?, ?, ?, ?, 'running', ?, ?, ?)"""
    tx.execute(sql, (place.run_seq, number, place.step_key, attempt, owner.id, owner.name, now))


def end_attempt(
    tx: Transaction, seq: int, number: int, outcome: Outcome, log_bytes: int, now: int, scripts: str | None = None
) -> bool:
    """An attempt ends only once. False if it was already declared lost, or this result was already stored."""
    sql = """UPDATE attempts SET status = ?, result_code = ?, detail = ?, exit_code = ?, signal = ?, cpu_ms = ?,
        peak_bytes = ?, log_bytes = ?, scripts = ?, finished_at_ms = ?
        WHERE run_seq = ? AND number = ? AND finished_at_ms IS NULL"""
    return bool(tx.execute(sql, (*outcome, log_bytes, scripts, now, seq, number)))


def move_attempt_start(tx: Transaction, seq: int, number: int, started_at_ms: int) -> None:
    tx.execute("UPDATE attempts SET started_at_ms = ? WHERE run_seq = ? AND number = ?", (started_at_ms, seq, number))


class OpenAttempt(NamedTuple):
    """An attempt that has not ended."""

    place: Place
    number: int
    attempt: int
    owner_id: str
    node: str
    #: Its run was cancelled, or was ended because its records are damaged.
    must_stop: bool


def open_attempts(db: Reader, owner_id: str | None) -> list[OpenAttempt]:
    """Those of one owner, or with None those whose owner is gone."""
    whose = "attempts.owner_id = ?" if owner_id else "attempts.owner_id NOT IN (SELECT id FROM owners)"
    rows = db.rows(
        f"""SELECT project_id, task_id, runs.id, run_seq, step_key, number, attempt, attempts.owner_id, node,
            cancel_requested IS NOT NULL OR runs.finished_at_ms IS NOT NULL
        FROM attempts CROSS JOIN runs WHERE attempts.finished_at_ms IS NULL AND {whose} AND runs.seq = run_seq""",
        (owner_id,) if owner_id else (),
    )
    return [
        OpenAttempt(Place(*place), number, attempt, owner, node, bool(must_stop))
        for *place, number, attempt, owner, node, must_stop in rows
    ]


def register(tx: Transaction, owner: Owner) -> None:
    tx.execute("DELETE FROM owners WHERE id = ?", (owner.id,))
    tx.insert(
        "owners (id, name, serves, slots, labels, listen, boot, key_ids, started_at_ms, lease_until_ms, draining)",
        [owner],
    )


def renew(tx: Transaction, owner: Owner) -> bool:
    """False once others have declared this owner dead."""
    sql = "UPDATE owners SET lease_until_ms = ?, key_ids = ? WHERE id = ?"
    return bool(tx.execute(sql, (owner.lease_until_ms, owner.key_ids, owner.id)))


def start_drain(tx: Transaction, owner_id: str) -> bool:
    """False if it is draining already."""
    return bool(tx.execute("UPDATE owners SET draining = 1, slots = 0 WHERE id = ? AND draining = 0", (owner_id,)))


def is_taking_work(db: Reader, owner_id: str) -> bool:
    return bool(db.rows("SELECT 1 FROM owners WHERE id = ? AND slots > 0", (owner_id,)))


def remove_owner(tx: Transaction, owner_id: str, lease_ended_by_ms: int | None = None) -> None:
    """With a time, only if the owner has not renewed past it in the meantime."""
    if lease_ended_by_ms is None:
        tx.execute("DELETE FROM owners WHERE id = ?", (owner_id,))
    else:
        tx.execute("DELETE FROM owners WHERE id = ? AND lease_until_ms <= ?", (owner_id, lease_ended_by_ms))
