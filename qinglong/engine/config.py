"""What an engine is told at its start."""

from collections.abc import Callable
from typing import NamedTuple

from qinglong.process.location import StoreLocation


class EngineConfig(NamedTuple):
    name: str
    #: False for a foreground `run`, which schedules nothing.
    serves: bool
    slots: int
    #: Whether the user chose the number of slots, which makes it a hard limit.
    slots_are_fixed: bool
    labels: list[str]
    listen: str | None
    log_cap: int
    max_storage: int
    grace_ms: int
    lease_ms: int
    wait_alert_ms: int
    #: The TZ of jobs whose task names no zone.
    timezone: str | None
    #: Names of the service's variables that jobs with no sandbox get.
    pass_env: list[str]
    #: Writes a line to the service's own log.
    report: Callable[[str], None]
    #: For jobs that call qinglong themselves.
    store_location: StoreLocation | None = None
    #: The database's URL with its password, for children that are our own program.
    database: str | None = None
    #: Called when a project may have changed, in this process or another. It must return at once.
    on_change: Callable[[], None] = lambda: None
    #: Called once, when a drain begins. It must return at once.
    on_drain: Callable[[], None] = lambda: None
