"""What an operation is, and how an adapter performs one."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from qinglong.model.access import PERMISSIONS, Request
from qinglong.model.errors import InputError, QinglongError, StoreError
from qinglong.model.shapes import EMPTY, ID, VARIABLE, Json, Record, Shape, Word
from qinglong.store.base import Reader, Transaction

if TYPE_CHECKING:
    from qinglong.admission.gate import Gate
    from qinglong.keys.ring import KeyRing

PROJECT = "/api/v3/projects/{projectId}"
PATH_SHAPES: dict[str, Word] = {
    **dict.fromkeys(("projectId", "runId", "taskId", "attemptId", "stepKey"), ID),
    "name": VARIABLE,
}


class Call:
    """One admitted call. For an operation that `changes`, `db` is its transaction."""

    __slots__ = ("args", "body", "db", "etag", "keys", "project", "role")

    def __init__(self, db: Reader, keys: "KeyRing", project: str, role: str, args: Json, body: Any = None) -> None:
        self.db, self.keys, self.project, self.role = db, keys, project, role
        #: Path and query values by their HTTP names; for task.write also If-Match, If-None-Match and the
        #: server's timezone.
        self.args = args
        self.body = body
        #: Set by a handler whose reply has an ETag.
        self.etag: str | None = None

    @property
    def tx(self) -> Transaction:
        return cast(Transaction, self.db)

    def may(self, permission: str) -> bool:
        return permission in PERMISSIONS[self.role]


class Operation(NamedTuple):
    name: str
    #: The stem of its error codes.
    route: str
    method: str
    path: str
    permission: str
    summary: str
    #: None for Prometheus text.
    output: Shape | None
    handler: Callable[[Call], Json]
    query: Record = EMPTY
    #: Query names that come together or not at all.
    cursor: Sequence[str] = ()
    body: Shape | None = None
    #: Whether an absent body counts as an empty object.
    body_optional: bool = False
    changes: bool = False
    #: Whether the ETag and If-Match headers apply.
    versioned: bool = False
    #: Statuses beyond 200 and those of admission.
    statuses: Sequence[int] = ()
    #: For a reply that is made as text: what HTTP can send without parsing it first.
    text: Callable[[Call], str] | None = None

    def check_query(self, query: Json) -> None:
        try:
            self.query.check(query, "The query")
            if 0 < sum(name in query for name in self.cursor) < len(self.cursor):
                raise InputError(f"{' and '.join(self.cursor)} must come together.")
        except InputError as error:
            raise self.invalid_query(error.message) from None

    def invalid_query(self, message: str) -> InputError:
        return InputError(message, f"invalid_{self.route}_query")

    def check_body(self, body: Any) -> Any:
        """`body` is None when the request has none."""
        if self.body is None:
            if body is not None:
                raise InputError("This request takes no body.")
            return None
        body = {} if body is None and self.body_optional else body
        self.body.check(body, "The body")
        return body

    def status_of(self, result: Json) -> int:
        return 202 if 202 in self.statuses and result["status"] == "accepted" else 200


def perform(
    gate: "Gate",
    operation: Operation,
    request_id: str,
    token: str | None,
    project: str | None,
    args: Json,
    read_body: Callable[[], Any] = lambda: None,
) -> tuple[Json, str | None]:
    """Admit, read the body, then do the operation. Returns the reply and its ETag. The query is already checked."""
    target = " ".join(args[name] for name in PATH_SHAPES if name in args and name != "projectId") or None
    request = Request(request_id, token, project, operation.name, operation.permission, operation.changes, target)
    credential = gate.admit(request)
    call = Call(gate.store, gate.keys, credential.project_id, credential.role, args, operation.check_body(read_body()))
    try:
        if not operation.changes:
            return operation.handler(call), call.etag
        with gate.store.transaction() as call.db:
            return operation.handler(call), call.etag
    except QinglongError as error:
        if error.status != 503:
            raise
        raise _unavailable(operation, error) from error
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        # Rows that no check foresaw fail closed like any others.
        raise _unavailable(operation, error) from error


def _unavailable(operation: Operation, cause: Exception) -> QinglongError:
    """The cause may name paths and hosts, so it stays in `__cause__`, for the service's own log."""
    full = isinstance(cause, StoreError) and cause.code == "store_full"
    message = (
        "The store's disk is full." if full else "The store could not serve this. Its owner can run 'qinglong doctor'."
    )
    return QinglongError(message, f"{operation.route}_unavailable")
