"""Between the store and the supervisor: claims go one way, results the other."""

import os
from collections import deque
from contextlib import suppress

from qinglong.control import attempts
from qinglong.control.attempts import Claim, Result
from qinglong.engine.batch import Batch
from qinglong.engine.executor import Executor
from qinglong.engine.membership import Membership
from qinglong.keys.ring import KeyRing
from qinglong.model.states import CANCELLED, attempt_id
from qinglong.store.base import Store, Transaction
from qinglong.store.writes import queue
from qinglong.store.writes.queue import Place, Scope

# Another node holds the task of a step that we could take.
_BUSY_MS = 10
# Expanding a fan-out makes more steps ready. A few rounds a commit keep results and firings from waiting on that.
_ROUNDS = 4


class Dispatcher:
    def __init__(self, store: Store, keys: KeyRing, executor: Executor, membership: Membership) -> None:
        self._store, self._keys, self._executor, self._membership = store, keys, executor, membership
        #: Results stay here until they are committed, however long the store refuses them.
        self.results: deque[Result] = deque()
        #: Our attempts, from claim to stored result, with how much of each one's log has been shipped.
        self.held: dict[str, int] = {}
        self.scope: Scope | None = None
        #: When to look at the queue again without being woken, on the store's clock.
        self.look_at_ms: int | None = None
        #: Roughly how much history has grown since retention last looked.
        self.grown_bytes = 0

    def gather(self) -> list[tuple[Result, int]]:
        """The results at hand, each with the size of its log, which is now as safe as the result will be."""
        gathered = []
        for result in list(self.results):
            size = 0
            if result.may_have_log:
                self._ship(result.id, ended=True)
                size = self._store.logs.size(result.id)
            if size and result.outcome.status != "succeeded" and not self._store.logs.ships:
                self._sync_log(result.id)
            gathered.append((result, size))
        return gathered

    def _ship(self, attempt: str, ended: bool) -> None:
        # After an outage, every job may have its whole cap to copy.
        self._membership.renew_if_due()
        self._store.logs.ship(self._executor.files, attempt, ended)

    def _sync_log(self, attempt: str) -> None:
        """The log of a failure is the evidence, and the cause may be about to take the power too."""
        for path in (self._executor.files.head_path(attempt), self._executor.files.tail_path(attempt)):
            with suppress(OSError), open(path, "rb", buffering=0) as file:
                os.fsync(file.fileno())

    def finish(self, batch: Batch, gathered: list[tuple[Result, int]]) -> int:
        """Returns the number of slots that are free once these are stored."""
        free = self._membership.owner.slots - len(self.held)
        for result, log_bytes in gathered:
            # Each may wait for its task's lock, which a large `apply` holds for long.
            self._membership.renew_if_due()
            is_ours = result.id in self.held
            if batch.do(self._finish, result, log_bytes, "executor" if is_ours else "recovery") and is_ours:
                free += 1
        return free

    def _finish(self, tx: Transaction, result: Result, log_bytes: int, actor: str) -> bool:
        attempts.finish(tx, self._keys, result, log_bytes, actor)

        def forget() -> None:
            self.results.remove(result)
            self.held.pop(result.id, None)
            self._membership.recovering.discard(result.id)
            self.grown_bytes += log_bytes + (2048 + sum(map(len, (result.outputs or {}).values()))) * self._store.bulk

        tx.after_commit.append(forget)
        return True

    def claim(self, batch: Batch, free: int) -> None:
        now, self.look_at_ms = self._store.now(), None
        for _ in range(_ROUNDS):
            if free <= 0:
                return
            # On Cluster look further than we can take: others are at the head of the queue too.
            places = queue.claimable(
                batch.reader, self._membership.owner, self.scope, now, free + 16 * self._store.clustered
            )
            expanded = False
            busy: set[tuple[str, str]] = set()
            for place in places:
                if free and place[:2] not in busy:
                    taken = batch.do(self._claim, place)
                    free -= isinstance(taken, Claim)
                    expanded |= taken is True
                    busy.update([] if taken else [place[:2]])
            if not expanded:
                self.look_at_ms = now + _BUSY_MS if busy else queue.next_due(batch.reader, now) if free else None
                return
        self.look_at_ms = now

    def _claim(self, tx: Transaction, place: Place) -> Claim | bool:
        taken = attempts.claim(tx, self._keys, self._membership.owner, place)
        if isinstance(taken, Claim):
            tx.after_commit.append(lambda: self._launch(taken))
        return taken

    def _launch(self, claim: Claim) -> None:
        self.held[claim.id] = 0
        self._executor.launch(claim)

    def reconcile(self) -> None:
        """Pass on cancellations, and start any attempt that became ours by a commit whose answer never came."""
        for held in queue.held_attempts(self._store, self._membership.owner.id):
            attempt = attempt_id(held.place.run_id, held.number)
            if attempt not in self.held and attempt not in self._membership.recovering:
                with self._store.transaction() as tx:
                    claim = attempts.reclaim(tx, self._keys, held.place, held.number)
                if claim:
                    self._launch(claim._replace(fault=CANCELLED) if held.cancel_requested else claim)
            elif held.cancel_requested:
                self._executor.end(attempt, CANCELLED)

    def ship_logs(self) -> None:
        for attempt, job in list(self._executor.jobs.items()):
            if attempt in self.held and (total := job.log.saved_total) != self.held[attempt]:
                self._ship(attempt, ended=False)
                self.held[attempt] = total
