"""Set and delete secrets."""

from qinglong.control import secrets
from qinglong.model.shapes import Integer, Json, Record, Text
from qinglong.operations.operation import PROJECT, Call, Operation, status_reply

_SECRET = PROJECT + "/secrets/{name}"


def _put(call: Call) -> Json:
    name = call.args["name"]
    secrets.put(call.tx, call.keys, call.project, name, call.body["value"], call.body.get("item"))
    call.touch("secret", name)
    return {"status": "stored", "name": name}


def _delete(call: Call) -> Json:
    name = call.args["name"]
    secrets.delete(call.tx, call.project, name)
    call.touch("secret", name)
    return {"status": "deleted", "name": name}


PUT = Operation(
    name="secret.put",
    summary="Set a secret, or with item one of its &-separated items.",
    permission="secret.manage",
    handler=_put,
    changes=True,
    needs_key=True,
    method="PUT",
    path=_SECRET,
    route="secret",
    output=status_reply("name", "stored"),
    body=Record({"value": Text(262144), "item?": Integer(1)}),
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
