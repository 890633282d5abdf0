"""The definitions of tasks."""

from qinglong.model.errors import ConflictError
from qinglong.model.limits import KIB
from qinglong.model.shapes import Integer, Json, Record, Table, Text
from qinglong.operations.operation import PROJECT, TASK, Call, Operation
from qinglong.projection.pages import encode
from qinglong.store.reads import definitions, tasks

#: Of a task's TOML as a JSON string, so that it fits a reply.
TEXT_BYTES = 62 * KIB
TEXT = Record({"toml": Text(TEXT_BYTES)})
DEFINITION = Table("A task, with the keys that it has in a task file.")
PARAMS = Table("Parameters by name.", Text(131072))


def _definition(call: Call) -> Json:
    # The ETag is read first. If the task changes in between, a write with it is then refused, and not let through.
    call.etag = definitions.etag(call.db, call.project, call.args["taskId"])
    return tasks.current_definition(call.db, call.project, call.args["taskId"])[1]


def _text(call: Call) -> Json:
    from qinglong.model.definition import normalise_task
    from qinglong.model.task_text import TaskText
    from qinglong.store.reads import task_texts

    task_id, definition = call.args["taskId"], _definition(call)

    def normalise(table: Json) -> Json:
        return normalise_task(task_id, table, None, call.installation.timezone, sandbox=not call.may("task.unconfine"))

    toml = TaskText(task_texts.text(call.db, call.project, task_id)).matching(definition, normalise).text
    if len(encode(toml).encode()) > TEXT_BYTES:
        raise ConflictError("As TOML this task does not fit a reply. Use 'qinglong export'.", "task_text_too_large")
    return {"toml": toml}


def _schema(call: Call) -> Json:
    from qinglong.model.task_keys import definition_schema

    return definition_schema()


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
GET_TEXT = Operation(
    name="task.text.get",
    summary="Get a task as TOML: the text that was last stored, edited to match any change made in another way since.",
    permission="task.write",
    handler=_text,
    path=f"{TASK}/text",
    route="task_text",
    output=TEXT,
    versioned=True,
    statuses=(409,),
)
GET_SCHEMA = Operation(
    name="task.schema.get",
    summary="Get the JSON Schema of a task's definition.",
    permission="task.write",
    handler=_schema,
    path=f"{PROJECT}/task-schema",
    route="task_schema",
    output=Table("A JSON Schema (2020-12)."),
)
EXPORT = Operation(
    name="task.export",
    summary="Get the definitions of the tasks in taskIds, or of all.",
    permission="store.manage",
    handler=_export,
)
