"""Rows as named records. A damaged SQLite page can yield any type in any column, so each value is checked."""

from collections.abc import Iterable
from typing import TypeVar

from qinglong.model.errors import StoreError
from qinglong.store.sql import Row

T = TypeVar("T")


def record(kind: type[T], row: Row) -> T:
    """`kind` is a NamedTuple whose fields are the row's columns, annotated with plain types such as `int | None`."""
    if not all(map(isinstance, row, kind.__annotations__.values())):
        raise StoreError("The store returned a malformed row. 'qinglong doctor' checks its integrity.", "store_damaged")
    return kind(*row)


def sound_records(kind: type[T], rows: Iterable[Row]) -> list[T]:
    """For rows that only summarise others. A damaged one is left out, so that it stops nothing."""
    types = tuple(kind.__annotations__.values())
    return [kind(*row) for row in rows if all(map(isinstance, row, types))]
