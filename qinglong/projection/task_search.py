"""Find a project's tasks by words and by state, and count them.

Words are matched here and not in SQL, because SQLite knows the letter case of ASCII only.
"""

from collections.abc import Iterator
from typing import NamedTuple

from qinglong.projection.pages import untrusted
from qinglong.projection.tasks import TaskState
from qinglong.store.base import Reader
from qinglong.store.reads import alerts, runs, tasks, trends
from qinglong.store.sql import Row

# Enough to make the statements few, and still little memory.
_READ_AT_ONCE = 1024


class Found(NamedTuple):
    #: In order.
    task_ids: list[str]
    #: Of the tasks that have the words, by state.
    counts: dict[str, int]


def find_tasks(db: Reader, project: str, search: str, state: TaskState, after: str, count: int) -> Found:
    marked = _marked(db, project)
    words = search.casefold().split()
    counts = dict.fromkeys(TaskState, 0)
    task_ids: list[str] = []
    for rows in _batches(db, project):
        for word in words:
            rows = [row for row in rows if word in f"{row[0]} {row[1]}".casefold()]
        by_state = _by_state(rows, marked)
        for each, ids in by_state.items():
            counts[each] += len(ids)
        if len(task_ids) < count:
            task_ids += sorted(task_id for task_id in by_state[state] if task_id > after)
    return Found(task_ids=task_ids[:count], counts={each.value: total for each, total in counts.items()})


def _batches(db: Reader, project: str) -> Iterator[list[Row]]:
    after = ""
    while rows := list(tasks.search_rows(db, project, after, _READ_AT_ONCE)):
        if {type(row[0]) for row in rows} != {str} or rows[-1][0] <= after:
            raise untrusted("a malformed row")
        yield rows
        after = rows[-1][0]


def _marked(db: Reader, project: str) -> dict[TaskState, set[str]]:
    """The states that a task's own row does not show."""
    marked = {
        TaskState.FLAKY: trends.flaky_ids(db, project),
        TaskState.SLOW: trends.slow_ids(db, project),
        TaskState.STUCK: {run.task_id for run in runs.stuck(db, project)},
        TaskState.OVERDUE: {each.task_id for each in alerts.overdue(db, project)},
    }
    undelivered = {each.task_id for each in alerts.undelivered(db, project)}
    return marked | {
        TaskState.ATTENTION: undelivered.union(*marked.values()),
        TaskState.ACTIVE: runs.active_task_ids(db, project),
    }


def _by_state(rows: list[Row], marked: dict[TaskState, set[str]]) -> dict[TaskState, set[str]]:
    ids = {task_id for task_id, *_ in rows}
    enabled = {task_id for task_id, _, is_enabled, _, _ in rows if is_enabled}
    failing = {task_id for task_id, _, _, is_failing, _ in rows if is_failing}
    unschedulable = {task_id for task_id, _, _, _, has_error in rows if has_error}
    by_state = {state: ids & task_ids for state, task_ids in marked.items()}
    by_state[TaskState.ATTENTION] |= failing | unschedulable
    return by_state | {
        TaskState.ALL: ids,
        TaskState.FAILING: failing,
        TaskState.ENABLED: enabled,
        TaskState.DISABLED: ids - enabled,
    }
