"""The name of the host's time zone. A revision stores a name, so an offset alone will not do."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from qinglong.model.errors import InputError
from qinglong.model.zones import load_zone


def host_zone(etc: str = "/etc") -> str:
    """Empty if the zone is not UTC and has no name that we can find."""
    variable = os.environ.get("TZ", "").strip().removeprefix(":")
    if "/" in variable and not variable.startswith("/") and "," not in variable:
        return variable
    moments = [time.time() + month * 30 * 86400 for month in range(12)]
    offsets = [time.localtime(moment).tm_gmtoff for moment in moments]
    for name in _candidates(variable, etc):
        # A name can lie: containers mount the host's zone file over that of UTC, and /etc/timezone goes stale.
        with suppress(InputError):
            zone = load_zone(name)
            if offsets == [int(_offset(datetime.fromtimestamp(moment, zone))) for moment in moments]:
                return str(zone)
    return "" if any(offsets) else "UTC"


def _offset(moment: datetime) -> float:
    return offset.total_seconds() if (offset := moment.utcoffset()) else 0


def _candidates(variable: str, etc: str) -> Iterator[str]:
    if variable and not variable.startswith("/"):
        yield variable
    path = variable if variable.startswith("/") else f"{etc}/localtime"
    with suppress(OSError):
        # OpenWrt goes through a second link. Resolving them all would end at an alias such as PRC.
        for _ in range(4):
            if "zoneinfo/" in path:
                yield path.rpartition("zoneinfo/")[2].removeprefix("posix/")
                break
            path = os.path.join(os.path.dirname(path), os.readlink(path))
    with suppress(OSError, ValueError), open(f"{etc}/timezone", encoding="utf-8") as file:
        yield file.readline(256)
