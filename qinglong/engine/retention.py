"""Keep runs, logs and audit within --max-storage, and logs off a disk that is filling.

Each has its own share, so that none can push out another. store/retention/ decides what goes.
"""

from collections.abc import Callable, Iterator

from qinglong.engine.timer import Timer
from qinglong.process.temporary import remove_tree_soon
from qinglong.store.base import Store
from qinglong.store.folder import DataFolder
from qinglong.store.retention.audit_records import AuditTrimmer
from qinglong.store.retention.leftovers import remove_leftovers
from qinglong.store.retention.logs import free_disk, trim_logs
from qinglong.store.retention.revisions import Revisions
from qinglong.store.retention.runs import trim_runs
from qinglong.store.wakeups import GROWTH, SCHEDULES

# The rest is for growth between two bouts.
RUN_SHARE, LOG_SHARE, AUDIT_SHARE = 0.35, 0.45, 0.10
_GROWTH_BETWEEN_BOUTS = 1 / 32


class Retention(Timer):
    # Whoever stores a definition announces it with SCHEDULES.
    topics = (GROWTH, SCHEDULES)

    def __init__(
        self, store: Store, folder: DataFolder, max_storage: int, running_log_bytes: Callable[[], int]
    ) -> None:
        self._store, self._folder, self._max_storage = store, folder, max_storage
        self._running_log_bytes = running_log_bytes
        self._room = max(max_storage - store.overhead, max_storage // 2)
        self._audit = AuditTrimmer(store, int(self._room * AUDIT_SHARE))
        self._revisions = Revisions(store, self._room)
        self._bout: Iterator[None] | None = None
        self._is_wanted = False
        self._grown_bytes = 0

    def grew(self, size: int) -> None:
        """A result of about this size was stored."""
        self._grown_bytes += size
        if self._grown_bytes > self._max_storage * _GROWTH_BETWEEN_BOUTS:
            self.wake()

    def wake(self) -> None:
        self._is_wanted = True

    def seconds_until_due(self) -> float | None:
        return 0 if self._bout or self._is_wanted else None

    def advance(self) -> None:
        if self._bout is None:
            self._is_wanted, self._grown_bytes = False, 0
            self._bout = self.bout()
        # Not kept if it fails: the next bout starts afresh.
        bout, self._bout = self._bout, None
        try:
            next(bout)
        except StopIteration:
            return
        self._bout = bout

    def bout(self) -> Iterator[None]:
        """Bring everything within its share. It yields after each batch."""
        store = self._store
        yield from free_disk(store)
        yield from trim_runs(store, self._revisions, int(self._room * RUN_SHARE))
        yield from trim_logs(store, int(self._room * LOG_SHARE), self._running_log_bytes())
        yield from self._audit.trim()
        remove_leftovers(store, self._folder, remove_tree_soon)
        store.keep_reserve()
