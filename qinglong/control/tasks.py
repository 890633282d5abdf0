"""Store, switch and delete tasks."""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from qinglong.control import alerts, firing, runs, workflows
from qinglong.model.definition import encode
from qinglong.model.errors import ConflictError, InputError, suggestion
from qinglong.model.expansion import check_expansion, refuse_cycle
from qinglong.model.fields import DefinitionError
from qinglong.model.limits import TASKS
from qinglong.model.schedule import BOOT
from qinglong.model.shapes import Json
from qinglong.model.task import Task, changed_keys
from qinglong.store.base import Transaction
from qinglong.store.reads import owners
from qinglong.store.reads import tasks as task_reads
from qinglong.store.wakeups import SCHEDULES
from qinglong.store.writes import access, tasks


class Submitted(NamedTuple):
    #: As `normalise_task` gives it.
    definition: Json
    #: The file that it came from. With None, an `enabled` in the definition sets the switch outright.
    source: str | None
    #: `enable --all` passes over it. Only for a new task.
    stays_off: bool = False


class Change(NamedTuple):
    task_id: str
    #: created, updated, enabled, disabled, unchanged or deleted
    action: str
    revision: int
    changed_keys: list[str]
    enabled: bool
    next_at_ms: int | None


def apply(
    tx: Transaction, project: str, submitted: Mapping[str, Submitted], prune: Collection[str] = ()
) -> list[Change]:
    """All or nothing. `prune` names files: their tasks that are not submitted are deleted."""
    access.lock_project(tx, project)
    stale = (
        [row[0] for row in tasks.sources(tx, project) if row[1] in prune and row[0] not in submitted] if prune else []
    )
    # A @boot task that arrives under a running server has missed this boot.
    boot = next((server.boot for server in owners.servers(tx)), "")
    changes = [_put(tx, project, task_id, each, boot) for task_id, each in submitted.items()]
    changes += [_delete(tx, project, task_id) for task_id in stale]
    if any(change.action == "created" for change in changes) and tasks.count(tx) > TASKS:
        raise InputError(f"That would pass the limit of {TASKS:,} tasks. Delete some first.")
    _check_calls(tx, project, {change.task_id for change in changes if change.action != "unchanged"})
    tx.wake(SCHEDULES)
    return changes


def _put(tx: Transaction, project: str, task_id: str, submitted: Submitted, boot: str) -> Change:
    definition = {key: value for key, value in submitted.definition.items() if key != "enabled"}
    task, text = Task(definition), encode(definition)
    if BOOT in task.schedule and tx.store.clustered:
        raise DefinitionError(("tasks", task_id, "schedule"), "@boot has no meaning in a Cluster. Remove it.")
    tasks.lock(tx, project, task_id)
    while (row := task_reads.find(tx, project, task_id)) is None:
        tasks.insert(tx, project, task_id)
    before = "{}" if row.deleted else task_reads.definition_text(tx, project, task_id, row.revision)
    columns: Json = {"stays_off": int(submitted.stays_off), "deleted": 0} if row.deleted else {}

    wanted = submitted.definition.get("enabled", True)
    if submitted.source is None:
        enabled = submitted.definition.get("enabled", bool(row.deleted or row.enabled))
    else:
        enabled = wanted if row.deleted or wanted != row.file_enabled else bool(row.enabled)
        if (submitted.source, wanted) != (row.source, row.file_enabled):
            columns |= {"source": submitted.source, "file_enabled": int(wanted)}

    revision, keys = row.revision, []
    if text != before:
        revision += 1
        keys = [] if row.deleted else changed_keys(json.loads(before), definition)
        tasks.insert_revision(tx, project, task_id, revision, keys[:32], task.secret_names(), text)
        columns |= {
            "revision": revision,
            "name": definition.get("name") or task_id,
            "kind": "workflow" if "steps" in definition else "task",
            "calls": " ".join(task.calls) or None,
            "boot": (boot if row.boot is None else row.boot) if BOOT in task.schedule else None,
        }
    schedule, next_at = "\n".join(task.schedule) or None, row.next_at_ms
    # An edit that leaves the schedule alone must not lose a firing that is due.
    if row.deleted or (enabled, schedule, task.timezone) != (row.enabled, row.schedule, row.timezone):
        columns |= {"enabled": int(enabled), "schedule": schedule, "timezone": task.timezone}
        columns |= firing.plan(schedule if enabled else None, task.timezone, tx.now())
        next_at = columns["next_at_ms"]
    if text != before:
        action = "created" if row.deleted else "updated"
    else:
        action = "unchanged" if enabled == row.enabled else "enabled" if enabled else "disabled"
    if action != "unchanged":
        columns["updated_at_ms"] = tx.now()
    if columns:
        tasks.update(tx, project, task_id, **columns)
    if text != before:
        notify = None if task.uses_default_alerts else task.notify
        alerts.set_rules(tx, project, task_id, notify, task.alert_after, task.expect_ms)
    return Change(task_id, action, revision, keys, enabled, next_at)


def _check_calls(tx: Transaction, project: str, changed: set[str]) -> None:
    """Every sub-workflow must exist, and every task that reaches a changed one must still fit a run."""
    calls = tasks.callers(tx, project)
    refuse_cycle(calls, "tasks call")
    affected, count = set(changed), -1
    while count != len(affected):
        count = len(affected)
        affected |= {caller for caller, called in calls.items() if not affected.isdisjoint(called)}
    for caller in sorted(affected & calls.keys()):
        try:
            for name in calls[caller]:
                if (row := task_reads.find(tx, project, name)) is None or row.deleted:
                    hint = suggestion(name, task_reads.ids(tx, project)) if name not in changed else ""
                    raise InputError(f"calls the task '{name}', which would not exist.{hint}")
            task = workflows.task_at(tx, project, caller, task_reads.require(tx, project, caller).revision)
            pins = runs.current_revisions(tx, project, task)
            check_expansion(task, workflows.pinned_tasks(tx, project, pins))
        except (InputError, ConflictError) as error:
            raise DefinitionError(("tasks", caller), error.message) from None


def switch(tx: Transaction, project: str, task_id: str, enabled: bool) -> Json:
    tasks.lock(tx, project, task_id)
    row, word = task_reads.require(tx, project, task_id), "enabled" if enabled else "disabled"
    if row.enabled == enabled:
        return {"status": f"already_{word}", "taskId": task_id}
    planned = firing.plan(row.schedule if enabled else None, row.timezone, tx.now())
    tasks.update(tx, project, task_id, enabled=int(enabled), stays_off=0, updated_at_ms=tx.now(), **planned)
    tx.wake(SCHEDULES)
    return {"status": word, "taskId": task_id}


def enable_all(tx: Transaction, project: str) -> Iterable[Json]:
    access.lock_project(tx, project)
    return [switch(tx, project, task_id, True) for task_id in tasks.ids_to_enable(tx, project)]


def delete(tx: Transaction, project: str, task_id: str) -> None:
    """Its history stays, its waiting runs are cancelled, and a run under way carries on."""
    access.lock_project(tx, project)
    if users := sorted(caller for caller, called in tasks.callers(tx, project).items() if task_id in called):
        raise ConflictError(f"Task {users[0]} calls {task_id}. Change or delete that first.", "task_in_use")
    _delete(tx, project, task_id)


def _delete(tx: Transaction, project: str, task_id: str) -> Change:
    tasks.lock(tx, project, task_id)
    row = task_reads.require(tx, project, task_id)
    cleared = dict.fromkeys(("source", "file_enabled", "calls", "boot", "skip_reason", "alert_state"))
    tasks.update(tx, project, task_id, None, deleted=1, enabled=0, **cleared, **firing.plan(None, None, tx.now()))
    alerts.forget_task(tx, project, task_id)
    runs.cancel_all(tx, project, task_id, "task_deleted", "user", running=False)
    return Change(task_id, "deleted", row.revision, [], False, None)
