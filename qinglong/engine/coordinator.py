"""The thread that makes every store call of the engine. It sleeps until woken, or until a timer is due."""

import select
from _thread import allocate_lock
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from time import monotonic

from qinglong.engine.batch import is_outage
from qinglong.engine.executor import Executor
from qinglong.engine.membership import Membership
from qinglong.engine.timer import Timer
from qinglong.model.errors import QinglongError, describe_fault
from qinglong.process.doorbell import Doorbell
from qinglong.store.wakeups import ALERTS, TOPICS, Wakeups

_RETRY_SECONDS = 0.5
# At a stop, how long results may wait for a store that refuses them. After that, the next start finds them lost.
_LAST_TRIES_SECONDS = 5.0


class Coordinator:
    """Each pass advances the timers that are due, in order. A round is a pass that wakes them all first."""

    def __init__(
        self,
        timers: Sequence[Timer],
        round_seconds: Callable[[], float],
        bell: Doorbell,
        wakeups: Wakeups,
        membership: Membership,
        executor: Executor,
        report: Callable[[str], None],
        while_asleep: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._timers, self._round_seconds = timers, round_seconds
        self._bell, self._wakeups = bell, wakeups
        self._membership, self._executor, self._report = membership, executor, report
        self._while_asleep = while_asleep
        self._round_began: float | None = None
        self._is_asked_to_stop = False
        #: What went wrong in the last pass. Each fault is reported once for as long as it lasts.
        self._faults: list[str] = []
        #: Held during a pass. Whoever else holds it keeps the coordinator between two passes.
        self.busy = allocate_lock()

    def is_at_ease(self) -> bool:
        """Hold `busy`. Whether it is running, with no fault and no stop to see through."""
        return self._round_began is not None and not self._faults and not self._is_asked_to_stop

    def stop(self) -> None:
        """Any thread. `run` returns once no timer is busy."""
        self._is_asked_to_stop = True
        self._bell.ring()

    def run(self) -> None:
        topics: set[str] = set()
        while not self._is_asked_to_stop:
            with self.busy:
                self._pass(topics)
            topics = self._wait()
        self._finish(topics)
        with suppress(QinglongError):
            self._membership.leave()

    def _finish(self, topics: set[str]) -> None:
        for timer in self._timers:
            timer.stop()
        give_up_at = None
        while True:
            # What was done just before the stop, such as ending a foreground run, may have queued an alert.
            self._pass(topics | {ALERTS})
            if not any(timer.is_busy() for timer in self._timers):
                return
            if self._faults and not self._executor.jobs:
                give_up_at = give_up_at or monotonic() + _LAST_TRIES_SECONDS
                if monotonic() >= give_up_at:
                    return
            topics = self._wait(at_most=_RETRY_SECONDS)

    def _pass(self, topics: set[str]) -> None:
        """Nothing is lost when a timer fails: the next pass is a round, and does it all again."""
        self._membership.check_progress()
        is_round = bool(self._faults) or self._seconds_until_round() <= 0
        if is_round:
            self._round_began = monotonic()
        for timer in self._timers:
            if is_round or not topics.isdisjoint(timer.topics):
                timer.wake()
        faults = []
        for timer in self._timers:
            try:
                seconds = timer.seconds_until_due()
                if seconds is not None and seconds <= 0:
                    timer.advance()
            except Exception as error:
                # One run whose change always fails must not stop cancellations, alerts and retention.
                faults.append(_describe(error))
                if is_outage(error):
                    self._membership.lose_contact()
                    break
        self._note_faults(faults)

    def _note_faults(self, faults: list[str]) -> None:
        for fault in dict.fromkeys(faults):
            if fault not in self._faults:
                self._report(f"{fault} Jobs run on and their results are held; trying again.")
        if self._faults and not faults:
            self._report("The store works again.")
        self._faults = faults

    def _seconds_until_round(self) -> float:
        return 0 if self._round_began is None else self._round_began + self._round_seconds() - monotonic()

    def _seconds_to_sleep(self) -> float:
        if self._faults:
            return _RETRY_SECONDS
        soonest = self._seconds_until_round()
        for timer in self._timers:
            if (seconds := timer.seconds_until_due()) is not None:
                # Linux may sleep a thousandth too long, which would make a firing late. Wake early, and sleep the rest.
                soonest = min(soonest, seconds * 0.998 if seconds > 1 else seconds)
        return max(0.0, soonest)

    def _wait(self, at_most: float = float("inf")) -> set[str]:
        """Returns the topics that were heard."""
        seconds, listener = min(self._seconds_to_sleep(), at_most), self._wakeups.fileno()
        poll = select.poll()
        poll.register(self._bell.reader, select.POLLIN)
        if listener is None:
            seconds = min(seconds, _RETRY_SECONDS)
        else:
            poll.register(listener, select.POLLIN)
        with self._while_asleep():
            ready = dict(poll.poll(1000 * seconds))
        if self._bell.reader in ready:
            self._bell.clear()
        try:
            return self._wakeups.take() if listener is None or listener in ready else set()
        except QinglongError:
            return set(TOPICS)


def _describe(error: Exception) -> str:
    return error.message if isinstance(error, QinglongError) else f"Unexpected {describe_fault(error)}."
