"""Find and change keys in TOML text, and leave the rest as it was typed. All text given here must be valid TOML."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any, NamedTuple

import tomli_w

from qinglong.model.errors import InputError
from qinglong.model.toml import STRING_OR_COMMENT

#: The parts of a key, from the top of the document.
KeyPath = tuple[str, ...]


class Statement(NamedTuple):
    """A table's header, or a key with its value. The positions are offsets in the text."""

    path: KeyPath
    #: The table that it stands in. A header stands in its own.
    table: KeyPath
    start: int
    #: None for a header.
    value_start: int | None
    #: Where the header or value ends. Only a comment can follow.
    end: int
    #: Past its line ending.
    line_end: int


def statements(text: str) -> Iterator[Statement]:
    structure = re.sub(STRING_OR_COMMENT, lambda found: (" " if found[0][0] == "#" else "x") * len(found[0]), text)
    table: KeyPath = ()
    start = depth = 0
    for sign in re.finditer(r"[][{}\n]|\Z", structure):
        if sign[0].strip():
            depth += 1 if sign[0] in "[{" else -1
            continue
        if depth:
            continue
        line = structure[start : sign.start()].rstrip()
        end = start + len(line)
        if key := re.match(r"([^=]*)=\s*", line):
            path = table + _path(text[start : start + key.end(1)] + "= 0")
            yield Statement(path, table, start, value_start=start + key.end(), end=end, line_end=sign.end())
        elif line:
            table = _path(text[start:end])
            yield Statement(table, table, start, value_start=None, end=end, line_end=sign.end())
        start = sign.end()


def _path(statement: str) -> KeyPath:
    path, value = [], tomllib.loads(statement)
    while isinstance(value, dict) and value:
        ((key, value),) = value.items()
        path.append(key)
    return tuple(path)


def _starts_with(path: KeyPath, prefix: KeyPath) -> bool:
    """A task's keys may be written in any letter case."""
    return [part.strip().lower() for part in path[: len(prefix)]] == [part.strip().lower() for part in prefix]


def line_of(text: str, path: KeyPath) -> int | None:
    """The line of that key, or else of the nearest table or key that holds it."""
    best, longest = None, 0
    for each in statements(text):
        shared = min(len(path), len(each.path))
        # Steps and variables may differ in letter case alone, so the same spelling counts for more.
        score = 2 * shared + (path[:shared] == each.path[:shared])
        if score > longest and _starts_with(path, each.path[:shared]):
            best, longest = each, score
    return text.count("\n", 0, best.start) + 1 if best else None


def comments(text: str) -> str:
    """Each on a line of its own."""
    return "".join(f"{found.rstrip()}\n" for found in re.findall(STRING_OR_COMMENT, text) if found[0] == "#")


def with_key(text: str, table: KeyPath, key: str, value: Any) -> str:
    """Set a key of `table`, or with None remove it. `table` must be the top of the document, or have a header."""
    path = (*table, key)
    text += "\n" if text and not text.endswith("\n") else ""
    old = [each for each in statements(text) if _starts_with(each.path, path)]
    if value is not None and len(old) == 1 and old[0].value_start and len(old[0].path) == len(path):
        (only,) = old
        before, inner = text[: only.start], comments(text[only.value_start : only.end])
        return before + inner + text[only.start : only.value_start] + inline(value) + text[only.end :]
    for each in reversed(old):
        text = text[: each.start] + comments(text[each.start : each.line_end]) + text[each.line_end :]
    if value is None:
        return text
    found = list(statements(text))
    place = max(
        (each.line_end for each in found if each.table == table), default=found[0].start if found else len(text)
    )
    return text[:place] + assignment(key, value) + "\n" + text[place:]


def assignment(key: str, value: Any) -> str:
    return f"{spelled(key)} = {inline(value)}"


def spelled(key: str) -> str:
    return tomli_w.dumps({key: 0}).removesuffix(" = 0\n")


def inline(value: Any) -> str:
    """A table gets no header, so that a line which is typed below it does not fall into it."""
    if isinstance(value, dict):
        return "{ " + ", ".join(assignment(*entry) for entry in value.items()) + " }" if value else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    if value is None:
        raise InputError("TOML has no null. Leave the key out.")
    if isinstance(value, str) and re.search(r'["\\]', value) and "'" not in value and value.isprintable():
        return f"'{value}'"
    # A multi-line string is easier to edit, but would lose a carriage return.
    return tomli_w.dumps({"v": value}, multiline_strings="\r" not in str(value)).removeprefix("v = ").removesuffix("\n")
