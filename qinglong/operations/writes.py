"""The operations that change something, and the check that comes before one. The MCP process never loads these."""

from typing import Any

from qinglong.control import runs, secrets
from qinglong.model.shapes import BOOLEAN, ID, Choice, Integer, Json, Record, Shape, Text, Word
from qinglong.operations import definitions
from qinglong.operations.reads import DEFINITION, PARAMS
from qinglong.operations.table import PROJECT, Call, Operation

_RUN, _TASK = PROJECT + "/runs/{runId}", PROJECT + "/tasks/{taskId}"


class _Revision(Shape):
    """A task gives its revision as a number, and a run as text. Either will do."""

    expected = "a revision"
    _forms = (Integer(1), Word("[1-9][0-9]{0,14}", expected))

    def schema(self, nulls: bool = True) -> Json:
        return {"anyOf": [form.schema() for form in self._forms]}

    def accepts(self, value: Any) -> bool:
        return any(form.accepts(value) for form in self._forms)


def _start(call: Call) -> Json:
    body = call.body
    expected = int(body["expectedRevision"]) if "expectedRevision" in body else None
    return runs.start(
        call.tx, call.project, call.args["taskId"], body.get("params", {}), body.get("mutationId"), expected
    )


def _decide(call: Call) -> Json:
    return runs.decide(
        call.tx, call.project, call.args["runId"], call.args["stepKey"], call.body["decision"] == "approve"
    )


def _put_secret(call: Call) -> Json:
    secrets.put(call.tx, call.keys, call.project, call.args["name"], call.body["value"], call.body.get("item"))
    return {"status": "stored", "name": call.args["name"]}


def _delete_secret(call: Call) -> Json:
    secrets.delete(call.tx, call.project, call.args["name"])
    return {"status": "deleted", "name": call.args["name"]}


def _answer(subject: str, *statuses: str) -> Record:
    return Record({"status": Choice(*statuses), subject: Text(128) if subject == "name" else ID})


# fmt: off
WRITES = {operation.name: operation for operation in (
    Operation("run.start", "run_start", "POST", f"{_TASK}/runs", "run.start",
              "Start a run. The same mutationId again returns the run that it started.",
              _answer("runId", "accepted", "existing"), _start,
              body=Record({"mutationId?": ID, "expectedRevision?": _Revision(), "params?": PARAMS}),
              body_optional=True, changes=True, statuses=(202, 404, 409)),
    Operation("run.cancel", "run_cancellation", "POST", f"{_RUN}/cancellation", "run.stop",
              "Cancel a run, and end every process of its running steps.",
              _answer("runId", "accepted", "already_requested", "already_terminal"),
              lambda call: runs.cancel(call.tx, call.project, call.args["runId"]),
              body=Record({}), body_optional=True, changes=True, statuses=(202, 404)),
    Operation("run.retry", "run_retry", "POST", f"{_RUN}/retry", "run.retry",
              "Start a new run of the same revision that repeats only the steps that did not succeed.",
              _answer("runId", "accepted"), lambda call: runs.retry(call.tx, call.project, call.args["runId"]),
              body=Record({}), body_optional=True, changes=True, statuses=(202, 404, 409)),
    Operation("approval.decide", "approval_decision", "POST", f"{_RUN}/steps/{{stepKey}}/decision", "approval.decide",
              "Approve or reject a step that waits for approval.",
              _answer("runId", "accepted", "already_decided"), _decide,
              body=Record({"decision": Choice("approve", "reject")}), changes=True, statuses=(202, 404, 409)),
    Operation("task.definition.put", "task_definition", "PUT", f"{_TASK}/definition", "task.write",
              "Create or replace a task. If-Match guards against a stale write, If-None-Match: * against any.",
              definitions.STORED, definitions.put,
              body=DEFINITION, changes=True, versioned=True, statuses=(412,)),
    Operation("task.definition.delete", "task_definition", "DELETE", f"{_TASK}/definition", "task.write",
              "Delete a task and cancel its waiting runs. Its history stays.",
              _answer("taskId", "deleted"), definitions.delete,
              changes=True, versioned=True, statuses=(404, 409, 412)),
    Operation("task.definition.check", "task_definition_check", "POST", f"{_TASK}/definition/check", "task.write",
              "Check a definition, given as JSON or TOML, and preview its firings. Stores nothing.",
              definitions.CHECKED, definitions.check, body=definitions.DRAFT),
    Operation("task.switch", "task_switch", "PUT", f"{_TASK}/enabled", "task.write",
              "Enable or disable a task's schedule.",
              _answer("taskId", "enabled", "disabled", "already_enabled", "already_disabled"), definitions.switch,
              body=Record({"enabled": BOOLEAN}), changes=True, statuses=(404,)),
    Operation("secret.put", "secret", "PUT", PROJECT + "/secrets/{name}", "secret.manage",
              "Set a secret, or with item one of its &-separated items.",
              _answer("name", "stored"), _put_secret,
              body=Record({"value": Text(262144), "item?": Integer(1)}), changes=True),
    Operation("secret.delete", "secret", "DELETE", PROJECT + "/secrets/{name}", "secret.manage",
              "Delete a secret.",
              _answer("name", "deleted"), _delete_secret, changes=True, statuses=(404,)),
)}
# fmt: on
