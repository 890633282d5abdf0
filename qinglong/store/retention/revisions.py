"""Prune the revisions of tasks that no run refers to."""

import json
from collections import Counter
from collections.abc import Iterator

from qinglong.model.limits import KIB
from qinglong.model.units import MINUTE
from qinglong.store.base import Store, Transaction
from qinglong.store.retention.shares import change_by_task
from qinglong.store.sql import Row
from qinglong.store.writes import retention
from qinglong.store.writes.queue import TaskKey
from qinglong.store.writes.retention import StoredRevision, StoredRun

_READ_AT_ONCE, _DELETE_AT_ONCE = 128, 16
# Pruning reads every run, so it waits until there is this much to gain, or a hundredth of a small store.
_WORTH_PRUNING = 256 * KIB
# A node pins a called task's revision without that task's lock, so its run may not be committed yet.
_CLUSTER_GRACE_MS = MINUTE


class Revisions:
    def __init__(self, store: Store, room: int) -> None:
        self._store = store
        self._worth_pruning = min(_WORTH_PRUNING, room // 100)
        self.current_bytes = self.replaced_bytes = 0
        #: As of the last pruning: the bytes of the replaced revisions, by the last run that needs each, and its task.
        self._held_by_run: Counter[int] = Counter()
        self.held_by_task: Counter[TaskKey] = Counter()
        self._prunable: dict[tuple[TaskKey, int], StoredRevision] = {}
        self._edits_counted: Row | None = None

    def prune_if_grown(self) -> Iterator[None]:
        if retention.count_edits(self._store) != self._edits_counted:
            yield from self._count()
            prunable = sum(revision.bytes for revision in self._prunable.values()) * self._store.bulk
            if prunable - self.held_by_task.total() > self._worth_pruning:
                yield from self._prune_counted()
            self._prunable = {}

    def prune(self) -> Iterator[None]:
        yield from self._count()
        yield from self._prune_counted()
        self._prunable = {}

    def release(self, run: StoredRun) -> int:
        """The bytes that the next pruning will free because this run is being deleted."""
        size = self._held_by_run.pop(run.seq, 0)
        self.held_by_task[run.task] -= size
        self.replaced_bytes -= size
        return size

    def _count(self) -> Iterator[None]:
        store = self._store
        edits: Row | None = retention.count_edits(store)
        current = replaced = 0
        self._prunable, after = {}, ("", "", 0)
        while revisions := retention.revisions_after(store, after, _READ_AT_ONCE):
            for revision in revisions:
                if revision.replaced_at_ms is None:
                    current += revision.bytes
                    continue
                replaced += revision.bytes
                if store.clustered and abs(store.now() - revision.replaced_at_ms) < _CLUSTER_GRACE_MS:
                    # Count again next time, edit or no edit.
                    edits = None
                else:
                    self._prunable[revision.task, revision.number] = revision
            after = (*revisions[-1].task, revisions[-1].number)
            yield
        self._edits_counted = edits
        self.current_bytes, self.replaced_bytes = current * store.bulk, replaced * store.bulk

    def _prune_counted(self) -> Iterator[None]:
        """Only a retry can come to need a replaced revision, and the run that it repeats needs that one too."""
        store, after_seq = self._store, 0
        last_needed_by: dict[StoredRevision, tuple[int, TaskKey]] = {}
        while self._prunable and (needs := retention.revisions_needed(store, after_seq, _READ_AT_ONCE)):
            for after_seq, project, task_id, number, inputs in needs:
                for needed_id, needed_number in [(task_id, number), *_pins(inputs).items()]:
                    if revision := self._prunable.get(((project, needed_id), needed_number)):
                        last_needed_by[revision] = after_seq, (project, task_id)
            yield
        self._held_by_run, self.held_by_task = Counter(), Counter()
        for revision, (seq, task) in last_needed_by.items():
            self._held_by_run[seq] += revision.bytes * store.bulk
            self.held_by_task[task] += revision.bytes * store.bulk
        # The newest first, so that each hands its changed keys straight to a revision that stays.
        unneeded = [revision for revision in reversed(self._prunable.values()) if revision not in last_needed_by]
        for start in range(0, len(unneeded), _DELETE_AT_ONCE):
            doomed = unneeded[start : start + _DELETE_AT_ONCE]
            change_by_task(store, doomed, _delete)
            self.replaced_bytes -= sum(revision.bytes for revision in doomed) * store.bulk
            yield


def _pins(inputs: str | None) -> dict[str, int]:
    """The revisions of the tasks that a run calls. A damaged run can use none, and must not stop retention."""
    try:
        parsed = json.loads(inputs or "{}")
    except ValueError:
        return {}
    pins = parsed.get("pins") if isinstance(parsed, dict) else None
    return {name: number for name, number in pins.items() if isinstance(number, int)} if isinstance(pins, dict) else {}


def _delete(tx: Transaction, task: TaskKey, revisions: list[StoredRevision]) -> None:
    for revision in revisions:
        retention.delete_revision(tx, *task, revision.number)
