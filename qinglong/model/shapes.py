"""Shapes of inputs and replies. One declaration gives the check and the JSON Schema."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from qinglong.model.errors import InputError, suggestion
from qinglong.model.limits import ID_LENGTH, SAFE_INTEGER

Json = dict[str, Any]


class Shape:
    expected = ""

    def schema(self, nulls: bool = True) -> Json:
        """With `nulls` off, describe the value as it is once its nulls are left out."""
        raise NotImplementedError

    def accepts(self, value: Any) -> bool:
        raise NotImplementedError

    def accepts_all(self, column: Collection[Any]) -> bool:
        """Check one field's values from all rows of a page. Subclasses do it in one call, which is much faster."""
        return all(map(self.accepts, column))

    def check(self, value: Any, name: str) -> None:
        if not self.accepts(value):
            raise InputError(f"{name} must be {self.expected}.")


class Integer(Shape):
    def __init__(self, least: int = 0, most: int = SAFE_INTEGER) -> None:
        self.least, self.most = least, most
        self.expected = f"an integer from {least} to {most}"

    def schema(self, nulls: bool = True) -> Json:
        return {"type": "integer", "minimum": self.least, "maximum": self.most}

    def accepts(self, value: Any) -> bool:
        return type(value) is int and self.least <= value <= self.most

    def accepts_all(self, column: Collection[Any]) -> bool:
        return set(map(type, column)) == {int} and self.least <= min(column) and max(column) <= self.most


class Boolean(Shape):
    expected = "true or false"

    def schema(self, nulls: bool = True) -> Json:
        return {"type": "boolean"}

    def accepts(self, value: Any) -> bool:
        return type(value) is bool

    def accepts_all(self, column: Collection[Any]) -> bool:
        return set(map(type, column)) == {bool}


class Text(Shape):
    def __init__(self, longest: int) -> None:
        self.longest = longest
        self.expected = f"text of at most {longest} characters"

    def schema(self, nulls: bool = True) -> Json:
        return {"type": "string", "maxLength": self.longest}

    def accepts(self, value: Any) -> bool:
        return type(value) is str and len(value) <= self.longest

    def accepts_all(self, column: Collection[Any]) -> bool:
        return set(map(type, column)) == {str} and max(map(len, column)) <= self.longest


class Word(Shape):
    """Text that matches a pattern, which must exclude the newline."""

    def __init__(self, pattern: str, expected: str) -> None:
        self.pattern, self.expected = pattern, expected

    @cached_property
    def _lines(self) -> re.Pattern[str]:
        return re.compile(f"(?:{self.pattern}\n)*")

    def schema(self, nulls: bool = True) -> Json:
        return {"type": "string", "pattern": f"^{self.pattern}$"}

    def accepts(self, value: Any) -> bool:
        return type(value) is str and "\n" not in value and self._lines.fullmatch(value + "\n") is not None

    def accepts_all(self, column: Collection[Any]) -> bool:
        try:
            lines = "\n".join(column) + "\n"
        except TypeError:  # join has found a value that is not text.
            return False
        return lines.count("\n") == len(column) and self._lines.fullmatch(lines) is not None


class Choice(Shape):
    def __init__(self, *values: str) -> None:
        self.values = values = tuple(map(str, values))
        self._allowed = frozenset(values)
        self.expected = "one of " + ", ".join(values)

    def schema(self, nulls: bool = True) -> Json:
        return {"type": "string", "enum": list(self.values)}

    def accepts(self, value: Any) -> bool:
        return isinstance(value, str) and value in self._allowed

    def accepts_all(self, column: Collection[Any]) -> bool:
        try:
            return self._allowed.issuperset(column)
        except TypeError:  # A list or an object cannot be looked up in a set.
            return False


class ListOf(Shape):
    def __init__(self, item: Shape, longest: int) -> None:
        self.item, self.longest = item, longest
        self.expected = f"a list of at most {longest} items, each {item.expected}"

    def schema(self, nulls: bool = True) -> Json:
        return {"type": "array", "items": self.item.schema(nulls), "maxItems": self.longest}

    def accepts(self, value: Any) -> bool:
        return self.accepts_all((value,))

    def accepts_all(self, column: Collection[Any]) -> bool:
        if set(map(type, column)) != {list} or max(map(len, column)) > self.longest:
            return False
        items = list(chain.from_iterable(column))
        return not items or self.item.accepts_all(items)


class Table(Shape):
    """An object with any keys. Without `values`, the code that reads it must check what it holds."""

    expected = "an object"

    def __init__(self, description: str, values: Shape | None = None) -> None:
        self.description, self.values = description, values

    def schema(self, nulls: bool = True) -> Json:
        values = self.values.schema(nulls) if self.values else True
        return {"type": "object", "description": self.description, "additionalProperties": values}

    def accepts(self, value: Any) -> bool:
        return type(value) is dict and (self.values is None or all(map(self.values.accepts, value.values())))


class Field(NamedTuple):
    name: str
    shape: Shape
    optional: bool
    nullable: bool


class Record(Shape):
    """An object with exactly these fields: `x?` is left out when it has no value, `x|null` is always present."""

    expected = "an object"

    def __init__(self, declared: Mapping[str, Shape]) -> None:
        self.declared = declared
        self.fields: Sequence[Field] = [
            Field(
                name=key.removesuffix("?").removesuffix("|null"),
                shape=shape,
                optional=key.endswith("?"),
                nullable=key.endswith("|null"),
            )
            for key, shape in declared.items()
        ]
        self.shapes = {field.name: field.shape for field in self.fields}
        self.required = tuple(field.name for field in self.fields if not field.optional)

    def schema(self, nulls: bool = True) -> Json:
        properties = {}
        required = []
        for field in self.fields:
            schema = field.shape.schema(nulls)
            properties[field.name] = {"anyOf": [schema, {"type": "null"}]} if field.nullable and nulls else schema
            if not field.optional and (nulls or not field.nullable):
                required.append(field.name)
        return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}

    def accepts(self, value: Any) -> bool:
        try:
            self.check(value, "")
        except InputError:
            return False
        return True

    def accepts_all(self, column: Collection[Any]) -> bool:
        if len(column) < 4 or set(map(type, column)) != {dict}:
            return super().accepts_all(column)
        found = 0
        for name, shape, optional, nullable in self.fields:
            values = [item[name] for item in column if name in item]
            found += len(values)
            if len(values) != len(column) and not optional:
                return False
            values = [value for value in values if value is not None] if nullable else values
            if values and not shape.accepts_all(values):
                return False
        # Any key that was not counted is an unknown one.
        return found == sum(map(len, column))

    def check(self, value: Any, name: str) -> None:
        if type(value) is not dict:
            raise InputError(f"{name} must be an object.")
        if unknown := value.keys() - self.shapes.keys():
            key = min(unknown)[:64]
            raise InputError(f"{name} has an unknown field {key!a}.{suggestion(key, self.shapes)}")
        for field in self.fields:
            if field.name not in value:
                if not field.optional:
                    raise InputError(f"{name} needs the field {field.name}.")
            elif value[field.name] is not None or not field.nullable:
                field.shape.check(value[field.name], field.name)


_ID_HELP = f"at most {ID_LENGTH} letters, digits and the signs %s, starting with a letter or digit"
ID = Word(f"[A-Za-z0-9][A-Za-z0-9._:-]{{0,{ID_LENGTH - 1}}}", _ID_HELP % "._:-")
# Ids that we accept for new things hold no ":", so that they pass through any URL encoder unchanged.
NEW_ID = Word(f"[A-Za-z0-9][A-Za-z0-9._-]{{0,{ID_LENGTH - 1}}}", _ID_HELP % "._-")
VARIABLE = Word(
    f"[A-Za-z_][A-Za-z0-9_]{{0,{ID_LENGTH - 1}}}",
    f"a variable name: at most {ID_LENGTH} letters, digits and underscores, not starting with a digit",
)
CODE = Word("[a-z][a-z0-9_]{0,63}", "a lower-case code")
COUNT = TIME = Integer()
BOOLEAN = Boolean()
EMPTY = Record({})
