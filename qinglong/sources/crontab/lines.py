"""Cut a crontab into its assignments and job lines. What a job line means depends on the dialect."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from qinglong.model.text import one_line

_ASSIGNMENT = re.compile(r"([^\s=#*@~0-9-][^\s=]*+)\s*+=\s*(.*)")
# A ruler, the column headings, or a job or variable that was switched off.
_NOT_A_NAME = re.compile(
    r"([0-9*?~][0-9*?~/,-]*+\s+){3}|@\w+\s|(export\s+)?\w+\s*=|m(in(ute)?)?\s+h(our)?\s+(dom|day)|[\W_]*$",
    re.IGNORECASE,
)
_MOST_COMMENT_LINES = 3


class Assignment(NamedTuple):
    number: int
    name: str
    value: str


class JobLine(NamedTuple):
    number: int
    text: str
    #: The comment just above it, line by line. Of a long one, the last lines.
    comment: tuple[str, ...]


def split_lines(text: str) -> list[str]:
    # Some editors add a CR each time that they save the file.
    unix_text = re.sub(r"(?<!\r)\r++\n", "\n", text).replace("\r", "\n")
    return [line.lstrip("\ufeff").strip() for line in unix_text.split("\n")]


def joined_at_backslashes(lines: list[str]) -> list[str]:
    """A line that ends in a backslash goes on in the next. Empty lines take the place of those, to keep the numbers."""
    joined: list[str] = []
    parts = []
    for line in [*lines, ""]:
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\") or line.startswith("#"):
            joined += ["".join(parts), *[""] * (len(parts) - 1)]
            parts = []
    return joined


def active_lines(lines: list[str]) -> Iterator[Assignment | JobLine]:
    comment: tuple[str, ...] = ()
    for number, line in enumerate(lines, 1):
        if line.startswith("#"):
            words = line.strip("#").strip()
            comment = () if _NOT_A_NAME.match(words) else (*comment, one_line(words, 200))[-_MOST_COMMENT_LINES:]
            continue
        if assignment := _ASSIGNMENT.fullmatch(line):
            yield Assignment(number=number, name=assignment[1], value=_unquoted(assignment[2]))
        elif line:
            yield JobLine(number=number, text=line, comment=comment)
        comment = ()


def _unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"" else value
