"""The shape of a digest. It is apart from the code that makes one, which an idle server does not load."""

from collections.abc import Mapping

from qinglong.diagnosis.reply import CHANGES
from qinglong.model.limits import LARGEST_PAGE
from qinglong.model.moments import DURATION, MOMENT
from qinglong.model.shapes import BOOLEAN, CODE, COUNT, ID, TIME, ListOf, Record, Shape, Text
from qinglong.projection.attempts import DETAIL
from qinglong.projection.pages import LIMIT
from qinglong.projection.steps import LABEL
from qinglong.projection.tasks import FLAKY, MESSAGE, NAME, OVERDUE, SLOW

MOST_CAUSES = 4
LINE_LENGTH = 200

_CAUSE = Record(
    {
        # Of the latest run with this cause. A run whose records are damaged has no step to name.
        "stepKey?": ID,
        "runId": ID,
        "resultCode": CODE,
        "explanation": MESSAGE,
        "runs": COUNT,
        "optional?": BOOLEAN,
        # How many children of a fan-out had it in that run.
        "steps?": COUNT,
        # These need artifact.read. The line is a job's output, so it is untrusted.
        "label?": LABEL,
        "detail?": DETAIL,
        "lastLine?": Text(LINE_LENGTH),
    }
)
_SINCE_SUCCESS: dict[str, Shape] = {"lastSuccessAtMs?": TIME, "changes?": CHANGES, "scriptChanged?": BOOLEAN}
_HELD_UP: dict[str, Shape] = {"runId": ID, "sinceMs": TIME}
_ITEMS: dict[str, Mapping[str, Shape]] = {
    "failing": {
        "runId?": ID,
        "atMs": TIME,
        "runs": COUNT,
        "orMore?": BOOLEAN,
        # 0 if it has succeeded since, or only optional steps failed.
        "failuresInRow": COUNT,
        "causes": ListOf(_CAUSE, MOST_CAUSES),
        **_SINCE_SUCCESS,
    },
    "stillFailing": {"atMs": TIME, "failuresInRow": COUNT, **_SINCE_SUCCESS},
    "flaky": FLAKY.declared,
    "slow": SLOW.declared,
    "stuck": _HELD_UP,
    "overdue": OVERDUE.declared,
    "skipped": {"reason": CODE, "message": MESSAGE, "atMs": TIME, "count": COUNT, "orMore?": BOOLEAN},
    "awaitingApproval": _HELD_UP,
    "upcoming": {"atMs": TIME},
}
LISTS = tuple(_ITEMS)

DIGEST_QUERY = Record({"since?": MOMENT, "ahead?": DURATION, "limit?": LIMIT})
DIGEST = Record(
    {
        "sinceMs": TIME,
        "untilMs": TIME,
        "upcomingUntilMs": TIME,
        "taskCount": COUNT,
        "unschedulable?": COUNT,
        "stalled?": MESSAGE,
        "noServer?": MESSAGE,
        "undeliveredAlerts?": COUNT,
        **{name: ListOf(Record({"taskId": ID, "name?": NAME, **item}), LARGEST_PAGE) for name, item in _ITEMS.items()},
        # How many items each list leaves out, if any.
        "omitted": Record({f"{name}?": COUNT for name in LISTS}),
    }
)
