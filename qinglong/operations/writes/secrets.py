"""Change secrets and their items."""

from typing import TYPE_CHECKING, Any

from qinglong.model.access import OWNER
from qinglong.model.errors import InputError
from qinglong.model.limits import BODY_BYTES
from qinglong.model.secret import FOREVER, Item
from qinglong.model.shapes import BOOLEAN, VARIABLE, Choice, Integer, Json, ListOf, Record, Shape, Text
from qinglong.model.task import PANEL
from qinglong.model.units import parse_duration
from qinglong.model.variables import LABEL_LENGTH
from qinglong.operations.operation import PATH_SHAPES, PROJECT, Call, Operation, status_reply
from qinglong.projection.pages import present
from qinglong.store.grants import subscriptions_lacking
from qinglong.store.reads import secrets, sources

if TYPE_CHECKING:
    from qinglong.control.secrets import SecretEditor

_SECRET = PROJECT + "/secrets/{name}"
_ITEM = _SECRET + "/items/{item}"
_VALUE, _NUMBER, _LABEL = Text(BODY_BYTES), Integer(1), Text(LABEL_LENGTH)
_NOT_GRANTED = {
    # The subscriptions whose scripts mention the secret, and do not get it.
    "notGrantedTo?": ListOf(PATH_SHAPES["subscription"], 200),
    # It is new, and the project has a panel's variables. There a new variable reached every script, and here none.
    "newBesidePanel?": BOOLEAN,
}


class _NumberOrLabel(Shape):
    expected = "an item's number or label"

    def schema(self, nulls: bool = True) -> Json:
        return {"anyOf": [_NUMBER.schema(), _LABEL.schema()]}

    def accepts(self, value: Any) -> bool:
        return _NUMBER.accepts(value) or _LABEL.accepts(value)


def _editor(call: Call) -> "SecretEditor":
    from qinglong.control.secrets import SecretEditor

    call.touch("secret", call.args["name"])
    return SecretEditor(call.tx, call.keys, call.project, call.args["name"], by_owner=call.role == OWNER)


def _item_reply(call: Call, status: str, item: Item) -> Json:
    return {"status": status, "name": call.args["name"], "number": item.number} | (
        {"label": item.label} if item.label else {}
    )


def _item_shape(*statuses: str) -> Record:
    return Record({"status": Choice(*statuses), "name": VARIABLE, "number": _NUMBER, "label?": _LABEL})


def _not_granted(call: Call) -> Json:
    """Call it before the secret is stored."""
    project, name = call.project, call.args["name"]
    is_new = secrets.secret(call.db, project, name) is None
    from_panel = sources.granted_secrets(call.db, project, PANEL) if is_new else []
    return present(
        notGrantedTo=subscriptions_lacking(call.db, project, name) or None,
        newBesidePanel=True if from_panel and name not in from_panel else None,
    )


def _put(call: Call) -> Json:
    if "item" in call.body:
        return _item_reply(call, "stored", _editor(call).set_item(call.body["item"], call.body["value"]))
    reply = {"status": "stored", "name": call.args["name"]} | _not_granted(call)
    lost_labels = _editor(call).set_whole(call.body["value"])
    return reply | ({"lostLabels": len(lost_labels)} if lost_labels else {})


def _delete(call: Call) -> Json:
    _editor(call).delete()
    return {"status": "deleted", "name": call.args["name"]}


def _undo(call: Call) -> Json:
    return {"status": "restored" if _editor(call).undo() else "deleted", "name": call.args["name"]}


def _add(call: Call) -> Json:
    not_granted = _not_granted(call)
    item = _editor(call).add(call.body["value"], call.body.get("label") or None)
    return _item_reply(call, "added", item) | not_granted


def _delete_item(call: Call) -> Json:
    return _item_reply(call, "deleted", _editor(call).delete_item(call.args["item"]))


def _label(call: Call) -> Json:
    return _item_reply(call, "stored", _editor(call).label(call.args["item"], call.body["label"]))


def _switch(call: Call) -> Json:
    if call.body["enabled"]:
        if "for" in call.body:
            raise InputError("Only disabling takes a time.")
        return _item_reply(call, "enabled", _editor(call).switch(call.args["item"], None))
    until_ms = FOREVER
    if "for" in call.body:
        if not (duration := parse_duration(call.body["for"])):
            raise InputError("The time must be longer than zero.")
        until_ms = call.db.now() + duration
    return _item_reply(call, "disabled", _editor(call).switch(call.args["item"], until_ms))


PUT = Operation(
    name="secret.put",
    summary="Set a secret whole, or one of its items.",
    permission="secret.manage",
    handler=_put,
    changes=True,
    needs_key=True,
    method="PUT",
    path=_SECRET,
    route="secret",
    output=Record(
        {
            "status": Choice("stored"),
            "name": VARIABLE,
            "number?": _NUMBER,
            "label?": _LABEL,
            "lostLabels?": _NUMBER,
            **_NOT_GRANTED,
        }
    ),
    body=Record({"value": _VALUE, "item?": _NumberOrLabel()}),
)
DELETE = Operation(
    name="secret.delete",
    summary="Delete a secret.",
    permission="secret.manage",
    handler=_delete,
    changes=True,
    method="DELETE",
    path=_SECRET,
    route="secret",
    output=status_reply("name", "deleted"),
)
UNDO = Operation(
    name="secret.undo",
    summary="Take back the last change of a secret.",
    permission="secret.manage",
    handler=_undo,
    changes=True,
    needs_key=True,
    method="POST",
    path=_SECRET + "/undo",
    route="secret",
    output=status_reply("name", "restored", "deleted"),
    statuses=(409,),
)
ADD_ITEM = Operation(
    name="secret.item.add",
    summary="Add an item to a secret, which is created if need be.",
    permission="secret.manage",
    handler=_add,
    changes=True,
    needs_key=True,
    method="POST",
    path=_SECRET + "/items",
    route="secret",
    output=Record({**_item_shape("added").declared, **_NOT_GRANTED}),
    body=Record({"value": _VALUE, "label?": _LABEL}),
    statuses=(409,),
)
DELETE_ITEM = Operation(
    name="secret.item.delete",
    summary="Delete an item. Its number is not used again.",
    permission="secret.manage",
    handler=_delete_item,
    changes=True,
    needs_key=True,
    method="DELETE",
    path=_ITEM,
    route="secret",
    output=_item_shape("deleted"),
)
LABEL_ITEM = Operation(
    name="secret.item.label",
    summary="Label an item. An empty label removes it.",
    permission="secret.manage",
    handler=_label,
    changes=True,
    needs_key=True,
    method="PUT",
    path=_ITEM + "/label",
    route="secret",
    output=_item_shape("stored"),
    body=Record({"label": _LABEL}),
    statuses=(409,),
)
SWITCH_ITEM = Operation(
    name="secret.item.switch",
    summary="Enable an item, or disable it for good or for a time.",
    permission="secret.manage",
    handler=_switch,
    changes=True,
    needs_key=True,
    method="PUT",
    path=_ITEM + "/enabled",
    route="secret",
    output=_item_shape("enabled", "disabled"),
    body=Record({"enabled": BOOLEAN, "for?": Text(40)}),
)
