"""Which waiting step gets the next slot.

Tasks take turns. The one with the fewest jobs here goes first. Among equals the oldest run goes first, but a task that
has had a slot goes to the back of the line. We compare only a few tasks at a time, and pass over the rest of a task's
backlog, so the cost does not depend on the length of the queue.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from time import monotonic
from typing import NamedTuple

from qinglong.store.writes.queue import BEFORE_ALL_TASKS, Place, TaskKey

#: Gives up to that many waiting steps, of the tasks that come after that one.
ReadPage = Callable[[TaskKey, int], list[Place]]

_TASKS_COMPARED = 4
_TASKS_REMEMBERED = 1024
# A run keeps its turn for this long. Changing between large runs at every quick step would mean loading them each time.
_TURN_SECONDS = 0.25


class _Turn(NamedTuple):
    """A task's latest turn."""

    run_seq: int
    began: float
    #: It stands in line behind the runs up to this one.
    behind_seq: int


class Turns:
    def __init__(self) -> None:
        self._latest: dict[TaskKey, _Turn] = {}
        self._just_ended: set[TaskKey] = set()
        self._newest_seq = 0
        #: Where the next look at the queue begins.
        self._after = BEFORE_ALL_TASKS

    def started(self, place: Place) -> None:
        turn = self._latest.pop(place.task, None)
        began = turn.began if turn and _goes_on(turn, place) else monotonic()
        self._latest[place.task] = _Turn(run_seq=place.run_seq, began=began, behind_seq=self._newest_seq)
        if len(self._latest) > _TASKS_REMEMBERED:
            del self._latest[next(iter(self._latest))]

    def ended(self, task: TaskKey) -> None:
        """It is to stand behind the runs that arrived while its job ran, too."""
        self._just_ended.add(task)

    def in_order(self, read_page: ReadPage, page_size: int, running: Iterable[TaskKey]) -> Iterator[Place]:
        """Waiting steps, at most a page of each task's. `running` has a task once for each job that it has here."""
        jobs = Counter(running)
        compared: list[Place] = []
        for page in self._pages(read_page, page_size):
            compared += page
            if len({place.task for place in compared}) >= _TASKS_COMPARED:
                yield from self._sorted(compared, jobs)
                compared = []
        yield from self._sorted(compared, jobs)

    def _pages(self, read_page: ReadPage, size: int) -> Iterator[list[Place]]:
        """Once round the queue, from where the last look stopped."""
        start = self._after
        yield from self._pages_until(read_page, size, last=None)
        if start != BEFORE_ALL_TASKS:
            yield from self._pages_until(read_page, size, last=start)

    def _pages_until(self, read_page: ReadPage, size: int, last: TaskKey | None) -> Iterator[list[Place]]:
        is_full = True
        while is_full:
            page = [place for place in read_page(self._after, size) if last is None or place.task <= last]
            is_full = len(page) == size
            self._after = page[-1].task if is_full else BEFORE_ALL_TASKS
            yield page

    def _sorted(self, places: list[Place], jobs: Counter[TaskKey]) -> list[Place]:
        self._newest_seq = max([self._newest_seq, *(place.run_seq for place in places)])
        for task in self._just_ended & self._latest.keys():
            self._latest[task] = self._latest[task]._replace(behind_seq=self._newest_seq)
        self._just_ended.clear()
        if len({place.task for place in places}) == 1:
            return places
        ranked = []
        for place in places:
            jobs[place.task] += 1
            ranked.append(((jobs[place.task], *self._place_in_line(place)), place))
        return [place for _, place in sorted(ranked, key=lambda pair: pair[0])]

    def _place_in_line(self, place: Place) -> tuple[int, float]:
        turn = self._latest.get(place.task)
        if turn is None or place.run_seq > turn.behind_seq:
            return place.run_seq, 0
        return (0, 0) if _goes_on(turn, place) else (turn.behind_seq, turn.began)


def _goes_on(turn: _Turn, place: Place) -> bool:
    return turn.run_seq == place.run_seq and monotonic() - turn.began < _TURN_SECONDS
