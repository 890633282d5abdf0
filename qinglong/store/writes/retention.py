"""Finding and removing the oldest runs, logs and audit records."""

from collections.abc import Sequence
from typing import NamedTuple

from qinglong.store.base import Reader, Transaction
from qinglong.store.sql import Row, marks

_KEPT = "CASE WHEN deleted = 0 AND (runs.seq = last_success_seq OR runs.seq = last_failure_seq) THEN 1 ELSE 0 END"
_ITS_TASK = "tasks.project_id = runs.project_id AND tasks.id = runs.task_id"


class Old(NamedTuple):
    """A run, or with a `number` the log of one of its attempts."""

    project_id: str
    task_id: str
    run_id: str
    run_seq: int
    number: int
    bytes: int
    #: Still active, or its task's latest success or failure.
    kept: int


def usage(db: Reader) -> tuple[int, int]:
    """Bytes of ended runs, and of logs. Each task keeps its own sums, under the lock that it already takes."""
    runs, logs = db.rows("SELECT sum(run_bytes), sum(log_bytes) FROM tasks")[0]
    return int(runs or 0), int(logs or 0)


def oldest_runs(db: Reader, after_seq: int, count: int) -> list[Old]:
    sql = f"""SELECT runs.project_id, task_id, runs.id, seq, 0, bytes,
        CASE WHEN finished_at_ms IS NULL THEN 1 ELSE {_KEPT} END
        FROM runs CROSS JOIN tasks WHERE {_ITS_TASK} AND seq > ? ORDER BY seq LIMIT ?"""
    return [Old(*row) for row in db.rows(sql, (after_seq, count))]


def oldest_logs(db: Reader, after: tuple[int, int], count: int) -> list[Old]:
    sql = f"""SELECT runs.project_id, task_id, runs.id, seq, number, attempts.log_bytes,
        CASE WHEN runs.finished_at_ms IS NULL THEN 1 ELSE {_KEPT} END FROM attempts CROSS JOIN runs CROSS JOIN tasks
        WHERE attempts.log_bytes > 0 AND (run_seq, number) > (?, ?) AND runs.seq = run_seq AND {_ITS_TASK}
        ORDER BY run_seq, number LIMIT ?"""
    return [Old(*row) for row in db.rows(sql, (*after, count))]


def _among(seqs: Sequence[int]) -> tuple[str, list[int]]:
    """An IN clause in one of a few lengths: each length is a statement of its own, which the connection keeps."""
    padded = [*seqs, *list(seqs[:1]) * (-len(seqs) % 32)]
    return f"IN ({marks(len(padded))})", padded


def logs_of(db: Reader, seqs: Sequence[int]) -> Sequence[Row]:
    among, seqs = _among(seqs)
    return db.rows(f"SELECT run_seq, number, log_bytes FROM attempts WHERE log_bytes > 0 AND run_seq {among}", seqs)


def shrink_log(tx: Transaction, log: Old, size: int) -> bool:
    """A size of 0 retires it. False if another node got there first."""
    sql = "UPDATE attempts SET log_bytes = ?, log_retired = ? WHERE run_seq = ? AND number = ? AND log_bytes = ?"
    return bool(tx.execute(sql, (size, int(not size), log.run_seq, log.number, log.bytes)))


def delete_runs(tx: Transaction, seqs: Sequence[int]) -> int:
    """Returns the bytes that those still there had."""
    among, seqs = _among(seqs)
    for table in ("events", "steps", "attempts", "outputs"):
        tx.execute(f"DELETE FROM {table} WHERE run_seq {among}", seqs)
    return sum(size for (size,) in tx.rows(f"DELETE FROM runs WHERE seq {among} RETURNING bytes", seqs))


def audit_range(db: Reader) -> tuple[int, int]:
    first, last = db.rows("SELECT (SELECT min(seq) FROM audit), (SELECT max(seq) FROM audit)")[0]
    return first or 0, last or 0


def audit_text_length(db: Reader, seqs: Sequence[int]) -> int:
    """The mean among those records of the text whose length is the caller's choice. The index repeats the project."""
    among, seqs = _among(seqs)
    sql = f"""SELECT avg(2 * length(project_id) + length(coalesce(subject, '')) + length(coalesce(target, '')))
        FROM audit WHERE seq {among}"""
    return int(db.rows(sql, seqs)[0][0] or 0)


def delete_audit_before(tx: Transaction, seq: int) -> None:
    tx.execute("DELETE FROM audit WHERE seq < ?", (seq,))
