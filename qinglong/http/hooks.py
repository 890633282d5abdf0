"""A webhook call, as GitHub, Gitea, GitLab and curl make it."""

from hashlib import sha256

from falcon import Request, Response
from falcon.uri import decode

from qinglong.admission.proof import Proof
from qinglong.http.inputs import bearer_token
from qinglong.http.replies import REQUEST_ID, json_bytes
from qinglong.http.resources import OperationsResource
from qinglong.model.shapes import Json
from qinglong.operations.hooks import HookCaller
from qinglong.operations.operation import Operation
from qinglong.operations.perform import perform

# A sender repeats these when it delivers an event again. The last two are GitLab's.
_DELIVERY_HEADERS = ("X-GitHub-Delivery", "X-Gitea-Delivery", "Webhook-Id", "Idempotency-Key")


class HookResource(OperationsResource):
    def _respond(self, operation: Operation, req: Request, resp: Response, /, **path_values: str) -> None:
        payload = req.bounded_stream.read()
        caller = HookCaller(
            self._installation,
            self._gate,
            request_id=req.env[REQUEST_ID],
            project=path_values["projectId"],
            task_id=path_values["taskId"],
            proof=Proof(tokens=_tokens(req), signature=_header(req, "X-Hub-Signature-256"), body=payload),
        )
        args: Json = {
            **path_values,
            "payload": payload,
            "mutationId": _mutation_id(req, payload),
            "isPing": "ping" in (req.get_header("X-GitHub-Event"), req.get_header("X-Gitea-Event")),
        }
        result = perform(caller, operation, args).body
        resp.status, resp.data = operation.status_of(result), json_bytes(result)


def _header(req: Request, name: str) -> bytes:
    """As it was sent. Empty if it was not."""
    return (req.get_header(name) or "").encode("latin-1")


def _tokens(req: Request) -> list[bytes]:
    tokens = [_header(req, "X-Gitlab-Token"), (bearer_token(req.auth or "") or "").encode("latin-1")]
    pairs = (pair.partition("=") for pair in req.query_string.split("&"))
    # Only the first, or one request could make many guesses.
    value = next((value for name, _, value in pairs if name == "token"), "")
    # A "+" is a space to an encoder of forms, and itself to someone who pastes a secret in base64.
    tokens += [decode(value, unquote_plus=is_space).encode() for is_space in (False, True)]
    return list(filter(None, tokens))


def _mutation_id(req: Request, payload: bytes) -> str | None:
    delivery = next(filter(None, (_header(req, name) for name in _DELIVERY_HEADERS)), None)
    if not delivery and (event := _header(req, "X-Gitlab-Event-UUID")):
        # An older GitLab sends only this, and shares it among the events that one has set off.
        delivery = event + payload
    # No id that the API takes holds a "/".
    return f"hook/{sha256(delivery).hexdigest()[:32]}" if delivery else None
