"""What a script says about itself: its name, its schedule, and the variables that it reads."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from qinglong.model import schedule
from qinglong.model.errors import InputError
from qinglong.model.text import one_line
from qinglong.model.variables import changes_loading

# Many scripts are one line of megabytes. Only the start of a line is read as a header.
_LINE_BYTES = 600
_MOST_LINES = 100

_VALUE = r"(?:[0-9]+|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|sun|mon|tue|wed|thu|fri|sat|[*?LW])"
_FIELD = rf"{_VALUE}(?:[-,/#]?{_VALUE})*+,?(?![^\s\"',;\uff0c\u3002\uff08(])"
_FIELDS = rf"(?P<fields>{_FIELD}(?:\s+{_FIELD}){{4,5}}|@[a-z]+\b)"
_COMMENT = r"(?:[\s#/*!;-]|\"{3}|'{3})*+"
_TAG = r"@?cron(?:exp)?\s*[:=\uff1a]?\s*[\"']?"
_OWN_LINE = re.compile(rf"(?i){_COMMENT}{_TAG}{_FIELDS}(?P<rest>.*)")
_IN_A_SENTENCE = re.compile(rf"(?i)(?<![a-z_])cron(?:exp)?\s*(?:[:\uff1a]\s*|=\s*[\"'])[\"']?{_FIELDS}")
_MISTYPED = re.compile(rf"(?i){_COMMENT}@?cron\s*[:\uff1a]\s*[\"']?([0-9*][^\"'#]*)")
_CRONTAB_LINE = re.compile(rf"(?i){_FIELDS}\s+(?:(?:task|node|python3?|bash)\s+)?(?P<script>[^\s,]+)")

_ENV = re.compile(rb"new\s{1,8}Env\s?\(\s{0,8}(?:'([^'\n]{1,300})'|\"([^\"\n]{1,300})\"|`([^`$\n]{1,300})`)\s{0,8}[,)]")
_NAME_KEY = re.compile(r"(?i)(?P<comment>[\s#/*]*+)@?name\s*[:\uff1a]\s*(?P<name>.+)")
_NAME_TAG = re.compile(r"(?i)\btag\s*=\s*([^,]+)|^[\s#/*]*+([^=]+)=\s*type\s*=\s*cron")

_NAME = rb"([A-Za-z_]\w{1,127})\b"
# Each starts with plain text, which is found far faster than a choice between several.
_MENTIONS = [
    re.compile(rb"process\.env(?:\.|\[\s?['\"`])" + _NAME),
    re.compile(rb"environ(?:\.get\(|\[)\s?['\"]" + _NAME),
    re.compile(rb"getenv\(\s?['\"]" + _NAME),
    re.compile(rb"export ([A-Za-z_]\w{1,127})=['\"]"),
]
_SHELL_USE = re.compile(rb"\$\{?([A-Z][A-Z0-9_]{1,127})\b")
_SHELL_OWN = re.compile(
    rb"(?m)(?:^|[ \t;])(?:([A-Z][A-Z0-9_]*+)=(?!\"?\$\{?\1\b)|(?:for|read(?: -r)?) ([A-Z][A-Z0-9_]*))"
)
_ALWAYS_THERE = "QL_.*|GITHUB_.*|LANG|LC_.*|TZ|USER|LOGNAME|(OLD)?PWD|RANDOM|SECONDS|LINENO|E?UID|HOSTNAME|TERM|OPTARG"


class Header(NamedTuple):
    name: str | None = None
    schedule: str | None = None
    #: Why the schedule that it states cannot be used.
    problem: str | None = None


def read_header(file_name: str, content: bytes) -> Header:
    lowered = content.lower().replace(b"\r", b"\n")
    cron_lines = list(_lines_with(b"cron", content, lowered))
    own_name = file_name.encode(errors="surrogateescape").lower()
    crontab_lines = [
        (fields, line)
        for line in _lines_with(own_name, content, lowered)
        if (fields := _crontab_fields(line, file_name))
    ]
    stated = next(_schedules(cron_lines, crontab_lines, file_name), None)
    written, line = stated or (None, "")
    name = _env_name(content) or _keyed_name(content, lowered, stated is not None) or _tagged_name(line)
    if written is None:
        return Header(name=name)
    try:
        if (expression := schedule.normalise(written)) == schedule.BOOT:
            raise InputError("A script cannot ask to run at boot.")
    except InputError as error:
        return Header(name=name, problem=one_line(error.message, 300))
    return Header(name=name, schedule=expression)


def _lines_with(word: bytes, content: bytes, lowered: bytes) -> Iterator[str]:
    """`lowered` is the content in lower case, with LF for each CR."""
    end = 0
    for _ in range(_MOST_LINES):
        if (found := lowered.find(word, end)) < 0:
            return
        start = lowered.rfind(b"\n", 0, found) + 1
        end = lowered.find(b"\n", found) + 1 or len(lowered)
        yield content[start : min(end, start + _LINE_BYTES)].decode("utf-8-sig", "replace").strip()


def _schedules(
    cron_lines: list[str], crontab_lines: list[tuple[str, str]], file_name: str
) -> Iterator[tuple[str, str]]:
    """Each with its line, the surest first."""
    own_lines = [(found, line) for line in cron_lines if (found := _OWN_LINE.match(line))]
    for found, line in own_lines:
        rest = found["rest"].strip("\"',; \t")
        if not rest or rest.startswith(("#", "//", "*/")) or file_name in rest:
            yield found["fields"], line
    yield from crontab_lines
    yield from ((found["fields"], line) for found, line in own_lines)
    yield from ((inner["fields"], line) for line in cron_lines if (inner := _IN_A_SENTENCE.search(line)))
    yield from ((typed[1].strip(), line) for line in cron_lines if (typed := _MISTYPED.match(line)))


def _crontab_fields(line: str, file_name: str) -> str | None:
    text = line.lstrip("#/ \t")
    # A leading star belongs to a comment, if a whole schedule follows it.
    for candidate in (text.lstrip("*").lstrip(), text) if not text.startswith("*/") else (text,):
        found = _CRONTAB_LINE.match(candidate)
        if found and os.path.basename(found["script"].partition("?")[0]).lower() == file_name.lower():
            return found["fields"]
    return None


def _tidy_name(text: str) -> str | None:
    name = one_line(text.strip().removesuffix("*/").strip().strip("\"'"), 200)
    # The file is in some other encoding, and its own name will read better.
    return name if name and "\ufffd" not in name else None


def _env_name(content: bytes) -> str | None:
    found = _ENV.search(content)
    return _tidy_name((found[1] or found[2] or found[3]).decode(errors="replace")) if found else None


def _keyed_name(content: bytes, lowered: bytes, has_schedule: bool) -> str | None:
    """Only at the top of the file. Outside a comment, "name:" may be code, so it needs a schedule and plain words."""
    for line in _lines_with(b"name", content[:4096], lowered[:4096]):
        found = _NAME_KEY.fullmatch(line)
        if found and not re.search(r"[,;{(]$", line):
            is_plain = has_schedule and not re.search(r"^(str|int)\b|[=\"'\[]", found["name"])
            if found["comment"] or is_plain:
                return _tidy_name(found["name"])
    return None


def _tagged_name(line: str) -> str | None:
    found = _NAME_TAG.search(line)
    return _tidy_name(found[1] or found[2]) if found else None


def mentioned_variables(file_name: str, content: bytes) -> set[str]:
    found = {name for pattern in _MENTIONS for name in pattern.findall(content)}
    if file_name.endswith(".sh"):
        found |= set(_SHELL_USE.findall(content))
        found -= {assigned or looped for assigned, looped in _SHELL_OWN.findall(content)} - _exported_in_comments(
            content
        )
    names = {name.decode() for name in found}
    return {name for name in names if not changes_loading(name) and not re.fullmatch(_ALWAYS_THERE, name)}


def _exported_in_comments(content: bytes) -> set[bytes]:
    return set(re.findall(rb"#[ \t]?export (\w+)=", content))
