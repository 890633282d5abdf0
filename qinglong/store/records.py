"""Rows as named records. A damaged SQLite page can yield any type in any column, so each value is checked."""

from collections.abc import Iterable, Sequence
from itertools import starmap
from typing import TypeVar

from qinglong.model.errors import StoreError
from qinglong.store.sql import Row

T = TypeVar("T")


def record(kind: type[T], row: Row) -> T:
    """`kind` is a NamedTuple whose fields are the row's columns, annotated with plain types such as `int | None`."""
    if not all(map(isinstance, row, kind.__annotations__.values())):
        raise _malformed()
    return kind(*row)


def records(kind: type[T], rows: Sequence[Row]) -> list[T]:
    """Like `record`, and quicker for many rows, as it checks a column at a time."""
    for column, allowed in zip(zip(*rows, strict=True), kind.__annotations__.values(), strict=False):
        if not all(issubclass(found, allowed) for found in set(map(type, column))):
            raise _malformed()
    return list(starmap(kind, rows))


def _malformed() -> StoreError:
    return StoreError("The store returned a malformed row. 'qinglong doctor' checks its integrity.", "store_damaged")


def sound_records(kind: type[T], rows: Iterable[Row]) -> list[T]:
    """For rows that only summarise others. A damaged one is left out, so that it stops nothing."""
    types = tuple(kind.__annotations__.values())
    return [kind(*row) for row in rows if all(map(isinstance, row, types))]
