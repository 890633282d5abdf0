"""The names of secrets. No reply holds a value."""

from qinglong.model.shapes import TIME, VARIABLE, Json, Record
from qinglong.projection.pages import LIMIT, check_order, checked, cut, limit_of, page_shape
from qinglong.store.base import Reader
from qinglong.store.reads import access

SECRET = Record({"name": VARIABLE, "updatedAtMs": TIME})
SECRET_QUERY = Record({"limit?": LIMIT, "after_name?": VARIABLE})
SECRET_PAGE = page_shape("secrets", SECRET, {"next?": Record({"name": VARIABLE})})


def list_secrets(db: Reader, project: str, args: Json) -> Json:
    limit, after = limit_of(args), args.get("after_name", "")
    items = checked(SECRET, access.secret_page(db, project, after, limit + 1), project)
    check_order([secret["name"] for secret in items], after)
    items, more = cut(items, limit)
    return {"secrets": items, "hasMore": more} | ({"next": {"name": items[-1]["name"]}} if more else {})
