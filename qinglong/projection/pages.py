"""What every page shares: the limit + 1 fetch, the re-checks that fail it closed, and its size bound."""

import json
from collections.abc import Sequence
from operator import gt, lt
from typing import Any

from qinglong.model.errors import StoreError
from qinglong.model.limits import DEFAULT_PAGE, LARGEST_PAGE, REPLY_BYTES
from qinglong.model.shapes import BOOLEAN, Integer, Json, ListOf, Record, Shape
from qinglong.store.sql import Row

LIMIT = Integer(1, LARGEST_PAGE)
# What a page's items may take, beside its other fields.
_ROOM = REPLY_BYTES - 1024

#: How every reply is encoded, and so measured.
encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def page_shape(name: str, item: Shape, rest: dict[str, Shape]) -> Record:
    return Record({name: ListOf(item, LARGEST_PAGE), "hasMore": BOOLEAN, **rest})


def limit_of(args: Json) -> int:
    return int(args.get("limit", DEFAULT_PAGE))


def untrusted(what: str) -> StoreError:
    return StoreError(f"The store returned {what}. 'qinglong doctor' checks its integrity.", "store_damaged")


def stored_text(value: object) -> str:
    if type(value) is not str:
        raise untrusted("a value that is not text")
    return value


def parse_stored(text: object, shape: Shape | None = None) -> Any:
    """A column that holds JSON. With no shape, the caller checks the value."""
    try:
        value = json.loads(stored_text(text))
    except json.JSONDecodeError:
        raise untrusted("malformed JSON") from None
    if shape and not shape.accepts(value):
        raise untrusted("JSON of the wrong shape")
    return value


def check_width(rows: Sequence[Row], width: int) -> None:
    if not (set(map(type, rows)) <= {list, tuple} and set(map(len, rows)) <= {width}):
        raise untrusted("a malformed row")


def checked(record: Record, rows: Sequence[Row], owner: object) -> list[Json]:
    """Rows become items that hold the record's fields and nothing else. Column 0 says whose a row is."""
    if not rows:
        return []
    check_width(rows, 1 + len(record.fields))
    owners, *columns = zip(*rows, strict=True)
    if owners.count(owner) != len(owners):
        raise untrusted("a foreign row")
    kept: dict[str, Sequence[Any]] = {}
    sparse = []
    for field, column in zip(record.fields, columns, strict=True):
        nulls = column.count(None) if field.optional or field.nullable else 0
        if field.optional and nulls == len(column):
            continue
        if field.shape is BOOLEAN:
            column = tuple(bool(value) if value in (0, 1) else value for value in column)
        values = [value for value in column if value is not None] if nulls else column
        if values and not field.shape.accepts_all(values):
            raise untrusted(f"a malformed {field.name}")
        kept[field.name] = column
        sparse += [field.name] if field.optional and nulls else []
    items = [dict(zip(kept, row, strict=False)) for row in zip(*kept.values(), strict=False)]
    for name in sparse:
        for item in items:
            if item[name] is None:
                del item[name]
    return items


def check_order(keys: list[Any], cursor: Any, descending: bool = False) -> None:
    """Strictly ordered, and strictly past the cursor."""
    keys = keys if cursor is None else [cursor, *keys]
    if not all(map(gt if descending else lt, keys, keys[1:])):
        raise untrusted("rows out of order")


def check_unique(values: list[Any]) -> None:
    if len(set(values)) != len(values):
        raise untrusted("a duplicate row")


def cut(items: list[Json], limit: int) -> tuple[list[Json], bool]:
    """The page and its `hasMore`, from a fetch of `limit` + 1."""
    if len(items) > limit + 1:
        raise untrusted("too many rows")
    return items[:limit], len(items) > limit


def cut_to_fit(items: list[Json], limit: int, at_most: int = REPLY_BYTES) -> tuple[list[Json], bool]:
    """Like `cut`, where a page may have to end early. `at_most`, a known bound on its bytes, can spare measuring it."""
    items, more = cut(items, limit)
    while at_most > _ROOM and len(items) > 1 and len(encode(items).encode()) > _ROOM:
        items, more = items[: len(items) * 3 // 4], True
    return items, more


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
