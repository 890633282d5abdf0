"""The types of value that a user may write in a table. Each has its check and its JSON Schema side by side.

A schema describes the proper spelling. The check also takes what can mean only that, such as "3" for 3, "Queue" for
"queue", or spaces around a word.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from qinglong.model import limits, variables
from qinglong.model.errors import InputError, suggestion
from qinglong.model.shapes import Choice, Json, Shape, Word

#: Gives a value as it is stored, or raises InputError.
Check = Callable[[Any], Any]


class ValueType(NamedTuple):
    check: Check
    schema: Json


class Key(NamedTuple):
    type: ValueType
    title: str
    description: str


class DefinitionError(InputError):
    """A fault at one key of a task."""

    def __init__(self, path: tuple[str, ...], problem: str) -> None:
        self.path, self.problem = path, problem
        super().__init__(f"{self.key}: {problem}" if path else problem)

    @property
    def key(self) -> str:
        return ".".join(part[:130] if part.isprintable() else ascii(part[:130]) for part in self.path)


class OwnerOnlyError(DefinitionError):
    """The definition is sound, but the caller is not the owner."""

    status = 403
    code = "forbidden"


def within(path: tuple[str, ...], error: InputError) -> DefinitionError:
    if isinstance(error, DefinitionError):
        return DefinitionError((*path, *error.path), error.problem)
    return DefinitionError(path, error.message)


def check_at(key: str, check: Check, value: Any) -> Any:
    """Check a value, and name its key in a refusal."""
    try:
        return check(value)
    except InputError as error:
        raise within((key,), error) from None


def entries(value: Any) -> Json:
    if not isinstance(value, dict):
        raise InputError("must be a table of keys and values.")
    return value


def check_table(value: Any, keys: Mapping[str, Key]) -> Json:
    """The result has its keys in the order of their declaration."""
    table: Json = {}
    for written, item in entries(value).items():
        name = written.strip().lower()
        if name not in keys:
            hint = suggestion(name[:64], keys) or f" The keys here are: {', '.join(keys)}."
            raise DefinitionError((written,), f"unknown key.{hint}")
        if name in table:
            raise DefinitionError((written,), f"'{name}' is given twice.")
        table[name] = check_at(written, keys[name].type.check, item)
    return {name: table[name] for name in keys if name in table}


def table_schema(keys: Mapping[str, Key], defaults: Json) -> Json:
    properties = {}
    for name, key in keys.items():
        default = {"default": defaults[name]} if name in defaults else {}
        properties[name] = {"title": key.title, "description": key.description, **key.type.schema, **default}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def any_of(*schemas: Json) -> Json:
    return {"anyOf": list(schemas)}


def check_text(value: Any) -> str:
    if not isinstance(value, str):
        raise InputError("must be text in quotes.")
    variables.check_text(value, "The value")
    return value


def check_word(value: Any) -> str:
    if not (given := check_text(value).strip()):
        raise InputError("must not be empty.")
    return given


def check_scalar(value: Any) -> str:
    """Whole numbers and booleans have one spelling as text; 1.10 or a date would not reach the job as written."""
    return json.dumps(value) if isinstance(value, int) else check_text(value)


WORD = ValueType(check_word, {"type": "string", "pattern": r"\S"})
SCALAR = ValueType(check_scalar, {"type": ["string", "integer", "boolean"]})


def prose(longest: int) -> ValueType:
    def check(value: Any) -> str:
        if len(given := check_text(value).strip()) > longest:
            raise InputError(f"is longer than the limit of {longest:,} characters.")
        return given

    return ValueType(check, {"type": "string", "maxLength": longest})


def shaped(shape: Shape) -> ValueType:
    def check(value: Any) -> Any:
        if isinstance(value, str):
            value = value.strip()
            # A number or a switch in quotes can mean only one thing.
            if not isinstance(shape, Word) and re.fullmatch("true|false|0|[1-9][0-9]{0,8}", value.lower()):
                value = json.loads(value.lower())
        if not shape.accepts(value):
            raise InputError(f"must be {shape.expected}.")
        return value

    return ValueType(check, shape.schema())


def choice(*choices: str) -> ValueType:
    shape = Choice(*choices)

    def check(value: Any) -> str:
        if (given := check_text(value).strip().lower()) not in choices:
            raise InputError(f"must be {shape.expected}.{suggestion(given[:64], choices)}")
        return given

    return ValueType(check, shape.schema())


def several(item: ValueType, most: int = limits.STEPS) -> ValueType:
    """One value or a list of them. It is stored as a list without repeats."""

    def check(value: Any) -> list[Any]:
        items = value if isinstance(value, list) else [value]
        if len(items) > most:
            raise InputError(f"has more than the limit of {most:,} entries.")
        return list(dict.fromkeys(map(item.check, items)))

    return ValueType(check, any_of({"type": "array", "items": item.schema, "maxItems": most}, item.schema))
