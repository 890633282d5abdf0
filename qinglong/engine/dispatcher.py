"""Between the store and the executor: claims go one way, results the other."""

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from qinglong.control import attempts
from qinglong.control.attempts import Claim, NoClaim, Result
from qinglong.engine.batch import Batch
from qinglong.engine.config import EngineConfig
from qinglong.engine.executor import Executor
from qinglong.engine.membership import Membership
from qinglong.engine.shipping import LogShipper
from qinglong.engine.slots import Occupant, Slots
from qinglong.engine.timer import seconds_until
from qinglong.engine.turns import Turns
from qinglong.keys.ring import KeyRing
from qinglong.model.states import CANCELLED, Actor, AttemptStatus, attempt_id
from qinglong.store.base import Store, Transaction
from qinglong.store.writes import queue
from qinglong.store.writes.queue import Place, RunRange, TaskKey

# Another node holds the task of a step that we could take.
_BUSY_MS = 10
_MOST_BUSY_TASKS = 16
# Expanding a fan-out is much work. A few of them in a commit keep results and firings from waiting on that.
_MOST_EXPANSIONS = 8
# We read more steps than we can take, to compare tasks. On Cluster, other nodes go for the same ones too.
_LOOK_AHEAD, _CLUSTER_LOOK_AHEAD = 3, 8
# Roughly what a run's rows take, less its log and outputs.
_RESULT_BYTES = 2048


class Dispatcher:
    def __init__(
        self,
        store: Store,
        keys: KeyRing,
        config: EngineConfig,
        executor: Executor,
        membership: Membership,
        shipper: LogShipper,
        on_growth: Callable[[int], None],
    ) -> None:
        """`on_growth` is told roughly how many bytes each stored result adds to the history."""
        self._store, self._keys, self._executor, self._membership = store, keys, executor, membership
        self._shipper, self._on_growth = shipper, on_growth
        self._slots = Slots(config.slots, config.slots_are_fixed, self._has_room)
        self._turns = Turns()
        #: Any thread appends. Results stay here until they are committed, however long the store refuses them.
        self.results: deque[Result] = deque()
        #: Our attempts by their ids, from the claim to the stored result. One that takes no slot has None.
        self.held: dict[str, Occupant | None] = {}
        self.only: RunRange | None = None
        #: When to look at the queue, if a slot is open, on the store's clock. Zero: now. None: when woken.
        self.look_at_ms: int | None = 0

    def _has_room(self, jobs: int) -> bool:
        return self._executor.has_room() and self._allow_files(jobs)

    def _allow_files(self, slots: int) -> bool:
        return self._executor.allow_slots(slots + sum(occupant is None for occupant in self.held.values()))

    def occupants(self) -> list[Occupant]:
        return [occupant for occupant in self.held.values() if occupant]

    def seconds_until_look(self) -> float | None:
        if (until_look := seconds_until(self._store, self.look_at_ms)) is None:
            return None
        until_slot = self._slots.seconds_until_one_is_open(self.occupants())
        return None if until_slot is None else max(until_look, until_slot)

    def gather(self) -> list[tuple[Result, int]]:
        """The results at hand, each with the size of its log, which is now as safe as the result will be."""
        gathered = []
        for result in list(self.results):
            size = 0
            if result.may_have_log:
                self._shipper.ship(result.id, ended=True)
                size = self._store.logs.size(result.id)
            if size and result.outcome.status != AttemptStatus.SUCCEEDED and not self._store.logs.ships:
                self._sync_log(result.id)
            gathered.append((result, size))
        return gathered

    def _sync_log(self, attempt: str) -> None:
        """The log of a failure is the evidence, and the cause may be about to take the power too."""
        for path in (self._executor.files.head_path(attempt), self._executor.files.tail_path(attempt)):
            with suppress(OSError), open(path, "rb", buffering=0) as file:
                os.fsync(file.fileno())

    def finish(self, batch: Batch, gathered: list[tuple[Result, int]]) -> list[Occupant]:
        """Returns who holds a slot once these are stored."""
        remaining = dict(self.held)
        for result, log_bytes in gathered:
            # Each may wait for its task's lock, which a large `apply` holds for long.
            self._membership.renew_if_due()
            if batch.do(self._finish, result, log_bytes) and (occupant := remaining.pop(result.id, None)):
                self._turns.ended(occupant.task)
        return [occupant for occupant in remaining.values() if occupant]

    def _finish(self, tx: Transaction, result: Result, log_bytes: int) -> bool:
        actor = Actor.EXECUTOR if result.id in self.held else Actor.RECOVERY
        attempts.finish(tx, self._keys, result, log_bytes, actor)

        def forget() -> None:
            self.results.remove(result)
            self.held.pop(result.id, None)
            self._shipper.forget(result.id)
            self._membership.recovering.discard(result.id)
            output_bytes = sum(len(value) for value in (result.outputs or {}).values())
            self._on_growth(log_bytes + (_RESULT_BYTES + output_bytes) * self._store.bulk)

        tx.after_commit.append(forget)
        return True

    def claim(self, batch: Batch, occupants: list[Occupant]) -> None:
        """Fill the open slots, adding to `occupants`, and set `look_at_ms`."""
        self.look_at_ms = 0
        for _ in range(_MOST_EXPANSIONS):
            if not self._slots.is_one_open(occupants) or not self._claim_until_expansion(batch, occupants):
                return

    def _claim_until_expansion(self, batch: Batch, occupants: list[Occupant]) -> bool:
        """True if a step needed no process. It may have made others ready, so the queue must be read again."""
        now, owner = self._store.now(), self._membership.owner

        def read_page(after: TaskKey, count: int) -> list[Place]:
            return queue.claimable(batch.reader, owner, self.only, now, count, after)

        look_ahead = _CLUSTER_LOOK_AHEAD if self._store.clustered else _LOOK_AHEAD
        page_size = max(1, self._slots.count - len(occupants)) + look_ahead
        busy: set[TaskKey] = set()
        for place in self._turns.in_order(read_page, page_size, [each.task for each in occupants]):
            if place.task not in busy and self._slots.admits(place.task, occupants):
                taken = batch.do(self._claim, place)
                if taken is NoClaim.HANDLED:
                    self._turns.started(place)
                    return True
                if isinstance(taken, Claim):
                    self._turns.started(place)
                    if taken.takes_slot:
                        occupants.append(Occupant(place.task, since=monotonic()))
                else:
                    busy.add(place.task)
            if not self._slots.is_one_open(occupants):
                return False
            if len(busy) >= _MOST_BUSY_TASKS:
                break
        self.look_at_ms = now + _BUSY_MS if busy else queue.next_due(batch.reader, now)
        return False

    def claim_without_slot(self, batch: Batch, runs: RunRange) -> bool:
        """For a task with keep_alive. False if another node was in the way."""
        places = queue.claimable(batch.reader, self._membership.owner, runs, self._store.now(), count=1)
        return not places or batch.do(self._claim, places[0]) is not NoClaim.CONTENDED

    def _claim(self, tx: Transaction, place: Place) -> Claim | NoClaim:
        taken = attempts.claim(tx, self._keys, self._membership.owner, place)
        if isinstance(taken, Claim):
            tx.after_commit.append(lambda: self._launch(taken))
        return taken

    def _launch(self, claim: Claim) -> None:
        self.held[claim.id] = Occupant(claim.place.task, since=monotonic()) if claim.takes_slot else None
        if not claim.takes_slot:
            # If the limit cannot be raised, a job that finds no descriptor waits for one.
            self._allow_files(self._slots.count)
        self._shipper.follow(claim.id)
        self._executor.launch(claim)

    def reconcile(self) -> None:
        """Pass on cancellations, and start any attempt that became ours by a commit whose answer never came."""
        for attempt in queue.open_attempts(self._store, self._membership.owner.id):
            its_id = attempt_id(attempt.place.run_id, attempt.number)
            if its_id not in self.held and its_id not in self._membership.recovering:
                with self._store.transaction() as tx:
                    claim = attempts.reclaim(tx, self._keys, attempt.place, attempt.number)
                if claim:
                    self._launch(claim._replace(fault=CANCELLED) if attempt.must_stop else claim)
            elif attempt.must_stop:
                self._executor.end(its_id, CANCELLED)
