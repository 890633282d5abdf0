"""The lines for tasks' and steps' locks. A transaction changes only its own run's rows, under that task's lock."""

from qinglong.model.locks import WHOLE_RUN, LockRequest
from qinglong.store.base import Reader, Transaction


def has_asked(db: Reader, seq: int, holder: str) -> bool:
    return bool(db.rows("SELECT 1 FROM locks WHERE run_seq = ? AND holder = ? LIMIT 1", (seq, holder)))


def join_lines(tx: Transaction, project: str, seq: int, request: LockRequest) -> None:
    """With one ticket for all its names, so that any two requests stand in the same order in every line.

    Two that arrive at once on PostgreSQL may get the same ticket. The earlier run then goes first.
    """
    scope = "" if request.inside is None else f"{seq} {request.inside}"
    last_in_line = "SELECT coalesce(max(ticket), 0) FROM locks WHERE project_id = ? AND name = ? AND scope = ?"
    ticket = 1 + max(tx.rows(last_in_line, (project, name, scope))[0][0] for name in request.names)
    rows = [(seq, request.holder, name, project, scope, ticket) for name in request.names]
    tx.insert("locks (run_seq, holder, name, project_id, scope, ticket)", rows)


def is_waiting(db: Reader, seq: int, step_key: str) -> bool:
    """Whether the step, or its run, has asked for a lock and does not hold it yet."""
    sql = "SELECT 1 FROM locks WHERE run_seq = ? AND holder IN (?, ?) AND ticket > 0 LIMIT 1"
    return bool(db.rows(sql, (seq, WHOLE_RUN, step_key)))


def try_lock_project(tx: Transaction, project: str) -> bool:
    """Orders the grants. It never waits, so it may come after a task's lock without risk of a deadlock."""
    return tx.lock("SELECT 1 FROM projects WHERE id = ?", (project,), wait=False)


def grant(tx: Transaction, seq: int, step_key: str) -> None:
    sql = "UPDATE locks SET ticket = 0 WHERE run_seq = ? AND holder IN (?, ?) AND ticket > 0"
    tx.execute(sql, (seq, WHOLE_RUN, step_key))


def release(tx: Transaction, seq: int, holder: str) -> bool:
    return bool(tx.execute("DELETE FROM locks WHERE run_seq = ? AND holder = ?", (seq, holder)))


def release_of_ended_run(tx: Transaction, seq: int) -> bool:
    """A run that was ended as damaged keeps what it holds until its jobs have ended too."""
    sql = """DELETE FROM locks WHERE run_seq = ?
        AND (ticket > 0 OR NOT EXISTS (SELECT 1 FROM attempts WHERE attempts.run_seq = ? AND finished_at_ms IS NULL))"""
    return bool(tx.execute(sql, (seq, seq)))
