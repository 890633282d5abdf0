"""The definitions of tasks."""

from qinglong.model.shapes import Integer, Json, Record, Table, Text
from qinglong.operations.operation import TASK, Call, Operation
from qinglong.store.reads import definitions, tasks

DEFINITION = Table("A task, with the keys that it has in a task file.")
PARAMS = Table("Parameters by name.", Text(131072))


def _definition(call: Call) -> Json:
    # The ETag is read first. If the task changes in between, a write with it is then refused, and not let through.
    call.etag = definitions.etag(call.db, call.project, call.args["taskId"])
    return tasks.current_definition(call.db, call.project, call.args["taskId"])[1]


def _params(call: Call) -> Json:
    revision, definition = tasks.current_definition(call.db, call.project, call.args["taskId"])
    return {"revision": revision, "params": definition.get("params", {})}


def _export(call: Call) -> Json:
    task_ids = call.args["taskIds"] or tasks.ids(call.db, call.project)
    return {"tasks": {task_id: tasks.current_definition(call.db, call.project, task_id)[1] for task_id in task_ids}}


GET_PARAMS = Operation(
    name="task.params.get",
    summary="Get the parameters that a start may set, with their defaults.",
    permission="run.start",
    handler=_params,
    path=f"{TASK}/params",
    route="task_params",
    output=Record({"revision": Integer(1), "params": PARAMS}),
)
GET = Operation(
    name="task.definition.get",
    summary="Get a task's definition. Its ETag changes with each edit, and when it is enabled or disabled.",
    permission="task.write",
    handler=_definition,
    path=f"{TASK}/definition",
    route="task_definition",
    output=DEFINITION,
    versioned=True,
)
EXPORT = Operation(
    name="task.export",
    summary="Get the definitions of the tasks in taskIds, or of all.",
    permission="store.manage",
    handler=_export,
)
