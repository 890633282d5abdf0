"""Readers for the values of a table that a user wrote. Each tidies its value, or fails naming the key."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from qinglong.model import limits, variables
from qinglong.model.errors import InputError, suggestion
from qinglong.model.shapes import NEW_ID, Choice, Json, Shape

Reader = Callable[[Any], Any]


class DefinitionError(InputError):
    """A fault at one key of a task."""

    def __init__(self, path: tuple[str, ...], problem: str) -> None:
        self.path, self.problem = path, problem
        super().__init__(f"{self.key}: {problem}" if path else problem)

    @property
    def key(self) -> str:
        return ".".join(part[:130] if part.isprintable() else ascii(part[:130]) for part in self.path)


def within(path: tuple[str, ...], error: InputError) -> DefinitionError:
    if isinstance(error, DefinitionError):
        return DefinitionError((*path, *error.path), error.problem)
    return DefinitionError(path, error.message)


def at(key: str, read: Reader, value: Any) -> Any:
    try:
        return read(value)
    except InputError as error:
        raise within((key,), error) from None


def entries(value: Any) -> Json:
    if not isinstance(value, dict):
        raise InputError("must be a table of keys and values.")
    return value


def read_table(value: Any, readers: Mapping[str, Reader]) -> Json:
    table: Json = {}
    for written, item in entries(value).items():
        key = written.strip().lower()
        if key not in readers:
            hint = suggestion(key[:64], readers) or f" The keys here are: {', '.join(readers)}."
            raise DefinitionError((written,), f"unknown key.{hint}")
        if key in table:
            raise DefinitionError((written,), f"'{key}' is given twice.")
        table[key] = at(written, readers[key], item)
    return {key: table[key] for key in readers if key in table}


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise InputError("must be text in quotes.")
    variables.check_text(value, "The value")
    return value


def word(value: Any) -> str:
    if not (given := text(value).strip()):
        raise InputError("must not be empty.")
    return given


def prose(longest: int) -> Reader:
    def read(value: Any) -> str:
        if len(given := text(value).strip()) > longest:
            raise InputError(f"is longer than the limit of {longest:,} characters.")
        return given

    return read


def scalar(value: Any) -> str:
    """Whole numbers and booleans have one spelling as text; 1.10 or a date would not reach the job as written."""
    return json.dumps(value) if isinstance(value, int) else text(value)


def shaped(shape: Shape) -> Reader:
    def read(value: Any) -> Any:
        value = value.strip() if isinstance(value, str) else value
        # A number or a switch in quotes can mean only one thing.
        if (
            shape is not NEW_ID
            and isinstance(value, str)
            and re.fullmatch("true|false|0|[1-9][0-9]{0,8}", value.lower())
        ):
            value = json.loads(value.lower())
        if not shape.accepts(value):
            raise InputError(f"must be {shape.expected}.")
        return value

    return read


def choice(*choices: str) -> Reader:
    def read(value: Any) -> str:
        if (given := text(value).strip().lower()) not in choices:
            raise InputError(f"must be {Choice(*choices).expected}.{suggestion(given[:64], choices)}")
        return given

    return read


def several(read: Reader, most: int = limits.STEPS) -> Reader:
    """One value or a list of them, without repeats."""

    def read_all(value: Any) -> list[Any]:
        items = value if isinstance(value, list) else [value]
        if len(items) > most:
            raise InputError(f"has more than the limit of {most:,} entries.")
        return list(dict.fromkeys(map(read, items)))

    return read_all
