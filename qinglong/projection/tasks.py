"""Tasks: the list, and the overview. Neither shows a command."""

import json

from qinglong.model import reasons
from qinglong.model.limits import REPLY_BYTES
from qinglong.model.shapes import BOOLEAN, CODE, COUNT, ID, TIME, Choice, Integer, Json, ListOf, Record, Text
from qinglong.model.states import RECENT_RUNS
from qinglong.projection.pages import LIMIT, check_order, checked, cut_to_fit, limit_of, page_shape, present, untrusted
from qinglong.projection.runs import RUN_STATUS
from qinglong.store.base import Reader
from qinglong.store.reads import tasks
from qinglong.store.sql import Row

MESSAGE = Text(2000)
TASK = Record(
    {
        "taskId": ID,
        "revision": Integer(1),
        "name": Text(200),
        "kind": Choice("task", "workflow"),
        "enabled": BOOLEAN,
        "updatedAtMs": TIME,
    }
)
TASK_QUERY = Record({"limit?": LIMIT, "after_task_id?": ID})
_CURSOR = Record({"taskId": ID})
TASK_PAGE = page_shape("tasks", TASK, {"next?": _CURSOR})
TASK_REPLY = Record({"task": TASK})

_RESULT = Record({"runId": ID, "status": RUN_STATUS, "finishedAtMs": TIME})
OVERVIEW = Record(
    {
        **TASK.declared,
        "schedule": ListOf(Text(256), 16),
        "timezone?": Text(256),
        "nextFiringAtMs?": TIME,
        "scheduleError?": MESSAGE,
        # Newest first.
        "recent": ListOf(_RESULT, RECENT_RUNS),
        "activeRun?": Record({"runId": ID, "status": RUN_STATUS}),
        # `latest` is false once a later firing has started a run. `count` is of all firings not run.
        "lastNotRun?": Record(
            {"reason": CODE, "message": MESSAGE, "atMs": TIME, "count": COUNT, "latest": BOOLEAN, "runId?": ID}
        ),
    }
)
OVERVIEW_PAGE = page_shape("tasks", OVERVIEW, {"next?": _CURSOR})
_RECENT_COLUMN = 11


def _overview_row(row: Row) -> Row:
    *summary, schedule, zone, next_at, error, recent, active, reason, at_ms, count, latest, run_id = row
    try:
        results = json.loads(recent)
        active_run = dict(zip(("runId", "status"), active.split(), strict=True)) if active else None
        expressions = schedule.split("\n") if schedule else []
    except (ValueError, TypeError, AttributeError):
        raise untrusted("a malformed task") from None
    not_run = None
    if reason:
        message = reasons.not_run(reason, run_id)
        not_run = present(reason=reason, message=message, atMs=at_ms, count=count, latest=bool(latest), runId=run_id)
    return *summary, expressions, zone, next_at, error, results, active_run, not_run


def _most_bytes(row: Row) -> int:
    """Of a checked row's item. `recent` is JSON already; a character of other text takes at most six bytes."""
    return 600 + 6 * sum(len(value) for value in row if type(value) is str) - 5 * len(row[_RECENT_COLUMN])


def _page(items: list[Json], after: str, limit: int, at_most: int = REPLY_BYTES) -> Json:
    check_order([task["taskId"] for task in items], after)
    items, more = cut_to_fit(items, limit, at_most)
    return {"tasks": items, "hasMore": more} | ({"next": {"taskId": items[-1]["taskId"]}} if more else {})


def list_tasks(db: Reader, project: str, args: Json) -> Json:
    limit, after = limit_of(args), args.get("after_task_id", "")
    return _page(checked(TASK, tasks.page(db, project, after, limit + 1, overview=False), project), after, limit)


def list_overview(db: Reader, project: str, args: Json) -> Json:
    limit, after = limit_of(args), args.get("after_task_id", "")
    rows = tasks.page(db, project, after, limit + 1, overview=True)
    items = checked(OVERVIEW, [_overview_row(row) for row in rows], project)
    return _page(items, after, limit, sum(map(_most_bytes, rows)))


def _only(items: list[Json], task_id: str) -> Json:
    if not items:
        raise tasks.task_not_found()
    if [task["taskId"] for task in items] != [task_id]:
        raise untrusted("a foreign task")
    return items[0]


def get_task(db: Reader, project: str, args: Json) -> Json:
    return {
        "task": _only(checked(TASK, tasks.one(db, project, args["taskId"], overview=False), project), args["taskId"])
    }


def overview_of(db: Reader, project: str, task_id: str) -> Json:
    rows = [_overview_row(row) for row in tasks.one(db, project, task_id, overview=True)]
    return _only(checked(OVERVIEW, rows, project), task_id)
