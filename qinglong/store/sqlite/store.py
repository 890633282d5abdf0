"""Local: one SQLite connection a process, behind a lock."""

import json
import os
import sqlite3
import time
from _thread import RLock
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

from qinglong.model.errors import StoreError
from qinglong.model.limits import MIB
from qinglong.store.audit import AuditRecord, insert_audit
from qinglong.store.base import FORMAT_VERSION, Access, Store, Transaction, check_format, missing_store, upgrade_needed
from qinglong.store.folder import RESERVE, DataFolder, FifoWakeups
from qinglong.store.logs.files import LogFiles
from qinglong.store.sql import Params, Row
from qinglong.store.wakeups import GROWTH, Wakeups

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


class SqliteStore(Store):
    clustered = False
    overhead = RESERVE + 3 * MIB // 2

    def __init__(self, path: str, access: Access = "open") -> None:
        self.folder = DataFolder(path)
        self.location = self.folder.path
        self.logs = LogFiles(self.folder.logs)
        self._lock = RLock()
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
                uri, uri=True, timeout=10, isolation_level=None, check_same_thread=False, cached_statements=96
            )
        except sqlite3.Error as error:
            raise self._explain(error) from None
        try:
            self._prepare(access)
        except BaseException:
            self._connection.close()
            raise

    def _prepare(self, access: Access) -> None:
        version = self._format_version()
        if version == 0 and access != "create":
            raise missing_store(self.location)
        for setting in _SETTINGS.split(";"):
            self.rows(setting)
        if version < FORMAT_VERSION:
            if access == "audit":
                raise upgrade_needed(self.location)
            self._migrate()
        elif access != "audit" and not self._frozen_by and self.rows("PRAGMA journal_mode")[0][0] != "wal":
            # A database out of a backup.
            self._migrate()
        if access == "audit":
            self._connection.set_authorizer(_only_reads_and_audit)

    def _format_version(self) -> int:
        version: int = self.rows("PRAGMA user_version")[0][0]
        check_format(version, self.location)
        return version

    def _migrate(self) -> None:
        from qinglong.store.schema import upgrade_statements

        # SQLite does not wait for another process that is switching to WAL.
        with self.folder.locked():
            self.rows(f"PRAGMA page_size = {_PAGE_BYTES}")
            if self.rows("PRAGMA journal_mode = WAL")[0][0] != "wal":
                raise self._no_wal()
            with self.transaction() as tx:
                for statement in upgrade_statements(self._format_version(), TYPES):
                    tx.execute(statement)
                tx.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        self.keep_reserve()

    def rows(self, sql: str, params: Params = ()) -> Sequence[Row]:
        with self._lock:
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
        with self._lock:
            self._connection.execute("VACUUM INTO ?", (uri,))

    def damage(self) -> str | None:
        with self._lock:
            try:
                return first_damage(self._connection)
            except sqlite3.Error as error:
                raise self._explain(error) from None

    def _run(self, sql: str, params: Params = ()) -> tuple[Sequence[Row], int]:
        try:
            cursor = self._connection.execute(sql, params)
            return cursor.fetchall(), cursor.rowcount
        except sqlite3.Error as error:
            failure = self._explain(error)
            # A statement that was its own transaction is safe to repeat.
            if failure.code == "store_full" and self.folder.release_reserve() and not self._in_transaction:
                return self._run(sql, params)
            raise failure from None

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        tx = _SqliteTransaction(self)
        with self._lock:
            try:
                self._run("BEGIN IMMEDIATE")
                self._in_transaction = True
                yield tx
                self._run("COMMIT")
                self._write_fault = None
            except BaseException as error:
                self._note_write_fault(error)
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
        try:
            self.rows(*insert_audit(records))
        except StoreError as error:
            self._note_write_fault(error)
            raise
        self._write_fault = None
        # A flood of reads must not outgrow the audit's share before retention next looks.
        self._audited += len(records)
        if self._audited >= 256:
            self._audited = 0
            self.folder.wake(GROWTH)

    def _note_write_fault(self, error: BaseException) -> None:
        if isinstance(error, StoreError) and error.code in ("store_read_only", "store_damaged"):
            self._write_fault = error

    def now(self) -> int:
        return time.time_ns() // 1_000_000

    def is_alive(self, owner_id: str, lease_until_ms: int | None) -> bool:
        return self.folder.is_listening(owner_id)

    def listen(self, owner_id: str) -> Wakeups:
        return FifoWakeups(self.folder, owner_id)

    def check_ready(self) -> None:
        self.rows("SELECT 1 FROM projects LIMIT 1")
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
        with self._lock:
            self._connection.close()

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
            return StoreError(
                f"Another process has kept the store at {where} locked for 10 s. Try again.", "store_busy"
            )
        return StoreError(f"The store at {where} failed: {error}. 'qinglong doctor' may tell why.")

    def damaged(self, cause: str) -> StoreError:
        return StoreError(
            f"The database in {self.location} is damaged ({cause}). Stop the service and bring back a backup with "
            "'qinglong restore --replace FILE', which keeps the damaged files aside.",
            "store_damaged",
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
