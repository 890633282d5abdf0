"""Whole stores: a consistent copy of a Local one, and a Local one loaded into a Cluster."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from qinglong.model.errors import ConflictError
from qinglong.model.states import attempt_id
from qinglong.store.base import FORMAT_VERSION, Reader, Transaction
from qinglong.store.logs.files import LogFiles
from qinglong.store.reads import access
from qinglong.store.reads.owners import RESTORED
from qinglong.store.schema import upgrade_statements
from qinglong.store.sql import Row
from qinglong.store.sqlite.history import drop_history
from qinglong.store.sqlite.store import TYPES, SqliteStore, file_uri, first_damage
from qinglong.store.wakeups import TOPICS

if TYPE_CHECKING:
    from qinglong.store.logs.chunks import LogChunks

_LOGGED = """SELECT runs.id, run_seq, number, log_bytes FROM attempts CROSS JOIN runs
    WHERE runs.seq = run_seq AND (log_bytes > 0 OR attempts.finished_at_ms IS NULL)"""
_CREDENTIAL = "id, project_id, name, role, key_id, digest, created_at_ms, expires_at_ms, revoked_at_ms"
_SERIAL_KEYS = """SELECT table_name, column_name FROM information_schema.columns
    WHERE table_schema = current_schema() AND is_identity = 'YES'"""


class DatabaseCopy:
    """A store's database as it was at one moment, in a file of its own."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def logs(self) -> Iterator[Row]:
        """For each attempt that may have a log: its id, run, number, and the room that the log is said to take."""
        for run_id, seq, number, size in self._connection.execute(_LOGGED):
            yield attempt_id(run_id, number), seq, number, size

    def drop_history(self) -> None:
        drop_history(self._connection)

    def mark_retired(self, seq: int, number: int, size: int) -> None:
        """For a log that is left out, or that retention removed before it could be copied."""
        sql = "UPDATE attempts SET log_bytes = 0, log_retired = 1 WHERE run_seq = ? AND number = ?"
        self._connection.execute(sql, (seq, number))
        sql = """UPDATE tasks SET log_bytes = log_bytes - ?
            WHERE (project_id, id) = (SELECT project_id, task_id FROM runs WHERE seq = ?)"""
        self._connection.execute(sql, (size, seq))


@contextmanager
def copy_database(store: SqliteStore, path: str) -> Iterator[DatabaseCopy]:
    """Copy the database into the empty file at `path`. A server goes on writing meanwhile."""
    if damage := store.damage():
        raise store.damaged(damage)
    # The copy is ours alone, and may be on a network share, where locks fail.
    uri = file_uri(path, "nolock=1")
    try:
        store.copy_into(uri)
        with closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as connection:
            connection.execute("PRAGMA journal_mode = OFF")
            # None of them will be alive where this is restored, so their attempts are found lost.
            connection.execute("DELETE FROM owners")
            connection.execute("UPDATE attempts SET owner_id = ? WHERE finished_at_ms IS NULL", (RESTORED,))
            yield DatabaseCopy(connection)
    except sqlite3.Error as error:
        raise OSError(None, str(error)) from None


def why_unsound(path: str) -> str | None:
    """Why the database file at `path` is not a sound store of ours, if it is not."""
    try:
        with closing(sqlite3.connect(path)) as found:
            (version,) = found.execute("PRAGMA user_version").fetchone()
            if not (0 < version <= FORMAT_VERSION and _layout(found) == _our_layout(version)):
                return "its database is not a store of this qinglong"
            return first_damage(found)
    except sqlite3.Error as error:
        return str(error)


def _layout(connection: sqlite3.Connection) -> dict[str, list[str]]:
    """Each table with its columns, and each index, view or trigger with none, in the order of their making."""
    names = connection.execute("SELECT name FROM sqlite_master WHERE sql IS NOT NULL ORDER BY rowid").fetchall()
    columns = "SELECT name FROM pragma_table_info(?)"
    return {
        name: [column for (column,) in connection.execute(columns, (name,))]
        for (name,) in names
        # Someone may have run ANALYZE.
        if not name.startswith("sqlite_stat")
    }


def _our_layout(version: int) -> dict[str, list[str]]:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(";".join(upgrade_statements(0, TYPES, until=version)))
        return _layout(connection)


def contents(db: Reader) -> dict[str, int]:
    """How much a store holds of what people would miss."""
    counts = db.rows(
        """SELECT (SELECT count(*) FROM tasks WHERE deleted = 0), (SELECT count(*) FROM runs),
        (SELECT count(*) FROM secrets), (SELECT count(*) FROM credentials WHERE revoked_at_ms IS NULL)"""
    )[0]
    return dict(zip(("task", "run", "secret", "token"), counts, strict=True))


def keys_needed(store: SqliteStore) -> set[str]:
    """The keys of its secrets and tokens, also if the store has not been upgraded yet."""
    if store.format_version == FORMAT_VERSION:
        return access.keys_in_use(store)
    sql = """SELECT key_id FROM secrets UNION SELECT key_id FROM credentials
        WHERE revoked_at_ms IS NULL AND (expires_at_ms IS NULL OR expires_at_ms > ?)"""
    return {key_id for (key_id,) in store.rows(sql, (store.now(),))}


def holds_anything(db: Reader) -> bool:
    return any(contents(db).values()) or db.rows("SELECT count(*) FROM projects")[0][0] > 1


def revoked_tokens(db: Reader) -> list[Row]:
    return list(db.rows(f"SELECT {_CREDENTIAL} FROM credentials WHERE revoked_at_ms IS NOT NULL"))


def keep_revoked(tx: Transaction, revoked: list[Row]) -> int:
    """Returns how many would have worked again. Those that it lacks are added, as a later backup may hold them."""
    before = contents(tx)["token"]
    sql = f"""INSERT INTO credentials ({_CREDENTIAL}) SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?
        WHERE EXISTS (SELECT 1 FROM projects WHERE id = ?)
        ON CONFLICT (id) DO UPDATE SET revoked_at_ms = excluded.revoked_at_ms"""
    for credential in revoked:
        tx.execute(sql, (*credential, credential[1]))
    return before - contents(tx)["token"]


def rewrite_paths(tx: Transaction, in_path: Callable[[str], str], in_json: Callable[[str], str]) -> None:
    """Wherever a Local store names the files of tasks. The rows are read one at a time, as there may be many."""
    places = (
        ("tasks", "source", in_path),
        ("revisions", "definition", in_json),
        ("source_tasks", "definition", in_json),
    )
    for table, column, rewrite in places:
        sql = f"SELECT rowid, {column} FROM {table} WHERE rowid > ? AND {column} IS NOT NULL ORDER BY rowid LIMIT 1"
        rowid = 0
        while row := tx.row(sql, (rowid,)):
            rowid, text = row
            if isinstance(text, str) and (changed := rewrite(text)) != text:
                tx.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (changed, rowid))


def last_written_ms(db: Reader) -> int:
    """What the clock read when the latest run was stored."""
    row = db.row("SELECT created_at_ms FROM runs ORDER BY seq DESC LIMIT 1")
    return row[0] if row else 0


def load(source: SqliteStore, tx: Transaction, logs: "LogChunks") -> list[str]:
    """Fill an empty Cluster. Returns the tasks that have @boot, which never fires there."""
    tables = {name: columns for name, columns in _our_layout(FORMAT_VERSION).items() if columns and name != "owners"}
    tx.execute(f"LOCK TABLE {', '.join(tables)} IN EXCLUSIVE MODE")
    if holds_anything(tx):
        raise ConflictError(
            f"The Cluster at {tx.store.location} is not empty. Restore into a new database.", "store_not_empty"
        )
    earlier_audit = tx.rows("SELECT coalesce(max(seq), 0) FROM audit")[0][0]
    changed = {
        ("audit", "seq"): f"seq + {earlier_audit}",
        ("runs", "bytes"): f"bytes * {tx.store.bulk}",
        ("tasks", "run_bytes"): f"run_bytes * {tx.store.bulk}",
        ("tasks", "boot"): "NULL",
    }
    for table in reversed(tables):
        if table != "audit":
            tx.execute(f"DELETE FROM {table}")
    for table, columns in tables.items():
        values = ", ".join(changed.get((table, name), name) for name in columns)
        for rows in source.batches(f"SELECT {values} FROM {table}"):
            tx.insert(f"{table} ({', '.join(columns)})", rows)
    for table, key in tx.rows(_SERIAL_KEYS):
        if table in tables:
            tx.rows(f"SELECT setval(pg_get_serial_sequence('{table}', '{key}'), max({key})) FROM {table}")
    for rows in source.batches(_LOGGED):
        for run_id, _, number, _ in rows:
            logs.load(tx, LogFiles(source.folder.logs), attempt_id(run_id, number))
    for topic in TOPICS:
        tx.wake(topic)
    return [task_id for (task_id,) in source.rows("SELECT id FROM tasks WHERE boot IS NOT NULL ORDER BY id")]
