"""Points in time as people and agents write them: "24h" for that long ago, or a time."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from qinglong.model.errors import InputError
from qinglong.model.limits import SAFE_INTEGER
from qinglong.model.shapes import Json, Text
from qinglong.model.units import SECOND, parse_duration


def parse_moment(written: str, now_ms: int, not_after_ms: int = SAFE_INTEGER) -> int:
    """Unix milliseconds. A time with no offset is this machine's.

    One with no date is the latest such up to now, or up to `not_after_ms`: 22:00 to 06:00 is always a night.
    """
    text = written.strip().upper()
    with suppress(InputError, ValueError, OverflowError):
        if re.fullmatch("[0-9]{12,15}", text):
            return int(text)
        if re.fullmatch("[0-9]{10}", text):
            return int(text) * SECOND
        if re.fullmatch("[0-9]{1,2}(:[0-9]{2}){1,2}", text):
            clock = time.fromisoformat(text if text[2] == ":" else f"0{text}")
            return _latest(clock, min(now_ms, not_after_ms))
        if re.match("[0-9]{4}-", text):
            # A query that was not encoded turns the plus of an offset into a space.
            return _milliseconds(datetime.fromisoformat(re.sub(r"(:[0-9.]+) (?=[0-9:]{2,5}$)", r"\1+", text)))
        # A bare number could be a date, a year or seconds.
        if not text.isdecimal():
            return max(0, now_ms - parse_duration(text.removesuffix("AGO")))
    raise InputError(f"{written[:40]!r} is not {MOMENT.expected}.")


def parse_period(since: str | None, until: str | None, now_ms: int) -> tuple[int, int]:
    until_ms = SAFE_INTEGER if until is None else parse_moment(until, now_ms)
    since_ms = 0 if since is None else parse_moment(since, now_ms, not_after_ms=until_ms)
    if since_ms > until_ms:
        raise InputError("since is later than until. A duration counts back from now: the longer one is since.")
    return since_ms, until_ms


def _latest(clock: time, now_ms: int) -> int:
    today = date.fromtimestamp(now_ms // SECOND)
    moment = _milliseconds(datetime.combine(today, clock))
    return moment if moment <= now_ms else _milliseconds(datetime.combine(today - timedelta(days=1), clock))


def _milliseconds(moment: datetime) -> int:
    return max(0, round(moment.timestamp() * SECOND))


class _Moment(Text):
    def __init__(self) -> None:
        super().__init__(40)
        self.expected = 'a duration back from now ("24h") or a time ("03:30", "2027-01-04T03:30Z", Unix milliseconds)'

    def schema(self, nulls: bool = True) -> Json:
        return super().schema() | {"description": "24h for that long ago, an ISO time, or Unix ms"}

    def accepts(self, value: object) -> bool:
        with suppress(InputError):
            return super().accepts(value) and parse_moment(str(value), 10**12) >= 0
        return False


class _Duration(Text):
    def __init__(self) -> None:
        super().__init__(40)
        self.expected = 'a duration, such as "90m" or "7d"'

    def schema(self, nulls: bool = True) -> Json:
        return super().schema() | {"description": "Such as 90m or 7d"}

    def accepts(self, value: object) -> bool:
        with suppress(InputError):
            return super().accepts(value) and parse_duration(value) >= 0
        return False


MOMENT, DURATION = _Moment(), _Duration()
