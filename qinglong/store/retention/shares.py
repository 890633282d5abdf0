"""The one rule of sharing room: whoever uses the most gives way first."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Protocol, TypeVar

from qinglong.store.base import Store, Transaction
from qinglong.store.writes import tasks
from qinglong.store.writes.queue import TaskKey

#: Once over a share, go this far below it, so that the work comes in bouts and not with every run.
LOW_WATER = 0.95


def fair_level(sizes: Iterable[int], room: int) -> int:
    """The most that each user may keep if all are to fit. What the light ones leave goes to the heavy ones."""
    ascending = sorted(sizes)
    for position, size in enumerate(ascending):
        equal_part = max(room, 0) // (len(ascending) - position)
        if size > equal_part:
            return equal_part
        room -= size
    return max(ascending, default=0)


class Shortage:
    """How much must be freed, and which tasks must free it: those above the fair level."""

    def __init__(self, sizes: dict[TaskKey, int], excess: int) -> None:
        self._sizes, self.excess = sizes, excess
        self._level = fair_level(sizes.values(), sum(sizes.values()) - excess)

    def must_give(self, task: TaskKey, floor: int = 0) -> bool:
        """With a `floor`, only a task that also holds more than that."""
        return self.excess > 0 and self._sizes.get(task, 0) > max(self._level, floor)

    def debtors(self, floor: int = 0) -> set[TaskKey]:
        return {task for task in self._sizes if self.must_give(task, floor)}

    def note_freed(self, task: TaskKey, size: int) -> None:
        self._sizes[task] -= size
        self.excess -= size


def give_way(
    measure_tasks: Callable[[], dict[TaskKey, int]],
    measure_excess: Callable[[], int],
    sweep: Callable[[Shortage], Iterator[None]],
) -> Iterator[None]:
    """`sweep` takes what it may from the tasks that must give. What they cannot give falls on the next heaviest."""
    exhausted: set[TaskKey] = set()
    while (excess := measure_excess()) > 0:
        sizes = {task: size for task, size in measure_tasks().items() if task not in exhausted}
        if not sizes:
            return
        shortage = Shortage(sizes, excess)
        for _ in sweep(shortage):
            yield
            # Other nodes may be at the same work.
            shortage.excess = min(shortage.excess, measure_excess())
            if shortage.excess <= 0:
                return
        exhausted |= shortage.debtors()


class _OfTask(Protocol):
    @property
    def task(self) -> TaskKey: ...


_Item = TypeVar("_Item", bound=_OfTask)


def change_by_task(
    store: Store, items: Sequence[_Item], change: Callable[[Transaction, TaskKey, list[_Item]], None]
) -> None:
    """Under each task's lock. On Local all share a commit; in a Cluster no transaction may hold two tasks' locks."""
    by_task = groupby(sorted(items, key=lambda item: item.task), lambda item: item.task)
    groups = [(task, list(group)) for task, group in by_task]
    transactions = [[group] for group in groups] if store.clustered else [groups]
    for together in filter(None, transactions):
        with store.transaction() as tx:
            for task, group in together:
                tasks.lock(tx, *task)
                change(tx, task, group)
