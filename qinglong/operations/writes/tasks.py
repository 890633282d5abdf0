"""Store, switch and delete tasks. Many servers never do, so what the handlers need loads on first use."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple, cast

from qinglong.model.errors import ConflictError, InputError, QinglongError, StoreError
from qinglong.model.limits import REPLY_BYTES
from qinglong.model.schedule import firings, meaning
from qinglong.model.shapes import BOOLEAN, ID, TIME, Choice, Integer, Json, ListOf, Record, Table, Text
from qinglong.model.task import DamagedTaskError, Task, load_task
from qinglong.operations.operation import TASK, Call, Operation, status_reply
from qinglong.operations.reads.tasks import DEFINITION, TEXT, TEXT_BYTES
from qinglong.projection.pages import encode, present
from qinglong.store.base import Rollback, Store, Transaction
from qinglong.store.reads import definitions
from qinglong.store.reads import tasks as task_reads
from qinglong.store.writes import access
from qinglong.store.writes import tasks as task_writes

if TYPE_CHECKING:
    from qinglong.control.task_files import Conflict
    from qinglong.control.tasks import Change, Submitted
    from qinglong.model.task_text import TaskText

UNCONFINE = "task.unconfine"
# Each key that is set takes a pass over the text.
_KEYS_SET = 48
# For how many conflicts the difference is worked out.
_DIFFERENCES = 10

STORED = Record(
    {"status": Choice("created", "updated", "enabled", "disabled", "unchanged"), "taskId": ID, "revision": Integer(1)}
)
DRAFT = Record(
    {"definition?": DEFINITION, "toml?": Text(262144), "set?": Table("Keys to set in the TOML. null removes one.")}
)
_VALUES = ListOf(Integer(-2, 59), 60)
_MEANING = Record(
    {
        "boot?": BOOLEAN,
        **dict.fromkeys(("seconds?", "minutes?", "hours?", "days?", "months?"), _VALUES),
        "weekdays?": ListOf(_VALUES, 49),
        "eitherDay?": BOOLEAN,
    }
)
CHECKED = Record(
    {
        "valid": BOOLEAN,
        # `key` is the path within the task, such as "steps.pack.needs".
        "problem?": Record({"message": Text(2000), "key?": Text(2000), "line?": Integer(1)}),
        # The draft in the other form, unless that would not fit a reply.
        "definition?": DEFINITION,
        "toml?": Text(REPLY_BYTES),
        # With `set`, in place of the definition: the keys as they are written, also if the task is not valid.
        "written?": Table("The keys of the TOML."),
        # The id in a [tasks.ID] line.
        "taskId?": ID,
        "timezone?": Text(256),
        "schedule?": ListOf(_MEANING, 16),
        "firings": ListOf(TIME, 5),
    }
)


def _check_precondition(call: Call, enabled: bool | None = None, exact: bool = False) -> None:
    """`enabled` is what the write would set the switch to. With `exact`, only the whole ETag matches."""
    task_id = call.args["taskId"]
    access.lock_project(call.tx, call.project)
    task_writes.lock(call.tx, call.project, task_id)
    matching = set()
    if etag := definitions.etag(call.db, call.project, task_id):
        matching = {"*", etag}
        # A client may make its If-Match from the revision. That is enough for a write that leaves the switch alone.
        row = task_reads.require(call.db, call.project, task_id)
        if not exact and enabled in (None, row.enabled):
            matching.add(f'"{row.revision}"')
    wanted, unwanted = (call.args.get(header) for header in ("If-Match", "If-None-Match"))
    if wanted is not None and matching.isdisjoint(map(str.strip, wanted.split(","))):
        raise QinglongError("The task has changed since it was read. Read it again.", "precondition_failed", 412)
    if unwanted is not None and not matching.isdisjoint(map(str.strip, unwanted.split(","))):
        raise QinglongError("A task with this id already exists.", "precondition_failed", 412)


def _normalised(call: Call, raw: Json, from_json: bool = True) -> Json:
    from qinglong.control.tasks import stored_text
    from qinglong.model.definition import normalise_task, with_unix_line_ends

    task_id, stored = call.args["taskId"], None
    definition = normalise_task(task_id, raw, None, call.installation.timezone, sandbox=not call.may(UNCONFINE))
    if not from_json:
        return definition
    if (row := task_reads.find(call.db, call.project, task_id)) and not row.deleted:
        with suppress(DamagedTaskError):
            stored = load_task(stored_text(call.db, call.project, task_id, row.revision))
    return with_unix_line_ends(definition, stored)


def _store(
    call: Call, tx: Transaction, submitted: Mapping[str, "Submitted"], prune: Collection[str] = ()
) -> list["Change"]:
    from qinglong.control import task_folders, tasks

    changes = tasks.apply(tx, call.project, submitted, prune, by_owner=call.may(UNCONFINE))
    changed = {change.task_id: change.new_task for change in changes if change.new_task}
    # A confined task names no folder.
    if changed and call.may(UNCONFINE):
        task_folders.check(tx, call.installation.folder, call.keys.path, changed)
        if syncs := [task_id for task_id, task in changed.items() if any(step.synced for step in task.steps.values())]:
            from qinglong.operations.writes.subscriptions import follow_sync_tasks

            follow_sync_tasks(tx, call.project, syncs)
    call.touch("task", *(change.task_id for change in changes if change.action != tasks.Action.UNCHANGED))
    return changes


def _put(call: Call) -> Json:
    from qinglong.control.tasks import Submitted

    task_id, definition = call.args["taskId"], _normalised(call, call.body)
    _check_precondition(call, definition.get("enabled"))
    (change,) = _store(call, call.tx, {task_id: Submitted(definition, source=None)})
    call.etag = definitions.etag(call.db, call.project, task_id)
    return {"status": change.action.value, "taskId": task_id, "revision": change.revision}


def _put_text(call: Call) -> Json:
    """The text says all: with no `enabled` in it, the task is enabled."""
    from qinglong.control.tasks import Action, Submitted
    from qinglong.model.task_text import TaskText
    from qinglong.store.reads.task_texts import text as stored_text
    from qinglong.store.writes import task_texts

    task_id, text = call.args["taskId"], TaskText(call.body["toml"])
    if len(encode(text.text).encode()) > TEXT_BYTES:
        raise InputError("The text is larger than the limit of 62 KiB. Move long commands into scripts.")
    definition = {"enabled": True} | _normalised(call, text.table, from_json=False)
    _check_precondition(call, exact=True)
    (change,) = _store(call, call.tx, {task_id: Submitted(definition, source=None)})
    action = change.action
    if text.text != stored_text(call.db, call.project, task_id):
        task_texts.put(call.tx, call.project, task_id, text.text)
        if action == Action.UNCHANGED:
            # A new comment makes no revision, but a stale write must not drop it.
            task_writes.update(call.tx, call.project, task_id, {"switches": 1})
            call.touch("task", task_id)
            action = Action.UPDATED
    call.etag = definitions.etag(call.db, call.project, task_id)
    return {"status": action.value, "taskId": task_id, "revision": change.revision}


def _delete(call: Call) -> Json:
    from qinglong.control import tasks

    task_reads.require(call.db, call.project, call.args["taskId"])
    _check_precondition(call)
    tasks.delete(call.tx, call.project, call.args["taskId"], by_owner=call.may(UNCONFINE))
    call.touch("task", call.args["taskId"])
    return {"status": "deleted", "taskId": call.args["taskId"]}


def _switch(call: Call) -> Json:
    from qinglong.control import tasks

    reply = tasks.switch(call.tx, call.project, call.args["taskId"], call.body["enabled"])
    if not reply["status"].startswith("already_"):
        call.touch("task", reply["taskId"])
    return reply


def _switch_many(call: Call) -> Json:
    from qinglong.control import tasks

    replies = tasks.switch_many(call.tx, call.project, call.args["taskIds"], call.args["enabled"])
    call.touch("task", *(reply["taskId"] for reply in replies if not reply["status"].startswith("already_")))
    return {"tasks": replies}


class OnConflict(StrEnum):
    """What `task.apply` does with a stored task that the file does not own."""

    REFUSE = "refuse"
    REPLACE = "replace"
    #: For an apply that nobody watches. It also holds back what a sandboxed job may have written.
    KEEP = "keep"


class ApplyConflictError(ConflictError):
    def __init__(self, conflicts: list[Json]) -> None:
        super().__init__("Nothing was stored. To replace what is there with the files' version, add --force.")
        self.conflicts = conflicts


class _Files(NamedTuple):
    """What the disk says, which is asked before the transaction begins."""

    submitted: dict[str, "Submitted"]
    moved: dict[str, str]


def _read_other_files(call: Call) -> _Files:
    from qinglong.control import task_files, tasks

    submitted = {task_id: tasks.Submitted(*each) for task_id, each in call.args["tasks"].items()}
    return _Files(submitted=submitted, moved=task_files.moved_tasks(call.db, call.project, submitted))


def _prune_without_a_server(call: Call) -> None:
    """A server does this when it hears of the edit."""
    from qinglong.store.reads import owners
    from qinglong.store.retention.revisions import Revisions

    # The tasks are stored, so the command has succeeded whatever becomes of this.
    with suppress(StoreError):
        if call.touched and not owners.servers(call.db):
            for _ in Revisions(cast(Store, call.db), call.installation.settings.max_storage).prune_if_grown():
                pass


def _apply(call: Call) -> Json:
    """`tasks` holds each task's checked definition and the file that it came from, by id. `prune` names files."""
    from qinglong.control import task_files
    from qinglong.model.taskfile import is_stream

    call.is_dry_run, on_conflict = call.args["dryRun"], call.args.get("onConflict", OnConflict.REFUSE)
    submitted, moved = call.prepared
    access.lock_project(call.tx, call.project)
    task_files.check_sources(call.installation.folder, submitted)
    prune = task_files.left_behind(call.db, call.project, set(call.args["prune"]), submitted)
    found = task_files.conflicts(call.db, call.project, submitted, moved)
    found += task_files.edited_among(call.db, call.project, prune)
    if on_conflict == OnConflict.KEEP:
        found += task_files.escapes(call.db, call.project, submitted)
    conflicts = [_conflict_reply(call, conflict, shown=at < _DIFFERENCES) for at, conflict in enumerate(found)]
    if conflicts and on_conflict == OnConflict.REFUSE:
        raise ApplyConflictError(conflicts)
    if on_conflict == OnConflict.KEEP:
        kept = {conflict.task_id for conflict in found}
        submitted = {task_id: each for task_id, each in submitted.items() if task_id not in kept}
    changes = [
        present(
            taskId=change.task_id,
            status=change.action.value,
            revision=change.revision,
            changedKeys=change.changed_keys,
            enabled=change.enabled,
            nextFiringAtMs=change.next_at_ms,
        )
        for change in _store(call, call.tx, submitted, prune)
    ]
    exposed = task_files.exposed_files(call.db, {each.source for each in submitted.values()})
    files = {each.source for each in submitted.values() if each.source and not is_stream(each.source)}
    return present(
        dryRun=call.is_dry_run,
        changes=changes,
        leftBehind=task_files.left_behind(call.db, call.project, files, call.args["tasks"]) or None,
        conflicts=conflicts or None,
        exposedFiles={source: task_id for source, (task_id, _) in exposed.items()} or None,
    )


def _conflict_reply(call: Call, conflict: "Conflict", shown: bool) -> Json:
    from qinglong.control.task_files import difference

    given = call.prepared.submitted.get(conflict.task_id)
    return present(
        taskId=conflict.task_id,
        cause=conflict.cause.value,
        other=conflict.other,
        difference=difference(call.db, call.project, conflict.task_id, given) if shown else None,
    )


def _missing_files(call: Call) -> Json:
    from qinglong.control import task_files

    files = task_files.stored_files(call.db, call.project)
    return {"files": {path: task_ids for path, task_ids in files.items() if task_files.is_missing(path)}}


def _check(call: Call) -> Json:
    from qinglong.model.task_text import TaskText, render

    if call.body.keys() not in ({"definition"}, {"toml"}, {"toml", "set"}):
        raise InputError("The body needs exactly one of definition and toml. Only toml may come with set.")
    changes = call.body.get("set")
    if changes and (len(changes) > _KEYS_SET or len(call.body["toml"]) > TEXT_BYTES):
        raise InputError(f"set takes up to {_KEYS_SET} keys, and a text of up to 62 KiB.")
    text, forms = None, {}
    try:
        if "toml" in call.body:
            text = TaskText(call.body["toml"]).with_keys(changes or {})
        if text and changes is not None:
            forms = {"toml": text.text, "written": _as_json(text.table)}
        definition = _normalised(call, text.table if text else call.body["definition"], from_json=not text)
        _rehearse(call, definition)
        result = _preview(call, Task(definition))
        forms = forms or ({"definition": definition} if text else {"toml": render(definition)})
    except InputError as error:
        result = {"valid": False, "problem": _problem(error, call.args["taskId"], text), "firings": []}
    if text and ID.accepts(text.task_id):
        result["taskId"] = text.task_id
    for name, form in forms.items():
        if len(encode(result | {name: form}).encode()) <= REPLY_BYTES:
            result[name] = form
    return result


def _as_json(table: Json) -> Json:
    """TOML's dates, inf and nan become text."""
    plain = {key.strip().lower(): value for key, value in table.items()}
    return dict(json.loads(json.dumps(plain, default=str), parse_constant=str))


def _preview(call: Call, task: Task) -> Json:
    return present(
        valid=True,
        firings=firings(task.schedule, task.timezone or "UTC", call.db.now(), 5),
        timezone=task.timezone,
        schedule=[meaning(expression) for expression in task.schedule] or None,
    )


def _rehearse(call: Call, definition: Json) -> None:
    """Some mistakes show only among the other tasks, such as a call to one that does not exist."""
    from qinglong.control.tasks import Submitted

    with suppress(Rollback), cast(Store, call.db).transaction() as tx:
        _store(call, tx, {call.args["taskId"]: Submitted(definition, source=None)})
        raise Rollback


def _problem(error: InputError, task_id: str, text: "TaskText | None") -> Json:
    from qinglong.model.fields import DefinitionError

    if isinstance(error, DefinitionError) and error.path[1:2] in ((), (task_id,)):
        key = DefinitionError(error.path[2:], "").key
        return present(message=error.problem, key=key or None, line=text.line_of(key) if text and key else None)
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
PUT_TEXT = Operation(
    name="task.text.put",
    summary="Create or replace a task from TOML, and keep the text. If-Match and If-None-Match: * guard the write.",
    permission="task.write",
    handler=_put_text,
    changes=True,
    method="PUT",
    path=f"{TASK}/text",
    route="task_text",
    output=STORED,
    body=TEXT,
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
SWITCH_MANY = Operation(
    name="task.switch",
    summary="Switch the tasks in taskIds. With none, enable all but those that were imported as switched off.",
    permission="store.manage",
    handler=_switch_many,
    changes=True,
)
APPLY = Operation(
    name="task.apply",
    summary="Store the tasks of some task files, all or nothing.",
    permission="store.manage",
    handler=_apply,
    prepare=_read_other_files,
    finish=_prune_without_a_server,
    changes=True,
    creates_store=True,
)
MISSING_FILES = Operation(
    name="task.missing_files",
    summary="List the task files that are gone, each with the tasks that came from it.",
    permission="store.manage",
    handler=_missing_files,
)
