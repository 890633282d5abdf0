"""Fit a subscription's scripts into the project. The merge does most; here are renamed, removed and adopted tasks."""

import json
from collections.abc import Mapping, Set

from qinglong.control import subscriptions, tasks
from qinglong.installation import Installation
from qinglong.model.definition import encode, normalise_task
from qinglong.model.errors import InputError
from qinglong.model.shapes import Json
from qinglong.model.subscription import SubscriptionSettings
from qinglong.model.task import MAIN, PANEL, PROJECT_FOLDER, Task
from qinglong.projection.pages import present
from qinglong.sources.ledger import SourceLedger
from qinglong.sources.merge import Merge
from qinglong.sources.plan import EntryOutcome, Plan, PlannedTask, ReportEntry
from qinglong.sources.subscription.task_paths import paths_in, script_path
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads import definitions
from qinglong.store.reads import sources as source_reads
from qinglong.store.reads import subscriptions as subscription_reads
from qinglong.store.reads import tasks as task_reads
from qinglong.store.reads.sources import SourceTask
from qinglong.store.writes import access
from qinglong.store.writes import sources as source_writes

_GONE_BUT_KEPT = "its script is gone. You have changed or imported the task, so it stays, switched off."
_NOTED_TASKS = 20


class TaskUpdate:
    """`decide` only reads. `commit` stores the result, unless a task has changed since."""

    def __init__(self, installation: Installation, project: str, name: str, settings: SubscriptionSettings) -> None:
        self._store = installation.require_store()
        self._project, self._name, self._settings = project, name, settings
        # That of a panel's subscription is the panel's, which may not be this machine's.
        sync = subscriptions.sync_definition(self._store, project, name) or {}
        self._zone = sync.get("timezone") or installation.timezone
        self._ledger = SourceLedger(self._store, installation.keys, project, name)
        self._imported = source_reads.tasks(self._store, project, PANEL)
        self._merge = Merge(self._store, installation.keys, self._ledger, self._zone, imported=self._imported)
        self._called = {task_id for called in definitions.calls(self._store, project).values() for task_id in called}
        self._gone: list[str] = []
        #: For the report.
        self.entries: list[Json] = []
        self.notes: list[str] = []

    def decide(self, planned: list[PlannedTask], earlier_files: Mapping[str, str], files: Mapping[str, str]) -> None:
        ledger, is_first = self._ledger, not self._ledger.revision
        found = subscriptions.tasks_of(self._store, self._project, self._name)
        # What each task that no sync has made or adopted yet may be running.
        others = {task_id: list(paths_in(task)) for task_id, task in found.items() if task_id not in ledger.tasks}
        imported = {task_id: paths for task_id, paths in others.items() if task_id in self._imported}
        # Only the first sync can follow an applied export. Later, the rest are the user's own.
        self._adopt(planned, others if is_first else imported)
        why_off = self._why_new_tasks_are_off(planned, is_first)
        left_off = self._follow_renames(planned, earlier_files, files)
        planned = [task._replace(was_on=False) if task.source in left_off else task for task in planned]
        known = dict(zip((task.source for task in planned), ledger.recognise(planned), strict=True))
        plan = Plan()
        plan.tasks = [task for task in planned if self._settings.auto_add or known[task.source]]
        if left := len(planned) - len(plan.tasks):
            self.notes.append(f"Scripts that got no task, as new ones are not added for this subscription: {left}.")
        if why_off and not all(known[task.source] for task in plan.tasks):
            plan.tasks = [task if known[task.source] else task._replace(was_on=False) for task in plan.tasks]
            self.notes.append(f"The added tasks {why_off}, so they are switched off.")
        by_script = {task.source: task for task in planned}
        for entry in self._merge.decide(plan):
            self._report(entry, by_script[entry.source], is_known=bool(known[entry.source]))
        self._decide_gone(found, imported, removed_files=earlier_files.keys() - files.keys())
        if is_first:
            self._note_unknown_scripts(imported, files)

    def _why_new_tasks_are_off(self, planned: list[PlannedTask], is_first: bool) -> str | None:
        """Neither an export nor a panel says which tasks the user had deleted, and the panel may still be running."""
        if is_first and any(task.stem in self._ledger.tasks for task in planned):
            return "were not in the applied file"
        if brought := self._imported.get(self._name):
            is_waiting = source_reads.changed_at(self._store, self._project, self._name) == brought.off_since_ms
            subscription = subscription_reads.find(self._store, self._project, self._name)
            has_panels_copy = subscription and subscription.release and not subscription.release.commit
            return "were not in the panel" if has_panels_copy or is_waiting else None
        return None

    def _decide_gone(
        self, found: Mapping[str, Task], imported: Mapping[str, list[str]], removed_files: Set[str]
    ) -> None:
        scripts = {task_id: self._script_of(task_id) for task_id in self._merge.vanished}
        for task_id, script in list(scripts.items()):
            if self._is_touched(self._store, task_id) and not (task_id in found and script in paths_in(found[task_id])):
                # The user has pointed it elsewhere, so it is their own from now on.
                del scripts[task_id], self._ledger.tasks[task_id]
        # A panel may have had several tasks for one script, of which the ledger holds one.
        gone_scripts = removed_files | set(scripts.values())
        for task_id in sorted(imported.keys() - self._ledger.tasks.keys()):
            if gone_script := next((path for path in imported[task_id] if path in gone_scripts), None):
                scripts[task_id] = gone_script
        self._gone = list(scripts) if self._settings.auto_delete else []
        for task_id, script in scripts.items():
            gone = {"taskId": task_id, "script": script, "change": "removed"}
            if not self._settings.auto_delete:
                gone |= {"change": "kept", "note": "its script is gone, but tasks are not removed for this one."}
            elif self._is_touched(self._store, task_id):
                gone |= {"change": "kept", "note": _GONE_BUT_KEPT}
            self.entries.append(gone)

    def _note_unknown_scripts(self, imported: Mapping[str, list[str]], files: Mapping[str, str]) -> None:
        """The user's own, or ones that upstream has dropped since the panel's last pull. We cannot tell which."""
        if task_ids := sorted(task_id for task_id, paths in imported.items() if files.keys().isdisjoint(paths)):
            listed = ", ".join(task_ids[:_NOTED_TASKS]) + (", ..." if len(task_ids) > _NOTED_TASKS else "")
            self.notes.append(
                f"These tasks go on with the panel's copy, as the repository lacks their script: {listed}"
            )

    def commit(self, tx: Transaction) -> list[str]:
        """Returns the ids of the tasks that it changed."""
        project, ledger = self._project, self._ledger
        access.lock_project(tx, project)
        changed, adopted = [], self._imported.keys() & ledger.tasks.keys()
        unchanged_since = {task_id: source_reads.changed_at(tx, project, task_id) for task_id in adopted}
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
                if task_id in ledger.tasks:
                    since = source_reads.changed_at(tx, project, task_id) or 0
                    ledger.tasks[task_id] = ledger.tasks[task_id]._replace(off_since_ms=since)
                changed.append(task_id)
            elif task_id in self._imported:
                source_writes.leave_off(tx, project, PANEL, task_id)
        merged = self._merge.commit(tx, enable=True).changed_tasks
        for task_id in unchanged_since.keys() & merged:
            source_writes.overlook_change(tx, project, PANEL, task_id, unchanged_since[task_id])
        return changed + merged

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

    def _adopt(self, planned: list[PlannedTask], others: Mapping[str, list[str]]) -> None:
        """A script that has a task already, as from an import, gets no second. Whatever differs counts as an edit."""
        known = self._ledger.recognise(planned)
        by_script = {task.source: task for task, task_id in zip(planned, known, strict=True) if task_id is None}
        own_ids = {task.stem for task in planned}
        for task_id in sorted(others, key=lambda task_id: task_id not in own_ids):
            if (script := next((path for path in others[task_id] if path in by_script), None)) is None:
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

    def _follow_renames(
        self, planned: list[PlannedTask], earlier_files: Mapping[str, str], files: Mapping[str, str]
    ) -> set[str]:
        """A task that the user has changed or deleted goes with its script, known by its content or its name.

        Returns the scripts whose task was off and cannot follow. Their new tasks are to be off too.
        """
        ledger, known, left_off = self._ledger, self._ledger.recognise(planned), set()
        new = {task.source: task for task, task_id in zip(planned, known, strict=True) if task_id is None}
        for task_id in sorted(ledger.tasks.keys() - set(known)) if new else ():
            script = self._script_of(task_id)
            if script in files or not self._is_touched(self._store, task_id):
                continue
            offered = json.loads(ledger.tasks[task_id].definition or "{}")
            matches = [task for task in new.values() if files[task.source] == earlier_files.get(script)]
            matches = matches or [task for task in new.values() if task.table["name"] == offered.get("name")]
            if len(matches) != 1:
                continue
            row = task_reads.find(self._store, self._project, task_id)
            if row is None or row.deleted or self._can_follow(task_id, row.revision, offered):
                marks = ledger.marks_of(new.pop(matches[0].source))
                ledger.tasks[task_id] = ledger.tasks[task_id]._replace(marks=marks)
            elif script in earlier_files and not row.enabled:
                left_off.add(matches[0].source)
        return left_off

    def _can_follow(self, task_id: str, revision: int, offered: Json) -> bool:
        """If not, the merge would leave it naming the old file."""
        stored = json.loads(tasks.stored_text(self._store, self._project, task_id, revision))
        return stored.get("run") == offered.get("run") and not self._merge.is_in_users_file(task_id, offered, stored)

    def _script_of(self, task_id: str) -> str:
        """As its source last gave it."""
        definition = self._ledger.tasks[task_id].definition
        return script_path(Task(json.loads(definition)).steps[MAIN]) if definition else ""

    def _is_touched(self, db: Reader, task_id: str) -> bool:
        """Whether the user has edited, disabled or deleted it, or calls it from another task."""
        row = task_reads.find(db, self._project, task_id)
        if row is None or row.deleted or not row.enabled or task_id in self._called or task_id in self._imported:
            return True
        offered = self._ledger.tasks[task_id].definition
        return not offered or tasks.stored_text(db, self._project, task_id, row.revision) != encode(json.loads(offered))
