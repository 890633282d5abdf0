"""The transport: one JSON value a line, read and answered in bounded memory."""

import json
import os
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, BinaryIO, NoReturn

from qinglong.mcp.protocol import INVALID_REQUEST, PARSE_ERROR, Json, RpcError, Session
from qinglong.model.limits import KIB, MCP_LINE_BYTES

# A line of nothing but "{}," would take 25 times its size once parsed.
LINE_VALUES = 2048
#: The store is closed after this long without a call.
CLOSE_AFTER_MS = 1000
_STRING_OR_VALUE_START = r'"(?:[^"\\]++|\\.)*+"?|([,\[{])'

# ASCII, so that a lone surrogate in an id goes back as it came.
_encode = json.JSONEncoder(separators=(",", ":")).encode


def serve(session: Session, source: int, sink: BinaryIO) -> None:
    """Answer until the client closes `source`."""
    for line in _lines(source, session):
        is_blank = not line or line.isspace()
        # A line that is too long was cut short, so it may only look blank.
        if not is_blank or len(line) > MCP_LINE_BYTES:
            for piece in _answer(session, line):
                sink.write(piece.encode())
            sink.flush()


def _lines(source: int, session: Session) -> Iterator[bytearray]:
    """Of a line that is too long, only enough is kept to show that it is."""
    line = bytearray()
    while chunk := _read(source, session):
        for piece in re.finditer(rb"([^\n]*)(\n?)", chunk):
            if len(line) <= MCP_LINE_BYTES + len(b"\r"):
                line += piece[1]
            if piece[2]:
                yield line
                line.clear()
    yield line


def _read(source: int, session: Session) -> bytes:
    if session.reader.is_open:
        import select

        poll = select.poll()
        poll.register(source, select.POLLIN)
        if not poll.poll(CLOSE_AFTER_MS):
            session.reader.close()
    return os.read(source, 32 * KIB)


def _answer(session: Session, line: bytearray) -> Iterator[str]:
    reply: Json | None
    try:
        message = _parse(line)
    except RpcError as error:
        reply = error.reply(None)
    else:
        if type(message) is list and message and session.takes_batches:
            yield from _answer_batch(session, message)
            return
        reply = session.answer(message)
    if reply:
        yield _encode(reply) + "\n"


def _answer_batch(session: Session, messages: list[Any]) -> Iterator[str]:
    """One reply at a time: a short line can ask for megabytes."""
    separator = "["
    for reply in filter(None, map(session.answer, messages)):
        yield separator + _encode(reply)
        separator = ","
    if separator == ",":
        yield "]\n"


def _parse(line: bytearray) -> Any:
    if len(line) > MCP_LINE_BYTES + (1 if line.endswith(b"\r") else 0):
        raise RpcError(INVALID_REQUEST, f"The line is longer than the limit of {MCP_LINE_BYTES // KIB} KiB.")
    try:
        text = line.decode().removeprefix("\ufeff")
        # One emoji makes the text four times the line's size, and parsing doubles that. So free the bytes first.
        line.clear()
        if len(text) > LINE_VALUES and _has_too_many_values(text):
            raise RpcError(INVALID_REQUEST, f"The line holds more than the limit of {LINE_VALUES:,} JSON values.")
        return json.loads(text, parse_float=_number, parse_constant=_refuse_constant)
    except RecursionError:
        raise RpcError(INVALID_REQUEST, "The line is nested too deeply.") from None
    except ValueError as error:
        raise RpcError(PARSE_ERROR, f"The line is not JSON in UTF-8: {error}.") from None


def _has_too_many_values(text: str) -> bool:
    starts = (match for match in re.finditer(_STRING_OR_VALUE_START, text) if match[1])
    return any(islice(starts, LINE_VALUES, None))


def _number(text: str) -> int | float:
    """To JSON Schema 5.0 is an integer, and a host that holds every number as a double writes it so."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")
