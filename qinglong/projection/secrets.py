"""The names of secrets, and their items. No reply holds a value."""

from qinglong.model.secret import FOREVER, Item, Secret
from qinglong.model.shapes import BOOLEAN, TIME, VARIABLE, Integer, Json, Record, Text
from qinglong.model.variables import LABEL_LENGTH
from qinglong.projection.pages import LIMIT, check_order, checked, cut, limit_of, page_shape, present, untrusted
from qinglong.store.base import Reader
from qinglong.store.reads import secrets

SECRET = Record({"name": VARIABLE, "updatedAtMs": TIME})
SECRET_QUERY = Record({"limit?": LIMIT, "after_name?": VARIABLE})
SECRET_PAGE = page_shape("secrets", SECRET, {"next?": Record({"name": VARIABLE})})

_NUMBER = Integer(1)
ITEM = Record(
    {"number": _NUMBER, "label?": Text(LABEL_LENGTH), "enabled": BOOLEAN, "disabledUntilMs?": TIME, "updatedAtMs": TIME}
)
ITEM_QUERY = Record({"limit?": LIMIT, "after_number?": _NUMBER})
ITEM_PAGE = page_shape("items", ITEM, {"next?": Record({"number": _NUMBER})})


def list_secrets(db: Reader, project: str, args: Json) -> Json:
    limit, after = limit_of(args), args.get("after_name", "")
    items = checked(SECRET, secrets.secret_page(db, project, after, limit + 1), project)
    check_order([secret["name"] for secret in items], after)
    items, more = cut(items, limit)
    return {"secrets": items, "hasMore": more} | ({"next": {"name": items[-1]["name"]}} if more else {})


def item_page(secret: Secret, now: int, args: Json) -> Json:
    limit, after = limit_of(args), args.get("after_number", 0)
    later = [item for item in secret.items.values() if item.number > after]
    items, more = cut([_item(item, now) for item in later[: limit + 1]], limit)
    if items and not ITEM.accepts_all(items):
        raise untrusted("a malformed item")
    return {"items": items, "hasMore": more} | ({"next": {"number": items[-1]["number"]}} if more else {})


def _item(item: Item, now: int) -> Json:
    is_paused = not item.is_enabled(now) and item.disabled_until_ms != FOREVER
    return present(
        number=item.number,
        label=item.label,
        enabled=item.is_enabled(now),
        disabledUntilMs=item.disabled_until_ms if is_paused else None,
        updatedAtMs=item.updated_at_ms,
    )
