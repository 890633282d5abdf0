"""Where alerts go, which have not arrived, and which tasks are overdue."""

from typing import NamedTuple

from qinglong.store.base import Reader


class Receiver(NamedTuple):
    #: The secret that holds its URL.
    name: str
    is_default: int = 0
    with_output: int = 0
    #: Whether the last try failed.
    is_failing: int = 0
    delivered_at_ms: int | None = None
    failed_at_ms: int | None = None
    failure: str | None = None


class Undelivered(NamedTuple):
    task_id: str
    name: str
    waiting: int
    given_up: int
    #: The service's reason, which never holds the URL.
    failure: str | None
    failed_at_ms: int | None


class OverdueTask(NamedTuple):
    task_id: str
    expect_ms: int
    #: The last success, or when `expect` was applied.
    since_ms: int


def receivers(db: Reader, project: str) -> dict[str, Receiver]:
    """One that only a task names has no row until something is sent to it."""
    rows = db.rows(
        """SELECT name, is_default, with_output, is_failing, delivered_at_ms, failed_at_ms, failure
        FROM receivers WHERE project_id = ?""",
        (project,),
    )
    return {row[0]: Receiver(*row) for row in rows}


def defaults(db: Reader, project: str) -> list[str]:
    rows = db.rows("SELECT name FROM receivers WHERE project_id = ? AND is_default = 1 ORDER BY name", (project,))
    return [name for (name,) in rows]


def url_names(db: Reader, project: str) -> set[str]:
    """The secrets that hold an alert URL: the project's defaults, and those that a task's `notify` names."""
    rows = db.rows(
        """SELECT name FROM receivers WHERE project_id = ? AND is_default = 1
        UNION SELECT notify FROM alert_rules WHERE project_id = ? AND notify IS NOT NULL""",
        (project, project),
    )
    return {name for (names,) in rows for name in names.split()}


def tasks_naming(db: Reader, project: str, name: str) -> list[str]:
    sql = "SELECT task_id, notify FROM alert_rules WHERE project_id = ? AND notify IS NOT NULL ORDER BY task_id"
    return [task_id for task_id, names in db.rows(sql, (project,)) if name in names.split()]


def backlog(db: Reader, project: str) -> dict[str, tuple[int, int]]:
    """For each receiver, how many alerts wait for it and how many were given up."""
    rows = db.rows(
        """SELECT secret_name, sum(waiting), sum(given_up) FROM (
            SELECT secret_name, 1 AS waiting, 0 AS given_up FROM alerts WHERE project_id = ? AND deferred = 0
            UNION ALL SELECT secret_name, 0, total FROM alerts_given_up WHERE project_id = ?
        ) AS counted GROUP BY secret_name""",
        (project, project),
    )
    return {name: (int(waiting), int(given_up)) for name, waiting, given_up in rows}


def undelivered(db: Reader, project: str, task_id: str | None = None) -> list[Undelivered]:
    """Alerts that were refused, wait for a receiver that is failing, or were given up."""
    rows = db.rows(
        """SELECT task_id, secret_name, sum(waiting), sum(given_up), max(tries) FROM (
            SELECT task_id, secret_name, 1 AS waiting, 0 AS given_up, tries FROM alerts
            WHERE project_id = ? AND deferred = 0
            UNION ALL SELECT task_id, secret_name, 0, total, 0 FROM alerts_given_up WHERE project_id = ?
        ) AS counted WHERE task_id = coalesce(?, task_id)
        GROUP BY task_id, secret_name ORDER BY task_id, secret_name""",
        (project, project, task_id),
    )
    known = receivers(db, project) if rows else {}
    found = []
    for task, name, waiting, given_up, tries in rows:
        receiver = known.get(name, Receiver(name))
        # A first try may still be under way, and may yet succeed.
        if given_up or receiver.is_failing or tries > 1:
            found.append(
                Undelivered(
                    task_id=task,
                    name=name,
                    waiting=int(waiting),
                    given_up=int(given_up),
                    failure=receiver.failure,
                    failed_at_ms=receiver.failed_at_ms,
                )
            )
    return found


def overdue(db: Reader, project: str, task_id: str | None = None) -> list[OverdueTask]:
    rows = db.rows(
        """SELECT task_id, expect_ms, since_ms FROM alert_rules
        WHERE project_id = ? AND task_id = coalesce(?, task_id) AND since_ms + expect_ms <= ? ORDER BY task_id""",
        (project, task_id, db.now()),
    )
    return [OverdueTask(*row) for row in rows]
