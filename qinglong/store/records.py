"""Rows as named records. A damaged SQLite page can yield any type in any column, so each value is checked."""

from typing import TypeVar

from qinglong.model.errors import StoreError
from qinglong.store.sql import Row

T = TypeVar("T")


def record(kind: type[T], row: Row) -> T:
    """`kind` is a NamedTuple whose fields are the row's columns, annotated with plain types such as `int | None`."""
    if not all(map(isinstance, row, kind.__annotations__.values())):
        raise StoreError("The store returned a malformed row. 'qinglong doctor' checks its integrity.", "store_damaged")
    return kind(*row)
