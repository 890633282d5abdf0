"""The thread that makes every store call of the engine. It sleeps until woken, or until something is due."""

import select
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic

from qinglong.control.attempts import Result
from qinglong.engine import retention
from qinglong.engine.batch import Batch, is_outage
from qinglong.engine.config import EngineConfig
from qinglong.engine.deliveries import Deliveries
from qinglong.engine.dispatcher import Dispatcher
from qinglong.engine.executor import Executor
from qinglong.engine.membership import RENEWALS_A_LEASE, Membership
from qinglong.engine.scheduler import ClockWatch, Scheduler, alert_long_waits
from qinglong.keys.ring import KeyRing
from qinglong.model.errors import QinglongError
from qinglong.process.doorbell import Doorbell
from qinglong.store.base import Store
from qinglong.store.wakeups import ALERTS, CANCELS, GROWTH, SCHEDULES, TOPICS, WORK, Wakeups

# Sleeping is by the monotonic clock, so we wake this often to notice a step of the other.
_ROUND_SECONDS = 30.0
_WATCHFUL_SECONDS = 1.0
_SHIP_SECONDS = 0.25
_RETRY_SECONDS = 0.5
# At a stop, how long results may wait for a store that refuses them. After that, the next start finds them lost.
_LAST_TRIES_SECONDS = 5.0


class Coordinator:
    def __init__(
        self,
        store: Store,
        keys: KeyRing,
        executor: Executor,
        membership: Membership,
        wakeups: Wakeups,
        config: EngineConfig,
    ) -> None:
        self._store, self._executor, self._membership = store, executor, membership
        self._wakeups, self._config = wakeups, config
        self._bell = Doorbell()
        self.dispatcher = Dispatcher(store, keys, executor, membership)
        self._deliveries = Deliveries(store, keys, executor, config, membership.owner.id)
        self._scheduler = Scheduler(store)
        self._clock = ClockWatch(store)
        self._tidying: Iterator[None] | None = None
        self._round_at = self._ship_at = 0.0
        self._has_started = self._stopping = self._short_of_space = self._tidy_again = False
        self._trouble: str | None = None

    def receive(self, result: Result) -> None:
        """Any thread."""
        if result.place.run_id == self._deliveries.run_id:
            self._deliveries.result = result
        else:
            self.dispatcher.results.append(result)
        self._bell.ring()

    def stop(self) -> None:
        """Any thread. Take no more work, and end once what we hold is stored."""
        self._stopping = True
        self._bell.ring()

    def run(self) -> None:
        topics, give_up_at = set(TOPICS), None
        while True:
            # What was done just before the stop, such as ending a foreground run, may have queued an alert.
            stopping = self._stopping
            timeout = self._try_pass(topics | {ALERTS} if stopping else topics)
            if stopping and self._is_done():
                break
            if stopping and self._trouble and not self._executor.jobs:
                give_up_at = give_up_at or monotonic() + _LAST_TRIES_SECONDS
                if monotonic() >= give_up_at:
                    break
            topics = self._wait(timeout)
        with suppress(QinglongError):
            self._membership.leave()

    def _is_done(self) -> bool:
        deliveries = self._deliveries
        owes_alert = not self._config.serves and deliveries.due_at_ms == 0
        return not (self.dispatcher.held or self._membership.recovering or deliveries.under_way or owes_alert)

    def _try_pass(self, topics: set[str]) -> float:
        """Returns how long there is nothing to do. Nothing is lost when a pass fails: the next does it all again."""
        try:
            self._pass(topics)
            timeout = self._timeout()
        except Exception as error:
            message = error.message if isinstance(error, QinglongError) else f"Unexpected fault: {error!r}."
            if message != self._trouble:
                self._config.report(f"{message} Jobs run on and their results are held; trying again.")
            self._trouble, self._round_at = message, 0
            if is_outage(error):
                self._membership.lose_contact()
            return _RETRY_SECONDS
        if self._trouble:
            self._config.report("The store works again.")
        self._trouble = None
        return timeout

    def _pass(self, topics: set[str]) -> None:
        is_round = self._clock.stepped_back() or monotonic() >= self._round_at
        if is_round:
            topics = set(TOPICS)
            self._round()
        if SCHEDULES in topics:
            self._scheduler.next_at_ms = 0
        if ALERTS in topics:
            self._deliveries.due_at_ms = 0
        try:
            self._work(WORK in topics)
        except Exception as error:
            # One run whose change always fails must not stop cancellations, alerts and retention.
            if not is_outage(error):
                self._chores(topics, is_round)
            raise
        self._chores(topics, is_round)

    def _chores(self, topics: set[str], is_round: bool) -> None:
        if CANCELS in topics:
            self.dispatcher.reconcile()
        if self._store.logs.ships and monotonic() >= self._ship_at:
            self._ship_at = monotonic() + _SHIP_SECONDS
            self.dispatcher.ship_logs()
        self._deliveries.advance(self._stopping)
        if is_round and self._config.serves:
            alert_long_waits(self._store, self._config.wait_alert_ms)
        self._tidy(GROWTH in topics)

    def _round(self) -> None:
        """What no wake-up announces."""
        began, seconds = monotonic(), min(_ROUND_SECONDS, max(0.1, self._config.wait_alert_ms / 2000))
        if self._store.clustered:
            seconds = min(seconds, self._config.lease_ms / 1000 / RENEWALS_A_LEASE)
            self._membership.renew()
        if self._store.short_of_space():
            # Logs must give way first, or the writes below may find no room.
            self._tidy(True)
        self._membership.recover()
        if self._config.serves and not self._has_started:
            self._scheduler.start(self._membership.owner.boot)
            self._has_started = True
        watchful = self._membership.has_company or self._short_of_space
        self._round_at = began + (min(seconds, _WATCHFUL_SECONDS) if watchful else seconds)

    def _work(self, was_woken: bool) -> None:
        """Results, firings and claims: on Local, one commit for all that are due."""
        dispatcher, now = self.dispatcher, self._store.now()
        fires = self._config.serves and not self._stopping and self._scheduler.is_due(now)
        has_slot = len(dispatcher.held) < self._config.slots
        looks = has_slot and (was_woken or (dispatcher.look_at_ms is not None and dispatcher.look_at_ms <= now))
        if not (dispatcher.results or fires or looks):
            return
        gathered, dispatcher.look_at_ms = dispatcher.gather(), None
        self._note_space()
        with Batch(self._store, apart=bool(self._trouble) or self._short_of_space) as batch:
            free = dispatcher.finish(batch, gathered)
            if fires:
                self._scheduler.fire(batch)
            if not self._stopping and not self._short_of_space:
                dispatcher.claim(batch, free)

    def _note_space(self) -> None:
        if self._store.short_of_space() != self._short_of_space:
            self._short_of_space = not self._short_of_space
            self._round_at = 0
            where = f"The disk that holds {self._store.location}"
            full = "is full. Nothing new starts until you free some space; waiting runs are kept."
            self._config.report(f"{where} {full if self._short_of_space else 'has room again.'}")

    def _tidy(self, is_due: bool) -> None:
        self._tidy_again |= is_due or self.dispatcher.grown_bytes > self._config.max_storage // 32
        if self._tidying is None and self._tidy_again:
            self.dispatcher.grown_bytes, self._tidy_again = 0, False
            running = sum(min(job.log.total, self._config.log_cap) for job in list(self._executor.jobs.values()))
            self._tidying = retention.tidy(self._store, self._config.max_storage, running)
        if self._tidying and next(self._tidying, True):
            self._tidying = None

    def _timeout(self) -> float:
        if self._tidying or self._tidy_again:
            return 0
        moments = [None if self._deliveries.under_way or self._stopping else self._deliveries.due_at_ms]
        if not self._stopping:
            moments += [self._scheduler.next_at_ms if self._config.serves else None]
            moments += [self.dispatcher.look_at_ms if len(self.dispatcher.held) < self._config.slots else None]
        now = self._store.now()
        waits = [self._round_at - monotonic(), *((moment - now) / 1000 for moment in moments if moment is not None)]
        if self._store.logs.ships and self.dispatcher.held:
            waits.append(self._ship_at - monotonic())
        if self._stopping and not self._config.serves and not self._deliveries.under_way:
            waits.append(_RETRY_SECONDS)
        # Linux may sleep a thousandth too long, which would make a firing late. Wake early, and sleep the rest.
        soonest = max(0.0, min(waits))
        return soonest * 0.998 if soonest > 1 and soonest != waits[0] else soonest

    def _wait(self, timeout: float) -> set[str]:
        listener = self._wakeups.fileno()
        poll = select.poll()
        for descriptor in (self._bell.reader, *([] if listener is None else [listener])):
            poll.register(descriptor, select.POLLIN)
        ready = dict(poll.poll(1000 * (min(timeout, _RETRY_SECONDS) if listener is None else timeout)))
        if self._bell.reader in ready:
            self._bell.clear()
        try:
            return self._wakeups.take() if listener is None or listener in ready else set()
        except QinglongError:
            return set(TOPICS)
