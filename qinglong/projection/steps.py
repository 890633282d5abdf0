"""A run's steps, and the graph that they form."""

from operator import itemgetter

from qinglong.model.limits import KIB, STEPS
from qinglong.model.shapes import BOOLEAN, CODE, COUNT, ID, TIME, Choice, Integer, Json, ListOf, Record, Text
from qinglong.model.states import ENDED_STEP, StepKind, StepStatus
from qinglong.projection.lean import NULL, Columns, LeanRows
from qinglong.projection.pages import (
    LIMIT,
    check_order,
    check_unique,
    check_width,
    checked,
    cut_to_fit,
    limit_of,
    page_shape,
    untrusted,
)
from qinglong.store.base import Reader
from qinglong.store.reads import run_steps, runs
from qinglong.store.sql import Row

STEP_STATUS = Choice(*StepStatus)
STEP = Record(
    {
        "id": ID,
        "parentStepRunId|null": ID,
        "stepKey": ID,
        "kind": Choice(*StepKind),
        "required": BOOLEAN,
        "status": STEP_STATUS,
        "version": COUNT,
        "attemptCount": COUNT,
        "readyAtMs|null": TIME,
        "startedAtMs|null": TIME,
        "finishedAtMs|null": TIME,
        "resultCode|null": CODE,
        "createdAtMs": TIME,
        "updatedAtMs": TIME,
    }
)
STEP_QUERY = Record({"limit?": LIMIT, "after_step_key?": ID, "after_step_run_id?": ID})
STEP_PAGE = page_shape("steps", STEP, {"next|null": Record({"stepKey": ID, "stepRunId": ID})})

#: A fan-out child's label, or its item where that is no secret. It needs artifact.read.
LABEL = Text(64)
NODE = Record(
    {"stepKey": ID, "position": Integer(1, STEPS), "needs": ListOf(ID, STEPS), "needsOmitted?": COUNT, "label?": LABEL}
)
GRAPH_QUERY = Record({"limit?": LIMIT, "after_step_key?": ID})
GRAPH_PAGE = page_shape("steps", NODE, {"next?": Record({"stepKey": ID})})

_STEPS = LeanRows(STEP)
_state = itemgetter("status", "createdAtMs", "readyAtMs", "startedAtMs", "finishedAtMs", "updatedAtMs", "resultCode")
# A status, with whether it has a ready time, a start time, a finish time and a result code.
_POSSIBLE = {
    ('"pending"', False, False, False, False),
    ('"ready"', True, False, False, False),
    ('"waiting_approval"', True, False, False, False),
    ('"running"', True, True, False, False),
    *(
        (f'"{status}"', ready, started, True, status != StepStatus.SUCCEEDED)
        for status in ENDED_STEP
        for ready, started in ((False, False), (True, False), (True, True))
    ),
}
_NEEDS_BYTES = 56 * KIB


def _check_states(columns: Columns) -> None:
    for status, created, ready, started, finished, updated, code in zip(*_state(columns), strict=True):
        if (status, ready != NULL, started != NULL, finished != NULL, code != NULL) not in _POSSIBLE:
            raise untrusted("a step whose times or result contradict its status")
        ready = created if ready == NULL else ready
        started = ready if started == NULL else started
        finished = started if finished == NULL else finished
        # Numbers of one length sort as text, which spares converting nearly all of them.
        if len(created) == len(ready) == len(started) == len(finished) == len(updated):
            ordered = created <= ready <= started <= finished <= updated
        else:
            ordered = int(created) <= int(ready) <= int(started) <= int(finished) <= int(updated)
        if not ordered:
            raise untrusted("a step whose times are out of order")


def list_steps(db: Reader, project: str, args: Json) -> str:
    """As JSON text."""
    seq, limit = runs.require(db, project, args["runId"]).seq, limit_of(args)
    after = (args.get("after_step_key", ""), args.get("after_step_run_id", ""))
    columns, count = _STEPS.check(run_steps.step_page(db, seq, after, limit + 1), seq, limit)
    _check_states(columns)
    order = list(zip(columns["stepKey"], columns["id"], strict=True))
    check_order(order, (f'"{after[0]}"', f'"{after[1]}"'))
    check_unique(columns["stepKey"])
    check_unique(columns["id"])
    cursor = '{{"stepKey":{},"stepRunId":{}}}'.format(*order[limit - 1]) if count > limit else NULL
    more = "true" if count > limit else "false"
    return f'{{"steps":[{_STEPS.write(columns, min(count, limit))}],"hasMore":{more},"next":{cursor}}}'


def _node(row: Row) -> Row:
    seq, key, position, names, label = row
    if not isinstance(key, str) or not isinstance(names, str | None):
        raise untrusted("a malformed step")
    prefix = key[: key.rfind(".") + 1]
    needs = [prefix + name for name in names.split()] if names else []
    # Only hundreds of needs under a long parent key can outgrow a reply.
    kept = _NEEDS_BYTES // (max(map(len, needs), default=0) + 3)
    return seq, key, position, needs[:kept], len(needs[kept:]) or None, label


def read_graph(db: Reader, project: str, args: Json, with_labels: bool) -> Json:
    seq, limit, after = runs.require(db, project, args["runId"]).seq, limit_of(args), args.get("after_step_key", "")
    rows = run_steps.graph_page(db, seq, after, limit + 1)
    check_width(rows, 5)
    items = checked(NODE, [_node(row) for row in rows], seq)
    for node in () if with_labels else items:
        node.pop("label", None)
    check_order([node["stepKey"] for node in items], after)
    items, more = cut_to_fit(items, limit)
    return {"steps": items, "hasMore": more} | ({"next": {"stepKey": items[-1]["stepKey"]}} if more else {})
