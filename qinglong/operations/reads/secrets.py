"""Secrets, without their values."""

from qinglong.model.shapes import ID, TIME, Choice, Json, Record
from qinglong.model.states import FAILURES, StepStatus
from qinglong.operations.operation import PROJECT, Call, Operation, projected
from qinglong.projection import secrets
from qinglong.projection.pages import cut_to_fit, page_shape, present, untrusted

_RESULT = Record(
    {"taskId": ID, "runId": ID, "stepKey": ID, "status": Choice(StepStatus.SUCCEEDED, *FAILURES), "finishedAtMs": TIME}
)


def _items(call: Call) -> Json:
    from qinglong.control.secrets import require

    # A secret that was only ever set whole must be decrypted to be counted.
    return secrets.item_page(require(call.db, call.keys, call.project, call.args["name"]), call.db.now(), call.args)


def _results(call: Call) -> Json:
    from qinglong.control.secrets import require
    from qinglong.projection.item_results import last_results

    secret = require(call.db, call.keys, call.project, call.args["name"])
    page = secrets.item_page(secret, call.db.now(), call.args)
    listed = [secret.items[item["number"]] for item in page["items"]]
    results = last_results(call.db, call.project, call.args["name"], listed)
    if not all(map(_RESULT.accepts, results.values())):
        raise untrusted("a malformed step")
    items = [item | present(lastResult=results.get(item["number"])) for item in page["items"]]
    items, is_cut = cut_to_fit(items, len(items))
    return page | {"items": items} | ({"hasMore": True, "next": {"number": items[-1]["number"]}} if is_cut else {})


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
RESULTS = Operation(
    name="secret.results.list",
    summary="List a secret's items, each with the result of the last child of a fan-out that ran for it.",
    permission="secret.manage",
    handler=_results,
    path=f"{PROJECT}/secrets/{{name}}/results",
    route="secret_result_list",
    output=page_shape(
        "items",
        Record({**secrets.ITEM.declared, "lastResult?": _RESULT}),
        {"next?": secrets.ITEM_PAGE.shapes["next"]},
    ),
    query=secrets.ITEM_QUERY,
)
