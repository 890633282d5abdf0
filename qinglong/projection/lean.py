"""The run and step pages, checked and written as text.

These are the busiest replies, and making Python objects of their rows only to encode them again took most of their
time. Their fields are all numbers and plain words, so one pattern made from the record checks the store's JSON
for a page, and its pieces are then put behind their names.
"""

import re
from collections.abc import Collection
from functools import cached_property

from qinglong.model.limits import SAFE_INTEGER
from qinglong.model.shapes import BOOLEAN, COUNT, Choice, Field, Record, Word
from qinglong.projection.pages import untrusted

NULL = "null"
#: A field's value in each row, as JSON text. Quoted ids sort as bare ones do, since '"' is below all their characters.
Columns = dict[str, list[str]]

_FLAGS = {"0": "false", "1": "true"}
_LONG_NUMBERS = re.compile(",(9[0-9]{15})")


class LeanRows:
    def __init__(self, record: Record, derived: Collection[str] = ()) -> None:
        """The store's rows lack the `derived` fields. The caller adds their columns before it writes."""
        self._fields = [field for field in record.fields if field.name not in derived]
        self._names = [field.name for field in self._fields]
        self._flags = [field.name for field in self._fields if field.shape is BOOLEAN]
        self._optional = [field.name for field in self._fields if field.optional]
        self._written = list(record.shapes)
        # Each name is followed by a place for its value.
        self._blank_row = [piece for name in self._written for piece in (f',"{name}":', "")]
        self._blank_row[0] = f'}},{{"{self._written[0]}":'

    @cached_property
    def _row(self) -> re.Pattern[str]:
        return re.compile(r"\[([^,[]++)," + ",".join(f"({_pattern(field)})" for field in self._fields) + r"\]")

    def check(self, rows: str, owner: str | int, limit: int) -> tuple[Columns, int]:
        """`rows` is from a fetch of `limit` + 1, and its first column says whose a row is. Also gives their number."""
        pieces, stride = self._row.split(rows), len(self._names) + 2
        count = len(pieces) // stride
        if pieces[::stride] != (["[", *[","] * (count - 1), "]"] if count else ["[]"]):
            raise untrusted("a malformed row")
        if any(int(number) > SAFE_INTEGER for number in _LONG_NUMBERS.findall(rows)):
            raise untrusted("a number out of range")
        if pieces[1::stride].count(f'"{owner}"' if isinstance(owner, str) else str(owner)) != count:
            raise untrusted("a foreign row")
        if count > limit + 1:
            raise untrusted("too many rows")
        columns = {name: pieces[index::stride] for index, name in enumerate(self._names, 2)}
        for name in self._flags:
            columns[name] = [_FLAGS[flag] for flag in columns[name]]
        return columns, count

    def write(self, columns: Columns, count: int) -> str:
        """The first `count` rows as JSON objects, with commas between."""
        pieces, stride = self._blank_row * count, len(self._blank_row)
        for index, name in enumerate(self._written):
            pieces[2 * index + 1 :: stride] = columns[name][:count]
        text = "".join(pieces)
        for name in self._optional:
            if NULL in columns[name]:
                text = text.replace(f',"{name}":null', "")
        return f"{text[2:]}}}" if count else ""


def _pattern(field: Field) -> str:
    shape = field.shape
    if shape is BOOLEAN:
        pattern = "[01]"
    elif shape is COUNT:
        pattern = "[0-9]{1,16}+"
    elif isinstance(shape, Word):
        pattern = f'"{shape.pattern}"'
    elif isinstance(shape, Choice):
        pattern = f'"(?:{"|".join(map(re.escape, shape.values))})"'
    else:
        raise TypeError(f"{field.name} is neither a count nor a plain word.")
    return f"{pattern}|null" if field.optional or field.nullable else pattern
