"""End a run whose records cannot be loaded, trusting as few of them as we can."""

from qinglong.store.base import Transaction
from qinglong.store.changes import Changed
from qinglong.store.writes.runs import insert_events


def fail_run(tx: Transaction, project: str, task_id: str, seq: int, actor: str) -> int | None:
    """Fail the run and its open steps, with their events. Returns when it ended, or None if it had already."""
    tx.execute("DELETE FROM queue WHERE project_id = ? AND task_id = ? AND run_seq = ?", (project, task_id, seq))
    if (row := tx.row("SELECT updated_at_ms FROM runs WHERE seq = ? AND finished_at_ms IS NULL", (seq,))) is None:
        return None
    tx.note_change(project, Changed.RUNS)
    # A run's times never go backward.
    at_ms = max(tx.now(), row[0]) if isinstance(row[0], int) else tx.now()
    failed_steps = tx.execute(
        """UPDATE steps SET status = 'failed', result_code = 'records_damaged', version = version + 1,
        finished_at_ms = ?, updated_at_ms = ? WHERE run_seq = ?
        AND (finished_at_ms IS NULL OR status NOT IN ('succeeded', 'failed', 'timed_out', 'cancelled', 'skipped'))""",
        (at_ms, at_ms, seq),
    )
    last = tx.rows("SELECT coalesce(max(sequence), 0) FROM events WHERE run_seq = ?", (seq,))[0][0]
    events = ["step.failed"] * failed_steps + ["run.failed"]
    insert_events(tx, seq, events, last + len(events), actor, at_ms)
    # Its size cannot be trusted, and is not added to its task's sum. Retention must not take it off that sum.
    tx.execute(
        """UPDATE runs SET status = 'failed', version = version + 1, held = 0, event_sequence = ?, finished_at_ms = ?,
        updated_at_ms = ?, bytes = 0 WHERE seq = ?""",
        (last + len(events), at_ms, at_ms, seq),
    )
    return at_ms
