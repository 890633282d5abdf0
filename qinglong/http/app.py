"""The Falcon application. Its routes come from the operations tables; it only translates."""

from collections.abc import Callable, Collection
from typing import Any

from falcon import App, HTTPError, Request, Response

from qinglong.admission.gate import Gate
from qinglong.http import inputs
from qinglong.http.files import Responder, console_routes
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
from qinglong.http.routes import find_route
from qinglong.model.errors import InputError, QinglongError
from qinglong.model.shapes import Json
from qinglong.operations.table import Operation, perform
from qinglong.store.base import Store

_REQUEST_ID = "qinglong.request_id"
_PRECONDITIONS = {"If-Match": "HTTP_IF_MATCH", "If-None-Match": "HTTP_IF_NONE_MATCH"}


def create_app(gate: Gate, timezone: str, report: Callable[[str], None]) -> App[Request, Response]:
    app = App()
    public = {
        "/livez": _as_json(lambda: json_bytes({"status": "alive"})),
        "/readyz": _as_json(lambda: _readiness(gate.store)),
        "/api/v3/openapi.json": _as_json(_openapi),
        **console_routes(),
    }
    app.add_sink(_Requests(gate, timezone, public))
    error_replies = _ErrorReplies(FaultLog(report))
    app.add_error_handler(Exception, error_replies)
    app.add_error_handler(HTTPError, error_replies)
    return app


def _require_method(req: Request, resp: Response, methods: Collection[str]) -> None:
    if req.method not in methods:
        resp.set_header("Allow", allowed := ", ".join(methods))
        raise QinglongError(f"This route allows {allowed}.", "method_not_allowed", 405)


class _Requests:
    def __init__(self, gate: Gate, timezone: str, public: dict[str, Responder]) -> None:
        self._gate, self._timezone, self._public = gate, timezone, public

    def __call__(self, req: Request, resp: Response, **kwargs: Any) -> None:
        req.env[_REQUEST_ID] = request_id = new_request_id()
        resp.set_headers(common_headers(request_id))
        inputs.check_target(req.env.get("REQUEST_URI") or req.relative_uri, self._gate.store.clustered)
        methods, args = find_route(req.path)
        if methods:
            _require_method(req, resp, methods)
            self._perform(req, resp, methods[req.method], args)
        elif req.path in self._public:
            # These need no token, because they say nothing about any project.
            _require_method(req, resp, ("GET", "HEAD"))
            self._public[req.path](req, resp)
        else:
            raise route_not_found()

    def _perform(self, req: Request, resp: Response, operation: Operation, args: Json) -> None:
        env, gate = req.env, self._gate
        if req.query_string:
            args |= inputs.read_query(operation, req.query_string, gate.store.clustered)
        if operation.permission == "task.write":
            args["timezone"] = self._timezone
        if operation.versioned:
            args |= {header: env[key] for header, key in _PRECONDITIONS.items() if key in env}
        token = inputs.bearer_token(env.get("HTTP_AUTHORIZATION", ""))
        result, etag = perform(
            gate, operation, env[_REQUEST_ID], token, args.get("projectId"), args, lambda: _body(operation, req)
        )
        if etag:
            resp.set_header("ETag", etag)
        if operation.output is None:
            resp.content_type = PROMETHEUS
        if operation.text:
            resp.data = result["text"].encode()
        else:
            resp.status, resp.data = operation.status_of(result), json_bytes(result)


def _body(operation: Operation, req: Request) -> Json | None:
    if not req.content_length:
        return None
    if operation.body is None:
        raise InputError("This request takes no body.")
    return inputs.parse_body(req.bounded_stream.read())


def _as_json(answer: Callable[[], bytes]) -> Responder:
    def respond(req: Request, resp: Response) -> None:
        resp.data = answer()

    return respond


def _readiness(store: Store) -> bytes:
    try:
        store.check_ready()
    except QinglongError as error:
        raise QinglongError("The store would not take a write. The service's log says why.", "not_ready") from error
    return json_bytes({"status": "ready"})


def _openapi() -> bytes:
    from qinglong.http.openapi import document

    return document()


class _ErrorReplies:
    def __init__(self, faults: FaultLog) -> None:
        self._faults = faults

    def __call__(self, req: Request, resp: Response, raised: Exception, params: Json) -> None:
        if isinstance(raised, QinglongError):
            error, cause = raised, raised.__cause__
        elif isinstance(raised, HTTPError):
            bad_request = InputError("The request is malformed.", "invalid_request")
            error, cause = route_not_found() if raised.status_code == 404 else bad_request, None
        else:
            error, cause = QinglongError("The server failed. Its log says why.", "internal_error", 500), raised
        if cause and error.status >= 500:
            self._faults.note(error.code, cause)
        # Falcon refuses some methods before any sink runs.
        if _REQUEST_ID not in req.env:
            resp.set_headers(common_headers(new_request_id()))
        if error.status in STATUS_HEADERS:
            resp.set_header(*STATUS_HEADERS[error.status])
        resp.status, resp.data = error.status, error_body(error)
