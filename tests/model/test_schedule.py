import calendar
import random
from bisect import bisect_right
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from qinglong.model.errors import InputError
from qinglong.model.schedule import BOOT, firings, iso_time, last_firing, next_firing, normalise

# The first two firings after the start of Thursday, 1 January 2026.
FROM_NEW_YEAR = [
    ("30 8 * * *", "2026-01-01 08:30:00", "2026-01-02 08:30:00"),
    ("00 8 * * *", "2026-01-01 08:00:00", "2026-01-02 08:00:00"),
    ("05 18 * * *", "2026-01-01 18:05:00", "2026-01-02 18:05:00"),
    ("1 * * * *", "2026-01-01 00:01:00", "2026-01-01 01:01:00"),
    ("57 21,9 * * *", "2026-01-01 09:57:00", "2026-01-01 21:57:00"),
    ("0 0,6,12,18 * * *", "2026-01-01 06:00:00", "2026-01-01 12:00:00"),
    ("7 7-12 * * *", "2026-01-01 07:07:00", "2026-01-01 08:07:00"),
    ("45 */1 * * *", "2026-01-01 00:45:00", "2026-01-01 01:45:00"),
    ("21 */6 * * *", "2026-01-01 00:21:00", "2026-01-01 06:21:00"),
    ("35 0-23/3 * * *", "2026-01-01 00:35:00", "2026-01-01 03:35:00"),
    ("45 0-23/6 * * *", "2026-01-01 00:45:00", "2026-01-01 06:45:00"),
    ("36 8-22/2 * * *", "2026-01-01 08:36:00", "2026-01-01 10:36:00"),
    ("30 2-22/2 * * *", "2026-01-01 02:30:00", "2026-01-01 04:30:00"),
    ("58 0,9-22/4 * * *", "2026-01-01 00:58:00", "2026-01-01 09:58:00"),
    ("0,30 6-12,14-17,19-23 * * *", "2026-01-01 06:00:00", "2026-01-01 06:30:00"),
    ("4-59/15 11-18 * * *", "2026-01-01 11:04:00", "2026-01-01 11:19:00"),
    ("5-45/20 1-5 * * *", "2026-01-01 01:05:00", "2026-01-01 01:25:00"),
    ("30 9 * * 1", "2026-01-05 09:30:00", "2026-01-12 09:30:00"),
    ("35 20 * * 5", "2026-01-02 20:35:00", "2026-01-09 20:35:00"),
    ("18 19 * * 2,5", "2026-01-02 19:18:00", "2026-01-06 19:18:00"),
    ("0 12 1 * *", "2026-01-01 12:00:00", "2026-02-01 12:00:00"),
    ("0 0 */7 * *", "2026-01-08 00:00:00", "2026-01-15 00:00:00"),
    ("12 9 1-5 1 *", "2026-01-01 09:12:00", "2026-01-02 09:12:00"),
    ("5 20 28 2 *", "2026-02-28 20:05:00", "2027-02-28 20:05:00"),
    ("0 0 1 1 *", "2027-01-01 00:00:00", "2028-01-01 00:00:00"),
    ("10 10 10 10 *", "2026-10-10 10:10:00", "2027-10-10 10:10:00"),
    ("2 20 14 12 *", "2026-12-14 20:02:00", "2027-12-14 20:02:00"),
    ("2 2 29 2 *", "2028-02-29 02:02:00", "2032-02-29 02:02:00"),
    ("58 59 23 * * *", "2026-01-01 23:59:58", "2026-01-02 23:59:58"),
    ("2 0 0 * * 6", "2026-01-03 00:00:02", "2026-01-10 00:00:02"),
    ("40 30 11 * * 1-5", "2026-01-01 11:30:40", "2026-01-02 11:30:40"),
    ("30 5/10 * * * ?", "2026-01-01 00:05:30", "2026-01-01 00:15:30"),
    ("0 1/4 * * *", "2026-01-01 01:00:00", "2026-01-01 05:00:00"),
    ("0 22-2/3 * * *", "2026-01-01 01:00:00", "2026-01-01 22:00:00"),
    ("0 0 * * sat-Sun", "2026-01-03 00:00:00", "2026-01-04 00:00:00"),
    ("0 0 * * fri-mon/2", "2026-01-02 00:00:00", "2026-01-04 00:00:00"),
    ("0 0 * * 7-1", "2026-01-04 00:00:00", "2026-01-05 00:00:00"),
    ("0 0 * * 7-0", "2026-01-04 00:00:00", "2026-01-11 00:00:00"),
    ("0 0 1 dec-feb *", "2026-02-01 00:00:00", "2026-12-01 00:00:00"),
    ("0 0 L * ?", "2026-01-31 00:00:00", "2026-02-28 00:00:00"),
    ("0 0 ? * 1#2", "2026-01-12 00:00:00", "2026-02-09 00:00:00"),
    ("0 0 * * 5L", "2026-01-30 00:00:00", "2026-02-27 00:00:00"),
    ("0 0 3 * mon", "2026-01-03 00:00:00", "2026-01-05 00:00:00"),
    ("0 0 */2 * mon", "2026-01-05 00:00:00", "2026-01-19 00:00:00"),
    ("0 0 30 2 mon", "2026-02-02 00:00:00", "2026-02-09 00:00:00"),
    ("@hourly", "2026-01-01 01:00:00", "2026-01-01 02:00:00"),
    ("@daily", "2026-01-02 00:00:00", "2026-01-03 00:00:00"),
    ("@midnight", "2026-01-02 00:00:00", "2026-01-03 00:00:00"),
    ("@weekly", "2026-01-04 00:00:00", "2026-01-11 00:00:00"),
    ("@monthly", "2026-02-01 00:00:00", "2026-03-01 00:00:00"),
    ("@yearly", "2027-01-01 00:00:00", "2028-01-01 00:00:00"),
    ("@annually", "2027-01-01 00:00:00", "2028-01-01 00:00:00"),
]

# A start, then the firings that follow it.
AROUND_CLOCK_CHANGES = [
    ("00 20 * * *", "Europe/Paris", "2022-10-30T00:00+02 2022-10-30T20:00+01 2022-10-31T20:00+01"),
    ("1 2 * * *", "Europe/Berlin", "2020-03-29T01:59:55+01 2020-03-29T03:00+02 2020-03-30T02:01+02"),
    ("30 * * * *", "Europe/Helsinki", "2017-10-29T03:45+02 2017-10-29T04:30+02 2017-10-29T05:30+02"),
    ("30 * * * *", "Europe/Helsinki", "2017-10-29T03:00+03 2017-10-29T03:30+03 2017-10-29T03:30+02"),
    ("0 2 * * *", "Europe/Copenhagen", "2018-10-27T12:00+02 2018-10-28T02:00+02 2018-10-29T02:00+01"),
    ("30 2 * * *", "Europe/Copenhagen", "2018-10-28T02:10+01 2018-10-29T02:30+01"),
    ("5 15,45 2 * * ?", "Europe/Berlin", "2020-03-29T00:00+01 2020-03-29T03:00:05+02 2020-03-30T02:15:05+02"),
]

CLOCK_CHANGES = [
    ("Europe/Berlin", "2026-03-29T01:00Z"),
    ("Europe/Berlin", "2026-10-25T01:00Z"),
    ("Australia/Lord_Howe", "2026-04-04T15:00Z"),  # by half an hour
    ("Australia/Lord_Howe", "2026-10-03T15:30Z"),
    ("America/Sao_Paulo", "2018-11-04T03:00Z"),  # midnight is skipped
    ("America/Sao_Paulo", "2019-02-17T02:00Z"),
    ("America/Havana", "2023-11-05T05:00Z"),  # midnight is repeated
    ("Antarctica/Troll", "2026-10-25T01:00Z"),  # by two hours
    ("Europe/Dublin", "2026-10-25T01:00Z"),  # winter is the exception
    ("Pacific/Apia", "2011-12-30T10:00Z"),  # a whole day is skipped
]


def ms(text):
    return int(datetime.fromisoformat(text).timestamp() * 1000)


@pytest.mark.parametrize(("expression", "first", "second"), FROM_NEW_YEAR)
def test_firings(expression, first, second):
    found = firings([normalise(expression)], "Asia/Shanghai", ms("2026-01-01T00:00+08:00"), 2)
    assert [iso_time(at, "Asia/Shanghai") for at in found] == [f"{t.replace(' ', 'T')}+08:00" for t in (first, second)]


@pytest.mark.parametrize(("expression", "zone", "times"), AROUND_CLOCK_CHANGES)
def test_firings_around_clock_changes(expression, zone, times):
    after, *expected = map(ms, times.split())
    assert firings([expression], zone, after, len(expected)) == expected


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("0,13,15,18,21 * * *", "but has 4"),
        ("", "but has 0"),
        ("0 0 0 * * ? 2026", "but has 7"),
        ("0 0 30 2 *", "never fire"),
        ("0 0 */31 * 1#2", "never fire"),
        ("99 * * * *", "bad minute, '99'"),
        ("60 * * * * *", "bad second"),
        ("*/0 * * * *", "bad minute"),
        ("0 22-2/0 * * *", "bad hour, '22-2/0'"),
        ("0 24-2 * * *", "bad hour"),
        ("0 0 0 * *", "bad day of month"),
        ("0 0 * jam *", "bad month, 'jam'"),
        ("0 0 * * 8-1", "bad day of week"),
        ("１ * * * *", "bad minute"),
        pytest.param("9" * 5000 + " * * * *", "bad minute", id="huge"),
        ("@dayly", "Did you mean '@daily'"),
    ],
)
def test_refusals_name_the_fault(expression, words):
    with pytest.raises(InputError, match=words):
        normalise(expression)


@pytest.mark.parametrize(
    ("written", "tidy"), [(" 0\t22-2  ? * Mon\r\n", "0 22-2 ? * Mon"), ("@Daily ", "@daily"), ("@REBOOT", BOOT)]
)
def test_normalise_keeps_the_users_terms(written, tidy):
    assert normalise(written) == normalise(tidy) == tidy


def test_any_text_is_accepted_or_refused_cleanly():
    rng = random.Random(1)
    pieces = [*"**?0157-/,L#", "31", "mon", "DEC", "LW"]
    for _ in range(3000):
        fields = ["*"] * 6
        fields[rng.randrange(6)] = "".join(rng.choices(pieces, k=rng.randint(1, 5)))
        try:
            expression = normalise(" ".join(fields))
        except InputError:
            continue
        assert next_firing([expression], "UTC", 0) > 0


def test_several_schedules_merge_and_boot_never_fires():
    assert firings([BOOT, "*/2 * * * *", "*/3 * * * *"], "UTC", 0, 5) == [m * 60_000 for m in (2, 3, 4, 6, 8)]
    assert next_firing([BOOT], "UTC", 0) is last_firing([], "UTC", 0) is None


def test_schedule_that_lies_wholly_in_a_gap_or_past_the_calendar_never_fires():
    assert next_firing(["*/30 2 * 3 0L"], "Europe/Berlin", ms("2026-01-01T00:00Z")) is None
    assert next_firing(["@yearly"], "UTC", ms("9999-06-01T00:00Z")) is None


def test_last_firing_reaches_back_years():
    assert last_firing(["2 2 29 2 *"], "UTC", ms("2031-06-01T00:00Z")) == ms("2028-02-29T02:02Z")


def random_field(rng, cycle, likely):
    """A field's text and the values that it stands for."""
    first, last, step = rng.choice(likely), rng.choice(likely), rng.randint(1, 4)
    twice = [*cycle, *cycle]
    start = twice.index(first)
    span = twice[start : twice.index(last, start) + 1]
    return rng.choice(
        [
            (rng.choice("*?"), cycle),
            (f"*/{step}", cycle[::step]),
            (f"{first}", [first]),
            (f"{first},{last}", [first, last]),
            (f"{first}-{last}/{step}", span[::step]),
        ]
    )


def cron_daemon(fields, clock):
    """What a daemon fires that wakes every minute and remembers the furthest wall time it has seen."""
    (_, seconds), (_, minutes), (_, hours), (_, days), _, (_, weekdays) = fields
    starred = [text[0] in "*?" for text, _ in fields]
    combine = all if starred[3] or starred[5] else any

    def matches(wall_minute):
        day, minute = divmod(wall_minute, 1440)
        if minute % 60 not in minutes or minute // 60 not in hours:
            return False
        return combine([datetime.fromordinal(719163 + day).day in days, (day + 4) % 7 in weekdays])

    furthest = clock[0][1] - 1
    for instant, wall in clock:
        due = [wall] if starred[1] or starred[2] else range(furthest + 1, wall + 1)
        furthest = max(furthest, wall)
        if any(map(matches, due)):
            yield from ((instant + second) * 1000 for second in sorted(set(seconds)))


@pytest.mark.parametrize(("zone", "change"), CLOCK_CHANGES)
def test_agrees_with_a_minute_by_minute_daemon(zone, change):
    rng, middle = random.Random(zone + change), ms(change) // 1000
    instants = range(middle - 86400, middle + 86400, 60)
    clock = [(at, calendar.timegm(datetime.fromtimestamp(at, ZoneInfo(zone)).timetuple()) // 60) for at in instants]
    assert clock[1440][1] - clock[1439][1] != 1
    checked = 0
    for _ in range(80):
        fields = [
            random_field(rng, range(60), [0, 30, 59]),
            random_field(rng, range(60), [0, 15, 29, 30, 59]),
            random_field(rng, range(24), [23, 0, 1, 2, 3]),
            random_field(rng, range(1, 32), [3, 4, 5, 17, 25, 29, 30]),
            ("*", range(1, 13)),
            random_field(rng, range(7), [5, 6, 0, 1]),
        ]
        schedule = [normalise(" ".join(text for text, _ in fields))]
        expected = list(cron_daemon(fields, clock))
        near = [middle * 1000 + rng.randint(-7_500_000, 7_500_000) for _ in range(6)]
        for at in [middle * 1000 - 1, middle * 1000, *near, *expected[:2]]:
            index = bisect_right(expected, at)
            if index < len(expected):
                assert next_firing(schedule, zone, at) == expected[index], (schedule, at)
                checked += 1
            if index:
                assert last_firing(schedule, zone, at) == expected[index - 1], (schedule, at)
    assert checked > 200
