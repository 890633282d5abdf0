"""One connection to PostgreSQL: its address, settings and deadlines, and its errors in our words."""

import os
import re
from collections.abc import Sequence
from contextlib import closing
from functools import lru_cache
from itertools import count
from typing import Any

import psycopg
from psycopg.abc import RV, Buffer, PQGen
from psycopg.adapt import AdaptersMap, Loader
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.numeric import Int8BinaryDumper

from qinglong.model.errors import InputError, StoreError
from qinglong.model.text import one_line
from qinglong.store.sql import Params, Row


class _NumberLoader(Loader):
    """As in SQLite, a sum of integers is an int, and an average a float."""

    def load(self, data: Buffer) -> int | float:
        return float(text) if b"." in (text := bytes(data)) else int(text)


_ADAPTERS = AdaptersMap(psycopg.adapters)
# One type for every integer, so that a statement is prepared once.
_ADAPTERS.register_dumper(int, Int8BinaryDumper)
_ADAPTERS.register_dumper(bool, Int8BinaryDumper)
_ADAPTERS.register_loader("numeric", _NumberLoader)

# Every statement is written for an index. A plan made while a table was small must still be right when it is large,
# and unlike a bitmap scan, an index scan marks the dead entries that a queue leaves, so the next one skips them.
_SETTINGS = """
SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off;
SET enable_hashjoin = off; SET enable_mergejoin = off; SET jit = off; SET max_parallel_workers_per_gather = 0;
SET join_collapse_limit = 1; SET default_transaction_isolation = 'read committed';
SET statement_timeout = {patience}; SET idle_in_transaction_session_timeout = {patience};
SET lock_timeout = {lock}; SET tcp_user_timeout = {patience}; SET qinglong.format = {format};
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') <> 'remote_apply'
"""
# SQLSTATE codes. Busy: a lock timeout, a deadlock, a serialization failure, or a statement timeout.
_BUSY = ("55P03", "40P01", "40001", "57014")
_READ_ONLY, _DISK_FULL, _TABLE_EXISTS, _NO_PRIVILEGE = "25006", "53100", "42P07", "42501"


class DisconnectedError(StoreError):
    """The connection is gone. If a commit was under way, its outcome is unknown."""


class NoAnswerError(DisconnectedError):
    """We gave up waiting for the database, and closed the connection."""


class Address:
    def __init__(self, url: str, patience_ms: int, format_version: int) -> None:
        """`patience_ms` bounds each wait: ours for the database, and the database's for us."""
        self.patience_ms, self.format_version = patience_ms, format_version
        #: Whether a connection is known to keep one session of the server to itself.
        self.keeps_sessions = False
        given = parse_url(url)
        self.location = _describe(given)
        self.parameters: dict[str, Any] = {
            "fallback_application_name": "qinglong",
            # Of several hosts, this finds the one that is the primary now.
            "target_session_attrs": "read-write",
            "connect_timeout": 2,
            "tcp_user_timeout": patience_ms,
            "keepalives_idle": 10,
            "keepalives_interval": 2,
            "keepalives_count": 3,
            **given,
            **_system_authorities(given),
            "client_encoding": "utf8",
        }


def parse_url(url: str) -> dict[str, str]:
    """libpq's own complaints quote the URL, and it takes the rest of a password with a bare @ or / for the host."""
    try:
        given = {name: str(value) for name, value in conninfo_to_dict(url).items()}
    except (psycopg.Error, UnicodeError):
        given = None
    if (
        given is None
        or "@" in given.get("host", "") + given.get("dbname", "")
        or not re.fullmatch(r"[0-9,]*", given.get("port", ""))
    ):
        raise InputError(
            "The database URL is not valid. Write postgresql://USER@HOST:PORT/DATABASE, with only libpq's parameters "
            "after a '?'. In a password, write @ as %40, / as %2F, % as %25 and a space as %20."
        )
    return given


def _system_authorities(given: dict[str, str]) -> dict[str, str]:
    """The binary psycopg brings an OpenSSL of its own, which does not know where this system keeps its CAs."""
    mode = given.get("sslmode") or os.environ.get("PGSSLMODE")
    authorities = given.get("sslrootcert") or os.environ.get("PGSSLROOTCERT")
    # With any weaker mode, a certificate that a public CA issued to anyone at all would pass.
    if authorities == "system":
        is_wanted = mode in (None, "verify-full")
    else:
        has_own = authorities or os.path.exists(os.path.expanduser("~/.postgresql/root.crt"))
        is_wanted = mode == "verify-full" and not has_own
    if not is_wanted:
        return {}
    import ssl

    bundle = ssl.get_default_verify_paths().cafile
    return {"sslmode": "verify-full", "sslrootcert": bundle} if bundle else {}


def _describe(given: dict[str, str]) -> str:
    hosts, ports = given.get("host", "").split(","), given.get("port", "").split(",")
    ports += ports[-1:] * len(hosts)
    servers = ",".join(f"{host}:{port}" if port else host for host, port in zip(hosts, ports, strict=False))
    user = f"{given['user']}@" if "user" in given else ""
    return f"postgresql://{user}{servers}/{given.get('dbname', '')}"


class _ConnectionWithDeadline(psycopg.Connection[Row]):
    #: Seconds to wait for an answer. No timeout of the server's covers a COMMIT, or a server that is frozen.
    patience: float | None = None

    def wait(self, gen: PQGen[RV], interval: float = 1.0, timeout: float | None = None) -> RV:
        try:
            return super().wait(gen, interval, self.patience)
        except psycopg.errors._WaitTimeout:
            raise TimeoutError from None


class Connection:
    def __init__(self, address: Address, set_up: bool = True) -> None:
        self._location = address.location
        self._unreplicated = False
        try:
            self.raw = _ConnectionWithDeadline.connect(
                autocommit=True, prepare_threshold=1, context=_ADAPTERS, **address.parameters
            )
        except psycopg.Error as error:
            cause = one_line(str(error).partition("\n")[0].removeprefix("connection failed: "), 300)
            raise DisconnectedError(
                f"Cannot connect to the database at {self._location} ({cause}). Check that it is up, and --database."
            ) from None
        # A second more than the server has, so that its own timeouts come first and keep the connection.
        self.raw.patience = address.patience_ms / 1000 + 1
        self.raw.prepared_max = 256
        self.raw.add_notice_handler(self._notice)
        self._cursor = psycopg.RawCursor(self.raw)
        try:
            if set_up:
                self._set_up(address)
        except BaseException:
            self.close()
            raise

    def _set_up(self, address: Address) -> None:
        # Before any setting, which such a pooler would pass on to its other clients.
        if not address.keeps_sessions and self._shares_sessions(address):
            raise StoreError(
                f"The database at {self._location} is behind a pooler in transaction or statement mode, such as "
                "PgBouncer's. qinglong needs sessions of its own: set pool_mode = session for this database, or "
                "connect to PostgreSQL directly.",
                "store_pooled",
            )
        address.keeps_sessions = True
        patience = address.patience_ms
        self.script(_SETTINGS.format(patience=patience, lock=patience * 3 // 4, format=address.format_version))

    def _shares_sessions(self, address: Address) -> bool:
        """Behind such a pooler, two clients are served by one process of the server, or one client by two."""
        first = self._server_pid()
        # A pooler makes up the pid that it gives at the start.
        if first == self.raw.info.backend_pid:
            return False
        with closing(Connection(address, set_up=False)) as other:
            return any(self._server_pid() != first or other._server_pid() == first for _ in range(4))

    def _server_pid(self) -> int:
        return int(self.script("SELECT pg_backend_pid()")[0][0])

    def run(self, sql: str, params: Params = ()) -> tuple[Sequence[Row], int]:
        """The rows, and how many were changed."""
        cursor = self._execute(_numbered(sql), params, None)
        return cursor.fetchall() if cursor.rownumber is not None else [], cursor.rowcount

    def script(self, statements: str) -> Sequence[Row]:
        """Several statements in one round trip. Returns the rows of the last."""
        cursor = self._execute(statements.encode(), None, False)
        while cursor.nextset():
            pass
        return cursor.fetchall() if cursor.rownumber is not None else []

    def _execute(self, sql: bytes, params: Params | None, prepare: bool | None) -> "psycopg.RawCursor[Row]":
        try:
            self._cursor.execute(sql, params, prepare=prepare)
        except TimeoutError:
            # Never cancel instead: a COMMIT that waits for a standby would report success without it.
            self.close()
            raise NoAnswerError(f"The database at {self._location} did not answer in time.") from None
        except psycopg.Error as error:
            raise self._explain(error) from None
        if self._unreplicated:
            self.close()
            raise NoAnswerError(f"The database at {self._location} gave up waiting for its standby.")
        return self._cursor

    def _notice(self, notice: psycopg.errors.Diagnostic) -> None:
        # When someone else cancels that wait, this warning is the only sign.
        self._unreplicated |= notice.source_function == "SyncRepWaitForLSN"

    @property
    def status(self) -> int:
        return self.raw.pgconn.transaction_status

    def close(self) -> None:
        self.raw.close()

    def _explain(self, error: psycopg.Error) -> StoreError:
        # Only the first line: the details may quote a row.
        cause = one_line(error.diag.message_primary or str(error).partition("\n")[0], 300)
        state, database = error.sqlstate or "", f"database at {self._location}"
        if state == _READ_ONLY:
            # It is a primary no more, and a new connection will find the one that is.
            self.close()
        if self.raw.closed:
            return DisconnectedError(f"The connection to the {database} was lost ({cause}).")
        if state in _BUSY:
            return StoreError(f"The {database} is busy ({cause}). Try again.", "store_busy")
        if state == _DISK_FULL:
            return StoreError(f"The disk of the {database} is full. Free some space; nothing is lost.", "store_full")
        if state == _TABLE_EXISTS:
            return StoreError(f"The {database} is in other use ({cause}). Give qinglong a database of its own.")
        if state == _NO_PRIVILEGE:
            return StoreError(f"Our role in the {database} lacks a privilege ({cause}). Grant it.", "store_read_only")
        return StoreError(f"The {database} failed: {cause}.")


@lru_cache(maxsize=512)
def _numbered(sql: str) -> bytes:
    numbers = count(1)
    return re.sub(r"'[^']*'|\?", lambda found: f"${next(numbers)}" if found[0] == "?" else found[0], sql).encode()
