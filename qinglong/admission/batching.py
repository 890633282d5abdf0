"""Work that costs the same for many as for one, done once for all who are waiting."""

from _thread import allocate_lock
from collections.abc import Callable
from typing import Generic, TypeVar

_Item = TypeVar("_Item")


class Batcher(Generic[_Item]):
    """No thread of its own and no delay: a caller does the work for itself and for those who came during the last."""

    def __init__(self, work: Callable[[list[_Item]], None]) -> None:
        self._work = work
        self._lock = allocate_lock()
        self._waiting: list[_Waiter[_Item]] = []
        self._working = False

    def submit(self, *items: _Item) -> None:
        """Returns once `work` has ended for a batch that holds them. What it raises reaches only one caller."""
        mine = _Waiter(items)
        with self._lock:
            self._waiting.append(mine)
            must_wait, self._working = self._working, True
        if must_wait:
            mine.asleep.acquire()
        if not mine.done:
            self._lead()

    def _lead(self) -> None:
        with self._lock:
            batch, self._waiting = self._waiting, []
        try:
            self._work([item for waiter in batch for item in waiter.items])
        finally:
            for waiter in batch:
                waiter.done = True
                waiter.asleep.release()
            with self._lock:
                self._working = bool(self._waiting)
                if self._waiting:
                    self._waiting[0].asleep.release()


class _Waiter(Generic[_Item]):
    __slots__ = ("asleep", "done", "items")

    def __init__(self, items: tuple[_Item, ...]) -> None:
        self.items, self.done, self.asleep = items, False, allocate_lock()
        self.asleep.acquire()
