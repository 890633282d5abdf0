"""Time zones by name. UTC and the fixed offsets need no zone data, which small systems often lack."""

from datetime import UTC, timedelta, timezone, tzinfo
from functools import lru_cache

from qinglong.model.errors import InputError, suggestion

# OpenWrt offers these names, but installs their data without the folder Etc. The sign is the reverse of ISO's.
_HOURS_WEST = {"Etc/GMT": 0} | {f"Etc/GMT{hours:+}": hours for hours in range(-14, 13)}


@lru_cache(maxsize=32)
def load_zone(name: str) -> tzinfo:
    """The zone of that name, however the user spaced and capitalised it."""
    name = name.strip()
    if name.upper() in ("UTC", "ETC/UTC"):
        return UTC
    if (fixed := name.upper().replace("ETC/", "Etc/")) in _HOURS_WEST:
        return timezone(timedelta(hours=-_HOURS_WEST[fixed]), fixed)
    from zoneinfo import ZoneInfo, available_timezones

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        # Listing the zones opens every zone file, so it waits until the name as given has failed.
        known = {zone.casefold(): zone for zone in sorted(available_timezones())}
    if name.casefold() not in known:
        raise InputError(f"Unknown time zone {name!r}.{_advice(name, known)}")
    return ZoneInfo(known[name.casefold()])


def canonical_zone(name: str) -> str:
    return str(load_zone(name))


def _advice(name: str, known: dict[str, str]) -> str:
    install = (
        'install the system\'s zone data (tzdata, or zoneinfo-* on OpenWrt), or run pip install ".[tzdata]" in a clone.'
    )
    if not known:
        return f" This machine has no zone data: use UTC, {install}"
    city = "/" + name.casefold().replace(" ", "_")
    same_city = [zone for folded, zone in known.items() if folded.endswith(city)]
    guess = suggestion(same_city[0] if same_city else name, known.values())
    return f"{guess} Use a name such as Asia/Shanghai or UTC. If the name is right, {install}"
