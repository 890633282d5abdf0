"""The Falcon application. Its routes come from the operations tables; it only translates."""

from collections.abc import Callable
from typing import Any

from falcon import App, HTTPError, Request, Response

from qinglong.admission.gate import Gate
from qinglong.http import inputs
from qinglong.http.files import console_routes
from qinglong.http.replies import (
    PROMETHEUS,
    STATUS_HEADERS,
    FaultLog,
    common_headers,
    error_body,
    json_bytes,
    new_request_id,
    route_not_found,
)
from qinglong.model.errors import InputError, QinglongError
from qinglong.model.shapes import Json
from qinglong.operations.reads import READS
from qinglong.operations.table import PATH_SHAPES, Operation, perform
from qinglong.operations.writes import WRITES
from qinglong.store.base import Store

_REQUEST_ID = "qinglong.request_id"
_PRECONDITIONS = {"If-Match": "HTTP_IF_MATCH", "If-None-Match": "HTTP_IF_NONE_MATCH"}


def create_app(gate: Gate, timezone: str, report: Callable[[str], None]) -> App[Request, Response]:
    app = App(middleware=[_RouteChecks(decodes=gate.store.clustered)])
    by_path: dict[str, dict[str, Operation]] = {}
    for operation in (*READS.values(), *WRITES.values()):
        by_path.setdefault(operation.path, {})[operation.method] = _unparsed(operation)
    routes = {
        **{path: _Operations(gate, timezone, methods) for path, methods in by_path.items()},
        "/livez": _Public(lambda: {"status": "alive"}),
        "/readyz": _Public(lambda: _readiness(gate.store)),
        "/api/v3/openapi.json": _Public(_openapi),
        **console_routes(),
    }
    for path, resource in routes.items():
        app.add_route(path, resource)
    error_replies = _ErrorReplies(FaultLog(report))
    app.add_error_handler(Exception, error_replies)
    app.add_error_handler(HTTPError, error_replies)
    return app


def _unparsed(operation: Operation) -> Operation:
    text = operation.text
    return operation._replace(handler=lambda call: {"text": text(call)}) if text else operation


class _RouteChecks:
    def __init__(self, decodes: bool) -> None:
        self._decodes = decodes

    def process_request(self, request: Request, response: Response) -> None:
        request.env[_REQUEST_ID] = request_id = new_request_id()
        response.set_headers(common_headers(request_id))
        inputs.check_target(request.env.get("REQUEST_URI") or request.relative_uri, self._decodes)

    def process_resource(self, request: Request, response: Response, resource: Any, params: Json) -> None:
        for name, value in params.items():
            if not PATH_SHAPES[name].accepts(value):
                raise route_not_found()
        if request.method not in resource.methods:
            response.set_header("Allow", allowed := ", ".join(resource.methods))
            raise QinglongError(f"This route allows {allowed}.", "method_not_allowed", 405)


class _Operations:
    """The operations that share a path."""

    def __init__(self, gate: Gate, timezone: str, methods: dict[str, Operation]) -> None:
        self._gate, self._timezone, self.methods = gate, timezone, methods

    def _respond(self, request: Request, response: Response, **args: Any) -> None:
        operation, env, gate = self.methods[request.method], request.env, self._gate
        if request.query_string:
            args |= inputs.read_query(operation, request.query_string, gate.store.clustered)
        if operation.permission == "task.write":
            args["timezone"] = self._timezone
        if operation.versioned:
            args |= {header: env[key] for header, key in _PRECONDITIONS.items() if key in env}
        token = inputs.bearer_token(env.get("HTTP_AUTHORIZATION"))
        result, etag = perform(
            gate, operation, env[_REQUEST_ID], token, args.get("projectId"), args, lambda: _body(operation, request)
        )
        if etag:
            response.set_header("ETag", etag)
        if operation.output is None:
            response.content_type = PROMETHEUS
        if operation.text:
            response.data = result["text"].encode()
        else:
            response.status, response.data = operation.status_of(result), json_bytes(result)

    on_get = on_put = on_post = on_delete = _respond


def _body(operation: Operation, request: Request) -> Json | None:
    if not request.content_length:
        return None
    if operation.body is None:
        raise InputError("This request takes no body.")
    return inputs.parse_body(request.bounded_stream.read())


class _Public:
    """A reply that needs no token, because it says nothing about any project."""

    methods = ("GET", "HEAD")

    def __init__(self, answer: Callable[[], Json]) -> None:
        self._answer = answer

    def on_get(self, request: Request, response: Response) -> None:
        response.data = json_bytes(self._answer())

    on_head = on_get


def _readiness(store: Store) -> Json:
    try:
        store.check_ready()
    except QinglongError as error:
        raise QinglongError("The store would not take a write. The service's log says why.", "not_ready") from error
    return {"status": "ready"}


def _openapi() -> Json:
    from qinglong.http.openapi import document

    return document()


class _ErrorReplies:
    def __init__(self, faults: FaultLog) -> None:
        self._faults = faults

    def __call__(self, request: Request, response: Response, raised: Exception, params: Json) -> None:
        if isinstance(raised, QinglongError):
            error, cause = raised, raised.__cause__
        elif isinstance(raised, HTTPError):
            bad_request = InputError("The request is malformed.", "invalid_request")
            error, cause = route_not_found() if raised.status_code == 404 else bad_request, None
        else:
            error, cause = QinglongError("The server failed. Its log says why.", "internal_error", 500), raised
        if cause and error.status >= 500:
            self._faults.note(error.code, cause)
        # Falcon refuses some methods before any middleware runs.
        if _REQUEST_ID not in request.env:
            response.set_headers(common_headers(new_request_id()))
        if error.status in STATUS_HEADERS:
            response.set_header(*STATUS_HEADERS[error.status])
        response.status, response.data = error.status, error_body(error)
