"""End every process of one child: SIGTERM, then SIGKILL."""

import os
import signal
from contextlib import suppress
from time import monotonic

from qinglong.process.table import Identity, Marker, ProcessTable

KILL_AFTER_SECONDS = 10
# A process in uninterruptible sleep, or of another user, outlasts SIGKILL. It must not hold its slot for ever.
_GIVE_UP_SECONDS = 30


class Ending:
    def __init__(self, marker: Marker | None, leader: Identity | None, is_our_child: bool, patience: float) -> None:
        self._marker, self._leader, self._is_our_child = marker, leader, is_our_child
        self.kill_at = monotonic() + patience
        self._seen: set[Identity] = set()
        self._was_empty = False

    def sweep(self, table: ProcessTable) -> bool:
        """True once none is left."""
        members = table.members(self._marker, self._leader, self._is_our_child, self._seen)
        if monotonic() >= self.kill_at:
            _signal(members, signal.SIGKILL)
        elif not self._seen:
            # Only once: what a script starts in order to clean up must be left to finish. A stopped one must wake.
            _signal(members, signal.SIGTERM)
            _signal(members, signal.SIGCONT)
        elif members and members.isdisjoint(self._seen):
            # The processes that we signalled are gone, and left these behind.
            _signal(members, signal.SIGTERM)
        self._seen |= members
        # One look can miss a process that is forked, and its parent gone, while we look. So it takes two.
        is_gone = self._was_empty and not members
        self._was_empty = not members
        return is_gone or monotonic() > self.kill_at + _GIVE_UP_SECONDS


def _signal(members: set[Identity], number: int) -> None:
    # Parents first, or a shell would see its child die and go on to its next command.
    for member in sorted(members, key=lambda each: (each.started, each.pid)):
        with suppress(OSError):
            os.kill(member.pid, number)
