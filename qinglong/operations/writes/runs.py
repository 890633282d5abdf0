"""Start, cancel and retry runs, and decide approvals."""

from typing import Any

from qinglong.control import runs
from qinglong.model.limits import BODY_BYTES
from qinglong.model.shapes import EMPTY, ID, Choice, Integer, Json, Record, Shape, Table, Text, Word
from qinglong.operations.operation import RUN, TASK, Call, Operation, status_reply
from qinglong.store.reads import runs as run_reads

# The start itself refuses a value that is too long for a variable, and names it.
_PARAMS = Table("Parameters by name.", Text(BODY_BYTES))


class _Revision(Shape):
    """A task gives its revision as a number, and a run as text. Either will do."""

    expected = "a revision"
    _forms = (Integer(1), Word("[1-9][0-9]{0,14}", expected))

    def schema(self, nulls: bool = True) -> Json:
        return {"anyOf": [form.schema() for form in self._forms]}

    def accepts(self, value: Any) -> bool:
        return any(form.accepts(value) for form in self._forms)


def _touching_run(call: Call, reply: Json) -> Json:
    if reply["status"] == "accepted":
        call.touch("task", call.args.get("taskId") or run_reads.require(call.db, call.project, reply["runId"]).task_id)
        call.touch("run", reply["runId"])
    return reply


def _start(call: Call) -> Json:
    body = call.body
    reply = runs.start(
        call.tx,
        call.project,
        call.args["taskId"],
        params=body.get("params", {}),
        mutation_id=body.get("mutationId"),
        expected_revision=int(body["expectedRevision"]) if "expectedRevision" in body else None,
        owner_id=call.foreground_executor(),
    )
    return _touching_run(call, reply)


def _cancel(call: Call) -> Json:
    return _touching_run(call, runs.cancel(call.tx, call.project, call.args["runId"]))


def _retry(call: Call) -> Json:
    reply = runs.retry(
        call.tx,
        call.project,
        call.args["runId"],
        mutation_id=call.body.get("mutationId"),
        owner_id=call.foreground_executor(),
    )
    return _touching_run(call, reply)


def _decide(call: Call) -> Json:
    approved = call.body["decision"] == "approve"
    return _touching_run(call, runs.decide(call.tx, call.project, call.args["runId"], call.args["stepKey"], approved))


START = Operation(
    name="run.start",
    summary="Start a run. The same mutationId again returns the run that it started.",
    permission="run.start",
    handler=_start,
    changes=True,
    method="POST",
    path=f"{TASK}/runs",
    route="run_start",
    output=status_reply("runId", "accepted", "existing"),
    body=Record({"mutationId?": ID, "expectedRevision?": _Revision(), "params?": _PARAMS}),
    body_optional=True,
    statuses=(202, 409),
)
CANCEL = Operation(
    name="run.cancel",
    summary="Cancel a run, and end every process of its running steps.",
    permission="run.stop",
    handler=_cancel,
    changes=True,
    method="POST",
    path=f"{RUN}/cancellation",
    route="run_cancellation",
    output=status_reply("runId", "accepted", "already_requested", "already_terminal"),
    body=EMPTY,
    body_optional=True,
    statuses=(202,),
)
RETRY = Operation(
    name="run.retry",
    summary="Start a new run of the same revision that repeats only the steps that did not succeed. "
    "The same mutationId again returns that run. A second retry of a run asks for its approvals again.",
    permission="run.retry",
    handler=_retry,
    changes=True,
    method="POST",
    path=f"{RUN}/retry",
    route="run_retry",
    output=status_reply("runId", "accepted", "existing"),
    body=Record({"mutationId?": ID}),
    body_optional=True,
    statuses=(202, 409),
)
DECIDE = Operation(
    name="approval.decide",
    summary="Approve or reject a step that waits for approval.",
    permission="approval.decide",
    handler=_decide,
    changes=True,
    method="POST",
    path=RUN + "/steps/{stepKey}/decision",
    route="approval_decision",
    output=status_reply("runId", "accepted", "already_decided"),
    body=Record({"decision": Choice("approve", "reject")}),
    statuses=(202, 409),
)
