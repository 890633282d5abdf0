"""What an admin reads: the names of secrets, and the audit."""

from qinglong.model.limits import SAFE_INTEGER
from qinglong.model.shapes import CODE, ID, TIME, VARIABLE, Choice, Integer, Json, ListOf, Record, Text
from qinglong.projection.pages import LIMIT, check_order, checked, cut, cut_to_fit, limit_of, page_shape
from qinglong.store.audit import OUTCOMES
from qinglong.store.base import Reader
from qinglong.store.reads import access

SECRET = Record({"name": VARIABLE, "updatedAtMs": TIME})
SECRET_QUERY = Record({"limit?": LIMIT, "after_name?": VARIABLE})
SECRET_PAGE = page_shape("secrets", SECRET, {"next?": Record({"name": VARIABLE})})

AUDIT_RECORD = Record(
    {
        "sequence": Integer(1),
        "requestId": ID,
        "operationId": ID,
        "projectId": ID,
        "subject|null": Text(300),
        "outcome": Choice(*OUTCOMES),
        "reasons": ListOf(CODE, 4),
        "target?": Text(400),
        "occurredAtMs": TIME,
    }
)
AUDIT_QUERY = Record({"limit?": LIMIT, "after_sequence?": Integer(1)})
AUDIT_PAGE = page_shape("records", AUDIT_RECORD, {"next?": Record({"sequence": Integer(1)})})


def list_secrets(db: Reader, project: str, args: Json) -> Json:
    limit, after = limit_of(args), args.get("after_name", "")
    items = checked(SECRET, access.secret_page(db, project, after, limit + 1), project)
    check_order([secret["name"] for secret in items], after)
    items, more = cut(items, limit)
    return {"secrets": items, "hasMore": more} | ({"next": {"name": items[-1]["name"]}} if more else {})


def list_audit(db: Reader, project: str, args: Json) -> Json:
    """Newest first, by insertion."""
    limit, after = limit_of(args), args.get("after_sequence", SAFE_INTEGER)
    rows = [(*row[:7], str(row[7]).split(), *row[8:]) for row in access.audit_page(db, project, after, limit + 1)]
    items = checked(AUDIT_RECORD, rows, project)
    check_order([record["sequence"] for record in items], after, descending=True)
    items, more = cut_to_fit(items, limit)
    return {"records": items, "hasMore": more} | ({"next": {"sequence": items[-1]["sequence"]}} if more else {})
