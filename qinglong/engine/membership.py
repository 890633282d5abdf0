"""This engine's place among the owners: its row and lease, and the recovery of those that died."""

import os
from functools import partial
from time import monotonic

from qinglong.control.attempts import Result
from qinglong.engine.config import EngineConfig
from qinglong.engine.executor import Executor
from qinglong.keys.ring import KeyRing
from qinglong.model.states import Outcome, attempt_id
from qinglong.model.text import counted
from qinglong.process import ledger
from qinglong.process.processes import Marker, boot_mark
from qinglong.store.base import Store, Transaction
from qinglong.store.folder import DataFolder
from qinglong.store.reads import owners, runs
from qinglong.store.reads.owners import Owner
from qinglong.store.wakeups import WORK
from qinglong.store.writes import queue

RENEWALS_A_LEASE = 6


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
        labels = " ".join(config.labels)
        self.owner = Owner(
            owner_id,
            config.name,
            int(config.serves),
            config.slots,
            labels,
            config.listen,
            boot_mark(),
            "",
            store.now(),
            None,
        )
        self._lease = config.lease_ms / 1000
        self._renewed_at = self._in_contact_since = monotonic()
        #: Attempts of dead owners whose processes are being ended.
        self.recovering: set[str] = set()
        #: Local: whether a foreground run or a server shares the store, and so may die on us.
        self.has_company = False

    def join(self, tx: Transaction) -> None:
        began = monotonic()
        queue.register(tx, self._refreshed())
        tx.after_commit.append(lambda: self._extend(began))

    def renew(self) -> None:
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
            self.renew()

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
        with self._store.transaction() as tx:
            queue.remove_owner(tx, self.owner.id)
            tx.wake(WORK)

    def recover(self) -> None:
        """End what dead owners left running here; the supervisor then reports each of their attempts lost."""
        ledgers = ledger.abandoned(self._folder)
        others = [owner for owner in owners.registered(self._store) if owner.id != self.owner.id]
        may_judge = not self._store.clustered or monotonic() - self._in_contact_since >= self._lease
        self.has_company = bool(others) and not self._store.clustered
        for owner in others:
            if owner.id in ledgers or (may_judge and not self._store.is_alive(owner.id, owner.lease_until_ms)):
                with self._store.transaction() as tx:
                    by_lease = self._store.clustered and owner.id not in ledgers
                    queue.remove_owner(tx, owner.id, tx.now() if by_lease else None)
                    tx.wake(WORK)
        if ledgers and self._store.logs.ships:
            self._discard_unwanted_logs()
        leaders = {marker: leader for entries in ledgers.values() for marker, leader in entries.items()}
        orphans = [
            held
            for held in queue.held_attempts(self._store, None)
            if attempt_id(held.place.run_id, held.number) not in self.recovering
        ]
        for held in orphans:
            marker = Marker(held.place.run_id, held.place.step_key, held.attempt)
            if held.owner_id == owners.RESTORED and marker not in leaders:
                # The store that was backed up may be running it on this machine still. No process is attempt 0.
                marker = marker._replace(attempt=0)
            result = Result(held.place, held.number, Outcome("lost", "lost", f"It was running on {held.node}."))
            self.recovering.add(result.id)
            self._executor.end_stray(marker, leaders.pop(marker, None), result)
        for marker, leader in leaders.items():
            self._executor.end_stray(marker, leader, None)
        for owner_id in ledgers:
            self._executor.order(partial(ledger.discard, self._folder, owner_id))
        if orphans:
            self._config.report(
                f"Recovering {counted(len(orphans), 'attempt')} whose executor stopped without warning."
            )

    def _discard_unwanted_logs(self) -> None:
        """A node that died here left files for attempts that others have since declared lost."""
        # Beside a Local store, the files may be that store's.
        if not self._folder.has_database():
            found = {name.partition(".")[0] for name in os.listdir(self._folder.logs)}
            at_work = tuple(run_id for _, _, run_id, _ in runs.running_attempts(self._store))
            self._executor.files.retire(attempt for attempt in found if not attempt.startswith(at_work))
