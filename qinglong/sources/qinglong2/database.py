"""Read a copy of QingLong 2's database. It has no schema version: any table, column or value may be missing."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from qinglong.model.errors import InputError


class PanelRow(dict[str, Any]):
    """Columns by their lower-case names."""

    def text(self, column: str) -> str:
        value = self.get(column)
        return "" if value is None else _decode(value) if isinstance(value, bytes) else str(value)

    def number(self, column: str, default: float = 0) -> float:
        try:
            return float(self.text(column))
        except ValueError:
            return default

    def json(self, column: str) -> Any:
        try:
            return json.loads(self.text(column))
        except (ValueError, RecursionError):
            return None


class PanelDatabase:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        # Only plain tables are read: a view or a virtual table is a program.
        plain = "SELECT lower(name) FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
        self.tables = {name for (name,) in connection.execute(plain)}

    def rows(self, table: str) -> Iterator[PanelRow]:
        if table in self.tables:
            cursor = self._connection.execute(f"SELECT rowid AS id, * FROM {table} ORDER BY rowid")
            columns = [column[0].lower() for column in cursor.description]
            yield from (PanelRow(zip(columns, values, strict=True)) for values in cursor)


@contextmanager
def open_database(path: str) -> Iterator[PanelDatabase]:
    try:
        with closing(sqlite3.connect(path)) as connection:
            connection.text_factory = _decode
            connection.execute("PRAGMA trusted_schema = OFF")
            connection.execute("PRAGMA cache_size = -256")
            if (verdict := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])
            database = PanelDatabase(connection)
            if "crontabs" not in database.tables:
                raise InputError("db/database.sqlite has no Crontabs table, so it is not QingLong 2's database.")
            yield database
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"QingLong's database is damaged ({error}). It may have been copied while in use: export the backup again, "
            "or stop the panel and import its data folder."
        ) from None


def _decode(value: bytes) -> str:
    """Bad bytes survive as surrogates, so that they cost their own row and no other."""
    return value.decode(errors="surrogateescape")
