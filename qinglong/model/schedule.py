"""Cron expressions, and the instants at which they fire.

cronsim parses the fields and walks the wall clock, a minute at a time and without a zone. We turn wall times into
instants ourselves, because its own zone handling loses firings at half-hour shifts and can go back in a repeated hour.

| The minute and hour    | In a skipped hour         | In a repeated hour   |
| are fixed              | fires once, after the gap | fires the first time |
| either starts with `*` | does not fire             | fires both times     |
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

from cronsim import CronSim, CronSimError

from qinglong.model.errors import InputError, suggestion
from qinglong.model.shapes import Json
from qinglong.model.zones import load_zone

BOOT = "@boot"

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_EPOCH = datetime(1970, 1, 1)
_SECOND = timedelta(seconds=1)
# The rarest schedule, 29 February on one weekday, can wait 40 years.
_HORIZON = 50 * 366 * 86400


class _Field(NamedTuple):
    name: str
    cycle: range
    hint: str
    names: tuple[str, ...] = ()


_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_FIELDS = (
    _Field("second", range(60), "0 to 59"),
    _Field("minute", range(60), "0 to 59"),
    _Field("hour", range(24), "0 to 23"),
    _Field("day of month", range(1, 32), "1 to 31, L for the last day"),
    _Field("month", range(1, 13), "1 to 12, JAN to DEC", _MONTHS),
    _Field("day of week", range(7), "0 to 7, SUN to SAT, 1#2 for the second Monday, 5L for the last Friday", _WEEKDAYS),
)


class _Rule(NamedTuple):
    minutes: str  # five fields that cronsim accepts
    seconds: bytes  # ascending
    fixed: bool


def normalise(expression: str) -> str:
    """The expression, checked and tidied but still in the user's own terms."""
    tidy = " ".join(expression.split())
    if tidy.startswith("@"):
        tidy = tidy.lower()
    if tidy in (BOOT, "@reboot"):
        return BOOT
    _rule(tidy)
    return tidy


def next_firing(expressions: Sequence[str], zone: str, after_ms: int) -> int | None:
    """The earliest firing strictly later than `after_ms`."""
    found = (_next(expression, zone, after_ms // 1000) for expression in expressions if expression != BOOT)
    return min((second * 1000 for second in found if second is not None), default=None)


def last_firing(expressions: Sequence[str], zone: str, at_ms: int) -> int | None:
    """The latest firing at or before `at_ms`. It bisects over `next_firing`, so the two cannot disagree."""

    def fires_after(second: int) -> bool:
        firing = next_firing(expressions, zone, second * 1000)
        return firing is not None and firing <= at_ms

    now, reach = at_ms // 1000, 1
    while not fires_after(now - reach):
        if reach > _HORIZON:
            return None
        reach *= 4
    seconds = range(now - reach, now + 1)
    return seconds[bisect_left(seconds, True, key=lambda second: not fires_after(second))] * 1000


def firings(expressions: Sequence[str], zone: str, after_ms: int, count: int) -> list[int]:
    found: list[int] = []
    while len(found) < count and (firing := next_firing(expressions, zone, after_ms)) is not None:
        found.append(firing)
        after_ms = firing
    return found


def field_values(expression: str) -> CronSim:
    """For reading which `minutes`, `hours`, `days`, `months` and `weekdays` a normalised expression names."""
    return CronSim(_rule(expression).minutes, _EPOCH)


def meaning(expression: str) -> Json:
    """The values that a normalised expression names, from which a client can put it into words in any language.

    A day of -1 is the month's last, and one of -2 its last working day. A weekday is [day, nth]: Sunday is 0, and nth
    is 0 for every week or -1 for the last.
    """
    if expression == BOOT:
        return {"boot": True}
    cron = field_values(expression)
    from_end = {CronSim.LAST: -1, CronSim.LAST_WEEKDAY: -2}
    pairs = [each if isinstance(each, tuple) else (each, 0) for each in cron.weekdays]
    return {
        "seconds": list(_rule(expression).seconds),
        "minutes": sorted(cron.minutes),
        "hours": sorted(cron.hours),
        "days": sorted(from_end.get(day, day) for day in cron.days if isinstance(day, int)),
        "months": sorted(cron.months),
        "weekdays": [list(pair) for pair in sorted({(day % 7, from_end.get(nth, nth)) for day, nth in pairs})],
        "eitherDay": not cron.day_and,
    }


def iso_time(ms: int, zone: str) -> str:
    return _wall(ms // 1000, load_zone(zone)).isoformat()


def _wall(seconds: int, zone: tzinfo) -> datetime:
    """datetime.fromtimestamp ends in 2038 where the C library's time has 32 bits."""
    return (_EPOCH.replace(tzinfo=UTC) + seconds * _SECOND).astimezone(zone)


# Tasks that share a schedule fall due together and ask the same question.
@lru_cache(maxsize=64)
def _next(expression: str, zone: str, after: int) -> int | None:
    rule, clock = _rule(expression), load_zone(zone)
    try:
        minute = _next_minute(rule, clock, after - rule.seconds[-1])
    except (OverflowError, ValueError):  # beyond the years 1 to 9999
        return None
    return None if minute is None else minute + rule.seconds[bisect_right(rule.seconds, after - minute)]


def _next_minute(rule: _Rule, zone: tzinfo, after: int) -> int | None:
    # Read with the later offset, a time in a repeated hour starts the walk early enough to see the second pass.
    offset = _wall(after, zone).replace(fold=1).utcoffset() or timedelta()
    second_pass = None
    for wall in CronSim(rule.minutes, _EPOCH + after * _SECOND + offset):
        early, late = _instants(wall, zone)
        if early > after + _HORIZON:
            break
        if early > late:
            if not rule.fixed:
                continue
            early = late = _end_of_gap(late, early, zone)
        if early > after:
            return early if second_pass is None else min(early, second_pass)
        if late > after and second_pass is None and not rule.fixed:
            second_pass = late
    return second_pass


def _instants(wall: datetime, zone: tzinfo) -> tuple[int, int]:
    """A wall time read with the offset before and after a change: ascending if repeated, descending if skipped."""
    return int(wall.replace(tzinfo=zone).timestamp()), int(wall.replace(tzinfo=zone, fold=1).timestamp())


def _end_of_gap(before: int, after: int, zone: tzinfo) -> int:
    new_offset = _wall(after, zone).utcoffset()
    seconds = range(before, after + 1)
    return seconds[bisect_left(seconds, True, key=lambda at: _wall(at, zone).utcoffset() == new_offset)]


@lru_cache(maxsize=256)
def _rule(expression: str) -> _Rule:
    written = _six_fields(expression)
    fields = [_plain(text, field) for text, field in zip(written, _FIELDS, strict=True)]
    try:
        cron = CronSim(" ".join(fields), _EPOCH)
        next(cron)
    except (CronSimError, ValueError, StopIteration):
        raise InputError(f"Schedule {expression!r} {_fault(written, fields)}") from None
    fixed = not (fields[1].startswith("*") or fields[2].startswith("*"))
    return _Rule(" ".join(fields[1:]), bytes(sorted(cron.seconds)), fixed)


def _six_fields(expression: str) -> list[str]:
    if expression.startswith("@") and expression not in _NICKNAMES:
        names = [*_NICKNAMES, BOOT]
        raise InputError(f"Schedule {expression!r} is not one of {', '.join(names)}.{suggestion(expression, names)}")
    fields = _NICKNAMES.get(expression, expression).split()
    if len(fields) not in (5, 6):
        raise InputError(
            f"Schedule {expression!r} needs five fields (minute, hour, day of month, month, day of week), or six with "
            f"seconds first, but has {len(fields)}. For example, '30 3 * * *' is 03:30 every day."
        )
    return fields if len(fields) == 6 else ["0", *fields]


def _plain(text: str, field: _Field) -> str:
    """The field without what cronsim lacks: `?` and wrapping ranges. Faults are left for it to find."""
    return ",".join(_unwrapped(term, field) for term in text.upper().replace("?", "*").split(","))


def _unwrapped(term: str, field: _Field) -> str:
    span, slash, step = term.partition("/")
    first, _, last = span.partition("-")
    start, end = _position(first, field), _position(last, field)
    stride = _number(step) if slash else 1
    if start is None or end is None or not stride or start <= end:
        return term
    size = len(field.cycle)
    return ",".join(str(field.cycle[(start + ahead) % size]) for ahead in range(0, (end - start) % size + 1, stride))


def _position(text: str, field: _Field) -> int | None:
    if text in field.names:
        return field.names.index(text)
    number = _number(text)
    if number is not None and (number in field.cycle or (number == 7 and field.names is _WEEKDAYS)):
        return number - field.cycle.start
    return None


def _number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else None


def _fault(written: list[str], fields: list[str]) -> str:
    for index, field in enumerate(_FIELDS):
        try:
            CronSim(" ".join(text if other == index else "*" for other, text in enumerate(fields)), _EPOCH)
        except (CronSimError, ValueError):
            return (
                f"has a bad {field.name}, {written[index]!r}. "
                f"Use {field.hint}, or * for all; lists (1,5), ranges (1-5) and steps (*/5) work too."
            )
    return "can never fire: no date has that day of month, month and day of week. Change one of them."
