"""The events of a run."""

from qinglong.model.shapes import COUNT, TIME, Choice, Json, Record
from qinglong.model.states import EVENT_TYPES, Actor
from qinglong.projection.pages import LIMIT, check_width, checked, limit_of, page_shape, stored_text, untrusted
from qinglong.store.base import Reader
from qinglong.store.reads import run_steps, runs
from qinglong.store.sql import Row

EVENT = Record({"sequence": COUNT, "type": Choice(*EVENT_TYPES), "actorType": Choice(*Actor), "createdAtMs": TIME})
EVENT_QUERY = Record({"limit?": LIMIT, "after_sequence?": COUNT})
EVENT_PAGE = page_shape("events", EVENT, {"nextAfterSequence": COUNT})


def list_events(db: Reader, project: str, args: Json) -> Json:
    seq, limit, after = runs.require(db, project, args["runId"]).seq, limit_of(args), args.get("after_sequence", 0)
    rows = run_steps.event_page(db, seq, after, limit + 1)
    check_width(rows, 5)
    if len(rows) > limit + 1:
        raise untrusted("too many rows")
    unpacked: list[Row] = []
    for row in rows:
        # The cursor may lie within the first row.
        unpacked += [event for event in _unpack(row) if unpacked or event[1] > after]
        if not unpacked:
            raise untrusted("a row behind the cursor")
        if len(unpacked) > limit:
            break
    if [event[1] for event in unpacked] != list(range(after + 1, after + 1 + len(unpacked))):
        raise untrusted("events out of order, repeated or with a gap")
    events = checked(EVENT, unpacked, seq)[:limit]
    return {"events": events, "hasMore": len(unpacked) > limit, "nextAfterSequence": after + len(events)}


def _unpack(row: Row) -> list[Row]:
    seq, last_sequence, text, actor, at_ms = row
    types = stored_text(text).split(" ")
    if not COUNT.accepts(last_sequence) or last_sequence < len(types):
        raise untrusted("a malformed sequence")
    first = last_sequence - len(types) + 1
    return [(seq, sequence, kind, actor, at_ms) for sequence, kind in enumerate(types, first)]
