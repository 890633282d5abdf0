"""Local: one SQLite connection a process, behind a lock."""

import json
import os
import sqlite3
import time
from _thread import RLock
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from qinglong.model.errors import StoreError
from qinglong.model.limits import MIB
from qinglong.store.audit import AuditRecord, insert_audit
from qinglong.store.base import (
    FORMAT_VERSION,
    Access,
    Store,
    Transaction,
    check_format,
    check_no_older_owner,
    missing_store,
    upgrade_needed,
)
from qinglong.store.folder import RESERVE, DataFolder, FifoWakeups
from qinglong.store.logs.files import LogFiles
from qinglong.store.sql import Params, Row
from qinglong.store.sqlite.turns import PATIENCE_SECONDS, PAUSE_SECONDS, TRY_SECONDS, WriteTurns
from qinglong.store.wakeups import CHANGES, GROWTH, WORK, Wakeups

TYPES = {"id": "TEXT", "serial": "INTEGER PRIMARY KEY", "blob": "BLOB", "clustered": "WITHOUT ROWID", "find": "instr"}
_SETTINGS = """
PRAGMA synchronous = FULL;
PRAGMA foreign_keys = ON;
PRAGMA temp_store = MEMORY;
PRAGMA cache_size = -512;
PRAGMA journal_size_limit = 2097152;
"""
# Each commit writes every page it touched, whole. Our rows are small, so small pages spare the flash.
_PAGE_BYTES = 1024
_READS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)
_ALSO_ALLOWED = ((sqlite3.SQLITE_INSERT, "audit"), (sqlite3.SQLITE_PRAGMA, "integrity_check"))
# No statement or commit of ours takes this long on a disk that works.
_STALLED_SECONDS = 3


class SqliteStore(Store):
    clustered = False
    overhead = RESERVE + 3 * MIB // 2

    def __init__(self, path: str, access: Access = "open") -> None:
        self.folder = DataFolder(path)
        self.location = self.folder.path
        self.logs = LogFiles(self.folder.logs)
        self._connection_lock = RLock()
        # Held also while waiting for another process, when the connection stays free for those who only read.
        self._writer_lock = RLock()
        self._write_fault: StoreError | None = None
        self._in_transaction = False
        self._audited = 0
        # SQLite takes an empty file for a new database, and would delete its journal.
        if self._was_emptied():
            raise self.damaged("the file is empty")
        if access == "create":
            self.folder.create()
        elif not self.folder.has_database():
            raise missing_store(self.location)
        # Reading in WAL mode needs side files. Where none can be made, nobody is writing, and we read without them.
        self._frozen_by = None if os.access(self.location, os.W_OK) or self._has_wal() else "store_read_only"
        try:
            self._open(access)
        except StoreError as error:
            if error.code != "store_full" or self._has_wal():
                raise
            self._frozen_by = error.code
            self._open(access)

    def _was_emptied(self) -> bool:
        try:
            # In this order, as another process may be creating the store just now.
            with os.scandir(self.folder.logs) as logs:
                was_used = (any(logs) and os.path.exists(self.folder.keys)) or self._has_wal()
            return was_used and not os.path.getsize(self.folder.database)
        except OSError:
            return False

    def _has_wal(self) -> bool:
        try:
            return os.path.getsize(f"{self.folder.database}-wal") > 0
        except OSError:
            return False

    def _open(self, access: Access) -> None:
        uri = file_uri(self.folder.database, "immutable=1" if self._frozen_by else "mode=rw")
        try:
            self._connection = sqlite3.connect(
                uri, uri=True, timeout=TRY_SECONDS, isolation_level=None, check_same_thread=False, cached_statements=96
            )
        except sqlite3.Error as error:
            raise self._explain(error) from None
        # SQLite has its own only from 3.43.
        self._connection.create_function("octet_length", 1, lambda text: len(str(text).encode()), deterministic=True)
        self._turns = WriteTurns(self.folder.logs)
        try:
            self._prepare(access)
        except BaseException:
            self.close()
            raise

    def _prepare(self, access: Access) -> None:
        self.format_version = self._read_format_version()
        if self.format_version == 0 and access != "create":
            raise missing_store(self.location)
        for setting in _SETTINGS.split(";"):
            self.rows(setting)
        is_older = self.format_version < FORMAT_VERSION
        if access == "audit":
            if is_older:
                raise upgrade_needed(self.location)
            self._connection.set_authorizer(_only_reads_and_audit)
        elif access != "no_upgrade" and (is_older or self._came_from_backup()):
            self._migrate()

    def _came_from_backup(self) -> bool:
        return not self._frozen_by and self.rows("PRAGMA journal_mode")[0][0] != "wal"

    def _read_format_version(self) -> int:
        version: int = self.rows("PRAGMA user_version")[0][0]
        check_format(version, self.location)
        return version

    def _migrate(self) -> None:
        from qinglong.store.schema import upgrade_statements

        if self._frozen_by:
            cause = "its disk is full" if self._frozen_by == "store_full" else "it is read-only"
            raise StoreError(
                f"The store at {self.location} needs an upgrade, but {cause}. Put that right, or run 'qinglong backup' "
                "and restore the file into another folder.",
                self._frozen_by,
            )
        # SQLite does not wait for another process that is switching to WAL.
        with self.folder.locked():
            self.rows(f"PRAGMA page_size = {_PAGE_BYTES}")
            if self.rows("PRAGMA journal_mode = WAL")[0][0] != "wal":
                raise self._no_wal()
            with self.transaction() as tx:
                version = self._read_format_version()
                if 0 < version < FORMAT_VERSION:
                    check_no_older_owner(tx)
                for statement in upgrade_statements(version, TYPES):
                    tx.execute(statement)
                tx.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        self.format_version = FORMAT_VERSION
        self.keep_reserve()

    def rows(self, sql: str, params: Params = ()) -> Sequence[Row]:
        with self._connection_lock:
            return self._run(sql, params)[0]

    def page(self, sql: str, params: Params, width: int) -> Sequence[Row]:
        # Fetching row by row gives up the GIL at every row. As one JSON value, a page gives it up once.
        rows: list[Row] = json.loads(self.page_text(sql, params, width))
        return rows

    def page_text(self, sql: str, params: Params, width: int) -> str:
        return str(self.rows(_as_json(sql, width), params)[0][0])

    def batches(self, sql: str) -> Iterator[Sequence[Row]]:
        """For results of any size, in a process with one thread."""
        try:
            cursor = self._connection.execute(sql)
            while rows := cursor.fetchmany(16):
                yield rows
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def copy_into(self, uri: str) -> None:
        """Fails with SQLite's own error, as the fault is likely the destination's."""
        with self._connection_lock:
            self._connection.execute("VACUUM INTO ?", (uri,))

    def damage(self) -> str | None:
        with self._connection_lock:
            try:
                return first_damage(self._connection)
            except sqlite3.Error as error:
                raise self._explain(error) from None

    def _run(self, sql: str, params: Params = ()) -> tuple[Sequence[Row], int]:
        """The rows, and how many were changed. It waits while another process recovers or closes the WAL."""
        give_up_at = None
        while (result := self._try(sql, params)) is None:
            give_up_at = give_up_at or time.monotonic() + PATIENCE_SECONDS
            if time.monotonic() >= give_up_at:
                raise self._busy()
            time.sleep(PAUSE_SECONDS)
        return result

    def _try(self, sql: str, params: Params) -> tuple[Sequence[Row], int] | None:
        """None if another process holds a lock that the statement needs."""
        try:
            cursor = self._connection.execute(sql, params)
            return cursor.fetchall(), cursor.rowcount
        except UnicodeDecodeError:
            # SQLite's message quotes the damaged bytes.
            raise self.damaged("its schema is not readable") from None
        except sqlite3.Error as error:
            failure = self._explain(error)
            if failure.code == "store_busy":
                return None
            # A statement that was its own transaction is safe to repeat.
            if failure.code == "store_full" and self.folder.release_reserve() and not self._in_transaction:
                return self._try(sql, params)
            raise failure from None

    @contextmanager
    def _writing(self, sql: str, params: Params = ()) -> Iterator[None]:
        """Run a statement that takes the write lock, when our turn comes. The connection is ours within the block."""
        with self._writer_lock:
            self._turns.give_way()
            try:
                while True:
                    with self._connection_lock:
                        if self._try(sql, params) is not None:
                            self._turns.note_success()
                            yield
                            self._write_fault = None
                            return
                    if not self._turns.wait():
                        raise self._busy()
            except StoreError as error:
                if error.code in ("store_read_only", "store_damaged"):
                    self._write_fault = error
                raise
            finally:
                self._turns.stop_waiting()

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        tx = _SqliteTransaction(self)
        with self._writing("BEGIN IMMEDIATE"), ExitStack() as until_committed:
            try:
                self._in_transaction = True
                yield tx
                if WORK in tx.topics and self.offer_work:
                    until_committed.enter_context(self.offer_work(tx))
                tx.mark_changes()
                self._run("COMMIT")
            except BaseException:
                if self._connection.in_transaction:
                    self._run("ROLLBACK")
                raise
            finally:
                self._in_transaction = False
            for action in tx.after_commit:
                action()
        if tx.topics:
            self.folder.wake(tx.topics)

    def append_audit(self, *records: AuditRecord) -> None:
        with self._writing(*insert_audit(records)):
            self._audited += len(records)
        # A flood of reads must not outgrow the audit's share before retention next looks.
        if self._audited >= 256:
            self._audited = 0
            self.folder.wake(GROWTH)

    def now(self) -> int:
        return time.time_ns() // 1_000_000

    def is_alive(self, owner_id: str, lease_until_ms: int | None) -> bool:
        return self.folder.is_listening(owner_id)

    def listen(self, owner_id: str) -> Wakeups:
        return FifoWakeups(self.folder, owner_id)

    def check_ready(self) -> None:
        if self._turns.blocked_seconds() >= PATIENCE_SECONDS:
            raise self._busy()
        if not self._connection_lock.acquire(timeout=_STALLED_SECONDS):
            raise StoreError(
                f"The store at {self.location} has not answered for {_STALLED_SECONDS} s. Its disk may be stalled.",
                "store_busy",
            )
        try:
            self._run("SELECT 1 FROM projects LIMIT 1")
        finally:
            self._connection_lock.release()
        if self._write_fault:
            raise self._write_fault
        if self.short_of_space():
            raise self._full()

    def free_bytes(self) -> int:
        return self.folder.free_bytes()

    def short_of_space(self) -> bool:
        return self.folder.short_of_space()

    def keep_reserve(self) -> None:
        self.folder.keep_reserve()

    def close(self) -> None:
        with self._connection_lock:
            self._connection.close()
            self._turns.close()

    def _explain(self, error: sqlite3.Error) -> StoreError:
        name, where = getattr(error, "sqlite_errorname", ""), self.location
        if name == "SQLITE_FULL" or (name.startswith(("SQLITE_IOERR", "SQLITE_CANTOPEN")) and self.short_of_space()):
            return self._full()
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return self.damaged(str(error))
        if name.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
            return self._full() if self._frozen_by == "store_full" else self.folder.unwritable(str(error))
        if name.startswith("SQLITE_IOERR_SHM"):
            return self._no_wal()
        if name.startswith("SQLITE_BUSY"):
            return self._busy()
        return StoreError(f"The store at {where} failed: {error}. 'qinglong doctor' may tell why.")

    def damaged(self, cause: str) -> StoreError:
        return StoreError(
            f"The database in {self.location} is damaged ({cause}). Stop the service and bring back a backup with "
            "'qinglong restore --replace FILE', which keeps the damaged files aside.",
            "store_damaged",
        )

    def _busy(self) -> StoreError:
        return StoreError(
            f"Another process has kept the store at {self.location} locked for {PATIENCE_SECONDS} s. Try again.",
            "store_busy",
        )

    def _full(self) -> StoreError:
        return StoreError(
            f"The disk that holds {self.location} is full. Free some space; nothing is lost.", "store_full"
        )

    def _no_wal(self) -> StoreError:
        return StoreError(
            f"The filesystem at {self.location} cannot hold a SQLite database in WAL mode (JFFS2 and network shares "
            "cannot). Move the store to another with --data."
        )


class _SqliteTransaction(Transaction):
    store: SqliteStore

    def rows(self, sql: str, params: Params = ()) -> Sequence[Row]:
        return self.store._run(sql, params)[0]

    def execute(self, sql: str, params: Params = ()) -> int:
        return self.store._run(sql, params)[1]

    def insert_serial(self, sql: str, params: Params) -> int:
        self.execute(sql, params)
        return int(self.rows("SELECT last_insert_rowid()")[0][0])

    def lock(self, select: str, params: Params, wait: bool = True) -> bool:
        """The single writer holds every lock already."""
        return True

    def mark_changes(self) -> None:
        sql = "UPDATE changes SET is_marked = 1 WHERE project_id = ? AND kind = ? AND is_marked = 0"
        for change in self.changes:
            if self.execute(sql, change):
                self.wake(CHANGES)


def file_uri(path: str, options: str) -> str:
    escaped = "".join(f"%{byte:02x}" if byte > 126 or byte in b"%?#" else chr(byte) for byte in os.fsencode(path))
    return f"file://{escaped}?{options}"


def first_damage(connection: sqlite3.Connection) -> str | None:
    """Reads every page and index."""
    (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchall()[0]
    return None if verdict == "ok" else str(verdict).splitlines()[-1]


@lru_cache(maxsize=64)
def _as_json(sql: str, width: int) -> str:
    columns = ",".join(f"c{index}" for index in range(width))
    return f"WITH page({columns}) AS ({sql}) SELECT json_group_array(json_array({columns})) FROM page"


def _only_reads_and_audit(action: int, table: str | None, *_: str | None) -> int:
    allowed = action in _READS or (action, table) in _ALSO_ALLOWED
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY
