"""Runs, and the events of one."""

from collections.abc import Sequence
from operator import itemgetter

from qinglong.model.shapes import COUNT, ID, TIME, Choice, Integer, Json, Record, Word
from qinglong.model.states import ACTORS, ENDED_RUN, EVENT_TYPES, ORIGINS, RUN_STATUSES
from qinglong.projection.pages import LIMIT, check_order, check_unique, checked, cut, limit_of, page_shape, untrusted
from qinglong.store.base import Reader, Row
from qinglong.store.reads import runs

RUN_STATUS = Choice(*RUN_STATUSES)
REVISION_TEXT = Word("[1-9][0-9]{0,15}", "a revision")
RUN = Record(
    {
        "id": ID,
        "taskId": ID,
        "taskRevision": REVISION_TEXT,
        "status": RUN_STATUS,
        "version": COUNT,
        "eventSequence": COUNT,
        "priority": COUNT,
        "executionOrigin": Choice(*ORIGINS),
        "executionOwner": Choice("runtime"),
        "createdAtMs": TIME,
        "queuedAtMs?": TIME,
        "startedAtMs?": TIME,
        "finishedAtMs?": TIME,
    }
)
RUN_QUERY = Record({"limit?": LIMIT, "after_created_at_ms?": TIME, "after_run_id?": ID})
HISTORY_QUERY = Record({**RUN_QUERY.declared, "task_id?": ID, "status?": RUN_STATUS})
RUN_PAGE = page_shape("runs", RUN, {"next?": Record({"createdAtMs": TIME, "runId": ID})})
RUN_REPLY = Record({"run": Record({"projectId": ID, **RUN.declared})})

EVENT = Record(
    {"sequence": Integer(1), "type": Choice(*EVENT_TYPES), "actorType": Choice(*ACTORS), "createdAtMs": TIME}
)
EVENT_QUERY = Record({"limit?": LIMIT, "after_sequence?": COUNT})
EVENT_PAGE = page_shape("events", EVENT, {"nextAfterSequence": COUNT})

_run_order = itemgetter("createdAtMs", "id")


def _checked_runs(rows: Sequence[Row], project: str) -> list[Json]:
    items = checked(RUN, rows, project)
    for run in items:
        created: int = run["createdAtMs"]
        started: int = run.get("startedAtMs", created)
        ended = run["status"] in ENDED_RUN
        if not created <= started <= run.get("finishedAtMs", started) or ended != ("finishedAtMs" in run):
            raise untrusted("a run whose times contradict its status")
    return items


def list_runs(db: Reader, project: str, args: Json) -> Json:
    limit = limit_of(args)
    after = (args["after_created_at_ms"], args["after_run_id"]) if "after_run_id" in args else None
    items = _checked_runs(runs.page(db, project, after, limit + 1, args.get("task_id"), args.get("status")), project)
    check_order(list(map(_run_order, items)), after, descending=True)
    check_unique([run["id"] for run in items])
    for name, field in (("task_id", "taskId"), ("status", "status")):
        if name in args and any(run[field] != args[name] for run in items):
            raise untrusted("a run outside the filter")
    items, more = cut(items, limit)
    if not more:
        return {"runs": items, "hasMore": False}
    return {"runs": items, "hasMore": True, "next": {"createdAtMs": items[-1]["createdAtMs"], "runId": items[-1]["id"]}}


def get_run(db: Reader, project: str, args: Json) -> Json:
    items = _checked_runs(runs.one(db, project, args["runId"]), project)
    if not items:
        raise runs.run_not_found()
    if [run["id"] for run in items] != [args["runId"]]:
        raise untrusted("a foreign run")
    return {"run": {"projectId": project, **items[0]}}


def list_events(db: Reader, project: str, args: Json) -> Json:
    seq, limit, after = runs.require(db, project, args["runId"]).seq, limit_of(args), args.get("after_sequence", 0)
    items = checked(EVENT, runs.event_page(db, seq, after, limit + 1), seq)
    if [event["sequence"] for event in items] != list(range(after + 1, after + 1 + len(items))):
        raise untrusted("events out of order, repeated or with a gap")
    items, more = cut(items, limit)
    return {"events": items, "hasMore": more, "nextAfterSequence": after + len(items)}
