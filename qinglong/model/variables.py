"""Rules for the values that reach a job as variables."""

import re
from collections.abc import Sequence

from qinglong.model.errors import InputError
from qinglong.model.limits import VARIABLE_BYTES
from qinglong.model.shapes import VARIABLE

RESERVED = ("QINGLONG_RUN_ID", "QINGLONG_STEP", "QINGLONG_ATTEMPT", "QINGLONG_OUTPUT", "QINGLONG_ITEM")


def check_text(value: str, what: str) -> None:
    if "\0" in value or re.search("[\ud800-\udfff]", value):
        raise InputError(f"{what} must be UTF-8 text with no NUL character.")


def check_name(name: str) -> None:
    VARIABLE.check(name, f"The name {name[:40]!r}")
    if name in RESERVED:
        raise InputError(f"{name} is set by qinglong itself. Choose another name.")


def check_size(name: str, value: str) -> None:
    size = len(f"{name}={value}".encode(errors="surrogateescape")) + 1
    if size > VARIABLE_BYTES:
        raise InputError(
            f"{name} takes {size:,} bytes with its name; Linux allows {VARIABLE_BYTES:,} (128 KiB) for one variable. "
            "Put the value in a file and pass its path."
        )


def check_variable(name: str, value: str) -> None:
    check_name(name)
    check_text(value, f"The value of {name}")
    check_size(name, value)


def parse_pick(selector: str) -> list[tuple[int | None, int | None]]:
    """The ranges of "1 3-5 7-max", counted from 1. None stands for the last item."""
    ranges: list[tuple[int | None, int | None]] = []
    for term in re.sub(r" *([-~]) *", r"\1", selector.lower()).replace(",", " ").split() or [""]:
        match = re.fullmatch(r"([1-9][0-9]{0,5}|max)(?:[-~]([1-9][0-9]{0,5}|max))?", term)
        if not match:
            raise InputError(f'{selector[:40]!r} picks no items. They count from 1: write "2", "1-3" or "1 4-max".')
        first, last = (None if end == "max" else int(end) for end in (match[1], match[2] or match[1]))
        ranges.append((first, last))
    return ranges


def pick_items(items: Sequence[str], selector: str) -> list[str]:
    """The picked items, each once, in the order picked. Raises IndexError for an item that is not there."""
    positions: dict[int, None] = {}
    for first, last in parse_pick(selector):
        start, end = first or len(items), last or len(items)
        if not items or max(start, end) > len(items):
            raise IndexError(max(start, end, 1))
        positions.update(dict.fromkeys(range(start, end + 1) if start <= end else range(start, end - 1, -1)))
    return [items[position - 1] for position in positions]
