"""Make the panel's copy of each subscription its first version here, so that its tasks run before any sync."""

import os
import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress

from qinglong.control.subscriptions import sync_definition, tasks_of
from qinglong.model.definition import normalise_task
from qinglong.model.errors import InputError
from qinglong.model.subscription import from_words
from qinglong.model.task import PROJECT_FOLDER, SUBSCRIPTION_FOLDER, Task
from qinglong.scripts.notifiers import add_notifiers
from qinglong.sources.plan import EntryKind, EntryOutcome, Plan
from qinglong.sources.qinglong2.subscriptions import PanelSubscription
from qinglong.sources.subscription import request, versions
from qinglong.sources.subscription.task_paths import paths_in, script_path
from qinglong.store.base import Reader, Transaction
from qinglong.store.folder import DataFolder
from qinglong.store.reads import subscriptions as subscription_reads
from qinglong.store.reads import tasks as task_reads
from qinglong.store.writes import subscriptions as subscription_writes


def take_copies(subscriptions: Sequence[PanelSubscription], still_used: Collection[str], scripts: str, to: str) -> None:
    """From the staged `scripts`, each into a folder of its name in `to`."""
    for subscription in filter(lambda each: each.copy, subscriptions):
        source, target = os.path.join(scripts, subscription.copy), os.path.join(to, subscription.name)
        if not os.path.isdir(source):
            os.mkdir(target)
            take = shutil.copy if subscription.copy in still_used else shutil.move
            take(source, os.path.join(target, subscription.file_name))
        elif subscription.copy in still_used:
            shutil.copytree(source, target)
        else:
            shutil.move(source, target)
        helpers = request.expression(subscription.settings.helpers)
        add_notifiers(target, keep=helpers.search if helpers.pattern else lambda path: False)


def report_unused_copies(db: Reader, project: str, subscriptions: Sequence[PanelSubscription], plan: Plan) -> None:
    """Only a subscription with no version yet takes its copy, and the panel's scripts may have written there since."""
    for subscription in subscriptions:
        stored = subscription_reads.find(db, project, subscription.name)
        if subscription.copy and stored and stored.release:
            note = (
                f"the subscription {subscription.name} has its own files by now, and gets none of these. "
                "Copy over any that the panel's scripts have written since."
            )
            plan.report(EntryKind.FILES, f"scripts/{subscription.copy}", EntryOutcome.KEPT, note)


def leave_doubles_off(db: Reader, project: str, subscriptions: Sequence[PanelSubscription], plan: Plan) -> None:
    """The panel and a sync may each have given a new script a task since the last import."""
    for name in (subscription.name for subscription in subscriptions):
        by_path = {
            script_path(step): task_id
            for task_id, task in tasks_of(db, project, name).items()
            if task_id.startswith(f"{name}.") and task_reads.require(db, project, task_id).enabled
            for step in task.steps.values()
            if step.run
        }
        for index, planned in enumerate(plan.tasks if by_path else ()):
            if planned.was_on and f"{planned.table.get('workdir')}/".startswith(f"{SUBSCRIPTION_FOLDER}/{name}/"):
                with suppress(InputError):
                    task = Task(normalise_task(planned.stem, planned.table, PROJECT_FOLDER, "UTC"))
                    if other := next((by_path[path] for path in paths_in(task) if path in by_path), None):
                        note = f"it is not turned on, as {other} runs its script already."
                        plan.tasks[index] = planned._replace(was_on=False, differences=(*planned.differences, note))


def store(tx: Transaction, folder: DataFolder, project: str, names: Sequence[str], copies: str) -> list[str]:
    """Once the tasks that sync them are stored. Returns the names of those that are new or have changed."""
    changed = []
    for name in names:
        # The user may have unsubscribed since an earlier import, or changed the settings.
        if definition := sync_definition(tx, project, name):
            settings, before = from_words(definition["run"][2:]), subscription_reads.find(tx, project, name)
            if before is None or before.settings != settings:
                subscription_writes.put_settings(tx, project, name, settings)
                changed.append(name)
            if os.path.isdir(copy := os.path.join(copies, name)):
                versions.seed(tx, folder, project, name, settings, copy)
    return changed
