"""Falcon resources. Each path of the operations table gets one, with a responder for each of its operations."""

from collections.abc import Callable, Mapping
from functools import partial

from falcon import Request, Response

from qinglong.admission.gate import Gate
from qinglong.http import inputs
from qinglong.http.replies import PROMETHEUS, REQUEST_ID, json_bytes
from qinglong.installation import Installation
from qinglong.model.errors import InputError
from qinglong.model.shapes import Json
from qinglong.operations.callers import TokenCaller
from qinglong.operations.operation import PATH_SHAPES, Operation
from qinglong.operations.perform import perform

#: In the WSGI environment of a request that has passed the gate with others: what `call_of` gave for it.
ADMITTED = "qinglong.admitted"
_PRECONDITIONS = {"If-Match": "HTTP_IF_MATCH", "If-None-Match": "HTTP_IF_NONE_MATCH"}


class Resource:
    """What the application asks of each resource, before it calls a responder."""

    methods: tuple[str, ...] = ("GET", "HEAD")

    def accepts(self, path_values: Mapping[str, str]) -> bool:
        """False makes the path an unknown route, whatever the method."""
        return True


class PublicJson(Resource):
    """Needs no token, because it says nothing about any project."""

    def __init__(self, answer: Callable[[], bytes]) -> None:
        self._answer = answer

    def on_get(self, req: Request, resp: Response) -> None:
        resp.data = self._answer()

    on_head = on_get


class OperationsResource(Resource):
    def __init__(self, operations: Mapping[str, Operation], installation: Installation, gate: Gate) -> None:
        self._gate, self._installation = gate, installation
        self.operations, self.methods = operations, tuple(operations)
        for method, operation in operations.items():
            setattr(self, f"on_{method.lower()}", partial(self._respond, _without_parsing(operation)))

    def accepts(self, path_values: Mapping[str, str]) -> bool:
        return all(PATH_SHAPES[name].accepts(value) for name, value in path_values.items())

    def _respond(self, operation: Operation, req: Request, resp: Response, /, **path_values: str) -> None:
        caller, _, args = req.env.get(ADMITTED) or self.call_of(operation, req.env, path_values)
        result, etag = perform(caller, operation, args, lambda: self._body(operation, req))
        if etag:
            resp.set_header("ETag", etag)
        if operation.output is None:
            resp.content_type = PROMETHEUS
        if operation.text:
            resp.data = result["text"].encode()
        else:
            resp.status, resp.data = operation.status_of(result), json_bytes(result)

    def call_of(self, operation: Operation, env: Json, path_values: Json) -> tuple[TokenCaller, Operation, Json]:
        args = self._arguments(operation, env, path_values)
        return self._caller(env, args), operation, args

    def _arguments(self, operation: Operation, env: Json, path_values: Json) -> Json:
        args = path_values
        if query := env.get("QUERY_STRING"):
            args |= inputs.read_query(operation, query, self._gate.store.clustered)
        elif operation.query.required:
            operation.check_query({})
        if operation.versioned:
            args |= {header: env[key] for header, key in _PRECONDITIONS.items() if key in env}
        return args

    def _caller(self, env: Json, args: Json) -> TokenCaller:
        token = inputs.bearer_token(env.get("HTTP_AUTHORIZATION", ""))
        return TokenCaller(self._installation, self._gate, env[REQUEST_ID], token, args.get("projectId"))

    def _body(self, operation: Operation, req: Request) -> Json | None:
        if not req.content_length:
            return None
        if operation.body is None:
            raise InputError("This request takes no body.")
        return inputs.parse_body(req.bounded_stream.read())


def _without_parsing(operation: Operation) -> Operation:
    """A reply that is made as text is sent as it is. Its usual handler would parse it, only for us to encode it."""
    text = operation.text
    return operation._replace(handler=lambda call: {"text": text(call)}) if text else operation
