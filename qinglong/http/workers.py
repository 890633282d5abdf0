"""The threads that answer requests. They start at boot, before jobs can use up the PIDs, and load nothing."""

from collections import deque
from threading import Lock, Thread
from time import monotonic
from typing import Protocol

from qinglong.http.replies import FaultLog
from qinglong.process.threads import StartThread


class Serviceable(Protocol):
    def service(self) -> None: ...


class Workers:
    def __init__(self, count: int, faults: FaultLog) -> None:
        self.count, self._faults = count, faults
        self._queue: deque[Serviceable] = deque()
        self._lock = Lock()
        # Each idle thread sleeps on a lock of its own. The last to finish is woken first, as its memory is still warm.
        self._sleepers: list[Lock] = []
        self._threads: list[Thread] = []
        self._is_stopping = False

    def start(self, start_thread: StartThread) -> None:
        self._threads = [start_thread(f"worker-{number}", self._serve) for number in range(self.count)]

    def add(self, work: Serviceable, goes_first: bool = False) -> None:
        with self._lock:
            self._queue.insert(0 if goes_first else len(self._queue), work)
            if self._sleepers:
                self._sleepers.pop().release()

    def withdraw(self, work: Serviceable) -> bool:
        """False if a thread has taken it."""
        with self._lock:
            if is_waiting := work in self._queue:
                self._queue.remove(work)
        return is_waiting

    def stop(self, seconds: float) -> bool:
        """Whether all have ended within that time."""
        with self._lock:
            self._is_stopping = True
            while self._sleepers:
                self._sleepers.pop().release()
        deadline = monotonic() + seconds
        for thread in self._threads:
            thread.join(deadline - monotonic())
        return not any(thread.is_alive() for thread in self._threads)

    def _serve(self) -> None:
        asleep = Lock()
        asleep.acquire()
        while work := self._next(asleep):
            with self._faults.noting("request_failed"):
                work.service()

    def _next(self, asleep: Lock) -> Serviceable | None:
        while True:
            with self._lock:
                if self._is_stopping:
                    return None
                if self._queue:
                    return self._queue.popleft()
                self._sleepers.append(asleep)
            asleep.acquire()
