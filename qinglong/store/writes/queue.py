"""The queue of ready steps, the attempts made of them, and the owners that make them."""

from collections.abc import Sequence
from typing import NamedTuple

from qinglong.model.states import Outcome
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads.owners import Owner
from qinglong.store.sql import Row


class Place(NamedTuple):
    """A step of a run."""

    project_id: str
    task_id: str
    run_id: str
    run_seq: int
    step_key: str


class Scope(NamedTuple):
    """The only runs that a foreground executor takes: a range of one task's."""

    project_id: str
    task_id: str
    first_seq: int
    last_seq: int


_PLACE = "runs.project_id, runs.task_id, runs.id, runs.seq, step_key"


def claimable(db: Reader, owner: Owner, scope: Scope | None, now: int, count: int) -> list[Place]:
    """Due steps, oldest run first, that this owner has the labels for and whose run no other live owner has taken."""
    labels = [f"<{label}>" for label in owner.labels.split()]
    unmet_labels = "replace(" * len(labels) + "runs_on" + ", ?, '')" * len(labels)
    within = "AND runs.project_id = ? AND runs.task_id = ? AND run_seq BETWEEN ? AND ?" if scope else ""
    rows = db.rows(
        f"""SELECT {_PLACE} FROM queue CROSS JOIN runs WHERE runs.seq = run_seq AND due_at_ms + 0 <= ?
        AND {unmet_labels} = '' AND (runs.owner_id IS NULL OR runs.owner_id = ?
            OR NOT EXISTS (SELECT 1 FROM owners WHERE owners.id = runs.owner_id AND slots > 0))
        {within} ORDER BY run_seq, position LIMIT ?""",
        (now, *labels, owner.id, *(scope or ()), count),
    )
    return [Place(*row) for row in rows]


def lock_if_queued(tx: Transaction, place: Place) -> bool:
    """Its task's lock, without waiting. Every node goes for a new step, so losing the race must cost little."""
    sql = """SELECT 1 FROM tasks WHERE project_id = ? AND id = ?
        AND EXISTS (SELECT 1 FROM queue WHERE run_seq = ? AND step_key = ?)"""
    return tx.lock(sql, (place.project_id, place.task_id, place.run_seq, place.step_key), wait=False)


def is_due(db: Reader, seq: int, position: int, now: int) -> bool:
    return bool(
        db.rows("SELECT 1 FROM queue WHERE run_seq = ? AND position = ? AND due_at_ms <= ?", (seq, position, now))
    )


def make_due(tx: Transaction, seq: int) -> None:
    tx.execute("UPDATE queue SET due_at_ms = 0 WHERE run_seq = ? AND due_at_ms > 0", (seq,))


def next_due(db: Reader, now: int) -> int | None:
    due: int | None = db.rows("SELECT min(due_at_ms) FROM queue WHERE due_at_ms > 0 AND due_at_ms > ?", (now,))[0][0]
    return due


def any_queued_after(db: Reader, moment: int) -> bool:
    return bool(db.rows("SELECT 1 FROM queue WHERE since_ms > ? LIMIT 1", (moment,)))


def restart_delays(tx: Transaction, moment: int) -> None:
    """The clock stepped back: count each delay that began in what is now the future from `moment` instead."""
    sql = """UPDATE queue SET due_at_ms = CASE WHEN due_at_ms > 0 THEN due_at_ms - since_ms + ? ELSE 0 END, since_ms = ?
        WHERE since_ms > ?"""
    tx.execute(sql, (moment, moment, moment))


# With no attempt under way, it has waited for a slot or its turn since the moment given twice, and nobody was told.
_WAITS = """finished_at_ms IS NULL AND wait_alerted = 0 AND updated_at_ms < ?
    AND (held = 1 OR EXISTS (SELECT 1 FROM queue WHERE run_seq = runs.seq AND due_at_ms + 0 < ?))
    AND NOT EXISTS (SELECT 1 FROM attempts WHERE run_seq = runs.seq AND attempts.finished_at_ms IS NULL)"""


def tasks_waiting_since(db: Reader, moment: int) -> Sequence[Row]:
    return db.rows(f"SELECT DISTINCT project_id, task_id FROM runs WHERE {_WAITS}", (moment, moment))


def mark_wait_alerted(tx: Transaction, project: str, task_id: str, moment: int) -> Row | None:
    """Returns the seq, id and revision of the run that is first in line."""
    sql = f"""UPDATE runs SET wait_alerted = 1 WHERE project_id = ? AND task_id = ? AND {_WAITS}
        RETURNING seq, id, revision"""
    return min(map(tuple, tx.rows(sql, (project, task_id, moment, moment))), default=None)


def insert_attempt(tx: Transaction, place: Place, number: int, attempt: int, owner: Owner, now: int) -> None:
    tx.insert(
        "attempts (run_seq, number, step_key, attempt, status, owner_id, node, started_at_ms)",
        [(place.run_seq, number, place.step_key, attempt, "running", owner.id, owner.name, now)],
    )


def end_attempt(tx: Transaction, seq: int, number: int, outcome: Outcome, log_bytes: int, now: int) -> bool:
    """The fence: an attempt ends once. False if it was already declared lost, or this result already stored."""
    sql = """UPDATE attempts SET status = ?, result_code = ?, detail = ?, exit_code = ?, signal = ?, cpu_ms = ?,
        peak_bytes = ?, log_bytes = ?, finished_at_ms = ? WHERE run_seq = ? AND number = ? AND finished_at_ms IS NULL"""
    return bool(tx.execute(sql, (*outcome, log_bytes, now, seq, number)))


class Held(NamedTuple):
    """An attempt that has not ended."""

    place: Place
    number: int
    attempt: int
    owner_id: str
    node: str
    cancel_requested: str | None


def held_attempts(db: Reader, owner_id: str | None) -> list[Held]:
    """Those of one owner, or with None those whose owner is gone."""
    whose = "attempts.owner_id = ?" if owner_id else "attempts.owner_id NOT IN (SELECT id FROM owners)"
    rows = db.rows(
        f"""SELECT {_PLACE}, number, attempt, attempts.owner_id, node, cancel_requested FROM attempts CROSS JOIN runs
        WHERE attempts.finished_at_ms IS NULL AND {whose} AND runs.seq = run_seq""",
        (owner_id,) if owner_id else (),
    )
    return [Held(Place(*row[:5]), *row[5:]) for row in rows]


def register(tx: Transaction, owner: Owner) -> None:
    tx.execute("DELETE FROM owners WHERE id = ?", (owner.id,))
    tx.insert(f"owners ({', '.join(Owner._fields)})", [owner])


def renew(tx: Transaction, owner: Owner) -> bool:
    """False once others have declared this owner dead."""
    sql = "UPDATE owners SET lease_until_ms = ?, slots = ?, key_ids = ? WHERE id = ?"
    return bool(tx.execute(sql, (owner.lease_until_ms, owner.slots, owner.key_ids, owner.id)))


def is_taking_work(db: Reader, owner_id: str) -> bool:
    return bool(db.rows("SELECT 1 FROM owners WHERE id = ? AND slots > 0", (owner_id,)))


def remove_owner(tx: Transaction, owner_id: str, lease_ended_by_ms: int | None = None) -> None:
    """With a time, only if the owner has not renewed past it in the meantime."""
    if lease_ended_by_ms is None:
        tx.execute("DELETE FROM owners WHERE id = ?", (owner_id,))
    else:
        tx.execute("DELETE FROM owners WHERE id = ? AND lease_until_ms <= ?", (owner_id, lease_ended_by_ms))
