"""The one interface of the coordinator's helpers: when are you next due, and advance."""

from collections.abc import Callable
from typing import Any

from qinglong.store.base import Store


class Timer:
    """Every method is called on the coordinator's thread.

    In each pass, the coordinator wakes the timers whose topics it has heard, and advances those that are due. It then
    sleeps until the next is due. Every timer is also woken at the start and in each round, at least every 30 s.
    """

    #: The wake-ups (store/wakeups.py) that may have changed what it has to do.
    topics: tuple[str, ...] = ()

    def wake(self) -> None:
        """What it last read from the store may be out of date. Must not call the store: that is for `advance`."""

    def seconds_until_due(self) -> float | None:
        """Zero or less: now. None: not until it is woken. It is asked in every pass, so it must not run a query."""
        raise NotImplementedError

    def advance(self) -> None:
        """Do a short piece of the work. If it raises, the fault is reported, and it is woken and tried again."""
        raise NotImplementedError

    def stop(self) -> None:
        """The engine is stopping. Passes go on, each with an ALERTS wake-up, until no timer is busy."""

    def is_busy(self) -> bool:
        """Whether a stop must wait for it."""
        return False

    def memory(self) -> object:
        """What it knows that the store does not, for a server that starts again in place."""
        return None

    def recall(self, memory: Any) -> None:
        """Before the first pass, with what `memory` gave."""


def seconds_until(store: Store, at_ms: int | None) -> float | None:
    """For a timer that is due at a moment on the store's clock."""
    return None if at_ms is None else (at_ms - store.now()) / 1000


class Chore(Timer):
    """Calls a function each time that it is woken."""

    def __init__(self, action: Callable[[], None], topics: tuple[str, ...] = ()) -> None:
        self._action, self.topics = action, topics
        self._is_due = False

    def wake(self) -> None:
        self._is_due = True

    def seconds_until_due(self) -> float | None:
        return 0 if self._is_due else None

    def advance(self) -> None:
        self._is_due = False
        self._action()
