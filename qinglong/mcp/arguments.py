"""Arguments as models really write them. What has only one meaning is accepted; the rest is left for the checks."""

import json
from collections.abc import Iterator
from typing import Any

from qinglong.model.shapes import Choice, Json, Shape, Text, Word

# Longer than any cursor, and too short to nest deeply.
_LONGEST_QUOTED_JSON = 512


def folded(name: str) -> str:
    """The same for runId, run_id and runID, and for after.runId and afterRunId."""
    return "".join(filter(str.isalnum, name.lower()))


def given_arguments(arguments: Json) -> Iterator[tuple[str, Any]]:
    """Each name and value, with a cursor's fields as "after.FIELD". Models fill in what they mean to leave out."""
    for name, value in arguments.items():
        if folded(name) == "after":
            value = _unquoted(value)
            if type(value) is dict:
                # A cursor of only zeros and empty text is such a filler too.
                fields = value if any(value.values()) else {}
                yield from ((f"after.{key}", item) for key, item in fields.items() if not _is_blank(item))
                continue
        if not _is_blank(value):
            yield name, value


def as_meant(value: Any, shape: Shape) -> Any:
    """The value in the type that the shape wants. None if it amounts to leaving the argument out, as "null" does."""
    if isinstance(shape, Text | Word) and type(value) is int:
        return str(value)
    if isinstance(shape, Choice) and "true" in shape.values and str(value).lower() in ("true", "false"):
        return word if (word := str(value).lower()) in shape.values else None
    if type(value) is not str or isinstance(shape, Text):
        return value
    if isinstance(shape, Word):
        return value.strip()
    if isinstance(shape, Choice):
        return {folded(choice): choice for choice in shape.values}.get(folded(value), _unquoted(value))
    meant = _unquoted(value.lower())
    return int(meant) if type(meant) is float and meant.is_integer() else meant


def _is_blank(value: Any) -> bool:
    return not value.strip() if type(value) is str else value in (None, [], {})


def _unquoted(value: Any) -> Any:
    """Some hosts send every argument as text, with its JSON inside."""
    if type(value) is not str or len(value) > _LONGEST_QUOTED_JSON:
        return value
    try:
        return json.loads(value)
    except ValueError:
        return value
