"""Lines and times for people. Whatever a user wrote is made plain here, before any colour is added."""

import os
import re
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TextIO

from qinglong.model.text import plain
from qinglong.model.units import DAY, HOUR, MINUTE, SECOND

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "31", "32", "33", "36"
_COLOURS = {
    **dict.fromkeys(("succeeded", "created", "enabled", "allowed"), GREEN),
    **dict.fromkeys(("failed", "timed_out", "lost", "deleted", "denied", "authentication_rejected"), RED),
    **dict.fromkeys(("queued", "ready", "retry_wait", "waiting_approval", "updated"), YELLOW),
    "running": CYAN,
}


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def wants_colour(stream: TextIO) -> bool:
    return not os.environ.get("NO_COLOR") and is_terminal(stream)


def with_colour(text: str, colour: str) -> str:
    return f"\x1b[{colour}m{text}\x1b[0m" if text and colour else text


def paint(text: str, colour: str, stream: TextIO | None = None) -> str:
    return with_colour(text, colour) if wants_colour(stream or sys.stdout) else text


def colour_of(status: str) -> str:
    return _COLOURS.get(status, DIM)


def glyphs(unicode: str, ascii: str) -> str:
    return unicode if sys.stdout.encoding.lower() == "utf-8" else ascii


def columns(stream: TextIO) -> int | None:
    """None unless it is a terminal. A serial console reports a width of 0."""
    return (os.get_terminal_size(stream.fileno()).columns or 80) if stream.isatty() else None


def say(text: str, colour: str = "") -> None:
    print(paint(plain(text), colour))


def _to_stderr(text: str) -> None:
    """A terminal that hung up, or a closed pipe, must not turn into a failure of its own."""
    with suppress(OSError):
        sys.stderr.write(text)
        sys.stderr.flush()


def note(text: str, colour: str = "") -> None:
    """For the person, not for the pipe."""
    PROGRESS.show("")
    _to_stderr(paint(plain(text), colour, sys.stderr) + "\n")


class _Progress:
    """The last line of a terminal, written over and over."""

    _shown = ""

    def show(self, text: str) -> None:
        if text != self._shown:
            self._shown = text
            line = clip(text, (columns(sys.stderr) or 80) - 1)
            _to_stderr(f"\r{paint(line, DIM, sys.stderr)}\x1b[K")


PROGRESS = _Progress()


def wrapped(sentences: str, stream: TextIO) -> str:
    """Broken between words to fit a terminal. A quoted command stays whole, so that it can be copied."""
    if (room := columns(stream)) is None or "\n" in sentences:
        return sentences
    lines = [""]
    for word in re.findall(r"'qinglong [^']*'\S*|\S+", sentences):
        if lines[-1] and width(f"{lines[-1]} {word}") >= min(room, 120):
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".lstrip()
    return "\n".join(lines)


def explain(sentences: str, colour: str = "") -> None:
    note(wrapped(sentences, sys.stderr), colour)


def discard_output(stream: TextIO | None = None) -> None:
    """Once stdout, or that stream, has failed. Otherwise the interpreter tries it again as it exits, and exits 120."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), (stream or sys.stdout).fileno())


def print_json(body: object) -> None:
    from qinglong.projection.pages import encode

    print_json_text([encode(body)])


def print_json_text(pieces: Iterable[str]) -> None:
    sys.stdout.flush()
    for text in pieces:
        if sys.stdout.isatty() and not text.isprintable():
            # The same JSON value, with nothing left in it for a terminal to obey.
            text = "".join(char if char.isprintable() else _escaped(char) for char in text)
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    sys.stdout.buffer.write(b"\n")
    sys.stdout.flush()


def _escaped(char: str) -> str:
    import json

    return json.dumps(char)[1:-1]


def width(text: str) -> int:
    if text.isascii() or text.lstrip("·█├└│ ").isascii():
        return len(text)
    from unicodedata import category, east_asian_width

    return sum(1 + (east_asian_width(char) in "WF") for char in text if category(char) not in ("Mn", "Me", "Cf"))


def clip(text: str, most: int) -> str:
    if width(text) <= most:
        return text
    text = text[: most - 1]
    while width(text) >= most:
        text = text[:-1]
    return text + glyphs("…", "~")


def relative(ms: int, now: int) -> str:
    span = abs(ms - now)
    for size, unit in ((DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s")):  # noqa: B007
        if span >= 2 * size:
            break
    return f"in {span // size}{unit}" if ms > now else f"{span // size}{unit} ago"


def local_time(ms: int) -> str:
    try:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(ms // 1000))
    except OverflowError:
        # The C library's time may have only 32 bits.
        return "2038 or later"
