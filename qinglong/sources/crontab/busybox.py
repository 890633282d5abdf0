"""How BusyBox's crond, on OpenWrt, Alpine and QingLong's default image, reads a schedule."""

import re
from functools import lru_cache

from qinglong.model.errors import InputError
from qinglong.model.schedule import field_values, normalise

UNREADABLE = "it knows no ?, L, # or weekday of 7"


@lru_cache(maxsize=256)
def busybox_reading(expression: str) -> str | None:
    """The expression that fires here when this one fires there, or None if BusyBox cannot read it as written."""
    fields = expression.split()
    if len(fields) != 5:
        return expression
    # A 7 makes it log an error and ignore the weekday.
    misread_sunday = re.search("(?<![0-9/])0*7(?![0-9])", fields[4]) and len(_weekdays(expression)) < 7
    if misread_sunday or re.search(r"[?#]|(?<![A-Z]{2})L", expression.upper()):
        return None
    # A step needs a range: 1/4 is just 1.
    minute, hour, day, month, weekday = (re.sub(r"(^|,)(\w+)/[0-9]+", r"\1\2", field) for field in fields)
    # Days count from a day 0, and a field restricts only if it leaves a value out. If both do, either may match.
    any_day = bool({"*", "*/1"} & set(day.split(",")))
    day = "*" if any_day else re.sub(r"\*/([0-9]+)", r"\1-31/\1", day)
    if len(_weekdays(f"* * * * {weekday}")) == 7:
        weekday = "*"
    elif not any_day:
        weekday = weekday.replace("*", "0-6")
    try:
        reading = normalise(f"{minute} {hour} {day} {month} {weekday}")
    except InputError:
        return None
    return expression if _firing_times(reading) == _firing_times(expression) else reading


def _weekdays(expression: str) -> set[int]:
    return {day % 7 for day in field_values(expression).weekdays if isinstance(day, int)}


def _firing_times(expression: str) -> object:
    cron, weekdays = field_values(expression), _weekdays(expression)
    combine = all if cron.day_and else any
    days = [combine((day in cron.days, weekday in weekdays)) for day in range(1, 32) for weekday in range(7)]
    return cron.minutes, cron.hours, cron.months, days
