"""Which kinds of thing have changed in a project, and in which version of it.

A commit only marks the kinds that it changed. The next reader gives them a new version and clears the marks. A kind
that is marked already is left alone, so while nobody asks, a commit writes nothing more and wakes nobody.
"""

from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

from qinglong.model.states import attempt_id
from qinglong.store.base import Reader, Store, Transaction


class Changed(StrEnum):
    RUNS = "runs"
    TASKS = "tasks"
    LOGS = "logs"
    SECRETS = "secrets"
    ALERTS = "alerts"
    SUBSCRIPTIONS = "subscriptions"
    SCRIPTS = "scripts"


# The row that holds the project's own version. Readers lock it, and no commit marks it.
_PROJECT = ""


class ChangeVersions(NamedTuple):
    of_project: int
    #: The version in which each kind last changed.
    of_kinds: dict[str, int]


def versions(store: Store, project: str, kinds: Collection[Changed]) -> ChangeVersions:
    """Any change of these kinds that a read made after this call cannot see will get a later version."""
    found = _unmarked(store, project)
    if any(kind not in found for kind in kinds):
        with store.transaction() as tx:
            found = _clear_marks(tx, project, kinds)
    # A commit that found the old mark, and so made none, may still be under way.
    store.wait_for_commits(project)
    return ChangeVersions(of_project=found[_PROJECT], of_kinds={kind: found[kind] for kind in kinds})


def _unmarked(db: Reader, project: str) -> dict[str, int]:
    rows = db.rows("SELECT kind, version FROM changes WHERE project_id = ? AND is_marked = 0", (project,))
    return {row[0]: row[1] for row in rows}


def _clear_marks(tx: Transaction, project: str, kinds: Collection[Changed]) -> dict[str, int]:
    sql = "INSERT INTO changes (project_id, kind, version, is_marked) VALUES (?, ?, 0, 0) ON CONFLICT DO NOTHING"
    tx.execute(sql, (project, _PROJECT))
    tx.lock("SELECT 1 FROM changes WHERE project_id = ? AND kind = ?", (project, _PROJECT))
    found = _unmarked(tx, project)
    # Another reader may have been first.
    if marked := sorted(kind.value for kind in kinds if kind not in found):
        version = found[_PROJECT] + 1
        sql = """INSERT INTO changes (project_id, kind, version, is_marked) VALUES (?, ?, ?, 0)
            ON CONFLICT (project_id, kind) DO UPDATE SET version = excluded.version, is_marked = 0"""
        for kind in (_PROJECT, *marked):
            tx.execute(sql, (project, kind, version))
            found[kind] = version
    return found


def bytes_being_logged(db: Reader, project: str) -> int | None:
    """What the project's running jobs have printed so far, or None if none is running."""
    rows = db.rows(
        """SELECT runs.id, number FROM attempts CROSS JOIN runs
        WHERE attempts.finished_at_ms IS NULL AND runs.seq = run_seq AND project_id = ?""",
        (project,),
    )
    return sum(db.logs.read(attempt_id(*row), 0, 0).total for row in rows) if rows else None
