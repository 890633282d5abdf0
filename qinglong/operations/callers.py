"""The two kinds of caller: the holder of a token, and the owner of the store. Each is admitted and audited its way."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Protocol

from qinglong.admission.owner import record_owner_change
from qinglong.installation import Installation
from qinglong.model.access import OWNER, Request, denial
from qinglong.model.errors import ConflictError, InputError, QinglongError, StoreError
from qinglong.model.shapes import Json
from qinglong.model.text import plain
from qinglong.operations.operation import PATH_SHAPES, Call, Operation
from qinglong.store.audit import complete_audit, touched_text
from qinglong.store.base import Transaction
from qinglong.store.reads import access

if TYPE_CHECKING:
    from qinglong.admission.gate import Gate


class Caller(Protocol):
    def admit(self, operation: Operation, args: Json) -> Call:
        """Raise unless the policy allows the call. The call's `db` is the store."""

    def record_ending(
        self, tx: Transaction, operation: Operation, call: Call, result: str, touched: Collection[str]
    ) -> None:
        """Put in the audit how a change ended."""

    def store_failure(self, operation: Operation, error: QinglongError) -> QinglongError:
        """What this caller may learn of a failure of the store or the keys."""


def _target(args: Json) -> str | None:
    """What the call names."""
    named = (args[name] for name in PATH_SHAPES if args.get(name) and name != "projectId")
    return " ".join(named) or args.get("target")


def _request(operation: Operation, args: Json, request_id: str, token: str | None, project: str | None) -> Request:
    return Request(
        id=request_id,
        token=token,
        project=project,
        operation=operation.name,
        permission=operation.permission,
        changes=operation.changes,
        target=_target(args),
    )


class TokenCaller:
    """One HTTP request or MCP call. `project` is None for the token's own."""

    __slots__ = ("_credential", "_gate", "_installation", "_project", "_verdict", "request_id", "token")

    def __init__(
        self, installation: Installation, gate: "Gate", request_id: str, token: str | None, project: str | None
    ) -> None:
        self._installation, self._gate = installation, gate
        self.request_id, self.token, self._project = request_id, token, project
        self._credential: access.Credential | None = None
        self._verdict: access.Credential | QinglongError | None = None

    @staticmethod
    def admit_together(gate: "Gate", calls: Sequence[tuple["TokenCaller", Operation, Json]]) -> None:
        """Pass the gate with one commit for all. Each caller's next `admit`, for that same call, gives its verdict."""
        requests = (caller._request(operation, args) for caller, operation, args in calls)
        for (caller, _, _), verdict in zip(calls, gate.admit_together(requests), strict=True):
            caller._verdict = verdict

    def _request(self, operation: Operation, args: Json) -> Request:
        return _request(operation, args, self.request_id, self.token, self._project)

    def _pass_gate(self, operation: Operation, args: Json) -> access.Credential:
        verdict, self._verdict = self._verdict, None
        if isinstance(verdict, QinglongError):
            raise verdict
        if verdict:
            return verdict
        request, earlier = self._request(operation, args), self._credential
        return self._gate.confirm(request, earlier) if earlier else self._gate.admit(request)

    def admit(self, operation: Operation, args: Json) -> Call:
        """A call that waits is performed many times, and audited once."""
        self._credential = credential = self._pass_gate(operation, args)
        call = Call(self._gate.store, self._installation, credential.project_id, credential.role, args)
        call.token_name = credential.name
        return call

    def record_ending(
        self, tx: Transaction, operation: Operation, call: Call, result: str, touched: Collection[str]
    ) -> None:
        tx.execute(*complete_audit(call.project, self.request_id, result, touched_text(touched)))

    def store_failure(self, operation: Operation, error: QinglongError) -> QinglongError:
        """The cause may name paths and hosts, so it goes only into `__cause__`, for the service's own log."""
        if isinstance(error, StoreError) and error.code == "store_full":
            message = "The store's disk is full."
        else:
            message = "The store could not serve this. Its owner can run 'qinglong doctor'."
        hidden = QinglongError(message, f"{operation.route}_unavailable")
        hidden.__cause__ = error
        return hidden


class OwnerCaller:
    """Whoever can open the store needs no token. Only the owner's changes are audited."""

    def __init__(self, installation: Installation, project: str) -> None:
        self._installation, self._project = installation, project
        self._project_exists = False

    def project(self) -> str:
        """The project's id, once it is known to exist."""
        if not self._project_exists:
            self._installation.require_project(self._project)
            self._project_exists = True
        return self._project

    def admit(self, operation: Operation, args: Json) -> Call:
        installation, project = self._installation, self.project()
        # A word from the command line may hold bytes that no database takes.
        if (target := _target(args)) and plain(target) != target:
            raise InputError(f"{target[:64]!a} is not a name: it holds a control character, or is not UTF-8.")
        if operation.needs_key:
            installation.require_shared_key()
        elif operation.creates_store:
            installation.open_store("create", keys=False)
        store = installation.require_store()
        is_archived = operation.changes and access.project_status(store, project) == "archived"
        if is_archived and denial(_request(operation, args, "", None, project), OWNER, project, is_archived):
            raise ConflictError(f"Project {project} is archived, so it allows only reads.", "project_archived")
        return Call(store, installation, project, OWNER, args)

    def record_ending(
        self, tx: Transaction, operation: Operation, call: Call, result: str, touched: Collection[str]
    ) -> None:
        target = _target(call.args) or " ".join(thing.partition(":")[2] for thing in touched) or None
        record_owner_change(tx, call.project, operation.name, target, result, touched)

    def store_failure(self, operation: Operation, error: QinglongError) -> QinglongError:
        return error
