"""What Local and Cluster both provide.

Statements are written once, with `?` placeholders, in the SQL that SQLite and PostgreSQL share.
Booleans are integers in both. Every failure is a StoreError.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal

from qinglong.model.errors import StoreError
from qinglong.store.audit import AuditRecord
from qinglong.store.logs.base import Logs
from qinglong.store.sql import Params, Row, insert_statement
from qinglong.store.wakeups import Wakeups

FORMAT_VERSION = 2

#: "create" makes the store if need be, and like "open" upgrades an older one. "audit" may only read and append audit
#: records. "no_upgrade" leaves an older store as it is, for those who know its format: see `Store.format_version`.
Access = Literal["create", "open", "audit", "no_upgrade"]


class Reader:
    """The narrow interface that projections get."""

    logs: Logs

    def rows(self, sql: str, params: Params = ()) -> Sequence[Row]:
        raise NotImplementedError

    def row(self, sql: str, params: Params = ()) -> Row | None:
        rows = self.rows(sql, params)
        return rows[0] if rows else None

    def page(self, sql: str, params: Params, width: int) -> Sequence[Row]:
        """Like `rows`, for `width` columns of text and integers."""
        return self.rows(sql, params)

    def page_text(self, sql: str, params: Params, width: int) -> str:
        """The page as a JSON array of arrays, with no spaces."""
        return json.dumps(self.rows(sql, params), separators=(",", ":"), check_circular=False)

    def now(self) -> int:
        raise NotImplementedError

    def is_alive(self, owner_id: str, lease_until_ms: int | None) -> bool:
        raise NotImplementedError

    def short_of_space(self) -> bool:
        """Whether to start nothing new, so that results still find room."""
        return False


class Rollback(Exception):
    """Raise it within a transaction, and suppress it outside, to try a change and keep nothing."""


class Transaction(Reader):
    def __init__(self, store: "Store") -> None:
        self.store, self.logs = store, store.logs
        self.topics: set[str] = set()
        self.changes: set[tuple[str, str]] = set()
        self.after_commit: list[Callable[[], None]] = []
        # Objects that mirror this transaction's uncommitted rows, and so must die with it.
        self.loaded: dict[str, Any] = {}

    def execute(self, sql: str, params: Params = ()) -> int:
        """Returns the number of rows changed."""
        raise NotImplementedError

    def insert(self, into: str, rows: Sequence[Row]) -> None:
        """`into` is a table with its columns."""
        for start in range(0, len(rows), 16):
            chunk = rows[start : start + 16]
            self.execute(insert_statement(into, len(chunk[0]), len(chunk)), [value for row in chunk for value in row])

    def insert_serial(self, sql: str, params: Params) -> int:
        """Run an INSERT of one row into a table whose serial key is `seq`, and return that key.

        SQLite has no RETURNING before 3.35, so statements that both databases share must not use it.
        """
        raise NotImplementedError

    def lock(self, select: str, params: Params, wait: bool = True) -> bool:
        """Lock the selected rows until the commit. Without `wait`, False means that someone else holds them."""
        raise NotImplementedError

    def wake(self, topic: str) -> None:
        """Wake every engine once this commits."""
        self.topics.add(topic)

    def note_change(self, project: str, kind: str) -> None:
        """Mark that kind of thing as changed when this commits. The kinds are in store/changes.py."""
        self.changes.add((project, kind))

    def now(self) -> int:
        return self.store.now()

    def is_alive(self, owner_id: str, lease_until_ms: int | None) -> bool:
        return self.store.is_alive(owner_id, lease_until_ms)


class Store(Reader):
    #: Cluster: owners live by lease, and changes of different tasks never share a transaction, so cannot deadlock.
    clustered: bool
    #: Where the store is, fit to print.
    location: str
    format_version: int
    #: Bytes on disk for each byte that SQLite would use.
    bulk = 1
    #: Room taken however little is stored: the reserve, the write-ahead log and the empty tables.
    overhead = 0
    #: Local, in a server: lets its engine claim what a transaction has made ready, in that same commit. It is entered
    #: just before the commit, and left after `after_commit` or the rollback.
    offer_work: Callable[[Transaction], AbstractContextManager[None]] | None = None

    def transaction(self) -> AbstractContextManager[Transaction]:
        """Commits durably on a clean exit, then runs `after_commit` and sends the wake-ups."""
        raise NotImplementedError

    def append_audit(self, *records: AuditRecord) -> None:
        """Returns once the records are durable. They share one commit."""
        raise NotImplementedError

    def wait_for_commits(self, project: str) -> None:
        """Return once the commits that are now marking this project's changes have ended. One writer leaves none."""

    def listen(self, owner_id: str) -> Wakeups:
        raise NotImplementedError

    def check_ready(self) -> None:
        """Raise unless the store would take a write. Writes nothing."""
        raise NotImplementedError

    def free_bytes(self) -> int | None:
        """Room left for the database and the logs, where we can tell."""
        return None

    def keep_reserve(self) -> None:
        """Set room aside for the day the disk fills, where that is ours to do."""

    def close(self) -> None:
        raise NotImplementedError


def check_format(version: int, location: str) -> None:
    if version > FORMAT_VERSION:
        raise StoreError(
            f"The store at {location} was written by a newer qinglong (format {version}; this one reads up to "
            f"{FORMAT_VERSION}). It was left untouched. Upgrade qinglong to open it.",
            "store_too_new",
        )


def check_no_older_owner(tx: Transaction) -> None:
    """Before an upgrade. A release that is still at work would go on writing in its own format."""
    for owner_id, name, serves, lease_until_ms in tx.rows("SELECT id, name, serves, lease_until_ms FROM owners"):
        if tx.is_alive(owner_id, lease_until_ms):
            who = "server" if serves else "'qinglong run'"
            advice = "Stop every node, or let its lease end" if tx.store.clustered else "Stop it"
            raise StoreError(
                f"The store at {tx.store.location} needs an upgrade, but an older qinglong is still using it: the "
                f"{who} on {name}. {advice}, then try again. Nothing was changed.",
                "store_in_use",
            )


def upgrade_needed(location: str) -> StoreError:
    return StoreError(
        f"The store at {location} needs an upgrade. Take a backup, stop the old server, then start the new one or run "
        "'qinglong tasks' once."
    )


def missing_store(location: str) -> StoreError:
    return StoreError(
        f"There is no store at {location} yet. Create one with 'qinglong apply FILE', or name another with --data.",
        "store_missing",
    )
