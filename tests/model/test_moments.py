import time

import pytest

from qinglong.model.errors import InputError
from qinglong.model.moments import MOMENT, parse_moment, parse_period
from qinglong.model.units import DAY, HOUR, MINUTE

# 2027-01-04T00:00Z, which is 08:00 in Shanghai.
NOW = 1_799_020_800_000


@pytest.fixture(autouse=True)
def in_shanghai():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CST-8")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("written", "ago"),
    [
        ("24h", DAY),
        (" 1H30M ago ", 90 * MINUTE),
        ("3:30", 4 * HOUR + 30 * MINUTE),
        ("22:00", 10 * HOUR),
        ("2027-01-04", 8 * HOUR),
        ("2027-01-04 07:00", HOUR),
        ("2027-01-03t23:00:00z", HOUR),
        ("2027-01-04T01:00+02:00", HOUR),
        ("2027-01-04T01:00:00 02:00", HOUR),
        (str(NOW - 5), 5),
        (str(NOW // 1000), 0),
        ("36500d", NOW),
    ],
)
def test_a_moment_is_a_duration_back_or_a_time(written, ago):
    assert NOW - parse_moment(written, NOW) == ago


@pytest.mark.parametrize("written", ["", "24", "20270104", "yesterday", "25:00", "2027-13-01", "-1h", "0000-01-01"])
def test_what_is_ambiguous_or_no_time_is_refused(written):
    assert not MOMENT.accepts(written)
    with pytest.raises(InputError, match="is not a duration back from now"):
        parse_moment(written, NOW)


def test_a_period_of_clock_times_is_the_last_whole_one():
    last_night = (NOW - 10 * HOUR, NOW - 2 * HOUR)
    assert parse_period("22:00", "06:00", NOW) == parse_period("22:00", "06:00", NOW + 15 * HOUR) == last_night
