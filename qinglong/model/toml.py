"""TOML as editors save it. Apart from task files, so that reading the settings loads nothing else."""

import re
import tomllib

from qinglong.model.errors import InputError
from qinglong.model.shapes import Json

# tomllib's memory grows with the square of the parts of one dotted key. Our deepest key has seven.
_KEY_PARTS = 16
# It also takes a hundred bytes for each digit of a number.
_WORD_LENGTH = 1000
# One that is never closed reaches as far as it can, so that no text is searched twice.
STRING_OR_COMMENT = "|".join(
    (
        r'"""(?:[^"\\]+|\\[\s\S]|(?!""")")*+"{0,5}',
        r"'''(?:[^']+|(?!''')')*+'{0,5}",
        r'"(?:[^"\\\n]+|\\.)*+"?',
        r"'[^'\n]*'?",
        r"#.*",
    )
)


def parse_toml(content: bytes, most_tables: int | None = None) -> Json:
    """Give `most_tables` for text from the network: tomllib takes about 1 KiB for each table or list."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text. Save the file as UTF-8.") from None
    _refuse_costly(text, most_tables)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not valid TOML: {str(error)[:300]}.{_advice(text, str(error))}") from None


def _refuse_costly(text: str, most_tables: int | None) -> None:
    structure = re.sub(STRING_OR_COMMENT, lambda match: "\n" * match[0].count("\n"), text)
    for pattern, problem in (
        (rf"(?:\.[^.=,\n]*+){{{_KEY_PARTS}}}", f"a dotted key with more than the limit of {_KEY_PARTS} parts"),
        (rf"\b\w{{{_WORD_LENGTH + 1}}}", f"a key or number longer than the limit of {_WORD_LENGTH:,} characters"),
    ):
        if found := re.search(pattern, structure):
            line = structure.count("\n", 0, found.start()) + 1
            raise InputError(f"line {line} has {problem}.")
    # Each of these signs can open one.
    if most_tables is not None and sum(map(structure.count, ".[{")) > most_tables:
        raise InputError(f"has more than the limit of {most_tables:,} tables and lists.")


def _advice(text: str, complaint: str) -> str:
    """What the parser stopped at, where that is hard to see. The line is not quoted: it may hold a password."""
    if not (place := re.search(r"at line ([0-9]+), column ([0-9]+)\)$", complaint)):
        return ""
    rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :]
    if rest.startswith("```"):
        return " Remove the ``` lines around it."
    if re.match(r"\r.", rest):
        return " Save the file with LF or CRLF line endings."
    if "Unescaped" in complaint:
        return " Put text that holds a backslash in single quotes."
    if not rest[:1].isascii():
        from unicodedata import name

        return f" The character there is {name(rest[0], ascii(rest[0]))}: type it in ASCII, or put the text in quotes."
    return " Text needs quotes around it." if complaint.startswith("Invalid value") else ""
