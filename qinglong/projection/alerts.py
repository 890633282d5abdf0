"""The places that alerts go to, without their URLs."""

from qinglong.model.shapes import BOOLEAN, COUNT, TIME, VARIABLE, Json, Record, Text
from qinglong.projection.pages import LIMIT, checked, cut_to_fit, limit_of, page_shape
from qinglong.store.base import Reader
from qinglong.store.reads import alerts
from qinglong.store.reads.alerts import Receiver

FAILURE = Text(400)
RECEIVER = Record(
    {
        "name": VARIABLE,
        "default": BOOLEAN,
        "withOutput": BOOLEAN,
        "failing": BOOLEAN,
        "deliveredAtMs?": TIME,
        "failedAtMs?": TIME,
        "failure?": FAILURE,
        "waiting": COUNT,
        "givenUp": COUNT,
    }
)
RECEIVER_QUERY = Record({"limit?": LIMIT, "after_name?": VARIABLE})
RECEIVER_PAGE = page_shape("receivers", RECEIVER, {"next?": Record({"name": VARIABLE})})


def list_receivers(db: Reader, project: str, args: Json) -> Json:
    limit, after = limit_of(args), args.get("after_name", "")
    known, backlog = alerts.receivers(db, project), alerts.backlog(db, project)
    names = sorted(name for name in alerts.url_names(db, project) | backlog.keys() if name > after)
    rows = [(project, *known.get(name, Receiver(name)), *backlog.get(name, (0, 0))) for name in names[: limit + 1]]
    items, more = cut_to_fit(checked(RECEIVER, rows, project), limit)
    return {"receivers": items, "hasMore": more} | ({"next": {"name": items[-1]["name"]}} if more else {})
