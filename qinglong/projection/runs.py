"""Runs. Each reply is JSON text."""

from qinglong.model.limits import KIB, REPLY_BYTES, SAFE_INTEGER
from qinglong.model.moments import MOMENT, parse_period
from qinglong.model.shapes import COUNT, ID, TIME, Choice, Json, ListOf, Record, Table, Text, Word
from qinglong.model.states import ENDED_RUN, Origin, RunStatus
from qinglong.projection.lean import NULL, Columns, LeanRows
from qinglong.projection.pages import LIMIT, check_order, check_unique, encode, limit_of, page_shape, untrusted
from qinglong.store.base import Reader
from qinglong.store.reads import run_pages, runs, tasks

RUN_STATUS = Choice(*RunStatus)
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
        "executionOrigin": Choice(*Origin),
        "executionOwner": Choice("runtime"),
        "createdAtMs": TIME,
        "queuedAtMs?": TIME,
        "startedAtMs?": TIME,
        "finishedAtMs?": TIME,
    }
)
RUN_QUERY = Record({"limit?": LIMIT, "after_created_at_ms?": TIME, "after_run_id?": ID})
PERIOD_QUERY = Record({"since?": MOMENT, "until?": MOMENT})
HISTORY_QUERY = Record(
    {**RUN_QUERY.declared, "task_id?": ID, "status?": RUN_STATUS, **PERIOD_QUERY.declared, "names?": Choice("true")}
)
RUN_PAGE = page_shape("runs", RUN, {"next?": Record({"createdAtMs": TIME, "runId": ID})})
_NAMES = Table("With names=true: by id, the names of those tasks that have one, as far as they fit.", Text(200))
HISTORY_PAGE = Record({**RUN_PAGE.declared, "taskNames?": _NAMES})
RUN_IDS_QUERY = Record({"prefix": ID})
RUN_IDS = Record({"runIds": ListOf(ID, 2)})
RUN_REPLY = Record({"run": Record({"projectId": ID, **RUN.declared})})

_DERIVED = ("priority", "executionOwner", "queuedAtMs")
_RUNS = LeanRows(RUN, _DERIVED)
_STORED_RUNS = LeanRows(Record({**RUN.declared, "seq": COUNT}), _DERIVED)
_ENDED = frozenset(f'"{status}"' for status in ENDED_RUN)
# A run is found by its time as long as fewer than this many were stored out of order with it.
_OUT_OF_ORDER = 256


def _check_times(columns: Columns) -> list[int]:
    """Returns the times of creation."""
    created = list(map(int, columns["createdAtMs"]))
    states = zip(columns["status"], created, columns["startedAtMs"], columns["finishedAtMs"], strict=True)
    for status, created_at, started, finished in states:
        started_at = created_at if started == NULL else int(started)
        ended = finished != NULL
        if started_at < created_at or ended != (status in _ENDED) or (ended and int(finished) < started_at):
            raise untrusted("a run whose times contradict its status")
    return created


def list_runs(db: Reader, project: str, args: Json) -> str:
    """By time of creation, newest first."""
    limit, after = limit_of(args), _cursor(args)
    columns, count = _RUNS.check(run_pages.page(db, project, after, limit + 1), project, limit)
    order = list(zip(_check_times(columns), columns["id"], strict=True))
    check_order(order, after and (after[0], f'"{after[1]}"'), descending=True)
    return _run_page(columns, count, limit)


def list_history(db: Reader, project: str, args: Json) -> str:
    """The really latest first, even after the clock has jumped. Its cursor is that of `list_runs`."""
    limit, after = limit_of(args), _cursor(args)
    before_seq = run_pages.seq_of_cursor(db, project, *after) if after else SAFE_INTEGER
    status = RunStatus(args["status"]) if "status" in args else None
    rows = run_pages.history_page(
        db, project, before_seq, limit + 1, args.get("task_id"), status, period_of(db, project, args)
    )
    columns, count = _STORED_RUNS.check(rows, project, limit)
    if not count:
        check_task_filter(db, project, args)
    check_order(list(map(int, columns.pop("seq"))), before_seq, descending=True)
    _check_times(columns)
    for name, field in (("task_id", "taskId"), ("status", "status")):
        if name in args and columns[field].count(f'"{args[name]}"') != count:
            raise untrusted("a run outside the filter")
    page = _run_page(columns, count, limit)
    return _with_names(db, project, page, columns["taskId"][:limit]) if "names" in args else page


def check_task_filter(db: Reader, project: str, args: Json) -> None:
    """A mistyped id must not read as "nothing found". A deleted task is known for as long as it has history."""
    if "task_id" in args and tasks.find(db, project, args["task_id"]) is None:
        raise tasks.task_not_found()


def period_of(db: Reader, project: str, args: Json) -> run_pages.Period | None:
    if "since" not in args and "until" not in args:
        return None
    since_ms, until_ms = parse_period(args.get("since"), args.get("until"), db.now())
    return run_pages.period(db, project, since_ms, until_ms, _OUT_OF_ORDER)


def _with_names(db: Reader, project: str, page: str, quoted_ids: list[str]) -> str:
    names = tasks.names(db, project, list({each.strip('"') for each in quoted_ids})) if quoted_ids else {}
    if not _NAMES.accepts(names):
        raise untrusted("a malformed name")
    while len(page) + len(encode(names).encode()) > REPLY_BYTES - KIB:
        names.popitem()
    return f'{page[:-1]},"taskNames":{encode(names)}}}'


def find_run_ids(db: Reader, project: str, args: Json) -> Json:
    found = {"runIds": runs.ids_with_prefix(db, project, args["prefix"].lower())}
    if not RUN_IDS.accepts(found):
        raise untrusted("a malformed id")
    return found


def _cursor(args: Json) -> tuple[int, str] | None:
    return (args["after_created_at_ms"], args["after_run_id"]) if "after_run_id" in args else None


def _write(columns: Columns, count: int) -> str:
    derived = {"priority": ["0"] * count, "executionOwner": ['"runtime"'] * count, "queuedAtMs": columns["createdAtMs"]}
    return _RUNS.write(columns | derived, count)


def _run_page(columns: Columns, count: int, limit: int) -> str:
    check_unique(columns["id"])
    if count <= limit:
        return f'{{"runs":[{_write(columns, count)}],"hasMore":false}}'
    cursor = f'{{"createdAtMs":{columns["createdAtMs"][limit - 1]},"runId":{columns["id"][limit - 1]}}}'
    return f'{{"runs":[{_write(columns, limit)}],"hasMore":true,"next":{cursor}}}'


def get_run(db: Reader, project: str, args: Json) -> str:
    columns, count = _RUNS.check(run_pages.one(db, project, args["runId"]), project, 0)
    if not count:
        raise runs.run_not_found()
    if columns["id"] != [f'"{args["runId"]}"']:
        raise untrusted("a foreign run")
    _check_times(columns)
    return f'{{"run":{{"projectId":"{project}",{_write(columns, 1)[1:]}}}'
