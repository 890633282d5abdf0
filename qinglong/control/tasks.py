"""Store, switch and delete tasks."""

from collections.abc import Collection, Mapping
from enum import StrEnum
from typing import NamedTuple

from qinglong.control import alerts, firing, keep_alive, private_secrets, runs, task_links
from qinglong.control.task_folders import own_folders
from qinglong.model.confinement import is_confined, is_relative, key_for_owner
from qinglong.model.definition import encode
from qinglong.model.errors import ConflictError, InputError, StoreError
from qinglong.model.fields import DefinitionError, OwnerOnlyError
from qinglong.model.limits import TASKS
from qinglong.model.schedule import BOOT
from qinglong.model.shapes import Json
from qinglong.model.states import Actor
from qinglong.model.task import DamagedTaskError, Task, changed_keys, load_definition, load_task
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads import definitions, owners
from qinglong.store.reads import tasks as task_reads
from qinglong.store.reads.tasks import TaskRow
from qinglong.store.wakeups import SCHEDULES
from qinglong.store.writes import access, task_texts, tasks, trends

_OWNER_ONLY = {
    "sandbox": "only the owner may store a step with no sandbox.",
    "sandbox.read": "only the owner may widen a sandbox.",
    "sandbox.write": "only the owner may widen a sandbox.",
    "user": "only the owner may choose the user.",
    "workdir": "only the owner may name a folder outside the project's. Leave it out, or give a relative path.",
}


class Submitted(NamedTuple):
    #: As `normalise_task` gives it.
    definition: Json
    #: The file that it came from. With None, an `enabled` in the definition sets the switch outright.
    source: str | None
    #: What `Task` makes of the definition, if the caller has that at hand.
    task: Task | None = None
    #: `enable --all` passes over it. Only for a new task.
    stays_off: bool = False


class Action(StrEnum):
    CREATED = "created"
    UPDATED = "updated"
    ENABLED = "enabled"
    DISABLED = "disabled"
    UNCHANGED = "unchanged"
    DELETED = "deleted"


class Change(NamedTuple):
    task_id: str
    action: Action
    revision: int
    changed_keys: list[str]
    enabled: bool
    next_at_ms: int | None
    #: Only if it got a new revision.
    new_task: Task | None = None


def apply(
    tx: Transaction,
    project: str,
    submitted: Mapping[str, Submitted],
    prune: Collection[str] = (),
    by_owner: bool = True,
) -> list[Change]:
    """Store the submitted tasks and delete those that `prune` names, all or nothing.

    Whoever is not the owner may store only confined tasks, and replace no others.
    """
    access.lock_project(tx, project)
    private_secrets.remember(tx, project)
    # A @boot task that arrives under a running server has missed this boot.
    boot = next((server.boot for server in owners.servers(tx)), "")
    changes = [_put(tx, project, task_id, each, boot, by_owner) for task_id, each in submitted.items()]
    changes += [_delete(tx, project, task_id, by_owner) for task_id in prune]
    if any(change.action == Action.CREATED for change in changes) and tasks.count(tx) > TASKS:
        raise InputError(f"That would pass the limit of {TASKS:,} tasks. Delete some first.")
    changed = {change.task_id for change in changes if change.new_task}
    task_links.check(tx, project, changed.union(prune), by_owner)
    tx.wake(SCHEDULES)
    return changes


def text_to_store(definition: Json) -> str:
    """The switch is no part of a revision."""
    return encode({key: value for key, value in definition.items() if key != "enabled"})


def stored_text(db: Reader, project: str, task_id: str, revision: int) -> str:
    """Empty if the revision is lost, so that applying the task again repairs it."""
    try:
        return task_reads.definition_text(db, project, task_id, revision)
    except StoreError as error:
        if error.code != DamagedTaskError.code:
            raise
    return ""


def _put(tx: Transaction, project: str, task_id: str, submitted: Submitted, boot: str, by_owner: bool) -> Change:
    task, text = submitted.task or Task(submitted.definition), text_to_store(submitted.definition)
    tasks.lock(tx, project, task_id)
    row = task_reads.find(tx, project, task_id) or tasks.insert(tx, project, task_id)
    before = "" if row.deleted else stored_text(tx, project, task_id, row.revision)
    if not (by_owner or row.deleted):
        _require_confined(task_id, before)
    _check_steps(task_id, submitted.definition, task, by_owner)
    if BOOT in task.schedule and tx.store.clustered:
        raise DefinitionError(("tasks", task_id, "schedule"), "@boot has no meaning in a Cluster. Remove it.")

    enabled, is_new_revision = _is_enabled(row, submitted), text != before
    action = Action.UNCHANGED
    columns = _schedule_columns(row, task, enabled, tx.now())
    keys = _changed_keys(before, text) if before and is_new_revision else []
    if is_new_revision:
        action = Action.CREATED if row.deleted else Action.UPDATED
        columns |= _revision_columns(task_id, row, submitted, task, boot)
        tasks.insert_revision(
            tx, project, task_id, row.revision + 1, keys[: tasks.MOST_CHANGED_KEYS], task.secret_names(), text
        )
        tasks.update(tx, project, task_id, updated_at_ms=tx.now(), **columns)
        notify = None if task.uses_default_alerts else task.notify
        alerts.set_rules(tx, project, task_id, notify, task.alert_after, task.expect_ms, is_new=bool(row.deleted))
        keep_alive.revised(tx, project, task_id, task, is_new=bool(row.deleted))
    elif enabled != row.enabled:
        action = Action.ENABLED if enabled else Action.DISABLED
        tasks.update(tx, project, task_id, {"switches": 1}, updated_at_ms=tx.now(), **columns)
        keep_alive.switched(tx, project, task_id, enabled)
    if submitted.source is not None and not is_new_revision:
        tasks.set_source(tx, project, task_id, submitted.source, submitted.definition.get("enabled", True))
    return Change(
        task_id=task_id,
        action=action,
        revision=columns.get("revision", row.revision),
        changed_keys=keys,
        enabled=enabled,
        next_at_ms=columns.get("next_at_ms", row.next_at_ms),
        new_task=task if is_new_revision else None,
    )


def _require_confined(task_id: str, stored: str) -> None:
    if not is_confined(load_task(stored)):
        raise OwnerOnlyError(
            (), f"Task {task_id} has no sandbox, or one that reaches past the project. Only the owner may change it."
        )


def _check_steps(task_id: str, definition: Json, task: Task, by_owner: bool) -> None:
    for step_key, step in task.steps.items():
        if not by_owner and (key := key_for_owner(step)):
            is_own_key = key.partition(".")[0] in definition.get("steps", {}).get(step_key, ())
            place = ("steps", step_key) if is_own_key else ()
            raise OwnerOnlyError(("tasks", task_id, *place, key), _OWNER_ONLY[key])
        if step.run and step.sandbox is None and is_relative(step.workdir) and not step.subscription:
            raise DefinitionError(
                ("tasks", task_id, "workdir"),
                "admins and sandboxed jobs may write to the project's folder, so a step with no sandbox cannot work "
                "there. Name another folder.",
            )


def _is_enabled(row: TaskRow, submitted: Submitted) -> bool:
    written: bool = submitted.definition.get("enabled", True)
    if row.deleted:
        return written
    if submitted.source is None:
        return written if "enabled" in submitted.definition else bool(row.enabled)
    # A file's value counts only when it has changed, so that applying the file again undoes no enable or disable.
    return written if written != row.file_enabled else bool(row.enabled)


def _changed_keys(before: str, after: str) -> list[str]:
    """Empty if the stored text is damaged."""
    try:
        return changed_keys(load_definition(before), load_definition(after))
    except DamagedTaskError:
        return []


def _schedule_columns(row: TaskRow, task: Task, enabled: bool, now: int) -> Json:
    schedule = "\n".join(task.schedule) or None
    # An edit that leaves the schedule alone must not lose a firing that is due.
    if not row.deleted and (enabled, schedule, task.timezone) == (row.enabled, row.schedule, row.timezone):
        return {}
    planned = firing.plan(schedule if enabled else None, task.timezone, now)
    return {"enabled": int(enabled), "schedule": schedule, "timezone": task.timezone, **planned}


def _revision_columns(task_id: str, row: TaskRow, submitted: Submitted, task: Task, boot: str) -> Json:
    last_boot = boot if row.boot is None else row.boot
    file_enabled = int(submitted.definition.get("enabled", True))
    return {
        **({"deleted": 0, "stays_off": int(submitted.stays_off)} if row.deleted else {}),
        **({} if submitted.source is None else {"source": submitted.source, "file_enabled": file_enabled}),
        "revision": row.revision + 1,
        "switches": 0,
        "edited": int(submitted.source is None),
        "name": task.name or task_id,
        "kind": "workflow" if "steps" in submitted.definition else "task",
        "calls": " ".join(task.calls) or None,
        "webhook": task.webhook,
        "own_folders": int(bool(own_folders(task))),
        "boot": last_boot if BOOT in task.schedule else None,
    }


def switch(tx: Transaction, project: str, task_id: str, enabled: bool) -> Json:
    tasks.lock(tx, project, task_id)
    row = task_reads.require(tx, project, task_id)
    action = Action.ENABLED if enabled else Action.DISABLED
    if row.enabled == enabled:
        return {"status": f"already_{action}", "taskId": task_id}
    planned = firing.plan(row.schedule if enabled else None, row.timezone, tx.now())
    tasks.update(
        tx, project, task_id, {"switches": 1}, enabled=int(enabled), stays_off=0, updated_at_ms=tx.now(), **planned
    )
    keep_alive.switched(tx, project, task_id, enabled)
    tx.wake(SCHEDULES)
    return {"status": action.value, "taskId": task_id}


def switch_many(tx: Transaction, project: str, task_ids: Collection[str], enabled: bool) -> list[Json]:
    """With no ids: the disabled ones, but for those that were imported as switched off."""
    access.lock_project(tx, project)
    return [switch(tx, project, task_id, enabled) for task_id in task_ids or tasks.ids_to_enable(tx, project)]


def delete(tx: Transaction, project: str, task_id: str, by_owner: bool = True) -> None:
    """Its history stays, its waiting runs are cancelled, and a run under way carries on."""
    access.lock_project(tx, project)
    if callers := sorted(caller for caller, called in definitions.calls(tx, project).items() if task_id in called):
        raise ConflictError(f"Task {callers[0]} calls {task_id}. Change or delete that first.", "task_in_use")
    private_secrets.remember(tx, project)
    _delete(tx, project, task_id, by_owner)


def _delete(tx: Transaction, project: str, task_id: str, by_owner: bool) -> Change:
    tasks.lock(tx, project, task_id)
    row = task_reads.require(tx, project, task_id)
    if not by_owner:
        _require_confined(task_id, stored_text(tx, project, task_id, row.revision))
    cleared = dict.fromkeys(("source", "file_enabled", "calls", "webhook", "boot", "skip_reason", "alert_state"))
    unplanned = firing.plan(None, None, tx.now())
    tasks.update(tx, project, task_id, None, deleted=1, enabled=0, own_folders=0, **cleared, **unplanned)
    alerts.forget_task(tx, project, task_id)
    task_texts.delete(tx, project, task_id)
    trends.forget(tx, project, task_id)
    keep_alive.deleted(tx, project, task_id)
    runs.cancel_all(tx, project, task_id, "task_deleted", Actor.USER, running=False)
    return Change(
        task_id=task_id, action=Action.DELETED, revision=row.revision, changed_keys=[], enabled=False, next_at_ms=None
    )
