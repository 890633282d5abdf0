"""Subscribe, preview, sync and unsubscribe. Whatever fetches or touches scripts runs in a child."""

import json
import os
from contextlib import suppress
from threading import Lock
from typing import NamedTuple

from qinglong.control import runs
from qinglong.model.errors import ConflictError, InputError
from qinglong.model.limits import KIB, SUBSCRIPTIONS
from qinglong.model.secret import NewItem
from qinglong.model.shapes import COUNT, ID, Choice, Json, Record, Text
from qinglong.model.subscription import (
    COMMIT,
    LATEST,
    Kind,
    SubscriptionSettings,
    as_words,
    default_name,
    from_words,
    own_credential,
)
from qinglong.operations.operation import PROJECT, Call, Operation
from qinglong.operations.reads.subscriptions import NAME, REPORT, SETTINGS, SUBSCRIPTION
from qinglong.operations.writes.tasks import UNCONFINE
from qinglong.process.helper import HelperExit, run_helper
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads import secrets as secret_reads
from qinglong.store.reads import subscriptions as reads
from qinglong.store.writes import access
from qinglong.store.writes import subscriptions as writes

_SETTINGS_BYTES = 16 * KIB
# A preview keeps a process and one of the server's few threads for as long as the fetch takes.
_PREVIEW_SECONDS = 120
_previewing = Lock()

REQUEST = Record(
    {"url?": Text(16384), "name?": NAME, "schedule?": Text(256)} | {f"{key}?": shape for key, shape in SETTINGS.items()}
)


class _Asked(NamedTuple):
    name: str
    settings: SubscriptionSettings
    #: The "user:password" that stood in the URL.
    login: str


def _read_request(call: Call) -> _Asked:
    from qinglong.control import subscriptions
    from qinglong.sources.subscription.request import read_source, settings_for

    body, name = call.body, call.body.get("name")
    pasted = read_source(body["url"]) if "url" in body else None
    if pasted:
        name = name or _name_for(call, SubscriptionSettings(**pasted.fields))
    elif name is None:
        raise InputError("Give the url of a new subscription, or the name of one to change.")
    subscriptions.check_name(call.db, call.project, name)
    earlier = _stored_settings(call, name)
    if earlier is None and pasted is None:
        raise reads.not_found(call.db, call.project, name)
    _check_room(call.db, call.project, name)
    if pasted and pasted.login:
        body = body | {"credential": own_credential(name)}
        # "a-b" and "a__b" give one secret, and this login must not go to the other's host.
        for other in reads.readable(call.db, call.project):
            if other.name != name and own_credential(other.name) == other.settings.credential == body["credential"]:
                raise _name_taken(other.name)
    settings = settings_for(body, pasted, earlier, by_owner=call.may(UNCONFINE))
    if len(json.dumps(as_words(settings))) > _SETTINGS_BYTES:
        raise InputError("The settings pass the limit of 16 KiB. Shorten the patterns or the lists.")
    return _Asked(name=name, settings=settings, login=pasted.login if pasted else "")


def _check_room(db: Reader, project: str, name: str) -> None:
    if len({name, *reads.names(db, project)}) > SUBSCRIPTIONS:
        raise InputError(f"That would pass the limit of {SUBSCRIPTIONS} subscriptions in a project.")


def follow_sync_tasks(tx: Transaction, project: str, task_ids: list[str]) -> None:
    """For tasks that the owner has edited or applied. The grants and the credential in them count at once."""
    from qinglong.control import subscriptions
    from qinglong.model.fields import DefinitionError
    from qinglong.sources.subscription.request import check

    for name in task_ids:
        if definition := subscriptions.sync_definition(tx, project, name):
            try:
                subscriptions.check_name(tx, project, name)
                _check_room(tx, project, name)
                check(settings := from_words(definition["run"][2:]))
            except InputError as error:
                raise DefinitionError(("tasks", name, "run"), error.message) from None
            writes.put_settings(tx, project, name, settings)


def _stored_settings(call: Call, name: str) -> SubscriptionSettings | None:
    """From its task, if it has one: that also serves where its own record is damaged."""
    from qinglong.control.subscriptions import sync_definition

    if definition := sync_definition(call.db, call.project, name):
        with suppress(InputError):
            return from_words(definition["run"][2:])
    subscription = reads.find(call.db, call.project, name)
    return subscription.settings if subscription else None


def _name_for(call: Call, wanted: SubscriptionSettings) -> str:
    """Never that of another repository's subscription, whose secrets would then go to this one."""
    others = {each.name: each for each in reads.readable(call.db, call.project)}
    same = [name for name, each in others.items() if _is_same_url(each.settings.url, wanted.url)]
    name = same[0] if len(same) == 1 else default_name(wanted)
    if not name:
        raise InputError("No name can be made from that URL. Give one with --name.")
    # One that has never synced is most likely this one, with a mistake in its URL.
    other = others.get(name)
    if other and name not in same and (other.release or other.settings.secrets or other.settings.credential):
        raise _name_taken(name)
    return name


def _name_taken(name: str) -> ConflictError:
    return ConflictError(f"The subscription {name} follows another URL. Choose a name with --name.", "name_taken")


def _is_same_url(one: str, other: str) -> bool:
    return one.rstrip("/").removesuffix(".git") == other.rstrip("/").removesuffix(".git")


def _check_request(call: Call) -> None:
    from qinglong.sources.subscription.failures import require_git

    asked = _read_request(call)
    if asked.login:
        call.installation.require_shared_key()
    # In a Cluster, another machine may be the one that syncs.
    if asked.settings.kind == Kind.GIT and not call.installation.settings.database:
        require_git()


def _start_sync(call: Call, name: str) -> str:
    run_id: str = runs.start(call.tx, call.project, name, params={}, owner_id=call.foreground_executor())["runId"]
    call.touch("subscription", name)
    call.touch("run", run_id)
    return run_id


def _subscribe(call: Call) -> Json:
    from qinglong.control import secrets, subscriptions

    access.lock_project(call.tx, call.project)
    name, settings, login = _read_request(call)
    call.args["target"] = name
    if login:
        secrets.put_items(
            call.tx, call.keys, call.project, settings.credential, [NewItem(value=login)], call.may(UNCONFINE)
        )
        call.touch("secret", settings.credential)
    else:
        _drop_login(call, name, unless=settings.credential)
    subscriptions.save(call.tx, call.project, name, settings, call.body.get("schedule"), call.installation.timezone)
    call.touch("task", name)
    return {"status": "accepted", "name": name, "runId": _start_sync(call, name)}


def _drop_login(call: Call, name: str, unless: str = "") -> None:
    """Once no subscription names it, a pattern would hand it to jobs."""
    from qinglong.control.secrets import SecretEditor

    secret = own_credential(name)
    used = {unless} | {each.settings.credential for each in reads.readable(call.db, call.project) if each.name != name}
    if secret not in used and secret_reads.secret(call.db, call.project, secret):
        SecretEditor(call.tx, call.keys, call.project, secret, by_owner=call.may(UNCONFINE)).delete()
        call.touch("secret", secret)


def _require_may_change(call: Call, settings: SubscriptionSettings | None) -> None:
    from qinglong.model.fields import OwnerOnlyError

    if not (call.may(UNCONFINE) or (settings and settings.sandbox)):
        raise OwnerOnlyError((), "Only the owner may change a subscription that has no sandbox.")


def _sync(call: Call) -> Json:
    from qinglong.control import subscriptions

    name = call.args["subscription"]
    access.lock_project(call.tx, call.project)
    if (settings := _stored_settings(call, name)) is None:
        raise reads.not_found(call.db, call.project, name)
    _require_may_change(call, settings)
    if subscriptions.sync_definition(call.db, call.project, name) is None:
        subscriptions.save(call.tx, call.project, name, settings, None, call.installation.timezone)
    run_id = _start_sync(call, name)
    # Not a parameter of the run, which an operator could set: a forge gives the commits of any fork.
    writes.want(call.tx, call.project, name, call.body.get("to", LATEST), run_id)
    return {"status": "accepted", "name": name, "runId": run_id}


def _unsubscribe(call: Call) -> Json:
    from qinglong.control import subscriptions

    name = call.args["subscription"]
    access.lock_project(call.tx, call.project)
    if name not in reads.names(call.db, call.project) and not subscriptions.sync_definition(
        call.db, call.project, name
    ):
        raise reads.not_found(call.db, call.project, name)
    # The owner may also remove one whose record is damaged.
    if not call.may(UNCONFINE):
        _require_may_change(call, _stored_settings(call, name))
    _drop_login(call, name)
    task_ids = subscriptions.remove(call.tx, call.project, name, by_owner=call.may(UNCONFINE))
    call.touch("subscription", name)
    call.touch("task", *task_ids)
    return {"status": "deleted", "name": name, "tasks": len(set(task_ids) - {name})}


def _run_child(call: Call, action: str, name: str, seconds: float, **more: str) -> HelperExit:
    from qinglong.sources.subscription import own_program

    settings = call.installation.settings
    variables = own_program.variables(settings.data, settings.keys, settings.database, settings.timezone)
    return run_helper(own_program.argv(own_program.CHILD, action, call.project, name), variables | more, seconds)


def _remove_files(call: Call) -> None:
    """If this fails, the project's next sync on this machine does it, as it does on other nodes."""
    if os.path.isdir(call.installation.folder.path):
        _run_child(call, "forget", call.args["subscription"], seconds=60)


def _preview(call: Call) -> Json:
    """With `whole`, the command line gets a report of any length, and waits for as long as a sync may take."""
    from qinglong.control.subscriptions import new_definition
    from qinglong.sources.subscription.own_program import stated_failure

    name, settings, login = _read_request(call)
    new_definition(call.db, call.project, name, settings, call.body.get("schedule"), call.installation.timezone)
    is_whole = call.args.get("whole", False)
    path = os.path.join(call.installation.settings.data, "run", f"preview-{os.urandom(8).hex()}.json")
    asked = json.dumps({"settings": as_words(settings), "login": login, "file": path, "whole": is_whole})
    if not _previewing.acquire(blocking=False):
        raise ConflictError("Another preview is under way. Try again when it has ended.", "preview_under_way")
    try:
        ended = _run_child(call, "preview", name, 3600 if is_whole else _PREVIEW_SECONDS, QINGLONG_PREVIEW=asked)
        if ended.code == 0:
            with open(path, "rb") as file:
                report: Json = json.load(file)
            return report
    finally:
        _previewing.release()
        with suppress(FileNotFoundError):
            os.unlink(path)
    if failure := stated_failure(ended.code, ended.last_output):
        raise ConflictError(failure.detail, failure.code)
    raise ConflictError("The fetch did not end in time, or its process was killed.", "fetch_failed")


_STARTED = Record({"status": Choice("accepted"), "name": NAME, "runId": ID})

SUBSCRIBE = Operation(
    name="subscription.put",
    summary="Create a subscription or change its settings, and start a sync. url may be a 'ql repo' or 'ql raw' line. "
    "What is left out stays as it was. A list replaces the stored one, unless an item starts with +.",
    permission="task.write",
    prepare=_check_request,
    handler=_subscribe,
    changes=True,
    creates_store=True,
    method="POST",
    path=f"{PROJECT}/subscriptions",
    route="subscription",
    output=_STARTED,
    body=REQUEST,
    statuses=(202, 409),
)
PREVIEW = Operation(
    name="subscription.preview",
    summary="Fetch the scripts, and report what subscribing with this body would do. Stores and runs nothing.",
    permission="task.write",
    handler=_preview,
    method="POST",
    path=f"{PROJECT}/subscription-preview",
    route="subscription_preview",
    output=REPORT,
    body=REQUEST,
    statuses=(409,),
)
SYNC = Operation(
    name="subscription.sync",
    summary="Start a sync to the latest commit, or pin the subscription to the commit in 'to'.",
    permission="task.write",
    handler=_sync,
    changes=True,
    method="POST",
    path=f"{SUBSCRIPTION}/sync",
    route="subscription_sync",
    output=_STARTED,
    body=Record({"to?": COMMIT}),
    body_optional=True,
    statuses=(202, 409),
)
UNSUBSCRIBE = Operation(
    name="subscription.delete",
    summary="Remove a subscription with its tasks and files, and cancel their runs. Their history stays.",
    permission="task.write",
    handler=_unsubscribe,
    finish=_remove_files,
    changes=True,
    method="DELETE",
    path=SUBSCRIPTION,
    route="subscription",
    output=Record({"status": Choice("deleted"), "name": NAME, "tasks": COUNT}),
    statuses=(409,),
)
