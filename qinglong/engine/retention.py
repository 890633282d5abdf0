"""Keep runs, logs and audit within --max-storage, and logs off a disk that is filling.

Each has its own share, so reads cannot evict runs. The oldest inserted go first, a small batch at a time.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby

from qinglong.engine.batch import Batch
from qinglong.model.limits import KIB
from qinglong.model.states import attempt_id
from qinglong.store.base import Store, Transaction
from qinglong.store.folder import LOG_FLOOR
from qinglong.store.writes import retention, tasks
from qinglong.store.writes.retention import Old

RUN_SHARE, LOG_SHARE, AUDIT_SHARE = 0.35, 0.45, 0.10
# Once over a share, go this far below it, so that the work comes in bouts and not with every run.
_LOW_WATER = 0.9
# Measured room in SQLite, less the text that varies.
_AUDIT_RECORD_BYTES = 90
_RUNS_AT_ONCE, _RUN_BYTES_AT_ONCE, _LOGS_AT_ONCE, _AUDIT_AT_ONCE = 64, 256 * KIB, 32, 1024
_SMALL_LOG, _SHORTENED_END = 64 * KIB, 16 * KIB


def tidy(store: Store, max_storage: int, running_log_bytes: int = 0) -> Iterator[None]:
    """One bout. It yields after each batch, so that jobs never wait long for the store."""
    room = max(max_storage - store.overhead, max_storage // 2)
    yield from _free_disk(store)
    yield from _trim_audit(store, int(room * AUDIT_SHARE))
    run_bytes, log_bytes = retention.usage(store)
    if run_bytes > room * RUN_SHARE:
        yield from _delete_runs(store, lambda: retention.usage(store)[0] - int(room * RUN_SHARE * _LOW_WATER))
        log_bytes = retention.usage(store)[1]
    if log_bytes + running_log_bytes > room * LOG_SHARE:
        low_water = int(room * LOG_SHARE * _LOW_WATER)
        yield from _retire_logs(store, lambda: retention.usage(store)[1] + running_log_bytes - low_water, (None,))
        # The logs of the latest results give way only to each other, and only if they must.
        yield from _retire_logs(store, lambda: retention.usage(store)[1] - int(room * LOG_SHARE), (_SMALL_LOG, 0))
    store.keep_reserve()


def _free_disk(store: Store) -> Iterator[None]:
    free = store.free_bytes()
    if free is not None and free < LOG_FLOOR:
        # Something else may be filling the disk. The small logs of the latest results would free little, and tell why.
        yield from _retire_logs(store, lambda: LOG_FLOOR * 3 // 2 - (store.free_bytes() or 0), (None, _SMALL_LOG))


def _trim_audit(store: Store, share: int) -> Iterator[None]:
    first, last = retention.audit_range(store)
    text = retention.audit_text_length(store, [first + (last - first) * part // 63 for part in range(64)])
    most = share // ((_AUDIT_RECORD_BYTES + text * 3 // 2) * store.bulk)
    if last - first >= most:
        keep_from = last - int(most * _LOW_WATER)
        while first < keep_from:
            first = min(first + _AUDIT_AT_ONCE, keep_from)
            with store.transaction() as tx:
                retention.delete_audit_before(tx, first)
            yield


def _delete_runs(store: Store, measure: Callable[[], int]) -> Iterator[None]:
    after, excess = 0, measure()
    while excess > 0 and (oldest := retention.oldest_runs(store, after, _RUNS_AT_ONCE)):
        doomed, size = [], 0
        for run in oldest:
            after = run.run_seq
            if not run.kept:
                doomed.append(run)
                size += run.bytes
            if size >= min(excess, _RUN_BYTES_AT_ONCE):
                break
        if doomed:
            run_ids = {run.run_seq: run.run_id for run in doomed}
            store.logs.retire([attempt_id(run_ids[row[0]], row[1]) for row in retention.logs_of(store, [*run_ids])])
            _by_task(store, _delete, doomed)
        yield
        # Other nodes may be at the same work.
        excess = min(excess - size, measure())


def _retire_logs(store: Store, measure: Callable[[], int], rounds: tuple[int | None, ...]) -> Iterator[None]:
    """A round with a size also takes the logs above that size of runs that are kept. It leaves a large one its ends."""
    for kept_above in rounds:
        after, excess = (0, 0), measure()
        while excess > 0 and (oldest := retention.oldest_logs(store, after, _LOGS_AT_ONCE)):
            doomed = []
            for log in oldest:
                after = log.run_seq, log.number
                if excess > 0 and (not log.kept or (kept_above is not None and log.bytes > kept_above)):
                    doomed.append(log)
                    excess -= log.bytes
            if doomed:
                # The files first: on a full disk, that is what makes room to record it.
                spared = {log for log in doomed if log.kept and log.bytes > _SMALL_LOG}
                store.logs.retire([attempt_id(log.run_id, log.number) for log in doomed if log not in spared])
                sizes = {log: store.logs.shorten(attempt_id(log.run_id, log.number), _SHORTENED_END) for log in spared}
                _by_task(store, partial(_note_shrunk, dict.fromkeys(doomed, 0) | sizes), doomed)
            yield
            excess = min(excess, measure())


def _by_task(store: Store, change: Callable[[Transaction, list[Old]], None], doomed: list[Old]) -> None:
    with Batch(store) as batch:
        for _, group in groupby(sorted(doomed), lambda old: old[:2]):
            batch.do(change, list(group))


def _delete(tx: Transaction, runs: list[Old]) -> None:
    project, task_id, seqs = runs[0].project_id, runs[0].task_id, [run.run_seq for run in runs]
    tasks.lock(tx, project, task_id)
    log_bytes = sum(row[2] for row in retention.logs_of(tx, seqs))
    tasks.update(tx, project, task_id, {"run_bytes": -retention.delete_runs(tx, seqs), "log_bytes": -log_bytes})


def _note_shrunk(sizes: dict[Old, int], tx: Transaction, logs: list[Old]) -> None:
    project, task_id = logs[0].project_id, logs[0].task_id
    tasks.lock(tx, project, task_id)
    freed = sum(log.bytes - sizes[log] for log in logs if retention.shrink_log(tx, log, sizes[log]))
    tasks.update(tx, project, task_id, {"log_bytes": -freed})
