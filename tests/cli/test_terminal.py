import re

import pytest

from qinglong.cli.output.terminal import clip, width
from qinglong.model.units import rough_duration
from tests.support.terminal import on_terminal, without_colour

NAMED = r"""
[tasks.a]
name = "每晚备份路由器的全部配置文件"
run = "true"
[tasks.b]
name = "cafe\u0301 \u001b[2J\u009b31m\u202eevil\nline"
run = "true"
"""


def test_columns_line_up_whatever_the_script(site):
    site.apply(NAMED)
    lines = site.cli("tasks").stdout.splitlines()
    assert lines[1].startswith("a     每晚备份路由器的全部配置文件  by hand")
    assert lines[2].startswith("b     cafe\u0301 evil line" + " " * 16 + "by hand")
    narrow = without_colour(on_terminal(site, "tasks", columns=40)).splitlines()
    assert max(map(width, narrow)) <= 40 and "…" in narrow[1]
    assert width(narrow[0].partition("NEXT")[0]) == width(narrow[1].partition("by hand")[0])


@pytest.mark.parametrize("line", ["tasks", "tasks --json", "export"])
def test_a_name_cannot_command_the_terminal(site, line):
    site.apply(NAMED)
    shown = on_terminal(site, *line.split(), env={"NO_COLOR": "1"})
    assert "evil" in shown and not re.search("[\x1b\x9b\u202e]", shown)


def test_colour_is_only_for_a_terminal_that_has_it(site):
    site.apply(NAMED)
    assert "\x1b[1mTASK" in on_terminal(site, "tasks")
    assert "\x1b" not in on_terminal(site, "tasks", env={"TERM": "dumb"})


def test_a_locale_without_the_characters_still_gets_its_table(site):
    site.apply(NAMED)
    assert "????" in site.cli("tasks", env={"PYTHONIOENCODING": "ascii"}).stdout
    assert "每晚" in site.cli("export", env={"PYTHONIOENCODING": "ascii"}).stdout


def test_clipping_never_passes_its_width():
    assert [clip("a备份b", most) for most in (1, 3, 4, 6)] == ["…", "a…", "a备…", "a备份b"]


def test_durations():
    shown = [rough_duration(ms) for ms in (-5, 999, 59_999, 61_000, 3_660_000, 90_000_000)]
    assert shown == ["0ms", "999ms", "59.9s", "1m01s", "1h01m", "1d01h"]
