"""The Falcon application: its routes, the checks that come before any responder, and its error replies."""

from collections.abc import Callable
from typing import cast

from falcon import App, HTTPError, Request, Response
from falcon.routing import CompiledRouter

from qinglong.admission.gate import Gate
from qinglong.http import inputs
from qinglong.http.files import ConsoleFiles, ConsolePage
from qinglong.http.hooks import HookResource
from qinglong.http.pages import PageBatches
from qinglong.http.replies import (
    REQUEST_ID,
    STATUS_HEADERS,
    FaultLog,
    common_headers,
    error_body,
    json_bytes,
    new_request_id,
    route_not_found,
)
from qinglong.http.resources import OperationsResource, PublicJson, Resource
from qinglong.http.router import SectionRouter
from qinglong.http.routes import ROUTES
from qinglong.http.waiting import ChangesResource
from qinglong.installation import Installation
from qinglong.model.errors import InputError, QinglongError
from qinglong.model.shapes import Json
from qinglong.operations import hooks
from qinglong.operations.reads.changes import CHANGES
from qinglong.store.base import Store


class Application(App[Request, Response]):
    page_batches: PageBatches


def create_app(installation: Installation, gate: Gate, report: Callable[[str], None]) -> Application:
    router = SectionRouter()
    # Falcon documents custom routers, but its annotations allow only its own.
    app = Application(router=cast(CompiledRouter, router), middleware=[_StrictRouting(gate.store.clustered)])
    for path, operations in ROUTES.items():
        resource = ChangesResource if path == CHANGES.path else OperationsResource
        app.add_route(path, resource(operations, installation, gate))
    app.add_route(hooks.CALL.path, HookResource({"POST": hooks.CALL}, installation, gate))
    app.add_route("/livez", PublicJson(lambda: json_bytes({"status": "alive"})))
    app.add_route("/readyz", PublicJson(lambda: _readiness(gate.store)))
    app.add_route("/api/v3/openapi.json", PublicJson(_openapi))
    app.add_route("/", ConsolePage())
    app.add_route("/console/{name:path}", ConsoleFiles())
    router.compile()
    app.page_batches = PageBatches(router.find, gate)
    error_replies = _ErrorReplies(FaultLog(report))
    app.add_error_handler(Exception, error_replies)
    app.add_error_handler(HTTPError, error_replies)
    return app


class _StrictRouting:
    """Middleware that gives each route one spelling, and only the methods that it declares."""

    def __init__(self, decodes: bool) -> None:
        self._decodes = decodes

    def process_request(self, req: Request, resp: Response) -> None:
        req.env[REQUEST_ID] = request_id = req.env.get(REQUEST_ID) or new_request_id()
        resp.set_headers(common_headers(request_id))
        inputs.check_target(req.env.get("REQUEST_URI") or req.relative_uri, self._decodes)

    def process_resource(self, req: Request, resp: Response, resource: object, params: Json) -> None:
        assert isinstance(resource, Resource)
        if not resource.accepts(params):
            raise route_not_found()
        # Left to itself, Falcon would answer OPTIONS, and give 400 for a method that it does not know.
        if req.method not in resource.methods:
            resp.set_header("Allow", allowed := ", ".join(resource.methods))
            raise QinglongError(f"This route allows {allowed}.", "method_not_allowed", 405)


def _readiness(store: Store) -> bytes:
    from qinglong.diagnosis.readiness import check_ready

    check_ready(store)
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
        # Falcon refuses some methods before any middleware runs.
        if REQUEST_ID not in req.env:
            resp.set_headers(common_headers(new_request_id()))
        if error.status in STATUS_HEADERS:
            resp.set_header(*STATUS_HEADERS[error.status])
        resp.status, resp.data = error.status, error_body(error)
