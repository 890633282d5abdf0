"""A webhook: the one operation whose caller holds no token, but the secret of the task that it starts."""

from qinglong.admission.gate import Gate
from qinglong.admission.proof import Proof
from qinglong.installation import Installation
from qinglong.keys.ring import KeyRingError
from qinglong.model.access import Request
from qinglong.model.shapes import ID, Choice, Json, Record
from qinglong.operations.callers import TokenCaller
from qinglong.operations.operation import Call, Operation
from qinglong.store.reads import hooks as hook_reads
from qinglong.store.reads.access import Credential

#: A shorter secret could be guessed, so it is refused for as long as someone is guessing.
STRONG_SECRET_BYTES = 20


class HookCaller(TokenCaller):
    __slots__ = ("_proof", "_task_id")

    def __init__(
        self, installation: Installation, gate: Gate, request_id: str, project: str, task_id: str, proof: Proof
    ) -> None:
        super().__init__(installation, gate, request_id, None, project)
        self._task_id, self._proof = task_id, proof

    def admit(self, operation: Operation, args: Json) -> Call:
        assert operation is CALL
        request = Request(
            id=self.request_id,
            token=None,
            project=self._project,
            operation=operation.name,
            permission=operation.permission,
            changes=True,
            target=self._task_id,
        )
        credential = self._gate.admit(request, self._check_proof)
        return Call(self._gate.store, self._installation, credential.project_id, credential.role, args)

    def _check_proof(self) -> Credential | str:
        """Only the audit gets the reason for a rejection. To the caller they all look alike."""
        from qinglong.control.secrets import reveal

        gate, project = self._gate, str(self._project)
        if not (self._proof.tokens or self._proof.signature):
            return "proof_absent"
        if (hook := hook_reads.find(gate.store, project, self._task_id)) is None:
            return "webhook_unknown"
        try:
            secret = (reveal(gate.store, gate.keys, project, hook.secret_name) or "").encode()
        except KeyRingError:
            return "secret_unreadable"
        if not secret:
            return "secret_missing"
        if len(secret) < STRONG_SECRET_BYTES and gate.is_flooded():
            return "secret_too_short"
        if not self._proof.holds_for(secret):
            return "proof_wrong"
        return Credential(
            project_id=project,
            name=self._task_id,
            role="operator",
            key_id="",
            digest="",
            expires_at_ms=None,
            revoked_at_ms=None,
            project_status=hook.project_status,
        )


def _call(call: Call) -> Json:
    from qinglong.control import hooks

    if call.args["isPing"]:
        return {"status": "ignored"}
    reply = hooks.start(call.tx, call.project, call.args["taskId"], call.args["payload"], call.args["mutationId"])
    if reply["status"] == "accepted":
        call.touch("task", call.args["taskId"])
        call.touch("run", reply["runId"])
    return reply


CALL = Operation(
    name="webhook.call",
    summary="Start a task by its webhook. The body reaches its jobs as the file $QINGLONG_PAYLOAD.",
    permission="run.start",
    handler=_call,
    changes=True,
    method="POST",
    path="/hooks/{projectId}/{taskId}",
    route="webhook",
    output=Record({"status": Choice("accepted", "existing", "ignored"), "runId?": ID}),
    statuses=(202, 409),
)
