"""How each cron reads a job's line."""

import re
import zlib
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from qinglong.model.errors import InputError
from qinglong.model.schedule import normalise
from qinglong.model.variables import check_text
from qinglong.sources.crontab.busybox import UNREADABLE, busybox_reading


class Dialect(StrEnum):
    #: A user's crontab under Debian's cron or cronie.
    DEBIAN = "debian"
    #: The same, with a user column.
    SYSTEM = "system"
    BUSYBOX = "busybox"
    SUPERCRONIC = "supercronic"
    ANACRON = "anacron"


class CronJob(NamedTuple):
    schedule: str
    command: str
    stdin: str | None = None
    user: str | None = None
    #: What anacron calls it.
    identifier: str = ""
    differences: tuple[str, ...] = ()


_FIELD = r"[0-9*?][0-9*?/,-]*+"
_WEEKDAY_FIELD = r"(?:sun|mon|tue|wed|thu|fri|sat)(?:[,-]\w+)*+"
# What follows the first five fields, where there is a sixth, or a sixth and a seventh.
_SIXTH_FIELD = re.compile(rf"({_FIELD}|{_WEEKDAY_FIELD})\s++(.+)", re.IGNORECASE)
_TWO_MORE_FIELDS = re.compile(rf"([0-9*?][0-9*?/,#L-]*+|{_WEEKDAY_FIELD})\s++({_FIELD})\s++(.+)", re.IGNORECASE)
ANACRON_LINE = re.compile(r"([0-9]{1,9}|@[A-Za-z]+)\s++([0-9]{1,9})\s++([^\s/0-9*?~][^\s/]*+)\s++(.+)")
_ANACRON_ELSEWHERE = "a line of an anacrontab. Import that file by itself, with --dialect anacron."
_ANACRON_DAYS = {
    **dict.fromkeys(("1", "@daily"), "* * *"),
    **dict.fromkeys(("7", "@weekly"), "* * 0"),
    "@monthly": "1 * *",
    **dict.fromkeys(("@yearly", "@annually"), "1 1 *"),
}
# Debian starts anacron from half past seven.
_ANACRON_HOUR = 7
_FIELD_RANGES = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
_NUMBERS = {
    **{name: number for number, name in enumerate(re.findall("...", "sunmontuewedthufrisat"))},
    **{name: number for number, name in enumerate(re.findall("...", "janfebmaraprmayjunjulaugsepoctnovdec"), 1)},
}


def read_job(line: str, dialect: Dialect, variables: Mapping[str, str]) -> CronJob:
    check_text(line, "The line")
    match dialect:
        case Dialect.ANACRON:
            return _anacron_job(line, variables.get("START_HOURS_RANGE", ""))
        case Dialect.SUPERCRONIC:
            return _supercronic_job(line)
        case Dialect.BUSYBOX:
            return _busybox_job(line, sorted(variables.keys() - {"SHELL", "PATH"}))
    return _debian_job(line, has_user=dialect == Dialect.SYSTEM)


def split_fields(line: str) -> tuple[list[str], str]:
    """The five time fields or the @word, and the rest of the line."""
    # With a - in front, cronie leaves the job out of the system log.
    line = line.removeprefix("-").lstrip()
    if not re.match(r"[\d*?@~]", line):
        raise InputError("neither a job (five time fields and a command) nor NAME=value.")
    count = 1 if line.startswith("@") else 5
    words = line.split(None, count)
    # The fields are quoted in a refusal, so make sure that no part of the command is among them.
    fields = [word for word in words[:count] if re.fullmatch(r"@\w+|([\d*?/,#~LW-]|[A-Za-z]{3,9}\b)+", word)]
    if len(fields) < count or len(words) == count:
        if ANACRON_LINE.fullmatch(line):
            raise InputError(_ANACRON_ELSEWHERE)
        raise InputError("a job needs five time fields (minute, hour, day, month, weekday) and then a command.")
    return fields, words[count]


def has_seven_fields(fields: list[str], rest: str) -> bool:
    return len(fields) == 5 and bool(_TWO_MORE_FIELDS.fullmatch(rest))


def debian_command(text: str) -> tuple[str, str | None]:
    """The command and its standard input: an unescaped % ends the first and starts a line of the second."""
    parts: list[list[str]] = [[]]
    for piece in re.findall(r"\\.|[^%\\]+|.", text):
        if piece == "%":
            parts.append([])
        else:
            is_escape = piece == "\\%" or (piece == "\\\\" and len(parts) == 1)
            parts[-1].append(piece[1] if is_escape else piece)
    command, *lines = map("".join, parts)
    stdin = "\n".join(lines)
    return command, (stdin.removesuffix("\n") + "\n" if stdin else None)


def _five_fields(line: str) -> tuple[list[str], str]:
    fields, rest = split_fields(line)
    if len(fields) == 1 and ANACRON_LINE.fullmatch(line):
        raise InputError(_ANACRON_ELSEWHERE)
    if len(fields) == 5 and _SIXTH_FIELD.fullmatch(rest):
        raise InputError(
            "more than five time fields. Cron has none for seconds or years: remove it, or give --dialect supercronic."
        )
    return fields, rest


def _schedule(fields: list[str]) -> str:
    if fields[0].lower() == "@every":
        raise InputError("@every, an interval, has no schedule here. Write it as time fields, like */5 * * * *.")
    if len(fields) > 1 and re.search("[0-9]W", fields[-3].upper()):
        raise InputError("W, the nearest working day, has no schedule here. Fire on several days, and test the date.")
    return normalise(" ".join(fields))


def _debian_job(line: str, has_user: bool) -> CronJob:
    written, rest = _five_fields(line)
    user = None
    if has_user:
        if not (columns := re.fullmatch(r"([A-Za-z_][\w.-]*)\s+(.+)", rest)):
            raise InputError("a system crontab needs a user and then a command after the time fields.")
        user, rest = columns.groups()
    fields = [_without_random(field, *limits, line) for field, limits in zip(written, _FIELD_RANGES, strict=False)]
    schedule = _schedule(fields)
    differences = list(_backward_ranges(schedule))
    if fields != written:
        differences.append(f"'{' '.join(written)}' is now '{schedule}'. Cronie chose again at each start.")
    # With -n, cronie mails the output only after a failure.
    command, stdin = debian_command(re.sub(r"^-n\s+", "", rest))
    if stdin:
        differences.append("as under cron, what follows an unescaped % is the command's input, now through a pipe.")
    return CronJob(schedule=schedule, command=command, stdin=stdin, user=user, differences=tuple(differences))


def _without_random(field: str, lowest: int, highest: int, line: str) -> str:
    """Cronie's a~b is one value from a to b. The line decides which, so that each import picks the same."""

    def pick(term: str) -> str:
        if "~" not in term:
            return term
        if not (ends := re.fullmatch(r"(\w{0,3})~(\w{0,3})", term)):
            raise InputError(f"'{term[:20]}': of random ranges, only cronie's a~b is carried. Write a fixed range.")
        first, last = _number(ends[1] or str(lowest)), _number(ends[2] or str(highest))
        if first > last:
            raise InputError(f"the random range '{term}' runs backwards.")
        return str(first + zlib.crc32(" ".join(line.split()).encode()) % (last - first + 1))

    return ",".join(map(pick, field.split(",")))


def _number(word: str) -> int:
    return int(word) if word.isdecimal() else _NUMBERS.get(word[:3].lower(), 0)


def _backward_ranges(schedule: str) -> Iterator[str]:
    for first, last in re.findall(r"\b(\w+)-(\w+)", schedule.lower()):
        if _number(first) > _number(last):
            yield f"'{first}-{last}' now wraps round. Debian's cron matched nothing in a range that runs backwards."


def _busybox_job(line: str, ignored_variables: list[str]) -> CronJob:
    fields, command = _five_fields(line)
    schedule = _schedule(fields)
    differences = []
    if (reading := busybox_reading(schedule)) is None:
        differences.append(f"'{schedule}' now fires as written. BusyBox could not read it: {UNREADABLE}.")
    elif reading != schedule:
        differences.append(f"'{schedule}' is now written '{reading}', to fire when BusyBox fired it.")
    if re.match(r"[^#]*[^\s#]#", command):
        differences.append("its whole command now runs. BusyBox cut it at the first #.")
    if ignored_variables:
        differences.append(f"it now takes {', '.join(ignored_variables)}, which BusyBox ignored.")
    return CronJob(schedule=reading or schedule, command=command, differences=tuple(differences))


def _supercronic_job(line: str) -> CronJob:
    """A sixth field is the year. With seven, the first is the second."""
    fields, command = split_fields(line)
    year = "*"
    if len(fields) == 5 and (more := _TWO_MORE_FIELDS.fullmatch(command)):
        weekday, year, command = more.groups()
        fields = [*fields[1:], weekday] if fields[0] in ("0", "00") else [*fields, weekday]
    elif len(fields) == 5 and (more := _SIXTH_FIELD.fullmatch(command)):
        year, command = more.groups()
    if year != "*":
        raise InputError(f"supercronic's last field, '{year[:20]}', limits the years, and schedules here have none.")
    # Either day field is enough for supercronic, even where one starts with *. For us, both must match then.
    if len(fields) > 1 and not {fields[-3], fields[-1]} & {"*", "?"}:
        fields[-3], fields[-1] = fields[-3].replace("*", "1-31"), fields[-1].replace("*", "0-6")
    return CronJob(schedule=_schedule(fields), command=command)


def _anacron_job(line: str, start_hours: str) -> CronJob:
    if not (columns := ANACRON_LINE.fullmatch(line)):
        raise InputError("an anacron job needs a period, a delay in minutes, a name and a command.")
    period, delay, identifier, command = columns.groups()
    if not (days := _ANACRON_DAYS.get(period.lower())):
        raise InputError(f"anacron's period {period} has no schedule here. Daily, weekly, monthly and yearly do.")
    first_hour = int(start[1]) if (start := re.match(r"([0-9]{1,2})-", start_hours)) else _ANACRON_HOUR
    hours, minute = divmod(int(delay), 60)
    schedule = f"{minute} {(first_hour + hours) % 24} {days}"
    difference = (
        f"anacron ran it at no fixed time, and perhaps one job at a time. It now fires at '{schedule}', or once "
        "at the next start if the service was down then."
    )
    return CronJob(schedule=schedule, command=command, identifier=identifier, differences=(difference,))
