import random
from datetime import UTC, datetime, timedelta

import pytest

from qinglong.model.schedule import firings
from qinglong.sources.crontab.busybox import busybox_reading


@pytest.mark.parametrize(
    ("written", "reading"),
    [
        ("*/5 1-5 * */2 mon-fri", "*/5 1-5 * */2 mon-fri"),
        ("0 0 1 jul 0-7", "0 0 1 jul *"),
        ("0 0 * * 1-7", "0 0 * * 1-7"),
        ("@daily", "@daily"),
        ("0 1/4 * * *", "0 1 * * *"),
        ("0 0 */2 * *", "0 0 2-31/2 * *"),
        ("0 0 5 * */2", "0 0 5 * 0-6/2"),
        ("0 0 * * 7", None),
        ("0 0 L * *", None),
        ("0 0 * * 5L", None),
        ("0 0 ? * 1#2", None),
    ],
)
def test_reading(written, reading):
    assert busybox_reading(written) == reading


def slots(field, size):
    """BusyBox fills a table that starts at 0, also for days of the month."""
    filled = set()
    for term in field.split(","):
        span, _, step = term.partition("/")
        first, _, last = span.replace("*", f"0-{size - 1}").partition("-")
        filled.update(range(int(first), int(last or first) + 1, int(step or 1)))
    return filled


def test_reading_fires_on_the_days_that_busybox_does():
    rng, start = random.Random(3), datetime(2026, 1, 1, tzinfo=UTC)
    dates = [start + timedelta(days=n) for n in range(90)]
    for _ in range(150):
        day = rng.choice(["*", "*/1", "*/2", "*/7", "1-31", "3/5", "2-20/3", "1,15", "5,*/10"])
        weekday = rng.choice(["*", "*/2", "0-6", "1-5", "2/2", "0,6", "1,*/3"])
        days, weekdays = slots(day, 32), slots(weekday, 7)
        tests = [lambda d, days=days: d.day in days] * (len(days) < 32)
        tests += [lambda d, weekdays=weekdays: d.isoweekday() % 7 in weekdays] * (len(weekdays) < 7)
        expected = [int(d.timestamp()) * 1000 for d in dates if not tests or any(test(d) for test in tests)]
        reading = busybox_reading(f"0 0 {day} * {weekday}")
        assert firings([reading], "UTC", int(start.timestamp()) * 1000 - 1, len(expected)) == expected, (day, weekday)
