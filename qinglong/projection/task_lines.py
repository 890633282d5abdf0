"""Tasks as the lines of a table. A line costs a fraction of an overview, which counts when there are 10,000."""

import re
from typing import NamedTuple

from qinglong.model.shapes import Json
from qinglong.model.states import RunStatus
from qinglong.projection.task_search import marked_tasks
from qinglong.projection.tasks import TaskState, overviews_of
from qinglong.store.base import Reader
from qinglong.store.reads import task_pages
from qinglong.store.reads.task_pages import LineRow

# To parse a task's recent results as JSON would take half of its line's time.
_STATUSES, _FIRST_END = re.compile(r'"status": ?"(\w+)').findall, re.compile(r'"finishedAtMs": ?(\d+)').search


class TaskLine(NamedTuple):
    row: LineRow
    #: Of its recent runs, newest first.
    statuses: tuple[str, ...]
    ended_at_ms: int | None
    #: Only for a task that has a run under way, or about which there may be more to say.
    overview: Json | None


def list_lines(db: Reader, project: str, args: Json) -> Json:
    limit = args["limit"]
    rows = task_pages.line_rows(db, project, args.get("after_task_id", ""), limit + 1)
    marked = marked_tasks(db, project)
    notable = marked[TaskState.ATTENTION] | marked[TaskState.ACTIVE]
    # A cancelled run may hide that the task is failing.
    wanted = [
        row.task_id for row in rows if row.has_remark or row.task_id in notable or RunStatus.CANCELLED in row.recent
    ]
    overviews = {task["taskId"]: task for task in overviews_of(db, project, wanted)} if wanted else {}
    lines = []
    for row in rows[:limit]:
        end = _FIRST_END(row.recent)
        lines.append(
            TaskLine(row, tuple(_STATUSES(row.recent)), int(end[1]) if end else None, overviews.get(row.task_id))
        )
    if len(rows) <= limit:
        return {"tasks": lines, "hasMore": False}
    return {"tasks": lines, "hasMore": True, "next": {"taskId": lines[-1].row.task_id}}
