"""Store, switch and delete tasks. Many servers never do, so what the handlers need loads on first use."""

import re
from contextlib import suppress
from typing import cast

from qinglong.model.errors import InputError, QinglongError
from qinglong.model.limits import REPLY_BYTES
from qinglong.model.schedule import firings
from qinglong.model.shapes import (
    BOOLEAN,
    ID,
    TIME,
    Choice,
    Integer,
    Json,
    ListOf,
    Record,
    Text,
)
from qinglong.model.task import Task
from qinglong.operations.operation import TASK, Call, Operation, status_reply
from qinglong.operations.reads.tasks import DEFINITION
from qinglong.projection.pages import encode, present
from qinglong.store.base import Rollback, Store
from qinglong.store.reads import tasks as task_reads
from qinglong.store.writes import access

STORED = Record(
    {"status": Choice("created", "updated", "enabled", "disabled", "unchanged"), "taskId": ID, "revision": Integer(1)}
)
DRAFT = Record({"definition?": DEFINITION, "toml?": Text(262144)})
CHECKED = Record(
    {
        "valid": BOOLEAN,
        # `key` is the path within the task, such as "steps.pack.needs".
        "problem?": Record({"message": Text(2000), "key?": Text(2000), "line?": Integer(1)}),
        # The draft in the other form, unless that would not fit a reply.
        "definition?": DEFINITION,
        "toml?": Text(REPLY_BYTES),
        "timezone?": Text(256),
        "firings": ListOf(TIME, 5),
    }
)


def _check_precondition(call: Call) -> None:
    access.lock_project(call.tx, call.project)
    row = task_reads.find(call.db, call.project, call.args["taskId"])
    matching = {"*", f'"{row.revision}"'} if row and not row.deleted else set()
    wanted, unwanted = (call.args.get(header) for header in ("If-Match", "If-None-Match"))
    if wanted is not None and matching.isdisjoint(map(str.strip, wanted.split(","))):
        raise QinglongError("The task has changed since it was read. Read it again.", "precondition_failed", 412)
    if unwanted is not None and not matching.isdisjoint(map(str.strip, unwanted.split(","))):
        raise QinglongError("A task with this id already exists.", "precondition_failed", 412)


def _normalised(call: Call, raw: Json) -> Json:
    from qinglong.model.definition import normalise_task

    return normalise_task(call.args["taskId"], raw, None, call.installation.timezone)


def _put(call: Call) -> Json:
    from qinglong.control import tasks

    task_id = call.args["taskId"]
    submitted = tasks.Submitted(_normalised(call, call.body), None)
    _check_precondition(call)
    (change,) = tasks.apply(call.tx, call.project, {task_id: submitted})
    call.etag = f'"{change.revision}"'
    if change.action != "unchanged":
        call.touch("task", task_id)
    return {"status": change.action, "taskId": task_id, "revision": change.revision}


def _delete(call: Call) -> Json:
    from qinglong.control import tasks

    task_reads.require(call.db, call.project, call.args["taskId"])
    _check_precondition(call)
    tasks.delete(call.tx, call.project, call.args["taskId"])
    call.touch("task", call.args["taskId"])
    return {"status": "deleted", "taskId": call.args["taskId"]}


def _switch(call: Call) -> Json:
    from qinglong.control import tasks

    reply = tasks.switch(call.tx, call.project, call.args["taskId"], call.body["enabled"])
    if not reply["status"].startswith("already_"):
        call.touch("task", reply["taskId"])
    return reply


def _enable_all(call: Call) -> Json:
    from qinglong.control import tasks

    replies = list(tasks.enable_all(call.tx, call.project))
    call.touch("task", *(reply["taskId"] for reply in replies))
    return {"tasks": replies}


def _apply(call: Call) -> Json:
    """`tasks` holds each task's checked definition and the file that it came from, by id. `prune` names files."""
    from qinglong.control import tasks

    call.is_dry_run = call.args["dryRun"]
    submitted = {task_id: tasks.Submitted(*each) for task_id, each in call.args["tasks"].items()}
    changes = tasks.apply(call.tx, call.project, submitted, call.args["prune"])
    call.touch("task", *(change.task_id for change in changes if change.action != "unchanged"))
    replies = [
        present(
            taskId=change.task_id,
            status=change.action,
            revision=change.revision,
            changedKeys=change.changed_keys,
            enabled=change.enabled,
            nextFiringAtMs=change.next_at_ms,
        )
        for change in changes
    ]
    return {"dryRun": call.is_dry_run, "changes": replies}


def _check(call: Call) -> Json:
    """TOML here is the task's own table: its keys at the top, and [steps.KEY] below."""
    from qinglong.model.taskfile import parse_toml, render_toml

    if len(call.body) != 1:
        raise InputError("The body needs exactly one of definition and toml.")
    try:
        as_toml = "toml" in call.body
        raw = parse_toml(call.body["toml"].encode()) if as_toml else call.body["definition"]
        definition = _normalised(call, raw)
        _rehearse(call, definition)
    except InputError as error:
        return {"valid": False, "problem": _problem(error), "firings": []}
    task = Task(definition)
    result: Json = {"valid": True, "firings": firings(task.schedule, task.timezone or "UTC", call.db.now(), 5)}
    result |= {"timezone": task.timezone} if task.timezone else {}
    converted = {"definition": definition} if as_toml else {"toml": render_toml(definition)}
    return result | converted if len(encode(converted).encode()) < REPLY_BYTES - 1024 else result


def _rehearse(call: Call, definition: Json) -> None:
    """Some mistakes show only among the other tasks, such as a call to one that does not exist."""
    from qinglong.control import tasks

    with suppress(Rollback), cast(Store, call.db).transaction() as tx:
        tasks.apply(tx, call.project, {call.args["taskId"]: tasks.Submitted(definition, None)})
        raise Rollback


def _problem(error: InputError) -> Json:
    from qinglong.model.fields import DefinitionError

    if isinstance(error, DefinitionError):
        key = DefinitionError(error.path[2:], "").key
        return {"message": error.problem} | ({"key": key} if key else {})
    line = re.search(r"line ([0-9]+)", error.message)
    return {"message": error.message} | ({"line": int(line[1])} if line else {})


PUT = Operation(
    name="task.definition.put",
    summary="Create or replace a task. If-Match guards against a stale write, If-None-Match: * against any.",
    permission="task.write",
    handler=_put,
    changes=True,
    method="PUT",
    path=f"{TASK}/definition",
    route="task_definition",
    output=STORED,
    body=DEFINITION,
    versioned=True,
    statuses=(412,),
)
DELETE = Operation(
    name="task.definition.delete",
    summary="Delete a task and cancel its waiting runs. Its history stays.",
    permission="task.write",
    handler=_delete,
    changes=True,
    method="DELETE",
    path=f"{TASK}/definition",
    route="task_definition",
    output=status_reply("taskId", "deleted"),
    versioned=True,
    statuses=(409, 412),
)
CHECK = Operation(
    name="task.definition.check",
    summary="Check a definition, given as JSON or TOML, and preview its firings. Stores nothing.",
    permission="task.write",
    handler=_check,
    method="POST",
    path=f"{TASK}/definition/check",
    route="task_definition_check",
    output=CHECKED,
    body=DRAFT,
)
SWITCH = Operation(
    name="task.switch",
    summary="Enable or disable a task's schedule.",
    permission="task.write",
    handler=_switch,
    changes=True,
    method="PUT",
    path=f"{TASK}/enabled",
    route="task_switch",
    output=status_reply("taskId", "enabled", "disabled", "already_enabled", "already_disabled"),
    body=Record({"enabled": BOOLEAN}),
)
ENABLE_ALL = Operation(
    name="task.switch",
    summary="Enable every task but those that were imported as switched off.",
    permission="store.manage",
    handler=_enable_all,
    changes=True,
)
APPLY = Operation(
    name="task.apply",
    summary="Store the tasks of some task files, all or nothing.",
    permission="store.manage",
    handler=_apply,
    changes=True,
    creates_store=True,
)
