"""Old names, until their callers have moved."""

from typing import NamedTuple

from qinglong.process.table import boot_mark, identify

__all__ = ["Marker", "boot_mark", "identify"]


class Marker(NamedTuple):
    run_id: str
    step_key: str
    attempt: int
