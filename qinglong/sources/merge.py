"""Fit a plan into a project: no duplicates, and whatever the user has changed since the last merge stays."""

import json
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import count
from typing import NamedTuple

from qinglong.control import tasks
from qinglong.keys.ring import KeyRing
from qinglong.model.definition import encode, normalise_task
from qinglong.model.errors import ConflictError, InputError
from qinglong.model.schedule import BOOT
from qinglong.model.shapes import Json
from qinglong.model.task import PROJECT_FOLDER
from qinglong.sources.edits import with_edits
from qinglong.sources.ledger import SourceLedger, plain_digest
from qinglong.sources.merge_secrets import SecretMerge
from qinglong.sources.plan import EntryKind, EntryOutcome, Plan, PlannedTask, ReportEntry
from qinglong.sources.task_file import ImportedTaskFile, render_task
from qinglong.store.base import Store, Transaction
from qinglong.store.reads import definitions
from qinglong.store.reads import sources as source_reads
from qinglong.store.reads import tasks as task_reads
from qinglong.store.reads.definitions import TaskOrigin
from qinglong.store.reads.sources import SourceTask
from qinglong.store.writes import access
from qinglong.store.writes import tasks as task_writes

_OTHER_PANEL = (
    "Another panel was imported into this project before, so only what is new was added. To keep two panels' tasks "
    "and variables apart, import each into a project of its own with --project."
)
_EDITED_HERE = "it has changed in the source, but you have edited it here. Your version stays."
_STAYS_OFF = "it was off, and stays off."


class Merged(NamedTuple):
    """Task ids and secret names."""

    changed_tasks: list[str]
    changed_secrets: list[str]
    turned_on: list[str]
    #: On in the source, and off here only because nobody has turned them on yet.
    waiting: list[str]
    #: On in the source and off here, but the user has edited or switched them.
    left_off: list[str]


class _Keep(Exception):
    """The stored task stays as it is. The argument says why."""


class Merge:
    """`decide` only reads, and is the slow part. `commit` stores the result, unless something has changed since.

    With a `task_file`, the tasks are written to it too, and the caller saves it before the transaction ends.
    `imported` is the ledger of an import whose tasks this source has adopted.
    """

    def __init__(
        self,
        store: Store,
        keys: KeyRing,
        ledger: SourceLedger,
        zone: str,
        task_file: ImportedTaskFile | None = None,
        imported: Mapping[str, SourceTask] = {},
    ) -> None:
        self._imported = imported
        self._store, self._ledger, self._zone, self._file = store, ledger, zone, task_file
        self._project = ledger.project
        self._folder = os.path.dirname(task_file.path) if task_file else PROJECT_FOLDER
        self._secrets = SecretMerge(store, keys, ledger)
        self._place = ""
        self._suffixes: dict[str, Iterator[int]] = {}
        self._revisions_seen: dict[str, int] = {}
        self._from_source: dict[str, tasks.Submitted] = {}
        self._with_edits: dict[str, tasks.Submitted] = {}
        # Tasks that are off, and that nobody but this source has changed.
        self._untouched: set[str] = set()
        # Of the tasks that an earlier import brought and that are still off: whether the source now has them on.
        self._is_on_in_source: dict[str, bool] = {}
        #: After `decide`: the tasks that an earlier plan of this place had, that this one lacks, and that are stored.
        self.vanished: list[str] = []

    def decide(self, plan: Plan) -> list[ReportEntry]:
        """It empties `plan.tasks` as it goes: thousands of tasks, held in two forms, would take megabytes more."""
        ledger = self._ledger
        if has_secrets(plan) or ledger.secrets:
            ledger.add_salt()
        ledger.origin = ledger.origin or plan.origin
        if not (is_same_origin := ledger.origin == plan.origin):
            plan.advice.append(_OTHER_PANEL)
        known_ids = ledger.recognise(plan.tasks)
        self._place, missing = plan.place, ledger.tasks.keys() - set(known_ids)
        self.vanished = sorted(each for each in missing if ledger.came_from(each, plan.place) and self._exists(each))
        entries = []
        for known_id in known_ids:
            planned = plan.tasks.pop(0)
            try:
                planned = _without_boot(planned) if self._store.clustered else planned
                entry = self._decide_task(planned, known_id, may_update=is_same_origin and plan.is_complete)
                # A subscription's scripts have no switches.
                is_import_again = known_id and is_same_origin and self._file
                entries.append(self._follow_switch(entry, planned.was_on) if is_import_again else entry)
            except InputError as error:
                entries.append(_entry(planned, "", EntryOutcome.NOT_CARRIED, error.message))
        entries += [self._secrets.share(variable, is_same_origin) for variable in plan.variables]
        entries += [self._secrets.add_alert_url(url, is_same_origin) for url in plan.alert_urls]
        entries += [self._secrets.keep_private(login, is_same_origin) for login in plan.credentials]
        return [*entries, *self._secrets.named_entries()]

    def commit(self, tx: Transaction, enable: bool) -> Merged:
        project, ledger = self._project, self._ledger
        access.lock_project(tx, project)
        for task_id in self._from_source:
            row = task_reads.find(tx, project, task_id)
            if (row.revision if row and not row.deleted else 0) != self._revisions_seen[task_id]:
                raise ConflictError(f"Task {task_id} was changed in the meantime. Try again.")
        changed_secrets = self._secrets.commit(tx)
        changes = tasks.apply(tx, project, self._from_source)
        if self._with_edits:
            # Stored apart from the file's version, so that applying the file knows that there are edits to lose.
            changes += tasks.apply(tx, project, self._with_edits)
        to_enable = source_reads.tasks_to_enable(tx, project)
        for task_id, is_on in self._is_on_in_source.items():
            if is_on != (task_id in to_enable):
                task_writes.update(tx, project, task_id, stays_off=int(not is_on))
        off = self._revisions_seen.keys() & source_reads.tasks_to_enable(tx, project)
        turned_on = off & self._untouched if enable else set()
        for task_id in sorted(self._untouched):
            if task_id in turned_on:
                tasks.switch(tx, project, task_id, True)
            since = None if task_id in turned_on else source_reads.changed_at(tx, project, task_id)
            ledger.tasks[task_id] = ledger.tasks[task_id]._replace(off_since_ms=since or 0)
        ledger.save(tx)
        return Merged(
            changed_tasks=sorted(
                turned_on | {change.task_id for change in changes if change.action != tasks.Action.UNCHANGED}
            ),
            changed_secrets=changed_secrets,
            turned_on=sorted(turned_on),
            waiting=sorted((off & self._untouched) - turned_on),
            left_off=sorted(off - self._untouched),
        )

    def _exists(self, task_id: str) -> bool:
        return source_reads.changed_at(self._store, self._project, task_id) is not None

    def _decide_task(self, planned: PlannedTask, known_id: str | None, may_update: bool) -> ReportEntry:
        table = self._with_secrets(planned)
        definition = normalise_task(known_id or planned.stem, table, self._folder, self._zone)
        task_id = known_id or self._find_again(table, definition) or self._free_id(planned.stem, table)
        text = render_task(task_id, {"enabled": False, **table}) if self._file else ""
        last = self._ledger.tasks.get(task_id) or self._new_entry(None, text)
        last = self._ledger.tasks[task_id] = last._replace(marks=self._ledger.marks_of(planned, self._place))
        row = task_reads.find(self._store, self._project, task_id)
        self._revisions_seen[task_id] = row.revision if row and not row.deleted else 0
        if source_reads.changed_at(self._store, self._project, task_id) == last.off_since_ms:
            self._untouched.add(task_id)

        if row and row.deleted and known_id:
            return _entry(planned, task_id, EntryOutcome.KEPT, "you have deleted it.")
        if row and not row.deleted:
            try:
                notes = [self._update(task_id, row, last, definition, text, may_update)]
            except _Keep as keep:
                return _entry(planned, task_id, EntryOutcome.KEPT, str(keep))
        else:
            self._create(task_id, last, definition, text, planned.was_on)
            notes = [] if planned.was_on else [_STAYS_OFF]
        text_digest = plain_digest(text) if text else ""
        # Escaped to ASCII, as one Chinese character would double the memory that the whole text takes.
        as_json = json.dumps(definition, separators=(",", ":"))
        self._ledger.tasks[task_id] = last._replace(definition=as_json, text_digest=text_digest)
        self._secrets.provide(planned.variables)
        outcome = EntryOutcome.DIFFERENT if planned.differences else EntryOutcome.CARRIED
        return _entry(planned, task_id, outcome, *planned.differences, *notes)

    def _follow_switch(self, entry: ReportEntry, was_on: bool) -> ReportEntry:
        """The old scheduler stays in use between two imports, and a task may have been switched there."""
        row = task_reads.find(self._store, self._project, entry.target)
        if row is None or row.deleted or row.enabled or not (was_on or entry.target in self._untouched):
            return entry
        self._is_on_in_source[entry.target] = was_on
        return entry if was_on else entry._replace(notes=(*entry.notes, _STAYS_OFF))

    def _create(self, task_id: str, last: SourceTask, definition: Json, text: str, was_on: bool) -> None:
        definition = {"enabled": False, **definition}
        if self._file and self._file.get(task_id) and self._is_edited_in_file(task_id, last):
            # The file has outlived its store, and the user's version is the one to keep.
            definition = normalise_task(task_id, self._file.table(task_id), self._folder, self._zone)
        elif self._file:
            self._file.put(task_id, text)
        path = self._file.path if self._file else None
        self._from_source[task_id] = tasks.Submitted(definition=definition, source=path, stays_off=not was_on)
        self._untouched.add(task_id)

    def _update(
        self, task_id: str, row: task_reads.TaskRow, last: SourceTask, definition: Json, text: str, may_update: bool
    ) -> str:
        """Returns a note for the report, or raises _Keep."""
        if last.definition is None:
            raise _Keep("you have edited it here. Your version stays.")
        old = json.loads(last.definition)
        stored = json.loads(task_reads.definition_text(self._store, self._project, task_id, row.revision))
        is_edited = stored != old
        if definition == old:
            if self._file and self._file.is_new and not is_edited:
                self._file.put(task_id, text)
            raise _Keep("already imported.")
        if self.is_in_users_file(task_id, old, stored) or self._is_edited_in_file(task_id, last):
            raise _Keep(_EDITED_HERE)
        if not may_update:
            raise _Keep("it differs in this source, which is another panel or lacks config.sh.")
        merged = self._merged(task_id, old, stored, definition) if is_edited else definition
        if self._file:
            self._file.put(task_id, text)
            self._from_source[task_id] = tasks.Submitted({"enabled": False, **definition}, source=self._file.path)
            if merged != definition:
                self._with_edits[task_id] = tasks.Submitted(merged, source=None)
        else:
            self._from_source[task_id] = tasks.Submitted(merged, source=None)
        return "updated from the source." + (" Your edits stay." if is_edited else "")

    def is_in_users_file(self, task_id: str, old: Json, stored: Json) -> bool:
        """What the user keeps in a file is theirs as a whole, comments and all. `old` is what the source last gave."""
        origin = None if stored == old else self._origins.get(task_id)
        if origin is None or origin.source in (None, self._file and self._file.path):
            return False
        # An import's file is the user's only once they have changed it and applied it.
        brought = self._imported.get(task_id)
        return not (brought and (origin.edited or stored == json.loads(brought.definition or "{}")))

    @cached_property
    def _origins(self) -> dict[str, TaskOrigin]:
        return definitions.origins(self._store, self._project)

    def _merged(self, task_id: str, old: Json, stored: Json, definition: Json) -> Json:
        # An edit that was allowed within one sandbox must not end up in a wider one, or in none.
        if any(old.get(key) != definition.get(key) for key in ("sandbox", "user")):
            raise _Keep(_EDITED_HERE)
        try:
            return normalise_task(task_id, with_edits(old, stored, definition), self._folder, self._zone)
        except InputError:
            raise _Keep(_EDITED_HERE) from None

    def _is_edited_in_file(self, task_id: str, last: SourceTask) -> bool:
        if self._file is None or self._file.is_new:
            return False
        return plain_digest(self._file.get(task_id)) != last.text_digest

    def _new_entry(self, definition: str | None, text: str) -> SourceTask:
        position = len(self._ledger.tasks)
        digest = plain_digest(text) if text else ""
        return SourceTask(position=position, marks="", definition=definition, text_digest=digest, off_since_ms=0)

    def _free_id(self, stem: str, table: Json) -> str:
        suffixes = self._suffixes.setdefault(stem, count(1))
        while True:
            suffix = next(suffixes)
            task_id = f"{stem}-{suffix}" if suffix > 1 else stem
            if task_id in self._ledger.tasks or self._exists(task_id):
                continue
            if self._file is None or task_id not in self._file.ids:
                return task_id
            # In a file that has outlived its store, this is the same task if it runs the same commands.
            if all(self._file.table(task_id).get(key) == table.get(key) for key in ("run", "steps")):
                return task_id

    def _find_again(self, table: Json, definition: Json) -> str | None:
        """The id of the very same task, if an import brought it whose ledger is lost. It may have been edited since."""
        for task_id, old_folder in self._unrecorded.get(_likeness(definition), ()):
            if task_id not in self._ledger.tasks:
                text = render_task(task_id, {"enabled": False, **table}).replace(self._folder, old_folder)
                earlier = encode(definition).replace(_as_stored(self._folder), _as_stored(old_folder))
                self._ledger.tasks[task_id] = self._new_entry(earlier, text)
                return task_id
        return None

    @cached_property
    def _unrecorded(self) -> dict[str, list[tuple[str, str]]]:
        """By likeness: the id of each task that may come from an import, and the folder of its task file."""
        found: dict[str, list[tuple[str, str]]] = {}
        for task_id, path in source_reads.task_files(self._store, self._project).items() if self._file else ():
            old_folder, file_name = os.path.split(path)
            if task_id not in self._ledger.tasks and old_folder and file_name == ImportedTaskFile.NAME:
                for earlier in source_reads.early_definitions(self._store, self._project, task_id):
                    moved = json.loads(earlier.replace(_as_stored(old_folder), _as_stored(self._folder)))
                    found.setdefault(_likeness(moved), []).append((task_id, old_folder))
        return found

    def _with_secrets(self, planned: PlannedTask) -> Json:
        table = dict(planned.table)
        names = {variable.name: self._secrets.name_for(variable) for variable in planned.variables}
        if same := [name for name, secret in names.items() if name == secret]:
            table["secrets"] = same
        if renamed := {name: {"secret": secret} for name, secret in names.items() if name != secret}:
            table["env"] = table.get("env", {}) | renamed
        return table


def has_secrets(plan: Plan) -> bool:
    return bool(plan.variables or plan.alert_urls or plan.credentials or any(task.variables for task in plan.tasks))


def _as_stored(text: str) -> str:
    """As it stands within a stored definition."""
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _likeness(definition: Json) -> str:
    """Without the keys that release 0.1.0 would have filled in differently from the same source."""
    return encode({key: value for key, value in definition.items() if key not in ("name", "jitter", "secrets")})


def _entry(planned: PlannedTask, task_id: str, outcome: EntryOutcome, *notes: str) -> ReportEntry:
    return ReportEntry(kind=EntryKind.TASK, source=planned.source, outcome=outcome, notes=notes, target=task_id)


def _without_boot(planned: PlannedTask) -> PlannedTask:
    written = planned.table.get("schedule", [])
    schedules = [written] if isinstance(written, str) else written
    if BOOT not in schedules:
        return planned
    table = planned.table | {"schedule": [schedule for schedule in schedules if schedule != BOOT]}
    differences = (*planned.differences, "@boot is left out: a Cluster has no one boot.")
    return planned._replace(table=table, differences=differences)
