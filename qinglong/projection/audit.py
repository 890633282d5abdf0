"""The audit, newest first."""

from qinglong.model.limits import SAFE_INTEGER
from qinglong.model.shapes import CODE, COUNT, ID, TIME, Choice, Integer, Json, ListOf, Record, Text, Word
from qinglong.projection.pages import LIMIT, check_order, checked, cut_to_fit, limit_of, page_shape, untrusted
from qinglong.store.audit import OUTCOMES
from qinglong.store.base import Reader
from qinglong.store.reads import audit
from qinglong.store.sql import Row

_LISTED = 32
# One call looks at no more records than this. A filtered page may therefore be short, or empty, and still have more.
_SEARCHED = 4096

AUDIT_RECORD = Record(
    {
        "sequence": Integer(1),
        "requestId": ID,
        "operationId": ID,
        "projectId": ID,
        "subject|null": Text(300),
        "outcome": Choice(*OUTCOMES),
        "reasons": ListOf(CODE, 4),
        # The longest is a subscription's name with a script's key.
        "target?": Text(512),
        "occurredAtMs": TIME,
        "result?": CODE,
        "touched?": ListOf(Text(300), _LISTED),
        "touchedOmitted?": COUNT,
    }
)
AUDIT_QUERY = Record(
    {
        "limit?": LIMIT,
        "after_sequence?": Integer(1),
        "changes?": Choice("true", "false"),
        "task_id?": ID,
        "subject?": Word(
            "(?:token|owner|webhook):[A-Za-z0-9._:-]{1,128}", "a subject like token:NAME, owner:UID or webhook:TASK"
        ),
    }
)
AUDIT_PAGE = page_shape("records", AUDIT_RECORD, {"next?": Record({"sequence": Integer(1)})})


def _record(row: Row) -> Row:
    match row:
        case [*admission, str(reasons), target, at_ms, result, None, None]:
            return *admission, reasons.split(), target, at_ms, result, None, None
        case [*admission, str(reasons), target, at_ms, result, str(start_of_touched), int(touched_count)]:
            # The last word may have been cut short. Only ASCII's space separates them: a path may hold any other.
            touched = start_of_touched.split(" ")[1:-1][:_LISTED]
            return *admission, reasons.split(), target, at_ms, result, touched, touched_count - len(touched) or None
    raise untrusted("a malformed audit record")


def list_audit(db: Reader, project: str, args: Json) -> Json:
    limit, before = limit_of(args), args.get("after_sequence", SAFE_INTEGER)
    wanted = audit.AuditFilter(
        only_changes=args.get("changes") == "true", task_id=args.get("task_id"), subject=args.get("subject")
    )
    oldest = audit.seq_back_from(db, project, wanted, before, _SEARCHED) if wanted.task_id or wanted.subject else None
    rows = audit.page(db, project, wanted, before, oldest or 0, limit + 1)
    items = checked(AUDIT_RECORD, [_record(row) for row in rows], project)
    check_order([record["sequence"] for record in items], before, descending=True)
    items, more = cut_to_fit(items, limit)
    last = items[-1]["sequence"] if more else oldest
    return {"records": items, "hasMore": last is not None} | ({"next": {"sequence": last}} if last else {})
