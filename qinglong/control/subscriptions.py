"""Store and remove a subscription, with the task that syncs it. Nothing here uses the network."""

from binascii import crc32
from contextlib import suppress

from qinglong.control import runs, tasks
from qinglong.model.definition import normalise_task
from qinglong.model.errors import ConflictError, InputError
from qinglong.model.shapes import Json
from qinglong.model.states import Actor
from qinglong.model.subscription import SubscriptionSettings, as_words
from qinglong.model.task import (
    PANEL,
    SUBSCRIPTION_FOLDER,
    SUBSCRIPTION_NAME,
    SYNC,
    DamagedTaskError,
    Task,
    load_definition,
    load_task,
)
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads import sources as source_reads
from qinglong.store.reads import subscriptions as reads
from qinglong.store.reads import tasks as task_reads
from qinglong.store.writes import access
from qinglong.store.writes import sources as source_writes
from qinglong.store.writes import subscriptions as writes

# A subscription is a source of tasks under its own name, as these imports are.
_IMPORTS = ("crontab", PANEL)


def sync_definition(db: Reader, project: str, name: str) -> Json | None:
    """Of the task of that name, if it is the subscription's sync."""
    if (row := task_reads.find(db, project, name)) and not row.deleted:
        with suppress(DamagedTaskError):
            definition = load_definition(tasks.stored_text(db, project, name, row.revision))
            if "steps" not in definition and any(step.synced == name for step in Task(definition).steps.values()):
                return definition
    return None


def check_name(db: Reader, project: str, name: str) -> None:
    SUBSCRIPTION_NAME.check(name, "A subscription's name")
    if name in _IMPORTS:
        raise InputError(f"The name {name} is kept for imports. Choose another with --name.")
    row = task_reads.find(db, project, name)
    if row and not row.deleted and sync_definition(db, project, name) is None:
        raise ConflictError(f"There is already a task {name}. Choose another name with --name.", "name_taken")


def sync_table(name: str, settings: SubscriptionSettings) -> Json:
    """The task that syncs a new subscription, as in a task file."""
    # Spread over the early morning, so that neither this machine nor a forge gets all syncs at once.
    minutes = crc32(settings.url.encode()) % 240
    return {
        "name": f"Sync {name}",
        "schedule": f"{minutes % 60} {2 + minutes // 60} * * *",
        "missed": "once",
        "run": [SYNC, name, *as_words(settings)],
        "retries": 2,
        "retry_delay": "1m",
        "timeout": "1h",
        "workdir": "/",
    }


def new_definition(
    db: Reader, project: str, name: str, settings: SubscriptionSettings, schedule: str | None, zone: str
) -> Json:
    """What the user has changed in the sync's task stays. An empty `schedule` means none."""
    table = sync_table(name, settings)
    if stored := sync_definition(db, project, name):
        table = stored | {"run": table["run"]}
    if schedule is not None:
        table["schedule"] = schedule or []
    return normalise_task(name, table, None, zone)


def save(
    tx: Transaction,
    project: str,
    name: str,
    settings: SubscriptionSettings,
    schedule: str | None,
    zone: str,
    enabled: bool | None = None,
) -> None:
    """The task holds the settings too, so that an exported file has all that another store needs."""
    access.lock_project(tx, project)
    check_name(tx, project, name)
    definition = new_definition(tx, project, name, settings, schedule, zone)
    switch = {} if enabled is None else {"enabled": enabled}
    changed_at = source_reads.changed_at(tx, project, name)
    tasks.apply(tx, project, {name: tasks.Submitted(definition | switch, source=None)})
    if enabled is None:
        source_writes.overlook_change(tx, project, PANEL, name, changed_at)
    writes.put_settings(tx, project, name, settings)


def tasks_of(db: Reader, project: str, name: str) -> dict[str, Task]:
    """By id, those that work in its folder, whoever stored them."""
    found = {}
    for task_id, stored in reads.definitions_holding(db, project, f"{SUBSCRIPTION_FOLDER}/{name}").items():
        with suppress(DamagedTaskError):
            task = load_task(stored)
            if any(step.subscription == name for step in task.steps.values()):
                found[task_id] = task
    return found


def remove(tx: Transaction, project: str, name: str, by_owner: bool) -> list[str]:
    """Returns the ids of the deleted tasks. Their runs are cancelled, as their files are about to go."""
    access.lock_project(tx, project)
    task_ids = list(tasks_of(tx, project, name))
    tasks.apply(tx, project, {}, prune=task_ids, by_owner=by_owner)
    if sync_definition(tx, project, name):
        tasks.delete(tx, project, name)
        task_ids.append(name)
    for task_id in task_ids:
        runs.cancel_all(tx, project, task_id, "task_deleted", Actor.USER)
    writes.delete(tx, project, name)
    return task_ids
