"""Fit a plan into a project: no duplicates, and nothing that the user has changed since is touched."""

import os
from collections.abc import Iterator
from itertools import count

from qinglong.control import secrets, tasks
from qinglong.keys.ring import KeyRing
from qinglong.model.definition import encode, normalise_task
from qinglong.model.errors import ConflictError, InputError
from qinglong.model.schedule import BOOT
from qinglong.model.shapes import Json
from qinglong.model.taskfile import parse_task_file, render_task_file
from qinglong.sources.ledger import Ledger, Record, digest
from qinglong.sources.merge_secrets import SecretMerge
from qinglong.sources.plan import CARRIED, DIFFERENT, KEPT, NOT_CARRIED, Item, Job, Plan
from qinglong.sources.task_text import TaskText
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads import tasks as task_reads
from qinglong.store.writes import tasks as task_writes

_OTHER_PANEL = (
    "Another panel was imported into this project before, so only what is new was added. To keep two panels' tasks "
    "and variables apart, import each into a project of its own with --project."
)


class Merge:
    """`decide` only reads, so a dry run stops there. `db` is None while there is no store."""

    def __init__(self, db: Reader | None, keys: KeyRing, project: str, ledger: Ledger, home: str, zone: str) -> None:
        self._db, self._keys, self._project = db, keys, project
        self._ledger, self._home, self._zone = ledger, home, zone
        if not any(map(self._row, ledger.tasks)):
            # Even a deleted task keeps its row, so the ledger is that of a store that is gone.
            ledger.secrets, ledger.origin = {}, ""
        self.text = TaskText(os.path.join(home, "tasks.toml"))
        self.secrets = SecretMerge(lambda name: secrets.reveal(db, keys, project, name) if db else None, ledger.secrets)
        self._submitted: dict[str, tasks.Submitted] = {}
        self._suffixes: dict[str, Iterator[int]] = {}
        self._revisions_seen: dict[str, int] = {}
        self._untouched: set[str] = set()

    def decide(self, plan: Plan, clustered: bool) -> list[Item]:
        self._ledger.origin = self._ledger.origin or plan.origin
        if not (same_origin := self._ledger.origin == plan.origin):
            plan.advice.append(_OTHER_PANEL)
        items = []
        for job, task_id in zip(plan.jobs, self._ledger.recognise(plan.jobs), strict=True):
            try:
                job = _without_boot(job) if clustered else job
                items.append(self._task(job, task_id, may_update=same_origin and plan.complete))
            except InputError as error:
                items.append(Item("task", job.source, NOT_CARRIED, (error.message,)))
        items += [self.secrets.share(variable, same_origin) for variable in plan.variables]
        self.text.finish()
        return [*items, *self.secrets.named_items()]

    def commit(self, tx: Transaction, enable: bool) -> tuple[int, list[str]]:
        """Returns how many tasks it turned on, and those that it left off because the user has changed them."""
        for name, value in self.secrets.new.items():
            secrets.put(tx, self._keys, self._project, name, value)
        records = self._ledger.tasks
        for change in tasks.apply(tx, self._project, self._submitted):
            if change.revision > self._revisions_seen[change.task_id] + (change.action in ("created", "updated")):
                raise ConflictError(f"Task {change.task_id} was changed during the import. Import again.")
            records[change.task_id] = records[change.task_id]._replace(revision=change.revision)
        waiting = self._revisions_seen.keys() & task_writes.ids_to_enable(tx, self._project) if enable else set()
        turned_on = waiting & self._untouched
        for task_id in sorted(self._untouched):
            if task_id in turned_on:
                tasks.switch(tx, self._project, task_id, True)
            since = 0 if task_id in turned_on else self._changed_at(tx, task_id)
            records[task_id] = records[task_id]._replace(off_since_ms=since)
        return len(turned_on), sorted(waiting - turned_on)

    def _changed_at(self, db: Reader, task_id: str) -> int:
        return next((summary[-1] for summary in task_reads.one(db, self._project, task_id, overview=False)), -1)

    def _row(self, task_id: str) -> task_reads.TaskRow | None:
        return task_reads.find(self._db, self._project, task_id) if self._db else None

    def _task(self, job: Job, known_id: str | None, may_update: bool) -> Item:
        table = self._with_secrets(job)
        definition = normalise_task(known_id or job.stem, table, self._home, self._zone)
        task_id = known_id or self._free_id(job.stem, table, definition)
        text, row = _render(task_id, table), self._row(task_id)
        self._revisions_seen[task_id] = revision = row.revision if row else 0
        record = self._ledger.tasks.get(task_id) or Record([], digest(text), revision)
        self._ledger.tasks[task_id] = record = record._replace(marks=[digest(mark) for mark in job.marks])
        if self._db and self._changed_at(self._db, task_id) == record.off_since_ms:
            self._untouched.add(task_id)
        in_file = self.text.get(task_id)
        edited = digest(in_file) != record.text and not self.text.is_new
        if row and (known_id or not row.deleted):
            if reason := _reason_to_keep(row, record, text, edited, may_update):
                if self.text.is_new and not row.deleted and (revision, digest(text)) == (record.revision, record.text):
                    self.text.put(task_id, text)
                return Item("task", job.source, KEPT, (reason,), task_id)
            notes: tuple[str, ...] = ("updated from the source.",)
        else:
            notes = () if job.was_on else ("it was off, and stays off.",)
        if edited and task_id in self.text.ids:
            # The file has outlived its store, and the user's version is the one to keep.
            definition = parse_task_file(in_file.encode(), self._home, self._zone).get(task_id, definition)
        else:
            self.text.put(task_id, text)
        self._submitted[task_id] = tasks.Submitted(definition, self.text.path, stays_off=not job.was_on)
        self._ledger.tasks[task_id] = record._replace(text=digest(text))
        self.secrets.provide(job.variables)
        if not row or row.deleted:
            self._untouched.add(task_id)
        return Item("task", job.source, DIFFERENT if job.differences else CARRIED, job.differences + notes, task_id)

    def _free_id(self, stem: str, table: Json, definition: Json) -> str:
        """An unused id, or that of the very same task, brought by an import whose ledger is lost."""
        suffixes = self._suffixes.setdefault(stem, count(1))
        while True:
            task_id = f"{stem}-{suffix}" if (suffix := next(suffixes)) > 1 else stem
            if task_id in self._ledger.tasks:
                continue
            if self._db and (row := self._row(task_id)) and not row.deleted:
                if record := self._lost_record(self._db, task_id, row, table, definition):
                    self._ledger.tasks[task_id] = record
                    return task_id
            elif task_id not in self.text.ids or self.text.get(task_id) == _render(task_id, table):
                return task_id

    def _lost_record(
        self, db: Reader, task_id: str, row: task_reads.TaskRow, table: Json, definition: Json
    ) -> Record | None:
        """No backup holds the ledger. A restored task may have been edited since, and may name another home."""
        old_home = os.path.dirname(row.source or self.text.path)
        wanted = encode({key: value for key, value in definition.items() if key != "enabled"})
        for revision in range(row.revision, 0, -1):
            if task_reads.definition_text(db, self._project, task_id, revision) == wanted.replace(self._home, old_home):
                return Record([], digest(_render(task_id, table).replace(self._home, old_home)), revision)
        return None

    def _with_secrets(self, job: Job) -> Json:
        table = {"enabled": False, **job.table}
        names = {variable.name: self.secrets.name_for(variable) for variable in job.variables}
        if same := [name for name, secret in names.items() if name == secret]:
            table["secrets"] = same
        if renamed := {name: {"secret": secret} for name, secret in names.items() if name != secret}:
            table["env"] = table.get("env", {}) | renamed
        return table


def _render(task_id: str, table: Json) -> str:
    return render_task_file({task_id: table}).strip()


def _reason_to_keep(row: task_reads.TaskRow, record: Record, text: str, edited: bool, may_update: bool) -> str | None:
    if row.deleted:
        return "you have deleted it."
    if digest(text) == record.text:
        return "already imported."
    if edited or row.revision != record.revision:
        return "it has changed in the source, but you have edited it here. Your version stays."
    return None if may_update else "it differs in this source, which is another panel or lacks config.sh."


def _without_boot(job: Job) -> Job:
    written = job.table.get("schedule", [])
    schedules = [written] if isinstance(written, str) else written
    if BOOT not in schedules:
        return job
    table = job.table | {"schedule": [schedule for schedule in schedules if schedule != BOOT]}
    return job._replace(table=table, differences=(*job.differences, "@boot is left out: a Cluster has no one boot."))
