"""The kernel's table of mounts. Reading it touches none of them."""

import os
import re
from typing import NamedTuple

MOUNT_TABLE = "/proc/self/mountinfo"


class Mount(NamedTuple):
    point: str
    #: As in `st_dev`.
    device: int
    #: Such as "ext4".
    kind: str


def read_mounts() -> list[Mount]:
    """A later mount on the same point covers the earlier one."""
    with open(MOUNT_TABLE, "rb") as table:
        return [_mount(line.split()) for line in table]


def _mount(fields: list[bytes]) -> Mount:
    # The kernel writes a space in a name as \040.
    point = re.sub(rb"\\([0-7]{3})", lambda escape: bytes([int(escape[1], 8)]), fields[4])
    major, minor = map(int, fields[2].split(b":"))
    kind = fields[fields.index(b"-", 6) + 1]
    return Mount(point=os.fsdecode(point), device=os.makedev(major, minor), kind=os.fsdecode(kind))
