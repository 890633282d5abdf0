"""Secrets, without their values."""

from qinglong.model.shapes import Json
from qinglong.operations.operation import PROJECT, Call, Operation, projected
from qinglong.projection import secrets


def _items(call: Call) -> Json:
    from qinglong.control.secrets import require

    # A secret that was only ever set whole must be decrypted to be counted.
    return secrets.item_page(require(call.db, call.keys, call.project, call.args["name"]), call.db.now(), call.args)


LIST = Operation(
    name="secret.list",
    summary="List the names of the project's secrets.",
    permission="secret.manage",
    handler=projected(secrets.list_secrets),
    path=f"{PROJECT}/secrets",
    route="secret_list",
    output=secrets.SECRET_PAGE,
    query=secrets.SECRET_QUERY,
)
ITEMS = Operation(
    name="secret.items.list",
    summary="List a secret's items, without their values.",
    permission="secret.manage",
    handler=_items,
    path=f"{PROJECT}/secrets/{{name}}/items",
    route="secret_item_list",
    output=secrets.ITEM_PAGE,
    query=secrets.ITEM_QUERY,
)
