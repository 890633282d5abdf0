"""A project's subscriptions. Their URLs and settings are for those who may read definitions."""

from qinglong.model.shapes import BOOLEAN, COUNT, ID, TIME, VARIABLE, Choice, Json, ListOf, Record, Text
from qinglong.model.subscription import Kind, shown_url
from qinglong.operations.operation import PATH_SHAPES, PROJECT, Call, Operation
from qinglong.projection.pages import LIMIT, cut_to_fit, limit_of, page_shape, present, untrusted
from qinglong.store.grants import not_granted
from qinglong.store.reads import subscriptions, tasks
from qinglong.store.reads.subscriptions import Subscription
from qinglong.store.subscription_folders import SubscriptionFolders

SUBSCRIPTION = PROJECT + "/subscriptions/{subscription}"
NAME = PATH_SHAPES["subscription"]
_COMMIT, _LINE, _PATTERN, _WORDS = Text(64), Text(400), Text(4000), ListOf(Text(200), 200)

#: Those that a request may give.
SETTINGS = {
    "branch": Text(200),
    "include": _PATTERN,
    "exclude": _PATTERN,
    "helpers": _PATTERN,
    "extensions": _WORDS,
    "secrets": _WORDS,
    "pip": _WORDS,
    "npm": _WORDS,
    "packageFiles": BOOLEAN,
    "proxy": Text(200),
    "credential": Text(128),
    "autoAdd": BOOLEAN,
    "autoDelete": BOOLEAN,
    "sandbox": BOOLEAN,
}
_TASK = Record(
    {
        "taskId": ID,
        "script": _LINE,
        "name?": _LINE,
        "schedule?": _LINE,
        "change": Choice("added", "changed", "unchanged", "removed", "kept"),
        "note?": _LINE,
    }
)
REPORT = Record(
    {
        "name": NAME,
        "commit": _COMMIT,
        "previousCommit?": _COMMIT,
        "pinned": BOOLEAN,
        "tasks": ListOf(_TASK, 4000),
        "files": ListOf(Record({"path": _LINE, "change": Choice("added", "changed", "removed")}), 4000),
        "notes": ListOf(_LINE, 4000),
        "notGranted": ListOf(VARIABLE, 1000),
        "omitted": COUNT,
    }
)
ITEM = Record(
    {
        "name": NAME,
        "url": Text(16384),
        "kind": Choice(*Kind),
        **SETTINGS,
        "schedule?": Text(4200),
        "nextSyncAtMs?": TIME,
        "commit?": _COMMIT,
        "pinned": BOOLEAN,
        "updatedAtMs?": TIME,
        "tasks": COUNT,
        # Whether its latest sync that has ended failed.
        "failing": BOOLEAN,
        # On the machine that answers.
        "folder?": Text(4096),
    }
)


def _item(call: Call, subscription: Subscription) -> Json:
    name, settings, release = subscription.name, subscription.settings, subscription.release
    row = tasks.find(call.db, call.project, name)
    sync = row if row and not row.deleted else None
    folder = None
    if release:
        folders = SubscriptionFolders(call.installation.folder, call.project, name, release.sandbox)
        folder = folders.tree(release.version, release.folder)
    return present(
        name=name,
        url=shown_url(settings.url),
        kind=str(settings.kind),
        branch=settings.branch,
        include=settings.include,
        exclude=settings.exclude,
        helpers=settings.helpers,
        extensions=list(settings.extensions),
        secrets=list(settings.secrets),
        pip=list(settings.pip),
        npm=list(settings.npm),
        packageFiles=settings.package_files,
        proxy=settings.proxy,
        credential=settings.credential,
        autoAdd=settings.auto_add,
        autoDelete=settings.auto_delete,
        sandbox=settings.sandbox,
        schedule=sync.schedule if sync else None,
        nextSyncAtMs=sync.next_at_ms if sync else None,
        commit=(release.commit or None) if release else None,
        pinned=subscription.is_pinned,
        updatedAtMs=subscription.released_at_ms,
        tasks=subscriptions.task_count(call.db, call.project, name),
        failing=bool(sync and sync.is_failing),
        folder=folder,
    )


def _list(call: Call) -> Json:
    limit, after = limit_of(call.args), call.args.get("after_name", "")
    names = [name for name in subscriptions.names(call.db, call.project) if name > after][: limit + 1]
    found = filter(None, (subscriptions.find(call.db, call.project, name) for name in names))
    items, more = cut_to_fit([_item(call, subscription) for subscription in found], limit)
    return {"subscriptions": items, "hasMore": more} | ({"next": {"name": items[-1]["name"]}} if more else {})


def _get(call: Call) -> Json:
    name = call.args["subscription"]
    if (subscription := subscriptions.find(call.db, call.project, name)) is None:
        raise subscriptions.not_found(call.db, call.project, name)
    if report := subscriptions.report(call.db, call.project, name):
        if not REPORT.accepts(report):
            raise untrusted("a malformed report")
        # Grants take effect at once, with no sync.
        report["notGranted"] = not_granted(call.db, call.project, subscription.settings, report["notGranted"])
    return present(subscription=_item(call, subscription), report=report or None)


LIST = Operation(
    name="subscription.list",
    summary="List the subscriptions, with their settings and commits.",
    permission="task.write",
    handler=_list,
    path=f"{PROJECT}/subscriptions",
    route="subscription_list",
    output=page_shape("subscriptions", ITEM, {"next?": Record({"name": NAME})}),
    query=Record({"limit?": LIMIT, "after_name?": NAME}),
)
GET = Operation(
    name="subscription.get",
    summary="Get a subscription, with the report of the last sync that changed something.",
    permission="task.write",
    handler=_get,
    path=SUBSCRIPTION,
    route="subscription",
    output=Record({"subscription": ITEM, "report?": REPORT}),
)
