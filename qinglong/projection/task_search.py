"""Find a project's tasks by words and by state, and count them.

Words are matched here and not in SQL, because SQLite knows the letter case of ASCII only.
"""

from collections.abc import Iterator
from typing import NamedTuple

from qinglong.projection.pages import untrusted
from qinglong.projection.tasks import TaskState
from qinglong.store.base import Reader
from qinglong.store.reads import alerts, runs, task_pages, trends
from qinglong.store.sql import Row

# Enough to make the statements few, and still little memory.
_READ_AT_ONCE = 1024


class Found(NamedTuple):
    """Both are by state, among the tasks that have the words."""

    #: The first ones after the cursor, in order.
    task_ids: dict[TaskState, list[str]]
    counts: dict[str, int]


def find_tasks(db: Reader, project: str, search: str, after: str, count: int) -> Found:
    marked = marked_tasks(db, project)
    found = Found(task_ids={state: [] for state in TaskState}, counts={state.value: 0 for state in TaskState})
    for rows in _batches(db, project):
        for word in search.casefold().split():
            rows = [row for row in rows if word in f"{row[0]} {row[1]}".casefold()]
        for state, task_ids in _by_state(rows, marked).items():
            found.counts[state] += len(task_ids)
            if room := count - len(found.task_ids[state]):
                found.task_ids[state] += sorted(task_id for task_id in task_ids if task_id > after)[:room]
    return found


def _batches(db: Reader, project: str) -> Iterator[list[Row]]:
    after = ""
    while rows := list(task_pages.search_rows(db, project, after, _READ_AT_ONCE)):
        if {type(row[0]) for row in rows} != {str} or rows[-1][0] <= after:
            raise untrusted("a malformed row")
        yield rows
        after = rows[-1][0]


def marked_tasks(db: Reader, project: str) -> dict[TaskState, set[str]]:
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
    ids = {task_id for task_id, _, _, _, _ in rows}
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
