"""Alerts that wait for delivery."""

from collections.abc import Iterable
from typing import NamedTuple

from qinglong.store.base import Reader, Transaction


class Alert(NamedTuple):
    seq: int
    project_id: str
    task_id: str
    secret_name: str
    due_at_ms: int
    tries: int
    payload: str


def enqueue(
    tx: Transaction, project: str, task_id: str, secret_names: Iterable[str], payload: str, due: int, deferred: bool
) -> None:
    rows = [(project, task_id, name, due, int(deferred), payload) for name in secret_names]
    tx.insert("alerts (project_id, task_id, secret_name, due_at_ms, deferred, payload)", rows)


def drop_deferred(tx: Transaction, project: str, task_id: str) -> None:
    tx.execute("DELETE FROM alerts WHERE project_id = ? AND task_id = ? AND deferred = 1", (project, task_id))


def soonest(db: Reader) -> Alert | None:
    """A task's alerts reach each receiver in order, so "failed" never arrives after "works again"."""
    row = db.row(
        f"""SELECT {", ".join(Alert._fields)} FROM alerts WHERE NOT EXISTS (SELECT 1 FROM alerts AS earlier
            WHERE earlier.project_id = alerts.project_id AND earlier.task_id = alerts.task_id
            AND earlier.secret_name = alerts.secret_name AND earlier.seq < alerts.seq AND earlier.deferred = 0)
        ORDER BY due_at_ms, tries, seq LIMIT 1"""
    )
    return Alert(*row) if row else None


def take(tx: Transaction, alert: Alert, again_at_ms: int) -> bool:
    """Count a try and set the next, so that a crash in mid-delivery loses nothing. False if another node took it."""
    sql = "UPDATE alerts SET tries = tries + 1, deferred = 0, due_at_ms = ? WHERE seq = ? AND tries = ?"
    return bool(tx.execute(sql, (again_at_ms, alert.seq, alert.tries)))


def postpone(tx: Transaction, alert: Alert, due: int) -> None:
    """With all that wait for the same receiver: each would cost the other receivers its own time-out."""
    sql = "UPDATE alerts SET due_at_ms = ? WHERE project_id = ? AND secret_name = ? AND (seq = ? OR due_at_ms < ?)"
    tx.execute(sql, (due, alert.project_id, alert.secret_name, alert.seq, due))


def give_up(tx: Transaction, alert: Alert) -> None:
    """On this alert, and on all but the newest of those behind it."""
    same = "project_id = ? AND task_id = ? AND secret_name = ?"
    sql = f"DELETE FROM alerts WHERE {same} AND (seq = ? OR seq < (SELECT max(seq) FROM alerts WHERE {same}))"
    tx.execute(sql, (*alert[1:4], alert.seq, *alert[1:4]))


def any_due_after(db: Reader, moment: int) -> bool:
    return bool(db.rows("SELECT 1 FROM alerts WHERE due_at_ms > ? LIMIT 1", (moment,)))


def bring_forward(tx: Transaction, later_than: int, due: int) -> None:
    tx.execute("UPDATE alerts SET due_at_ms = ? WHERE due_at_ms > ?", (due, later_than))


def delete(tx: Transaction, alert: Alert) -> None:
    tx.execute("DELETE FROM alerts WHERE seq = ? AND payload = ?", (alert.seq, alert.payload))
