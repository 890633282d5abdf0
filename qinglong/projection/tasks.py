"""Tasks: the list, and the overview. Neither shows a command."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum

from qinglong.model import reasons
from qinglong.model.limits import REPLY_BYTES
from qinglong.model.shapes import BOOLEAN, CODE, COUNT, ID, TIME, Choice, Integer, Json, ListOf, Record, Text
from qinglong.model.states import RECENT_RUNS
from qinglong.model.trends import Troubles
from qinglong.projection.pages import (
    LIMIT,
    check_order,
    check_width,
    checked,
    cut_to_fit,
    limit_of,
    page_shape,
    parse_stored,
    present,
    stored_text,
    untrusted,
)
from qinglong.projection.runs import RUN_STATUS
from qinglong.store.base import Reader
from qinglong.store.reads import alerts, task_pages, tasks, trends
from qinglong.store.reads.task_pages import OverviewRow
from qinglong.store.sql import Row


class TaskState(StrEnum):
    """What the overview can be filtered by."""

    ALL = "all"
    #: Failing, flaky, slow, stuck or overdue, or with a schedule error or undelivered alerts.
    ATTENTION = "attention"
    FAILING = "failing"
    FLAKY = "flaky"
    SLOW = "slow"
    STUCK = "stuck"
    OVERDUE = "overdue"
    #: With a run that has not ended.
    ACTIVE = "active"
    ENABLED = "enabled"
    DISABLED = "disabled"


MESSAGE = Text(2000)
NAME = Text(200)
TASK = Record(
    {
        "taskId": ID,
        "revision": Integer(1),
        "name": NAME,
        "kind": Choice("task", "workflow"),
        "enabled": BOOLEAN,
        "updatedAtMs": TIME,
    }
)
TASK_QUERY = Record({"limit?": LIMIT, "after_task_id?": ID})
_CURSOR = Record({"taskId": ID})
TASK_PAGE = page_shape("tasks", TASK, {"next?": _CURSOR})
TASK_REPLY = Record({"task": TASK})

_RECENT_SKIPS = 5
_RESULT = Record({"runId": ID, "status": RUN_STATUS, "finishedAtMs": TIME})
# Firings in a row that started no run for one reason: `count` of them, from `firstAtMs` to `atMs`. With `orMore`,
# the gap was too long to count them all.
_STORED_SKIP = Record(
    {"reason": CODE, "firstAtMs": TIME, "atMs": TIME, "count": COUNT, "orMore?": BOOLEAN, "runId?": ID}
)
STORED_SKIPS = ListOf(_STORED_SKIP, _RECENT_SKIPS)
# `sinceMs` is the last success, or when `expect` was applied.
OVERDUE = Record({"expectMs": COUNT, "sinceMs": TIME})
# The latest run that showed it. Among the last results up to that one: the successes that needed a retry, and the
# changes between success and failure.
FLAKY = Record({"runId": ID, "atMs": TIME, "retries": COUNT, "flips": COUNT})
SLOW = Record({"runId": ID, "atMs": TIME, "durationMs": COUNT, "usualMs": COUNT})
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
        # Newest first.
        "recentSkips?": ListOf(Record({**_STORED_SKIP.declared, "message": MESSAGE}), _RECENT_SKIPS),
        # A run has failed, and no later one has succeeded.
        "failing": BOOLEAN,
        "stuckRun?": Record({"runId": ID}),
        # Its address is /hooks/{projectId}/{taskId}.
        "hasWebhook?": BOOLEAN,
        # Between two of its runs, `nextFiringAtMs` is when it starts again.
        "keepAlive?": BOOLEAN,
        "successOverdue?": OVERDUE,
        "undeliveredAlerts?": COUNT,
        "flaky?": FLAKY,
        "slow?": SLOW,
    }
)
OVERVIEW_QUERY = Record({**TASK_QUERY.declared, "search?": Text(200), "state?": Choice(*TaskState)})
# `counts` come with a search or a state. They are of the tasks that match the search.
_COUNTS = Record({state.value: COUNT for state in TaskState})
OVERVIEW_PAGE = page_shape("tasks", OVERVIEW, {"next?": _CURSOR, "counts?": _COUNTS})


def list_tasks(db: Reader, project: str, args: Json) -> Json:
    limit, after = limit_of(args), args.get("after_task_id", "")
    return _page(checked(TASK, task_pages.page(db, project, after, limit + 1, overview=False), project), after, limit)


def get_task(db: Reader, project: str, args: Json) -> Json:
    rows = task_pages.one(db, project, args["taskId"], overview=False)
    return {"task": _only(checked(TASK, rows, project), args["taskId"])}


def list_overview(db: Reader, project: str, args: Json) -> Json:
    limit, after = limit_of(args), args.get("after_task_id", "")
    if "search" not in args and "state" not in args:
        return _overview_page(db, project, task_pages.page(db, project, after, limit + 1, overview=True), after, limit)
    from qinglong.projection.task_search import find_tasks

    found = find_tasks(db, project, args.get("search", ""), after, limit + 1)
    task_ids = found.task_ids[TaskState(args.get("state", TaskState.ALL))]
    rows = task_pages.overviews(db, project, task_ids) if task_ids else []
    return _overview_page(db, project, rows, after, limit) | {"counts": found.counts}


def overviews_of(db: Reader, project: str, task_ids: Sequence[str]) -> list[Json]:
    return _overviews(db, project, _named(task_pages.overviews(db, project, task_ids)), task_id=None)


def _overview_page(db: Reader, project: str, stored: Sequence[Row], after: str, limit: int) -> Json:
    rows = _named(stored)
    return _page(_overviews(db, project, rows, task_id=None), after, limit, sum(map(_most_bytes, rows)))


def overview_of(db: Reader, project: str, task_id: str) -> Json:
    rows = _named(task_pages.one(db, project, task_id, overview=True))
    return _only(_overviews(db, project, rows, task_id), task_id)


def _named(rows: Sequence[Row]) -> list[OverviewRow]:
    check_width(rows, len(OverviewRow._fields))
    return list(map(OverviewRow._make, rows))


def _page(items: list[Json], after: str, limit: int, at_most: int = REPLY_BYTES) -> Json:
    check_order([task["taskId"] for task in items], after)
    items, more = cut_to_fit(items, limit, at_most)
    return {"tasks": items, "hasMore": more} | ({"next": {"taskId": items[-1]["taskId"]}} if more else {})


def _only(items: list[Json], task_id: str) -> Json:
    if not items:
        raise tasks.task_not_found()
    if [task["taskId"] for task in items] != [task_id]:
        raise untrusted("a foreign task")
    return items[0]


def _overviews(db: Reader, project: str, rows: list[OverviewRow], task_id: str | None) -> list[Json]:
    overdue = {
        each.task_id: {"expectMs": each.expect_ms, "sinceMs": each.since_ms}
        for each in alerts.overdue(db, project, task_id)
    }
    undelivered = Counter[str]()
    for each in alerts.undelivered(db, project, task_id):
        undelivered[each.task_id] += each.waiting + each.given_up
    ids = [stored_text(row.task_id) for row in rows]
    troubled = trends.flaky_or_slow(db, project, ids[0], ids[-1]) if ids else {}
    fields = [
        (*_stored_fields(row), overdue.get(each), undelivered.get(each), *_flaky_and_slow(troubled.get(each)))
        for each, row in zip(ids, rows, strict=True)
    ]
    return checked(OVERVIEW, fields, project)


def _flaky_and_slow(troubles: Troubles | None) -> tuple[Json | None, Json | None]:
    if troubles is None:
        return None, None
    return flaky_fields(troubles) if troubles.is_flaky else None, slow_fields(troubles) if troubles.is_slow else None


def flaky_fields(troubles: Troubles) -> Json:
    return {
        "runId": troubles.flaky_run_id,
        "atMs": troubles.flaky_at_ms,
        "retries": troubles.retries,
        "flips": troubles.flips,
    }


def slow_fields(troubles: Troubles) -> Json:
    return {
        "runId": troubles.slow_run_id,
        "atMs": troubles.slow_at_ms,
        "durationMs": troubles.slow_ms,
        "usualMs": troubles.usual_ms,
    }


def _stored_fields(row: OverviewRow) -> Row:
    """In the order of OVERVIEW, after the project."""
    last_not_run = _last_not_run(row)
    return (
        row.project_id,
        row.task_id,
        row.revision,
        row.name,
        row.kind,
        row.enabled,
        row.updated_at_ms,
        stored_text(row.schedule).split("\n") if row.schedule else [],
        row.timezone,
        row.next_at_ms,
        row.schedule_error,
        parse_stored(row.recent),
        _active_run(row),
        last_not_run,
        _recent_skips(row) if last_not_run else None,
        row.failing,
        {"runId": row.stuck_run_id} if row.stuck_run_id else None,
        row.has_webhook,
        row.keep_alive,
    )


def _active_run(row: OverviewRow) -> Json | None:
    if row.active_run is None:
        return None
    run_id, _, status = stored_text(row.active_run).partition(" ")
    return {"runId": run_id, "status": status}


def _last_not_run(row: OverviewRow) -> Json | None:
    if row.skip_reason is None:
        return None
    return present(
        reason=row.skip_reason,
        message=reasons.not_run(stored_text(row.skip_reason), row.skip_run_id),
        atMs=row.skip_at_ms,
        count=row.skip_count,
        latest=bool(row.skip_is_latest),
        runId=row.skip_run_id,
    )


def _recent_skips(row: OverviewRow) -> list[Json]:
    # A store that was upgraded from format 1 knows only its last skip.
    last = present(
        reason=row.skip_reason, firstAtMs=row.skip_at_ms, atMs=row.skip_at_ms, count=1, runId=row.skip_run_id
    )
    skips = parse_stored(row.recent_skips, STORED_SKIPS) or [last]
    return [skip | {"message": reasons.not_run(skip["reason"], skip.get("runId"))} for skip in skips]


def _most_bytes(row: OverviewRow) -> int:
    """Of a checked row's item. `recent` is JSON already; a character of other text takes at most six bytes."""
    # Names of fields, numbers and ids, with room for the words about each skip.
    fixed = 4400 if row.skip_reason else 1200 if row.active_run else 700
    text = len(f"{row.name}{row.schedule}{row.timezone}{row.schedule_error}")
    return fixed + len(row.task_id) + len(row.recent) + 6 * text
