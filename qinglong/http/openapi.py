"""The OpenAPI document, made from the operations tables each time that it is asked for."""

import re
from typing import Any

from qinglong import __version__
from qinglong.http.replies import JSON, STATUS_HEADERS, json_bytes
from qinglong.http.routes import ROUTES
from qinglong.model.limits import MESSAGE_LENGTH
from qinglong.model.shapes import CODE, ID, Choice, Json, ListOf, Record, Shape, Text
from qinglong.model.task_keys import definition_schema
from qinglong.operations import hooks
from qinglong.operations.operation import PATH_SHAPES, Operation
from qinglong.operations.table import READS

_ERRORS = {
    400: "The query or the body is not valid.",
    401: "The token is absent, wrong, expired or revoked.",
    403: "The token lacks the permission in this project.",
    404: "There is no such route, or no such thing in this project.",
    409: "The present state does not allow this.",
    410: "The log has been retired.",
    412: "If-Match or If-None-Match does not hold.",
    413: "The body is too large.",
    414: "The URL is too long.",
    429: "Too many authentications have failed.",
    431: "The headers are too large.",
    500: "The server failed through a fault of its own. Its log says why.",
    503: "The server is overloaded or draining, or its store cannot serve this.",
}
_ALWAYS = (400, 413, 414, 431, 500, 503)
_ADMISSION = (401, 403, 404, 429)
_ANY_TEXT = {"type": "string"}


def _reply_part(operation: str, *fields: str) -> Shape:
    """The shape of an operation's reply, or of a field in it. For a list, that of its items."""
    shape = READS[operation].output
    for field in fields:
        assert isinstance(shape, Record)
        shape = shape.shapes[field]
        shape = shape.item if isinstance(shape, ListOf) else shape
    assert shape is not None
    return shape


_ERROR = Record({"code": CODE, "message": Text(MESSAGE_LENGTH)})
#: Wherever the schema of one of these occurs, the document refers to it by name. Generated clients use the names.
_NAMED = {
    "Error": _ERROR,
    "Id": ID,
    "Run": _reply_part("run.list", "runs"),
    "RunStatus": _reply_part("run.list", "runs", "status"),
    "RunPage": _reply_part("run.list"),
    "Event": _reply_part("run.events.list", "events"),
    "Step": _reply_part("run.steps.list", "steps"),
    "Attempt": _reply_part("run.attempts.list", "attempts"),
    "Diagnosis": _reply_part("run.diagnose"),
    "Task": _reply_part("task.get", "task"),
    "TaskOverview": _reply_part("overview", "tasks"),
    "TaskDefinition": _reply_part("task.definition.get"),
    "Params": _reply_part("task.params.get", "params"),
    "Secret": _reply_part("secret.list", "secrets"),
    "AuditRecord": _reply_part("audit.list", "records"),
}
_NAME_BY_SCHEMA = {json_bytes(shape.schema()): name for name, shape in _NAMED.items()}


def document() -> bytes:
    """Encoded a path at a time: as objects, the whole would take ten times the memory of its text."""
    ready = "Say that the server is not draining, its store would take a write, and no firing is overdue."
    probes = {
        "/livez": _probe("live", "Say that the process serves.", "alive"),
        "/readyz": _probe("ready", ready, "ready"),
    }
    paths = [json_bytes(probes)[1:-1]]
    for path, methods in ROUTES.items():
        paths.append(json_bytes({path: {method.lower(): _operation(each) for method, each in methods.items()}})[1:-1])
    paths.append(json_bytes({hooks.CALL.path: {"post": _webhook()}})[1:-1])
    schemas = {name: _parts_by_name(shape.schema()) for name, shape in _NAMED.items()}
    # The table takes any object for a definition, because the task's own checks give better messages.
    schemas["TaskDefinition"] = definition_schema()
    head = {
        "openapi": "3.1.0",
        "info": {"title": "qinglong", "version": __version__, "description": "Times are integer Unix milliseconds."},
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas,
            "responses": {f"Error{status}": _error(status) for status in _ERRORS},
        },
    }
    return b'%b,"paths":{%b}}' % (json_bytes(head)[:-1], b",".join(paths))


def _schema(shape: Shape) -> Any:
    return _by_name(shape.schema())


def _by_name(node: Any) -> Any:
    """A part of a schema, with each named schema in it replaced by a reference."""
    if isinstance(node, list):
        return [_by_name(item) for item in node]
    if not isinstance(node, dict):
        return node
    name = _NAME_BY_SCHEMA.get(json_bytes(node))
    return {"$ref": f"#/components/schemas/{name}"} if name else _parts_by_name(node)


def _parts_by_name(schema: Json) -> Json:
    return {key: _by_name(part) for key, part in schema.items()}


def _probe(name: str, summary: str, status: str) -> Json:
    responses = {"200": _success(Record({"status": Choice(status)})), **_error_references(*_ALWAYS)}
    return {"get": {"operationId": name, "summary": summary, "security": [], "responses": responses}}


def _operation(operation: Operation) -> Json:
    etag = ("ETag",) if operation.versioned and operation.method != "DELETE" else ()
    successes = [200, *(status for status in operation.statuses if status < 400)]
    together = f" {' and '.join(operation.cursor)} come together or not at all." if operation.cursor else ""
    described: Json = {
        "operationId": operation.name,
        "summary": operation.summary,
        "description": f"Needs the permission {operation.permission}.{together}",
        "security": [{"token": []}],
        "parameters": _parameters(operation),
        "responses": {str(status): _success(operation.output, *etag) for status in successes}
        | _error_references(*_ALWAYS, *_ADMISSION, *operation.statuses),
    }
    if operation.body:
        content = {JSON: {"schema": _schema(operation.body)}}
        described["requestBody"] = {"required": not operation.body_optional, "content": content}
    return described


def _webhook() -> Json:
    return _operation(hooks.CALL) | {
        "description": "Needs no token, but the task's webhook secret: as the key of X-Hub-Signature-256, or itself "
        "in X-Gitlab-Token, a Bearer header or the query's token.",
        "security": [],
        "requestBody": {"required": False, "content": {"*/*": {}}},
    }


def _parameters(operation: Operation) -> list[Json]:
    preconditions = ("If-Match", "If-None-Match") if operation.versioned and operation.changes else ()
    return [
        *(
            {"name": name, "in": "path", "required": True, "schema": _schema(PATH_SHAPES[name])}
            for name in re.findall(r"\{(\w+)}", operation.path)
        ),
        *({"name": name, "in": "query", "schema": _schema(shape)} for name, shape in operation.query.shapes.items()),
        *({"name": name, "in": "header", "schema": _ANY_TEXT} for name in preconditions),
    ]


def _headers(*names: str) -> Json:
    schemas = {"X-Request-Id": _schema(ID), **dict.fromkeys(names, _ANY_TEXT)}
    return {name: {"required": True, "schema": schema} for name, schema in schemas.items()}


def _success(shape: Shape | None, *headers: str) -> Json:
    content = {JSON: {"schema": _schema(shape)}} if shape else {"text/plain": {"schema": _ANY_TEXT}}
    return {"description": "Success.", "headers": _headers(*headers), "content": content}


def _error(status: int) -> Json:
    return {
        "description": _ERRORS[status],
        "headers": _headers(*STATUS_HEADERS.get(status, ())[:1]),
        "content": {JSON: {"schema": _schema(_ERROR)}},
    }


def _error_references(*statuses: int) -> Json:
    return {
        str(status): {"$ref": f"#/components/responses/Error{status}"} for status in sorted(statuses) if status >= 400
    }
