"""When one more job may start.

A number of slots that the user chose is a hard limit. With the default, neither jobs that never end nor one task's
backlog may keep the other tasks from running: a task that has no job here may start one beyond the limit, in an extra
slot, while the machine has memory and PIDs to spare.
"""

from collections.abc import Callable, Collection
from time import monotonic
from typing import NamedTuple

from qinglong.store.writes.queue import TaskKey

MOST_EXTRA_SLOTS = 64
# A job that has run for this long no longer keeps another task from starting.
LONG_JOB_SECONDS = 30.0
# The newest job gets this long to take its memory, before we judge what is left.
_SETTLE_SECONDS = 1.0
_NO_ROOM_SECONDS = 5.0


class Occupant(NamedTuple):
    """An attempt that holds a slot."""

    task: TaskKey
    #: On the monotonic clock.
    since: float


class Slots:
    def __init__(self, count: int, are_fixed: bool, has_room: Callable[[int], bool]) -> None:
        """`has_room` says whether the machine can take one more job, which would make that many."""
        self.count, self._are_fixed, self._has_room = count, are_fixed, has_room
        self._no_room_until = 0.0

    def seconds_until_one_is_open(self, occupants: Collection[Occupant]) -> float | None:
        """To some task, if the machine then has room. None: not until a job ends."""
        if len(occupants) < self.count:
            return 0
        if self._are_fixed or len(occupants) >= self.count + MOST_EXTRA_SLOTS:
            return None
        # Here a task counts once, however many jobs it has, and only until its newest job has become a long one.
        newest_by_task = {each.task: each.since for each in sorted(occupants, key=lambda each: each.since)}
        starts = sorted(newest_by_task.values(), reverse=True)
        opens_at = max(starts[0] + _SETTLE_SECONDS, self._no_room_until)
        if len(starts) >= self.count:
            opens_at = max(opens_at, starts[self.count - 1] + LONG_JOB_SECONDS)
        return max(0.0, opens_at - monotonic())

    def is_one_open(self, occupants: Collection[Occupant]) -> bool:
        return self.seconds_until_one_is_open(occupants) == 0

    def admits(self, task: TaskKey, occupants: Collection[Occupant]) -> bool:
        """Whether that task may have the slot that is open."""
        if len(occupants) < self.count:
            return True
        if any(each.task == task for each in occupants):
            return False
        if self._has_room(len(occupants) + 1):
            return True
        self._no_room_until = monotonic() + _NO_ROOM_SECONDS
        return False
