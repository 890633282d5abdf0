import json
from pathlib import Path

import pytest

from qinglong.model.screen import HEIGHT, LONGEST_ROW, Screen, shown

CASES = json.loads((Path(__file__).parents[1] / "support/screens.json").read_text())


@pytest.mark.parametrize(("output", "expected"), [case[1:] for case in CASES], ids=[case[0] for case in CASES])
def test_what_a_terminal_would_show(output, expected):
    assert shown(output) == expected


def test_the_cursor_cannot_reach_settled_rows():
    assert shown("first\n" + "row\n" * 2 * HEIGHT + "\x1b[9999A\x1b[J") == "first\n" + "row\n" * HEIGHT
    assert shown("x" * (LONGEST_ROW + 1) + "\ry") == "x" * (LONGEST_ROW + 1) + "y"


def test_rows_that_are_being_redrawn_can_be_held_back():
    screen = Screen()
    screen.write("error\na 1\nb 1\n\x1b[2Aa 2\nb 2\n")
    assert screen.take(keep_rows=screen.reach + 1) == "error\n"
    screen.write("\x1b[2Aa 3\nb 3\n")
    assert screen.take(keep_rows=screen.reach + 1) == ""
    screen.write("done\n")
    assert screen.take(keep_rows=screen.reach + 1) == "a 3\nb 3\ndone\n"
