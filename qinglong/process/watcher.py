"""Call a function when its descriptor has something to read."""

import os
import select
from collections.abc import Callable
from time import monotonic


class Watcher:
    def __init__(self) -> None:
        self._poll = select.epoll()
        self._handlers: dict[int, Callable[[], None]] = {}
        #: When the piece of work in hand began. None while waiting.
        self.busy_since: float | None = None

    def watch(self, descriptor: int, handler: Callable[[], None]) -> None:
        """Replaces any handler that the descriptor has."""
        if descriptor not in self._handlers:
            os.set_blocking(descriptor, False)
            self._poll.register(descriptor, select.EPOLLIN)
        self._handlers[descriptor] = handler

    def close(self, descriptor: int) -> None:
        del self._handlers[descriptor]
        self._poll.unregister(descriptor)
        os.close(descriptor)

    def wait(self, seconds: float | None) -> None:
        self.busy_since = None
        ready = self._poll.poll(seconds)
        self.busy_since = monotonic()
        for descriptor, _ in ready:
            # An earlier handler may have closed it.
            if handler := self._handlers.get(descriptor):
                handler()
