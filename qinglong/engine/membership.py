"""This engine's place among the owners: its row and lease, and the recovery of those that died."""

import os
from time import monotonic

from qinglong.control.attempts import Result
from qinglong.engine.config import EngineConfig
from qinglong.engine.executor import AttemptKey, Executor
from qinglong.keys.ring import KeyRing
from qinglong.model.states import AttemptStatus, Outcome, attempt_id
from qinglong.model.text import counted
from qinglong.process.table import Identity, boot_mark
from qinglong.store.base import Store, Transaction
from qinglong.store.folder import DataFolder
from qinglong.store.reads import owners, run_attempts
from qinglong.store.reads.owners import Owner
from qinglong.store.wakeups import WORK
from qinglong.store.writes import queue

RENEWALS_A_LEASE = 6
STALLED_AFTER_SECONDS = 5.0


class Membership:
    def __init__(
        self,
        store: Store,
        keys: KeyRing,
        folder: DataFolder,
        executor: Executor,
        config: EngineConfig,
        owner_id: str,
    ) -> None:
        self._store, self._keys, self._folder, self._executor, self._config = store, keys, folder, executor, config
        self.owner = Owner(
            id=owner_id,
            name=config.name,
            serves=int(config.serves),
            slots=config.slots,
            labels=" ".join(config.labels),
            listen=config.listen,
            boot=boot_mark(),
            key_ids="",
            started_at_ms=store.now(),
            lease_until_ms=None,
        )
        self._lease = config.lease_ms / 1000
        self._renewed_at = self._in_contact_since = monotonic()
        #: Attempts of dead owners whose processes are being ended.
        self.recovering: set[str] = set()
        #: Owners that died on this machine, and still have a row.
        self._died_here: set[str] = set()
        #: Local: whether a foreground run or a server shares the store. Nothing would tell us if it died.
        self._shares_local_store = False
        #: Whether the executor has stopped making progress, so that jobs neither start nor time out.
        self.is_stalled = False

    @property
    def is_watchful(self) -> bool:
        """Whether it waits for something that no wake-up announces."""
        return self._shares_local_store or self.is_stalled or bool(self._died_here)

    def check_progress(self) -> None:
        was_stalled, self.is_stalled = self.is_stalled, self._executor.stalled_for() > STALLED_AFTER_SECONDS
        if self.is_stalled and not was_stalled:
            self._config.report(
                f"The executor has made no progress for {STALLED_AFTER_SECONDS:g} s; a disk or a mount may have hung. "
                "Until it does, this server fires nothing, takes no work and renews no lease."
            )
        elif was_stalled and not self.is_stalled:
            self._config.report("The executor makes progress again.")

    def keep_up(self) -> None:
        """For each round."""
        if self._store.clustered:
            self._renew()
        self._recover()

    def join(self, tx: Transaction) -> None:
        began = monotonic()
        queue.register(tx, self._refreshed())
        tx.after_commit.append(lambda: self._extend(began))

    def _renew(self) -> None:
        """A stalled node lets its lease run out, so that the others take over its runs."""
        if self.is_stalled:
            return
        began = monotonic()
        with self._store.transaction() as tx:
            if not queue.renew(tx, self._refreshed()):
                self._config.report("The other nodes took this one for dead. Ending its jobs and joining again.")
                self._executor.order(self._executor.fence)
                queue.register(tx, self.owner)
        self._extend(began)

    def renew_if_due(self) -> None:
        """For the middle of work that may outlast a lease."""
        if self._store.clustered and monotonic() - self._renewed_at > self._lease / RENEWALS_A_LEASE:
            self._renew()

    def hears_drain(self) -> bool:
        if owners.is_draining(self._store, self.owner.id):
            self.owner = self.owner._replace(draining=1, slots=0)
        return bool(self.owner.draining)

    def _refreshed(self) -> Owner:
        lease_until = self._store.now() + self._config.lease_ms if self._store.clustered else None
        self.owner = self.owner._replace(lease_until_ms=lease_until, key_ids=" ".join(self._keys.keys()))
        return self.owner

    def _extend(self, began: float) -> None:
        if monotonic() - self._renewed_at > self._lease / 2:
            self.lose_contact()
        self._renewed_at = began
        if self._store.clustered:
            self._executor.lease_ends_at = began + self._lease * (1 - 1 / RENEWALS_A_LEASE)

    def lose_contact(self) -> None:
        """After an outage every lease looks lapsed. Each node gets a whole lease to come back before we judge it."""
        self._in_contact_since = monotonic()

    def leave(self) -> None:
        self._remove(self.owner.id, by_lease=False)

    def _recover(self) -> None:
        abandoned = self._executor.abandoned()
        self._died_here.update(abandoned)
        self._remove_dead_owners()
        if abandoned and self._store.logs.ships:
            self._discard_unwanted_logs()
        self._end_orphans({key: leader for entries in abandoned.values() for key, leader in entries.items()})
        for owner_id in abandoned:
            self._executor.forget_owner(owner_id)

    def _remove_dead_owners(self) -> None:
        store = self._store
        others = [owner for owner in owners.registered(store) if owner.id != self.owner.id]
        self._shares_local_store = bool(others) and not store.clustered
        may_judge = not store.clustered or monotonic() - self._in_contact_since >= self._lease
        self._died_here.intersection_update(owner.id for owner in others)
        for owner in others:
            if owner.id in self._died_here:
                # Without the row, other nodes would pass on its locks and retry its steps while we still end its jobs.
                if not (store.clustered and queue.open_attempts(store, owner.id)):
                    self._remove(owner.id, by_lease=False)
                    self._died_here.remove(owner.id)
            elif may_judge and not store.is_alive(owner.id, owner.lease_until_ms):
                self._remove(owner.id, by_lease=store.clustered)

    def _remove(self, owner_id: str, by_lease: bool) -> None:
        with self._store.transaction() as tx:
            queue.remove_owner(tx, owner_id, tx.now() if by_lease else None)
            tx.wake(WORK)

    def _end_orphans(self, leaders: dict[AttemptKey, Identity]) -> None:
        """End what dead owners left running here. The executor then reports each of their attempts lost."""
        orphans = [
            attempt
            for owner_id in (None, *self._died_here)
            for attempt in queue.open_attempts(self._store, owner_id)
            if attempt_id(attempt.place.run_id, attempt.number) not in self.recovering
        ]
        for orphan in orphans:
            key = AttemptKey(orphan.place.run_id, orphan.place.step_key, orphan.attempt)
            if orphan.owner_id == owners.RESTORED and key not in leaders:
                # The store that was backed up may be running it on this machine still. No process is attempt 0.
                key = key._replace(attempt=0)
            outcome = Outcome(AttemptStatus.LOST, "lost", f"It was running on {orphan.node}.")
            result = Result(place=orphan.place, number=orphan.number, outcome=outcome)
            self.recovering.add(result.id)
            self._executor.end_stray(key, leaders.pop(key, None), result)
        for key, leader in leaders.items():
            self._executor.end_stray(key, leader, None)
        if orphans:
            count = counted(len(orphans), "attempt")
            self._config.report(f"Recovering {count} whose executor stopped without warning.")

    def _discard_unwanted_logs(self) -> None:
        """A node that died here left files for attempts that others have since declared lost."""
        # Beside a Local store, the files may be that store's.
        if not self._folder.has_database():
            found = {name.partition(".")[0] for name in os.listdir(self._folder.logs)}
            at_work = tuple(run_id for _, _, run_id, _ in run_attempts.running_attempts(self._store))
            self._executor.files.retire(attempt for attempt in found if not attempt.startswith(at_work))
