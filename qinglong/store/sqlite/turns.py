"""Taking turns at SQLite's write lock.

SQLite keeps no queue: a process that finds the lock taken just tries again later. A server that commits without a pause
leaves gaps too short to hit, above all on a slow disk. So a process that waits says so, with a shared lock on a folder,
and a writer that sees this lets it go first. It is only a courtesy: correctness rests on SQLite's own lock.
"""

import fcntl
import os
from contextlib import suppress
from time import monotonic, sleep

PATIENCE_SECONDS = 10
#: How long SQLite itself waits in one try. Our other threads can read between two tries.
TRY_SECONDS = 0.01
PAUSE_SECONDS = 0.002
# A writer looks for waiters this often, and gives way this long at most: a waiter may have been stopped with Ctrl-Z.
_TURN_SECONDS = 0.05
# With no try for this long, we no longer know whether the lock is still held.
_FORGET_SECONDS = 2.0


class WriteTurns:
    """For one thread at a time, apart from `blocked_seconds`."""

    def __init__(self, folder: str) -> None:
        self._descriptor: int | None = None
        # Without the folder, this process takes its chances like any other program.
        with suppress(OSError):
            self._descriptor = os.open(folder, os.O_RDONLY)
        self._gave_way_at = 0.0
        self._is_waiting = False
        #: When the first and the last of the tries failed since our last write.
        self._failed: tuple[float, float] | None = None

    def give_way(self) -> None:
        """Before a write: pause until those who are waiting have taken the lock."""
        began = monotonic()
        if began - self._gave_way_at < _TURN_SECONDS:
            return
        while self._others_are_waiting() and monotonic() - began < _TURN_SECONDS:
            sleep(PAUSE_SECONDS)
        self._gave_way_at = monotonic()

    def wait(self) -> bool:
        """After a failed try: ask for a turn, and pause. False if it is time to give up.

        All writes share one deadline. Otherwise each would hold its thread for the whole time, and leave the HTTP
        server none to say what is wrong.
        """
        self._failed = (monotonic() - self.blocked_seconds(), monotonic())
        self._is_waiting = True
        self._flock(fcntl.LOCK_SH)
        sleep(PAUSE_SECONDS)
        return self.blocked_seconds() < PATIENCE_SECONDS

    def note_success(self) -> None:
        self._failed = None
        self.stop_waiting()

    def stop_waiting(self) -> None:
        if self._is_waiting:
            self._is_waiting = False
            self._flock(fcntl.LOCK_UN)

    def blocked_seconds(self) -> float:
        """For how long every try has failed."""
        now = monotonic()
        first, last = self._failed or (now, now)
        return now - first if now - last < _FORGET_SECONDS else 0.0

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _others_are_waiting(self) -> bool:
        was_refused = not self._flock(fcntl.LOCK_EX)
        self._flock(fcntl.LOCK_UN)
        return was_refused

    def _flock(self, operation: int) -> bool:
        """False only if another process stands in the way. A file system that has no such locks is not a fault."""
        try:
            if self._descriptor is not None:
                fcntl.flock(self._descriptor, operation | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True
