"""Add, test and remove the places that alerts go to. A test is sent before the transaction begins."""

from threading import Lock

from qinglong.alerts import errand
from qinglong.alerts.errand import Receipt
from qinglong.alerts.events import Event, compose
from qinglong.control import receivers
from qinglong.model.access import OWNER
from qinglong.model.errors import ConflictError
from qinglong.model.shapes import BOOLEAN, CODE, ID, VARIABLE, Choice, Json, ListOf, Record, Text
from qinglong.model.variables import check_variable
from qinglong.operations.operation import PROJECT, Call, Operation
from qinglong.process.helper import run_helper
from qinglong.projection.alerts import FAILURE
from qinglong.projection.pages import present

_RECEIVER = PROJECT + "/alerts/{name}"
_MOST_TASKS = 16
# A test keeps a process and one of the server's few threads for as long as the receiver takes.
_testing = Lock()


def _send_test(call: Call, url: str) -> Receipt:
    text = f"This is a test. Alerts of project {call.project} can reach you here."
    alert = compose(Event.TEST, call.project, "", call.args["name"], text, call.db.now())
    alert["host"] = call.installation.settings.node_name
    if not _testing.acquire(blocking=False):
        raise ConflictError("Another test is under way. Try again when it has ended.", "test_under_way")
    try:
        return errand.receipt(*run_helper(errand.ARGV, errand.variables(url, alert), errand.TIMEOUT_SECONDS))
    finally:
        _testing.release()


def _test_new(call: Call) -> Receipt:
    name, url = call.args["name"], call.body["url"].strip()
    check_variable(name, url)
    receivers.check_new(call.db, call.keys, call.project, name, url)
    receipt = _send_test(call, url)
    if receipt.failure:
        raise ConflictError(f"The test was not delivered, so nothing was stored. {receipt.failure}", "alert_refused")
    return receipt


def _add(call: Call) -> Json:
    name, url, with_output = call.args["name"], call.body["url"].strip(), call.body.get("withOutput", False)
    receivers.add(call.tx, call.keys, call.project, name, url, with_output, by_owner=call.role == OWNER)
    receivers.note_test(call.tx, call.project, name, None)
    call.touch("secret", name)
    return {"status": "added", "name": name, "kind": call.prepared.kind}


def _test_stored(call: Call) -> Receipt:
    receivers.require(call.db, call.project, call.args["name"])
    try:
        url = receivers.url_of(call.db, call.keys, call.project, call.args["name"])
    except receivers.NoUrlError as error:
        return Receipt(failure=error.message)
    return _send_test(call, url)


def _note_test(call: Call) -> Json:
    name, (kind, failure) = call.args["name"], call.prepared
    receivers.note_test(call.tx, call.project, name, failure)
    return present(status="failed" if failure else "delivered", name=name, kind=kind, failure=failure)


def _remove(call: Call) -> Json:
    name = call.args["name"]
    task_ids = receivers.remove(call.tx, call.keys, call.project, name, by_owner=call.role == OWNER)
    call.touch("secret", name)
    return {"status": "removed", "name": name, "stillNamedBy": task_ids[:_MOST_TASKS]}


ADD = Operation(
    name="alert.add",
    summary="Send a test to a URL and, if it arrives, store the URL as a secret and make it a default of the project.",
    permission="secret.manage",
    prepare=_test_new,
    handler=_add,
    changes=True,
    needs_key=True,
    method="PUT",
    path=_RECEIVER,
    route="alert",
    output=Record({"status": Choice("added"), "name": VARIABLE, "kind": CODE}),
    body=Record({"url": Text(8192), "withOutput?": BOOLEAN}),
    statuses=(409,),
)
TEST = Operation(
    name="alert.test",
    summary="Send a test alert. If it arrives, the alerts that wait for this receiver are sent at once.",
    permission="secret.manage",
    prepare=_test_stored,
    handler=_note_test,
    changes=True,
    method="POST",
    path=f"{_RECEIVER}/test",
    route="alert_test",
    output=Record({"status": Choice("delivered", "failed"), "name": VARIABLE, "kind?": CODE, "failure?": FAILURE}),
    body=Record({}),
    body_optional=True,
    statuses=(409,),
)
REMOVE = Operation(
    name="alert.remove",
    summary="Stop sending alerts to a default. Its secret is deleted too, unless a task's notify still names it.",
    permission="secret.manage",
    handler=_remove,
    changes=True,
    method="DELETE",
    path=_RECEIVER,
    route="alert",
    output=Record({"status": Choice("removed"), "name": VARIABLE, "stillNamedBy": ListOf(ID, _MOST_TASKS)}),
    statuses=(409,),
)
