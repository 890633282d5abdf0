"""Measuring, finding and removing runs, logs, revisions and audit records."""

from collections.abc import Sequence
from typing import NamedTuple

from qinglong.store.base import Reader, Transaction
from qinglong.store.sql import Row, among
from qinglong.store.writes.queue import TaskKey
from qinglong.store.writes.tasks import MOST_CHANGED_KEYS

#: Every table with rows of an ended run, by their `run_seq`.
TABLES_OF_A_RUN = ("events", "steps", "attempts", "outputs")

# Still active, or its task's latest success or failure.
_IS_KEPT = """CASE WHEN runs.finished_at_ms IS NULL
    OR (deleted = 0 AND (runs.seq = last_success_seq OR runs.seq = last_failure_seq)) THEN 1 ELSE 0 END"""
# Anyone can send a bad token under any project's name, so all those records are one group, with no project.
_AUDIT_PROJECT = "CASE WHEN outcome = 'authentication_rejected' THEN '' ELSE project_id END"
# Any token can ask for a change and be denied.
_AUDIT_CHANGE = "CASE WHEN outcome = 'allowed' AND is_change = 1 THEN operation_id ELSE '' END"


class Usage(NamedTuple):
    """In bytes."""

    runs: int
    logs: int


class StoredRun(NamedTuple):
    task: TaskKey
    id: str
    seq: int
    bytes: int
    is_kept: bool


class StoredLog(NamedTuple):
    task: TaskKey
    run_id: str
    run_seq: int
    number: int
    bytes: int
    #: Whether its run is.
    is_kept: bool
    #: Whether its attempt did.
    succeeded: bool


class StoredRevision(NamedTuple):
    task: TaskKey
    number: int
    bytes: int
    #: None while it is the task's definition, or a deleted task's that still has history.
    replaced_at_ms: int | None


class AuditGroup(NamedTuple):
    project_id: str
    #: The operation of a change. Empty for reads and refusals.
    change: str

    @property
    def is_change(self) -> bool:
        return bool(self.change)


class AuditSum(NamedTuple):
    """The records of one group within a range."""

    group: AuditGroup
    first_seq: int
    last_seq: int
    records: int
    #: Of the text that callers can make longer.
    text_length: int


def servers_limit(db: Reader) -> int:
    """Zero if no server has ever started."""
    return int(db.rows("SELECT coalesce(max(bytes), 0) FROM storage_limit")[0][0])


def note_servers_limit(tx: Transaction, max_storage: int) -> None:
    tx.execute("DELETE FROM storage_limit WHERE bytes <> ?", (max_storage,))
    tx.execute("INSERT INTO storage_limit (bytes) VALUES (?) ON CONFLICT DO NOTHING", (max_storage,))


def usage(db: Reader) -> Usage:
    """Of ended runs, and of logs. Each task keeps its own sums, under the lock that it already takes."""
    runs, logs = db.rows("SELECT sum(run_bytes), sum(log_bytes) FROM tasks")[0]
    return Usage(runs=runs or 0, logs=logs or 0)


def run_bytes_by_task(db: Reader) -> dict[TaskKey, int]:
    rows = db.rows("SELECT project_id, id, run_bytes FROM tasks WHERE run_bytes > 0")
    return {(project, task_id): size for project, task_id, size in rows}


def log_bytes_by_task(db: Reader) -> dict[TaskKey, int]:
    rows = db.rows("SELECT project_id, id, log_bytes FROM tasks WHERE log_bytes > 0")
    return {(project, task_id): size for project, task_id, size in rows}


def oldest_runs(db: Reader, after_seq: int, count: int) -> list[StoredRun]:
    """Never the newest of all: SQLite would give its seq to the next run."""
    sql = f"""SELECT runs.project_id, task_id, runs.id, seq, bytes, {_IS_KEPT} FROM runs CROSS JOIN tasks
        WHERE tasks.project_id = runs.project_id AND tasks.id = runs.task_id
        AND seq > ? AND seq < (SELECT max(seq) FROM runs) ORDER BY seq LIMIT ?"""
    return [
        StoredRun(task=(project, task_id), id=run_id, seq=seq, bytes=size, is_kept=bool(is_kept))
        for project, task_id, run_id, seq, size, is_kept in db.rows(sql, (after_seq, count))
    ]


def oldest_logs(db: Reader, after: tuple[int, int], count: int) -> list[StoredLog]:
    sql = f"""SELECT runs.project_id, task_id, runs.id, seq, number, attempts.log_bytes, {_IS_KEPT},
        attempts.status = 'succeeded' FROM attempts CROSS JOIN runs CROSS JOIN tasks
        WHERE attempts.log_bytes > 0 AND (run_seq, number) > (?, ?) AND runs.seq = run_seq
        AND tasks.project_id = runs.project_id AND tasks.id = runs.task_id ORDER BY run_seq, number LIMIT ?"""
    return [
        StoredLog(
            task=(project, task_id),
            run_id=run_id,
            run_seq=seq,
            number=number,
            bytes=size,
            is_kept=bool(is_kept),
            succeeded=bool(succeeded),
        )
        for project, task_id, run_id, seq, number, size, is_kept, succeeded in db.rows(sql, (*after, count))
    ]


def logs_of(db: Reader, seqs: Sequence[int]) -> Sequence[Row]:
    listed, seqs = among(seqs)
    return db.rows(f"SELECT run_seq, number, log_bytes FROM attempts WHERE log_bytes > 0 AND run_seq {listed}", seqs)


def shrink_log(tx: Transaction, log: StoredLog, size: int) -> bool:
    """A size of 0 retires it. False if another node got there first."""
    sql = "UPDATE attempts SET log_bytes = ?, log_retired = ? WHERE run_seq = ? AND number = ? AND log_bytes = ?"
    return bool(tx.execute(sql, (size, int(not size), log.run_seq, log.number, log.bytes)))


def delete_runs(tx: Transaction, seqs: Sequence[int]) -> int:
    """Returns the bytes that those still there had. The caller holds their task's lock."""
    listed, seqs = among(seqs)
    size: int = tx.rows(f"SELECT coalesce(sum(bytes), 0) FROM runs WHERE seq {listed}", seqs)[0][0]
    for table in TABLES_OF_A_RUN:
        tx.execute(f"DELETE FROM {table} WHERE run_seq {listed}", seqs)
    tx.execute(f"DELETE FROM runs WHERE seq {listed}", seqs)
    return size


def running_attempts(db: Reader) -> Sequence[Row]:
    return db.rows(
        "SELECT runs.id, number FROM attempts CROSS JOIN runs WHERE attempts.finished_at_ms IS NULL AND seq = run_seq"
    )


def count_edits(db: Reader) -> Row:
    """Sums that change whenever a definition is stored or deleted."""
    return db.rows("SELECT sum(revision), sum(deleted) FROM tasks")[0]


def revisions_after(db: Reader, after: tuple[str, str, int], count: int) -> list[StoredRevision]:
    """In the order of project, task and number. The 100 bytes are those of a row and its key."""
    sql = """SELECT revisions.project_id, task_id, revisions.revision,
        100 + octet_length(definition) + length(changed_keys) + length(secret_names),
        coalesce(
            (SELECT created_at_ms FROM revisions AS later WHERE later.project_id = revisions.project_id
                AND later.task_id = revisions.task_id AND later.revision > revisions.revision
                ORDER BY later.revision LIMIT 1),
            (SELECT updated_at_ms FROM tasks WHERE tasks.project_id = revisions.project_id AND tasks.id = task_id
                AND deleted = 1 AND run_bytes = 0))
        FROM revisions WHERE (revisions.project_id, task_id, revisions.revision) > (?, ?, ?)
        ORDER BY revisions.project_id, task_id, revisions.revision LIMIT ?"""
    return [
        StoredRevision(task=(project, task_id), number=number, bytes=size, replaced_at_ms=replaced_at_ms)
        for project, task_id, number, size, replaced_at_ms in db.rows(sql, (*after, count))
    ]


def revisions_needed(db: Reader, after_seq: int, count: int) -> Sequence[Row]:
    """For each run: its seq, project, task and revision, and its inputs if they may pin other tasks' revisions."""
    sql = """SELECT seq, project_id, task_id, revision, CASE WHEN inputs LIKE '%"pins"%' THEN inputs END
        FROM runs WHERE seq > ? ORDER BY seq LIMIT ?"""
    return db.rows(sql, (after_seq, count))


def delete_revision(tx: Transaction, project: str, task_id: str, revision: int) -> None:
    """The next revision takes over its changed keys, so a diagnosis still knows all that changed between two runs."""
    sql = """SELECT revision, changed_keys FROM revisions WHERE project_id = ? AND task_id = ? AND revision >= ?
        ORDER BY revision LIMIT 2"""
    rows = tx.rows(sql, (project, task_id, revision))
    if len(rows) == 2 and rows[0][0] == revision:
        (_, own_keys), (following, following_keys) = rows
        keys = " ".join(list(dict.fromkeys(f"{following_keys} {own_keys}".split()))[:MOST_CHANGED_KEYS])
        if keys != following_keys:
            sql = "UPDATE revisions SET changed_keys = ? WHERE project_id = ? AND task_id = ? AND revision = ?"
            tx.execute(sql, (keys, project, task_id, following))
    sql = "DELETE FROM revisions WHERE project_id = ? AND task_id = ? AND revision = ?"
    tx.execute(sql, (project, task_id, revision))


def newest_audit_seq(db: Reader) -> int:
    return int(db.rows("SELECT coalesce(max(seq), 0) FROM audit")[0][0])


def audit_sums(db: Reader, after_seq: int, until_seq: int, count: int) -> list[AuditSum]:
    """Over the newest `count` records of the range. The indexes repeat the project."""
    sql = f"""SELECT project, change_kind, min(seq), max(seq), count(*), sum(text_length) FROM (
            SELECT seq, {_AUDIT_PROJECT} AS project, {_AUDIT_CHANGE} AS change_kind,
                (2 + is_change) * length(project_id) + length(coalesce(subject, '')) + length(coalesce(target, ''))
                + length(coalesce(result, '')) + length(coalesce(touched, '')) AS text_length
            FROM audit WHERE seq > ? AND seq <= ? ORDER BY seq DESC LIMIT ?
        ) AS page GROUP BY project, change_kind"""
    return [
        AuditSum(
            group=AuditGroup(project_id=project, change=change),
            first_seq=first,
            last_seq=last,
            records=records,
            text_length=length,
        )
        for project, change, first, last, records, length in db.rows(sql, (after_seq, until_seq, count))
    ]


def delete_audit_but_newest(tx: Transaction, summed: AuditSum, keep: int) -> None:
    sql = f"""DELETE FROM audit WHERE seq IN (SELECT seq FROM audit WHERE seq BETWEEN ? AND ?
        AND {_AUDIT_PROJECT} = ? AND {_AUDIT_CHANGE} = ? ORDER BY seq DESC LIMIT ? OFFSET ?)"""
    group = summed.group
    tx.execute(sql, (summed.first_seq, summed.last_seq, group.project_id, group.change, summed.records, keep))
