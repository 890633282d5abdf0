"""TOML as editors save it. Apart from task files, so that reading the settings loads nothing else."""

import re
import tomllib

from qinglong.model.errors import InputError
from qinglong.model.shapes import Json


def parse_toml(content: bytes) -> Json:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text. Save the file as UTF-8.") from None
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not valid TOML: {str(error)[:300]}.{_advice(text, str(error))}") from None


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
