"""Results, firings and claims. On Local, all that are due share one commit."""

from _thread import allocate_lock
from collections.abc import Iterator
from contextlib import contextmanager

from qinglong.engine.batch import Batch
from qinglong.engine.config import EngineConfig
from qinglong.engine.dispatcher import Dispatcher
from qinglong.engine.membership import Membership
from qinglong.engine.scheduler import Scheduler
from qinglong.engine.timer import Timer, seconds_until
from qinglong.store.base import Store, Transaction
from qinglong.store.wakeups import WORK
from qinglong.store.writes import queue


class Work(Timer):
    topics = (WORK,)

    def __init__(
        self, store: Store, config: EngineConfig, membership: Membership, scheduler: Scheduler, dispatcher: Dispatcher
    ) -> None:
        self._store, self._config, self._membership = store, config, membership
        self._scheduler, self._dispatcher = scheduler, dispatcher
        self.is_short_of_space = False
        self._is_stopping = self._has_failed = False
        # Whoever holds this may use the dispatcher. That is the coordinator, except while it sleeps.
        self._dispatching = allocate_lock()
        self._dispatching.acquire()
        if config.serves:
            store.offer_work = self._claim_in_passing

    def wake(self) -> None:
        self._dispatcher.look_at_ms = 0

    def stop(self) -> None:
        """Any thread."""
        self._is_stopping = True

    def is_busy(self) -> bool:
        return bool(self._dispatcher.held or self._membership.recovering)

    def _takes_work(self) -> bool:
        # A stalled node leaves firings due. Other nodes then take them, and health checks show that nobody has.
        return not self._is_stopping and not self._membership.is_stalled

    def starts_jobs(self) -> bool:
        return self._takes_work() and self._membership.owner.slots > 0 and not self.is_short_of_space

    def _fires(self) -> bool:
        # Also in a drain. The runs then wait in the store for the next server.
        return self._config.serves and self._takes_work()

    def seconds_until_due(self) -> float | None:
        if self._dispatcher.results:
            return 0
        waits = [
            seconds_until(self._store, self._scheduler.next_at_ms) if self._fires() else None,
            self._dispatcher.seconds_until_look() if self._takes_work() and self._membership.owner.slots else None,
        ]
        return min((seconds for seconds in waits if seconds is not None), default=None)

    def advance(self) -> None:
        dispatcher = self._dispatcher
        # After a failure each change gets its own commit, so that one that always fails does not undo the others.
        had_failed, self._has_failed = self._has_failed, True
        results = dispatcher.gather()
        self._check_space()
        with Batch(self._store, apart=had_failed or self.is_short_of_space) as batch:
            occupants = dispatcher.finish(batch, results)
            if self._fires() and self._scheduler.is_due(self._store.now()):
                self._scheduler.fire(batch)
            dispatcher.look_at_ms = None
            if self.starts_jobs():
                dispatcher.claim(batch, occupants)
        self._has_failed = False

    @contextmanager
    def lending(self) -> Iterator[None]:
        """For the coordinator's sleep."""
        self._dispatching.release()
        try:
            yield
        finally:
            self._dispatching.acquire()

    @contextmanager
    def _claim_in_passing(self, tx: Transaction) -> Iterator[None]:
        """On any thread. A start that finds the engine asleep and a slot open then needs no commit for its claim."""
        if not self._dispatching.acquire(blocking=False):
            yield
            return
        try:
            if self._awaits_only_new_work(tx):
                dispatcher, next_look_ms = self._dispatcher, self._dispatcher.look_at_ms
                try:
                    dispatcher.claim(Batch.within(tx), dispatcher.occupants())
                    if dispatcher.look_at_ms == next_look_ms:
                        tx.topics.remove(WORK)
                finally:
                    # It is what the coordinator sleeps by. If there is more to do, the wake-up tells it.
                    dispatcher.look_at_ms = next_look_ms
            yield
        finally:
            self._dispatching.release()

    def _awaits_only_new_work(self, tx: Transaction) -> bool:
        """Older steps, and any trouble with them, are not for the caller's transaction."""
        membership = self._membership
        if self._dispatcher.look_at_ms == 0 or self._has_failed or membership.is_watchful or not self.starts_jobs():
            return False
        # The store is asked, as a drain or a full disk may be newer than the coordinator's last pass.
        return queue.is_taking_work(tx, membership.owner.id) and not self._store.short_of_space()

    def _check_space(self) -> None:
        was_short, self.is_short_of_space = self.is_short_of_space, self._store.short_of_space()
        disk = f"The disk that holds {self._store.location}"
        if self.is_short_of_space and not was_short:
            self._config.report(f"{disk} is full. Nothing new starts until you free some space; waiting runs are kept.")
        elif was_short and not self.is_short_of_space:
            self._config.report(f"{disk} has room again.")
