"""What an operation is, and what its handler is given."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple, cast

from qinglong.installation import Installation
from qinglong.keys.ring import KeyRing
from qinglong.model.access import PERMISSIONS
from qinglong.model.errors import InputError
from qinglong.model.shapes import EMPTY, ID, VARIABLE, Choice, Json, Record, Shape, Word
from qinglong.store.base import Reader, Transaction

PROJECT = "/api/v3/projects/{projectId}"
RUN = PROJECT + "/runs/{runId}"
TASK = PROJECT + "/tasks/{taskId}"
PATH_SHAPES: dict[str, Word] = {
    **dict.fromkeys(("projectId", "runId", "taskId", "attemptId", "stepKey"), ID),
    "name": VARIABLE,
    "subscription": Word("[a-z0-9][a-z0-9_-]{0,47}", "a subscription's name"),
    "scriptKey": Word("[A-Za-z0-9_-]{2,360}", "a path in unpadded base64url"),
    "item": Word(r"[^\x00-\x1f]{1,64}", "an item's number or label"),
}


class Call:
    """One admitted call. For an operation that `changes`, `db` is its transaction."""

    __slots__ = (
        "args",
        "body",
        "db",
        "etag",
        "installation",
        "is_dry_run",
        "prepared",
        "project",
        "role",
        "token_name",
        "touched",
    )

    def __init__(self, db: Reader, installation: Installation, project: str, role: str, args: Json) -> None:
        self.db, self.installation, self.project, self.role = db, installation, project, role
        #: Path and query values by their HTTP names, and If-Match and If-None-Match where they apply.
        self.args = args
        #: Set if the caller holds a token.
        self.token_name: str | None = None
        self.body: Any = None
        self.prepared: Any = None
        #: Set by a handler whose reply has an ETag.
        self.etag: str | None = None
        #: Set by a handler whose change is to be rolled back, leaving no audit record of the owner's.
        self.is_dry_run = False
        self.touched: dict[str, None] = {}

    @property
    def tx(self) -> Transaction:
        return cast(Transaction, self.db)

    @property
    def keys(self) -> KeyRing:
        return self.installation.keys

    def may(self, permission: str) -> bool:
        return permission in PERMISSIONS[self.role]

    def foreground_executor(self) -> str | None:
        """A command that will execute the run itself passes `join`, which registers it and returns its id."""
        return self.args["join"](self.tx) if "join" in self.args else None

    def touch(self, kind: str, *names: str) -> None:
        """Name in the audit record the things of one kind, such as "task", that this call really changed."""
        self.touched.update(dict.fromkeys(f"{kind}:{name}" for name in names))


class Operation(NamedTuple):
    name: str
    summary: str
    permission: str
    handler: Callable[[Call], Json]
    #: The handler then runs in one transaction, and the audit record says how it ended.
    changes: bool = False
    #: For a change: slow work that must not hold the transaction, such as sending a test. Gives `call.prepared`.
    prepare: Callable[[Call], Any] | None = None
    #: For a change: work outside the store, such as removing files, once the change is committed.
    finish: Callable[[Call], None] | None = None
    #: For the owner, who may have no store yet: create one.
    creates_store: bool = False
    #: For the owner: it uses the newest key, so every live node must have that. Creates the store too.
    needs_key: bool = False

    #: Empty for an operation that is for the command line alone. Such a one needs none of the fields below.
    path: str = ""
    method: str = "GET"
    #: The stem of its error codes.
    route: str = ""
    #: None for Prometheus text.
    output: Shape | None = None
    query: Record = EMPTY
    #: Query names that come together or not at all.
    cursor: Sequence[str] = ()
    body: Shape | None = None
    #: Whether an absent body counts as an empty object.
    body_optional: bool = False
    #: Whether the ETag and If-Match headers apply.
    versioned: bool = False
    #: Statuses beyond 200 and those of admission, which include 404.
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


def routed(*modules: ModuleType) -> dict[str, Operation]:
    """The operations of these modules that have a route, by name."""
    found = (value for module in modules for value in vars(module).values())
    return {each.name: each for each in found if isinstance(each, Operation) and each.path}


def projected(projection: Callable[[Reader, str, Json], Any]) -> Callable[[Call], Any]:
    """The handler that gives a projection's reply as it is."""
    return lambda call: projection(call.db, call.project, call.args)


def status_reply(subject: str, *statuses: str) -> Record:
    """The usual reply to a change: how it ended, and the id or name of what it was about."""
    return Record({"status": Choice(*statuses), subject: PATH_SHAPES[subject]})
