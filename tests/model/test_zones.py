import subprocess
import sys
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

import pytest

from qinglong.model.errors import InputError
from qinglong.model.zones import canonical_zone, load_zone


@pytest.mark.parametrize(("written", "proper"), [(" asia/SHANGHAI\r", "Asia/Shanghai"), ("utc", "UTC")])
def test_spacing_and_case_do_not_matter(written, proper):
    assert canonical_zone(written) == proper


@pytest.mark.parametrize("name", ["Asia/Shanghia", "shanghai"])
def test_near_miss_gets_a_suggestion(name):
    with pytest.raises(InputError, match="Did you mean 'Asia/Shanghai'"):
        canonical_zone(name)


@pytest.mark.parametrize("name", ["", "Asia", "../UTC", "/etc/localtime", "zone.tab", "a\0b", "x" * 300])
def test_what_is_no_zone_is_refused(name):
    with pytest.raises(InputError, match="Unknown time zone"):
        canonical_zone(name)


def test_fixed_offsets_agree_with_the_zone_data():
    names = [name for name in available_timezones() if name.startswith("Etc/GMT")]
    assert len(names) > 26
    for name in names:
        assert canonical_zone(name.lower()) == name
        assert load_zone(name).utcoffset(datetime(2030, 1, 1)) == ZoneInfo(name).utcoffset(datetime(2030, 1, 1))


def test_without_zone_data_utc_works_and_others_say_what_to_install():
    program = """
import sys, zoneinfo
zoneinfo.reset_tzpath([])
sys.modules["tzdata"] = None
from qinglong.model.schedule import iso_time
print(iso_time(0, "UTC"), iso_time(0, "Etc/GMT-8"))
iso_time(0, "Asia/Shanghai")
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "1970-01-01T00:00:00+00:00 1970-01-01T08:00:00+08:00\n"
    assert "no zone data" in result.stderr
