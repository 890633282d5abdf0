"""Alerts that wait for delivery, the receivers that they go to, and each task's rules for them."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from qinglong.store.base import Reader, Transaction
from qinglong.store.changes import Changed
from qinglong.store.sql import Row

#: Of one task, for one receiver. Past this, the oldest are given up.
MOST_WAITING = 16


class Deferral(IntEnum):
    """Why an alert is held until the end of an hour. Until then, a later one of its kind replaces it."""

    NONE = 0
    FLIPS = 1
    MESSAGES = 2


class Alert(NamedTuple):
    seq: int
    project_id: str
    task_id: str
    secret_name: str
    due_at_ms: int
    tries: int
    payload: str
    #: Whose log a receiver may get the end of.
    attempt_id: str | None


class Rules(NamedTuple):
    """A task, as far as its alerts go."""

    name: str
    enabled: int
    #: What has been sent, as JSON.
    state: str | None
    #: Names joined by spaces. None stands for the project's defaults.
    notify: str | None
    alert_after: int
    expect_ms: int | None
    since_ms: int | None
    #: When `success_overdue` is next sent.
    due_at_ms: int | None
    alerted: int | None


def enqueue(
    tx: Transaction,
    project: str,
    task_id: str,
    secret_names: Iterable[str],
    payload: str,
    due: int = 0,
    deferred: int = Deferral.NONE,
    attempt_id: str | None = None,
) -> None:
    for name in secret_names:
        tx.note_change(project, Changed.ALERTS)
        tx.insert(
            "alerts (project_id, task_id, secret_name, due_at_ms, deferred, payload, attempt_id)",
            [(project, task_id, name, due, int(deferred), payload, attempt_id)],
        )
        dropped = tx.execute(
            """DELETE FROM alerts WHERE project_id = ? AND task_id = ? AND secret_name = ? AND seq <= (
                SELECT seq FROM alerts WHERE project_id = ? AND task_id = ? AND secret_name = ?
                ORDER BY seq DESC LIMIT 1 OFFSET ?)""",
            (project, task_id, name, project, task_id, name, MOST_WAITING),
        )
        if dropped:
            _count_given_up(tx, project, task_id, name, dropped)


def deferred_payload(db: Reader, project: str, task_id: str, deferred: int) -> str | None:
    sql = "SELECT payload FROM alerts WHERE project_id = ? AND task_id = ? AND deferred = ? LIMIT 1"
    row = db.row(sql, (project, task_id, int(deferred)))
    return row[0] if row else None


def drop_deferred(tx: Transaction, project: str, task_id: str, deferred: int) -> None:
    sql = "DELETE FROM alerts WHERE project_id = ? AND task_id = ? AND deferred = ?"
    tx.execute(sql, (project, task_id, int(deferred)))


def soonest(db: Reader, busy_project: str = "", busy_name: str = "") -> Alert | None:
    """But for the busy receiver's. A task's alerts reach each receiver in order: "failed" before "works again"."""
    row = db.row(
        """SELECT seq, project_id, task_id, secret_name, due_at_ms, tries, payload, attempt_id FROM alerts
        WHERE NOT (project_id = ? AND secret_name = ?) AND NOT EXISTS (SELECT 1 FROM alerts AS earlier
            WHERE earlier.project_id = alerts.project_id AND earlier.task_id = alerts.task_id
            AND earlier.secret_name = alerts.secret_name AND earlier.seq < alerts.seq AND earlier.deferred = 0)
        ORDER BY due_at_ms, tries, seq LIMIT 1""",
        (busy_project, busy_name),
    )
    return Alert(*row) if row else None


def take(tx: Transaction, alert: Alert, again_at_ms: int) -> bool:
    """Count a try and set the next, so that a crash in mid-delivery loses nothing. False if another node took it."""
    sql = "UPDATE alerts SET tries = tries + 1, deferred = 0, due_at_ms = ? WHERE seq = ? AND tries = ? AND payload = ?"
    return bool(tx.execute(sql, (again_at_ms, alert.seq, alert.tries, alert.payload)))


def postpone(tx: Transaction, alert: Alert, due: int) -> None:
    """With all that wait for the same receiver: each would cost the other receivers its own time-out."""
    sql = "UPDATE alerts SET due_at_ms = ? WHERE project_id = ? AND secret_name = ? AND (seq = ? OR due_at_ms < ?)"
    tx.execute(sql, (due, alert.project_id, alert.secret_name, alert.seq, due))


def give_up(tx: Transaction, alert: Alert) -> None:
    """On this alert, and on all but the newest of those behind it."""
    line = (alert.project_id, alert.task_id, alert.secret_name)
    dropped = tx.execute(
        """DELETE FROM alerts WHERE project_id = ? AND task_id = ? AND secret_name = ? AND (seq = ? OR seq < (
            SELECT max(seq) FROM alerts WHERE project_id = ? AND task_id = ? AND secret_name = ?))""",
        (*line, alert.seq, *line),
    )
    if dropped:
        _count_given_up(tx, *line, dropped)


def _count_given_up(tx: Transaction, project: str, task_id: str, name: str, count: int) -> None:
    tx.note_change(project, Changed.ALERTS)
    tx.execute(
        """INSERT INTO alerts_given_up (project_id, secret_name, task_id, total) VALUES (?, ?, ?, ?)
        ON CONFLICT (project_id, secret_name, task_id) DO UPDATE SET total = alerts_given_up.total + excluded.total""",
        (project, name, task_id, count),
    )


def delete(tx: Transaction, alert: Alert) -> None:
    # SQLite gives the number of a deleted last row to the next.
    tx.execute("DELETE FROM alerts WHERE seq = ? AND payload = ?", (alert.seq, alert.payload))


def any_due_after(db: Reader, moment: int) -> bool:
    return bool(db.rows("SELECT 1 FROM alerts WHERE due_at_ms > ? LIMIT 1", (moment,)))


def bring_forward(tx: Transaction, later_than: int, due: int) -> None:
    tx.execute("UPDATE alerts SET due_at_ms = ? WHERE due_at_ms > ?", (due, later_than))


def note_delivery(tx: Transaction, project: str, name: str) -> None:
    tx.note_change(project, Changed.ALERTS)
    tx.execute(
        """INSERT INTO receivers (project_id, name, delivered_at_ms) VALUES (?, ?, ?)
        ON CONFLICT (project_id, name) DO UPDATE SET is_failing = 0, delivered_at_ms = excluded.delivered_at_ms""",
        (project, name, tx.now()),
    )


def note_failure(tx: Transaction, project: str, name: str, failure: str) -> None:
    tx.note_change(project, Changed.ALERTS)
    tx.execute(
        """INSERT INTO receivers (project_id, name, is_failing, failed_at_ms, failure) VALUES (?, ?, 1, ?, ?)
        ON CONFLICT (project_id, name) DO UPDATE
        SET is_failing = 1, failed_at_ms = excluded.failed_at_ms, failure = excluded.failure""",
        (project, name, tx.now(), failure),
    )


def resume(tx: Transaction, project: str, name: str) -> None:
    """What waits for the receiver goes now, and what was given up is forgotten."""
    tx.note_change(project, Changed.ALERTS)
    sql = "UPDATE alerts SET due_at_ms = 0 WHERE project_id = ? AND secret_name = ? AND deferred = 0"
    tx.execute(sql, (project, name))
    tx.execute("DELETE FROM alerts_given_up WHERE project_id = ? AND secret_name = ?", (project, name))


def make_default(tx: Transaction, project: str, name: str, with_output: bool) -> None:
    tx.note_change(project, Changed.ALERTS)
    tx.execute(
        """INSERT INTO receivers (project_id, name, is_default, with_output) VALUES (?, ?, 1, ?)
        ON CONFLICT (project_id, name) DO UPDATE SET is_default = 1, with_output = excluded.with_output""",
        (project, name, int(with_output)),
    )


def unmake_default(tx: Transaction, project: str, name: str) -> bool:
    tx.note_change(project, Changed.ALERTS)
    sql = "UPDATE receivers SET is_default = 0 WHERE project_id = ? AND name = ? AND is_default = 1"
    return bool(tx.execute(sql, (project, name)))


def delete_receiver(tx: Transaction, project: str, name: str) -> None:
    tx.note_change(project, Changed.ALERTS)
    tx.execute("DELETE FROM receivers WHERE project_id = ? AND name = ?", (project, name))
    tx.execute("DELETE FROM alerts WHERE project_id = ? AND secret_name = ?", (project, name))
    tx.execute("DELETE FROM alerts_given_up WHERE project_id = ? AND secret_name = ?", (project, name))


def rules(db: Reader, project: str, task_id: str) -> Rules | None:
    """None for a deleted task."""
    row = db.row(
        """SELECT name, enabled, alert_state, notify, coalesce(alert_after, 1), expect_ms, since_ms, due_at_ms, alerted
        FROM tasks LEFT JOIN alert_rules ON alert_rules.project_id = tasks.project_id AND task_id = tasks.id
        WHERE tasks.project_id = ? AND tasks.id = ? AND deleted = 0""",
        (project, task_id),
    )
    return Rules(*row) if row else None


def node_of_attempt(db: Reader, run_seq: int, number: int) -> str | None:
    row = db.row("SELECT node FROM attempts WHERE run_seq = ? AND number = ?", (run_seq, number))
    return row[0] if row else None


def put_rules(tx: Transaction, project: str, task_id: str, notify: str | None, alert_after: int) -> None:
    tx.execute(
        """INSERT INTO alert_rules (project_id, task_id, notify, alert_after) VALUES (?, ?, ?, ?)
        ON CONFLICT (project_id, task_id) DO UPDATE SET notify = excluded.notify, alert_after = excluded.alert_after""",
        (project, task_id, notify, alert_after),
    )


def delete_rules(tx: Transaction, project: str, task_id: str) -> None:
    tx.execute("DELETE FROM alert_rules WHERE project_id = ? AND task_id = ?", (project, task_id))


def forget_given_up(tx: Transaction, project: str, task_id: str) -> None:
    tx.execute("DELETE FROM alerts_given_up WHERE project_id = ? AND task_id = ?", (project, task_id))


def expect_success(tx: Transaction, project: str, task_id: str, expect_ms: int | None) -> None:
    """Within that long from now. None expects nothing."""
    since, due = (tx.now(), tx.now() + expect_ms) if expect_ms else (None, None)
    tx.execute(
        """UPDATE alert_rules SET expect_ms = ?, since_ms = ?, due_at_ms = ?, alerted = 0
        WHERE project_id = ? AND task_id = ?""",
        (expect_ms, since, due, project, task_id),
    )


def mark_overdue(tx: Transaction, project: str, task_id: str, since_ms: int, again_at_ms: int) -> None:
    tx.note_change(project, Changed.TASKS)
    sql = "UPDATE alert_rules SET alerted = 1, since_ms = ?, due_at_ms = ? WHERE project_id = ? AND task_id = ?"
    tx.execute(sql, (since_ms, again_at_ms, project, task_id))


def soonest_expected(db: Reader, most: int) -> Sequence[Row]:
    sql = (
        "SELECT project_id, task_id, due_at_ms FROM alert_rules WHERE due_at_ms IS NOT NULL ORDER BY due_at_ms LIMIT ?"
    )
    return db.rows(sql, (most,))


def expectations(db: Reader) -> Sequence[Row]:
    sql = "SELECT project_id, task_id, expect_ms, since_ms, due_at_ms, alerted FROM alert_rules WHERE due_at_ms > 0"
    return db.rows(sql)


def move_expectation(tx: Transaction, project: str, task_id: str, was_due_ms: int, since_ms: int, due_ms: int) -> None:
    """Unless a success or another node has moved it in the meantime."""
    sql = "UPDATE alert_rules SET since_ms = ?, due_at_ms = ? WHERE project_id = ? AND task_id = ? AND due_at_ms = ?"
    tx.execute(sql, (since_ms, due_ms, project, task_id, was_due_ms))
