"""Durations and sizes as people write and read them."""

import re

from qinglong.model.errors import InputError
from qinglong.model.limits import GIB, KIB, MIB

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_LONGEST = 100 * 365 * DAY
_MILLISECONDS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_BYTES = {"T": 1024 * GIB, "G": GIB, "M": MIB, "K": KIB, "": 1}
_NUMBER = r"([0-9]{1,15}(?:\.[0-9]{1,9})?)"


def parse_duration(value: object) -> int:
    """Milliseconds from "90s", "1h30m" or a bare number of seconds."""
    text = str(value).strip().lower() if type(value) in (str, int, float) else ""
    if re.fullmatch(_NUMBER, text):
        text += "s"
    part = rf"{_NUMBER} ?(ms|[dhms]) ?"
    if not re.fullmatch(f"(?:{part})+", text):
        raise InputError(f'{str(value)[:40]!r} is not a duration. Write it like "30s", "10m", "1h30m" or "7d".')
    total = round(sum(float(amount) * _MILLISECONDS[unit] for amount, unit in re.findall(part, text)))
    if total > _LONGEST:
        raise InputError(f"{str(value)[:40]!r} is longer than the limit of 100 years.")
    return total


def exact_duration(ms: int) -> str:
    """The text that `parse_duration` reads back as `ms`."""
    parts = []
    for unit, size in _MILLISECONDS.items():
        amount, ms = divmod(ms, size)
        if amount:
            parts.append(f"{amount}{unit}")
    return "".join(parts) or "0s"


def rough_duration(ms: int) -> str:
    if ms < SECOND:
        return f"{max(ms, 0)}ms"
    if ms < MINUTE:
        return f"{ms // 100 / 10}s"
    if ms < HOUR:
        return f"{ms // MINUTE}m{ms % MINUTE // SECOND:02}s"
    return f"{ms // HOUR}h{ms % HOUR // MINUTE:02}m" if ms < DAY else f"{ms // DAY}d{ms % DAY // HOUR:02}h"


def parse_size(value: object) -> int:
    """Bytes from "64MiB", "4G" or a bare number. Every unit is a power of 1024."""
    match = re.fullmatch(rf"{_NUMBER} ?(?:([KMGT])I?)?B?", str(value).strip().upper())
    if not match:
        raise InputError(f'{str(value)[:40]!r} is not a size. Write it like "64MiB" or "4GiB".')
    return int(float(match[1]) * _BYTES[match[2] or ""])


def rough_size(count: int) -> str:
    for unit, size in _BYTES.items():
        if unit and count >= size:
            return f"{count / size:.1f}".removesuffix(".0") + f" {unit}iB"
    return f"{count} B"
