"""Fit a subscription's scripts into the project. The merge does most; here are renamed, removed and adopted tasks."""

import json
import os
import re
from collections.abc import Iterator, Mapping

from qinglong.control import subscriptions, tasks
from qinglong.installation import Installation
from qinglong.model.definition import encode, normalise_task
from qinglong.model.errors import InputError
from qinglong.model.shapes import Json
from qinglong.model.subscription import SubscriptionSettings
from qinglong.model.task import MAIN, PROJECT_FOLDER, Task
from qinglong.projection.pages import present
from qinglong.sources.ledger import SourceLedger
from qinglong.sources.merge import Merge
from qinglong.sources.plan import EntryOutcome, Plan, PlannedTask, ReportEntry
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads import definitions
from qinglong.store.reads import sources as source_reads
from qinglong.store.reads import tasks as task_reads
from qinglong.store.reads.sources import SourceTask
from qinglong.store.writes import access

_GONE_BUT_KEPT = "its script is gone. You have changed the task, so it stays, switched off."


class TaskUpdate:
    """`decide` only reads. `commit` stores the result, unless a task has changed since."""

    def __init__(self, installation: Installation, project: str, name: str, settings: SubscriptionSettings) -> None:
        self._store, self._zone = installation.require_store(), installation.timezone
        self._project, self._name, self._settings = project, name, settings
        self._ledger = SourceLedger(self._store, installation.keys, project, name)
        self._merge = Merge(self._store, installation.keys, self._ledger, self._zone)
        self._called = {task_id for called in definitions.calls(self._store, project).values() for task_id in called}
        self._gone: list[str] = []
        #: For the report.
        self.entries: list[Json] = []
        self.notes: list[str] = []

    def decide(self, planned: list[PlannedTask], earlier_files: Mapping[str, str], files: Mapping[str, str]) -> None:
        ledger, is_first = self._ledger, not self._ledger.revision
        is_from_export = is_first and self._adopt(planned)
        self._follow_renames(planned, earlier_files, files)
        known = dict(zip((task.source for task in planned), ledger.recognise(planned), strict=True))
        plan = Plan()
        plan.tasks = [task for task in planned if self._settings.auto_add or known[task.source]]
        if left := len(planned) - len(plan.tasks):
            self.notes.append(f"Scripts that got no task, as new ones are not added for this subscription: {left}.")
        if is_from_export and not all(known[task.source] for task in plan.tasks):
            # An export does not say which tasks the user had deleted.
            plan.tasks = [task if known[task.source] else task._replace(was_on=False) for task in plan.tasks]
            self.notes.append("The added tasks were not in the applied file, so they are switched off.")
        by_script = {task.source: task for task in planned}
        for entry in self._merge.decide(plan):
            self._report(entry, by_script[entry.source], is_known=bool(known[entry.source]))
        self._gone = self._merge.vanished if self._settings.auto_delete else []
        for task_id in self._merge.vanished:
            gone = {"taskId": task_id, "script": self._script_of(task_id), "change": "removed"}
            if not self._settings.auto_delete:
                gone |= {"change": "kept", "note": "its script is gone, but tasks are not removed for this one."}
            elif self._is_touched(self._store, task_id):
                gone |= {"change": "kept", "note": _GONE_BUT_KEPT}
            self.entries.append(gone)

    def commit(self, tx: Transaction) -> list[str]:
        """Returns the ids of the tasks that it changed."""
        project, ledger = self._project, self._ledger
        access.lock_project(tx, project)
        changed = []
        for task_id in self._gone:
            if (row := task_reads.find(tx, project, task_id)) is None or row.deleted:
                continue
            if not self._is_touched(tx, task_id):
                tasks.delete(tx, project, task_id)
                del ledger.tasks[task_id]
                changed.append(task_id)
            elif row.enabled:
                tasks.switch(tx, project, task_id, False)
                # The merge turns it on again if its script comes back, unless the user changes it first.
                since = source_reads.changed_at(tx, project, task_id) or 0
                ledger.tasks[task_id] = ledger.tasks[task_id]._replace(off_since_ms=since)
                changed.append(task_id)
        return changed + self._merge.commit(tx, enable=True).changed_tasks

    def _report(self, entry: ReportEntry, planned: PlannedTask, is_known: bool) -> None:
        note = " ".join(entry.notes)
        if entry.outcome == EntryOutcome.NOT_CARRIED:
            self.notes.append(f"{entry.source} got no task: {note}")
            return
        if entry.outcome != EntryOutcome.KEPT:
            change = "changed" if is_known else "added"
        else:
            change = "unchanged" if note == "already imported." else "kept"
        self.entries.append(
            present(
                taskId=entry.target,
                script=entry.source,
                name=planned.table["name"],
                schedule=planned.table.get("schedule"),
                change=change,
                note=note if change == "kept" or "edits" in note else None,
            )
        )

    def _adopt(self, planned: list[PlannedTask]) -> bool:
        """Tasks that an import or an applied export brought. Whatever differs in them counts as the user's edit.

        Returns whether it was an export, whose tasks have the ids that a sync gives.
        """
        by_script = {task.source: task for task in planned}
        found = subscriptions.tasks_of(self._store, self._project, self._name)
        own_ids = {task.stem for task in planned}
        for task_id in sorted(found, key=lambda task_id: task_id not in own_ids):
            if (script := next((path for path in _paths_in(found[task_id]) if path in by_script), None)) is None:
                continue
            match = by_script.pop(script)
            try:
                definition = encode(normalise_task(task_id, match.table, PROJECT_FOLDER, self._zone))
            except InputError:
                continue
            self._ledger.tasks[task_id] = SourceTask(
                position=len(self._ledger.tasks),
                marks=self._ledger.marks_of(match),
                definition=definition,
                text_digest="",
                off_since_ms=0,
            )
        return not own_ids.isdisjoint(self._ledger.tasks)

    def _follow_renames(
        self, planned: list[PlannedTask], earlier_files: Mapping[str, str], files: Mapping[str, str]
    ) -> None:
        """A task that the user has changed or deleted goes with its script, known by its content or its name."""
        ledger, known = self._ledger, self._ledger.recognise(planned)
        new = {task.source: task for task, task_id in zip(planned, known, strict=True) if task_id is None}
        for task_id in sorted(ledger.tasks.keys() - set(known)) if new else ():
            script = self._script_of(task_id)
            if script in files or not self._is_touched(self._store, task_id):
                continue
            name = json.loads(ledger.tasks[task_id].definition or "{}").get("name")
            matches = [task for task in new.values() if files[task.source] == earlier_files.get(script)]
            matches = matches or [task for task in new.values() if task.table["name"] == name]
            if len(matches) == 1:
                marks = ledger.marks_of(new.pop(matches[0].source))
                ledger.tasks[task_id] = ledger.tasks[task_id]._replace(marks=marks)

    def _script_of(self, task_id: str) -> str:
        """As its source last gave it."""
        definition = self._ledger.tasks[task_id].definition
        step = Task(json.loads(definition)).steps[MAIN] if definition else None
        return os.path.normpath(os.path.join(step.workdir, step.run[-1])) if step and step.run else ""

    def _is_touched(self, db: Reader, task_id: str) -> bool:
        """Whether the user has edited, disabled or deleted it, or calls it from another task."""
        row = task_reads.find(db, self._project, task_id)
        if row is None or row.deleted or not row.enabled or task_id in self._called:
            return True
        offered = self._ledger.tasks[task_id].definition
        return not offered or tasks.stored_text(db, self._project, task_id, row.revision) != encode(json.loads(offered))


def _paths_in(task: Task) -> Iterator[str]:
    """Each word of its commands, as a path in the repository. An import may have wrapped the script in shell code."""
    for step in task.steps.values():
        for argument in [step.run] if isinstance(step.run, str) else step.run or ():
            words = (quoted or plain for quoted, plain in re.findall(r"'([^'\n]+)'|([^\s;&|()'\"]+)", argument))
            yield from (os.path.normpath(os.path.join(step.workdir, word)) for word in (argument, *words))
