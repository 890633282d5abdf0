"""The limit on failed authentications."""

from _thread import allocate_lock
from time import monotonic

FAILURES_A_WINDOW = 20
#: No sender that is merely set up wrongly fails this often.
FLOOD = 1000
WINDOW_SECONDS = 60


class FailureThrottle:
    """One count for the whole process: behind a proxy or on a unix socket, every caller has the same address."""

    def __init__(self) -> None:
        self._lock = allocate_lock()
        self.window_ends = 0.0
        self._failures = 0

    def count_failure(self) -> int:
        """How far this failure is past the limit; 0 while within it."""
        with self._lock:
            if (now := monotonic()) >= self.window_ends:
                self.window_ends, self._failures = now + WINDOW_SECONDS, 0
            self._failures += 1
            return max(0, self._failures - FAILURES_A_WINDOW)

    def is_flooded(self) -> bool:
        return self._failures >= FLOOD and monotonic() < self.window_ends
