"""Retire the oldest logs of the tasks whose logs take the most room."""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import partial

from qinglong.model.limits import KIB
from qinglong.model.states import attempt_id
from qinglong.store.base import Store, Transaction
from qinglong.store.folder import LOG_FLOOR
from qinglong.store.retention.shares import LOW_WATER, Shortage, change_by_task, give_way
from qinglong.store.writes import retention, tasks
from qinglong.store.writes.queue import TaskKey
from qinglong.store.writes.retention import StoredLog

_READ_AT_ONCE, _LOGS_AT_ONCE = 256, 32
_LARGE_LOG, _SHORTENED_END = 64 * KIB, 16 * KIB
# This much of the logs of a task's latest results outlasts the old logs of every task.
_PROTECTED = 128 * KIB


class _Stage(Enum):
    """The order in which a task gives up its logs. All but the first are those of runs that are kept."""

    OLD = auto()
    MIDDLE_OF_LARGE = auto()
    OF_SUCCESS = auto()
    OF_FAILURE = auto()


def trim_logs(store: Store, share: int, running_bytes: int) -> Iterator[None]:
    # The logs of running jobs cannot give way, and must not push out all others.
    room = share - min(running_bytes, share * 3 // 4)
    if retention.usage(store).logs > room:
        yield from _free(store, lambda: retention.usage(store).logs - int(room * LOW_WATER), _PROTECTED)
        yield from _free(store, lambda: retention.usage(store).logs - share, protected=0)


def free_disk(store: Store) -> Iterator[None]:
    """Something else may be filling it. The small logs of the latest results would free little, and tell why."""
    free = store.free_bytes()
    if free is not None and free < LOG_FLOOR:
        yield from _free(store, lambda: LOG_FLOOR * 3 // 2 - (store.free_bytes() or 0), _PROTECTED)


def _free(store: Store, measure_excess: Callable[[], int], protected: int) -> Iterator[None]:
    def sweep(shortage: Shortage) -> Iterator[None]:
        for stage in _Stage:
            floor = protected if stage in (_Stage.OF_SUCCESS, _Stage.OF_FAILURE) else 0
            if shortage.debtors(floor):
                yield from _sweep(store, shortage, stage, floor)

    yield from give_way(partial(retention.log_bytes_by_task, store), measure_excess, sweep)


def _sweep(store: Store, shortage: Shortage, stage: _Stage, floor: int) -> Iterator[None]:
    after = (0, 0)
    while oldest := retention.oldest_logs(store, after, _READ_AT_ONCE):
        new_sizes: dict[StoredLog, int] = {}
        for log in oldest:
            after = log.run_seq, log.number
            if _stage_of(log) is stage and shortage.must_give(log.task, floor):
                # The files before the rows: on a full disk, that is what makes room to record it.
                shortens = stage is _Stage.MIDDLE_OF_LARGE
                new_sizes[log] = store.logs.shorten(_attempt_id(log), _SHORTENED_END) if shortens else 0
                shortage.note_freed(log.task, log.bytes - new_sizes[log])
            if len(new_sizes) >= _LOGS_AT_ONCE:
                break
        store.logs.retire([_attempt_id(log) for log, size in new_sizes.items() if not size])
        change_by_task(store, list(new_sizes), partial(_record, new_sizes))
        yield


def _stage_of(log: StoredLog) -> _Stage:
    if not log.is_kept:
        return _Stage.OLD
    if log.bytes > _LARGE_LOG:
        return _Stage.MIDDLE_OF_LARGE
    return _Stage.OF_SUCCESS if log.succeeded else _Stage.OF_FAILURE


def _attempt_id(log: StoredLog) -> str:
    return attempt_id(log.run_id, log.number)


def _record(new_sizes: dict[StoredLog, int], tx: Transaction, task: TaskKey, logs: list[StoredLog]) -> None:
    freed = 0
    for log in logs:
        if retention.shrink_log(tx, log, new_sizes[log]):
            freed += log.bytes - new_sizes[log]
    tasks.update(tx, *task, {"log_bytes": -freed})
