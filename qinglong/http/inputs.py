"""A request's target, query, token and body, each read strictly: what is ambiguous is refused."""

import json
import re
from math import isfinite
from typing import Any

from falcon.uri import decode

from qinglong.http.replies import route_not_found
from qinglong.model.errors import InputError, QinglongError
from qinglong.model.limits import URL_BYTES
from qinglong.model.shapes import Integer, Json, Text
from qinglong.operations.operation import Operation
from qinglong.projection.pages import encode

_CANONICAL = re.compile("0|[1-9][0-9]{0,15}")
# The parser recurses, and a short value takes twenty times its text in memory. Every valid task is within both limits.
_DEPTH, _VALUES = 32, 16_384
_STRING_OR_MARK = r'"(?:[^"\\]++|\\.)*+"?|[][{},]'


def check_target(target: str, decodes: bool) -> None:
    """Check the URL as it was sent. Waitress and Falcon both tidy it, which would give a route several spellings."""
    if len(target) > URL_BYTES:
        raise QinglongError(f"The URL is longer than the limit of {URL_BYTES} bytes.", "url_too_long", 414)
    path = target.partition("?")[0]
    if not path.startswith("/"):
        path = re.sub("^https?://[^/]*", "", path)
    if not path.startswith("/") or "//" in path:
        raise route_not_found()
    if "%" in path and (not decodes or "%2f" in path.lower()):
        raise route_not_found()


def read_query(operation: Operation, text: str, decodes: bool) -> Json:
    query: Json = {}
    for pair in text.split("&"):
        written_name, _, written_value = pair.partition("=")
        name, value = decode(written_name), decode(written_value)
        shape = operation.query.shapes.get(name)
        if not decodes and "%" in (written_name if isinstance(shape, Text) else pair):
            raise operation.invalid_query("Only a value of free text may hold '%': nothing else needs encoding.")
        # Falcon decodes what is not UTF-8 to U+FFFD.
        if "\0" in value or "\ufffd" in value:
            raise operation.invalid_query(f"The value of {name[:64]!a} must be UTF-8, with no NUL.")
        if name in query:
            raise operation.invalid_query(f"The query names {name[:64]!a} twice.")
        is_integer = isinstance(shape, Integer) and _CANONICAL.fullmatch(value)
        query[name] = int(value) if is_integer else value
    operation.check_query(query)
    return query


def bearer_token(header: str) -> str | None:
    scheme, _, token = header.partition(" ")
    return token.lstrip(" ") if scheme.lower() == "bearer" else None


def parse_body(content: bytes) -> Json:
    try:
        text = content.decode("utf-8-sig")
        _check_cost(text)
        body = json.loads(text, object_pairs_hook=_without_duplicates, parse_float=_finite, parse_constant=_finite)
        if "\\u" in text:
            # Only an escape can make a lone surrogate, and encoding one fails.
            encode(body).encode()
    except UnicodeError:
        raise InputError("The body must be UTF-8, with no lone surrogates.") from None
    except json.JSONDecodeError as error:
        raise InputError(f"The body is not JSON: {error}.") from None
    except ValueError:
        raise InputError("The body holds a number that is too large, or is not a number.") from None
    if not isinstance(body, dict):
        raise InputError("The body must be an object.")
    return body


def _check_cost(text: str) -> None:
    if text.count("[") + text.count("{") <= _DEPTH and text.count(",") < _VALUES:
        return
    depth = values = 0
    for token in re.finditer(_STRING_OR_MARK, text, re.DOTALL):
        mark = text[token.start()]
        if mark in "[{":
            depth += 1
        elif mark in "]}":
            depth -= 1
        if mark in "[{,":
            values += 1
        if depth > _DEPTH:
            raise InputError(f"The body is nested more than {_DEPTH} deep.")
        if values > _VALUES:
            raise InputError(f"The body holds more than {_VALUES:,} values.")


def _without_duplicates(pairs: list[tuple[str, Any]]) -> Json:
    table: Json = {}
    for key, value in pairs:
        if key in table:
            raise InputError(f"The body names {key[:64]!a} twice in one object.")
        table[key] = value
    return table


def _finite(text: str) -> float:
    if not isfinite(number := float(text)):
        raise ValueError(text)
    return number
