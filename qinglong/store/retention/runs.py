"""Delete the oldest runs of the tasks whose history takes the most room."""

from collections.abc import Iterator

from qinglong.model.limits import KIB
from qinglong.model.states import attempt_id
from qinglong.store.base import Store, Transaction
from qinglong.store.retention.revisions import Revisions
from qinglong.store.retention.shares import LOW_WATER, Shortage, change_by_task, give_way
from qinglong.store.writes import retention, tasks
from qinglong.store.writes.queue import TaskKey
from qinglong.store.writes.retention import StoredRun

_READ_AT_ONCE, _RUNS_AT_ONCE, _BYTES_AT_ONCE = 256, 64, 256 * KIB


def trim_runs(store: Store, revisions: Revisions, share: int) -> Iterator[None]:
    """The share is for runs and task definitions together. An old revision counts with the last run that needs it."""

    def used() -> int:
        # The current definitions cannot give way, and must not push out all history.
        return retention.usage(store).runs + revisions.replaced_bytes + min(revisions.current_bytes, share // 2)

    def measure_tasks() -> dict[TaskKey, int]:
        sizes = retention.run_bytes_by_task(store)
        return {task: size + revisions.held_by_task.get(task, 0) for task, size in sizes.items()}

    yield from revisions.prune_if_grown()
    if used() > share:
        yield from revisions.prune()
    if used() > share:
        before = revisions.replaced_bytes
        yield from give_way(
            measure_tasks, lambda: used() - int(share * LOW_WATER), lambda shortage: _sweep(store, revisions, shortage)
        )
        if revisions.replaced_bytes < before:
            yield from revisions.prune()


def _sweep(store: Store, revisions: Revisions, shortage: Shortage) -> Iterator[None]:
    after_seq = 0
    while oldest := retention.oldest_runs(store, after_seq, _READ_AT_ONCE):
        doomed, size = [], 0
        for run in oldest:
            after_seq = run.seq
            if not run.is_kept and shortage.must_give(run.task):
                doomed.append(run)
                size += run.bytes
                shortage.note_freed(run.task, run.bytes + revisions.release(run))
            if len(doomed) >= _RUNS_AT_ONCE or size >= _BYTES_AT_ONCE:
                break
        if doomed:
            run_ids = {run.seq: run.id for run in doomed}
            logs = retention.logs_of(store, list(run_ids))
            store.logs.retire([attempt_id(run_ids[seq], number) for seq, number, _ in logs])
            change_by_task(store, doomed, _delete)
        yield


def _delete(tx: Transaction, task: TaskKey, runs: list[StoredRun]) -> None:
    seqs = [run.seq for run in runs]
    log_bytes = sum(size for _, _, size in retention.logs_of(tx, seqs))
    tasks.update(tx, *task, {"run_bytes": -retention.delete_runs(tx, seqs), "log_bytes": -log_bytes})
