"""An import from start to end: read the source, decide what to store, and store it with its files."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from qinglong.control.task_files import exposed_files
from qinglong.installation import Installation
from qinglong.model.definition import default_zone
from qinglong.model.errors import InputError
from qinglong.model.task import PANEL
from qinglong.model.text import DEFAULT_PROJECT, command, counted
from qinglong.scripts import replica
from qinglong.sources.ledger import SourceLedger
from qinglong.sources.ledger_file import read_ledger_file, take_over
from qinglong.sources.merge import Merge, Merged
from qinglong.sources.plan import EntryKind, EntryOutcome, Plan
from qinglong.sources.qinglong2.layout import PanelLayout, panel_layout
from qinglong.sources.staging import Moves, staging_folder
from qinglong.sources.task_file import ImportedTaskFile
from qinglong.store import places
from qinglong.store.base import Transaction
from qinglong.store.folder import DataFolder
from qinglong.store.reads import sources as source_reads
from qinglong.store.reads import tasks as task_reads

if TYPE_CHECKING:
    from qinglong.sources.qinglong2.subscriptions import KnownNames

CRONTAB = "crontab"


class ImportSettings(NamedTuple):
    """What later imports of the same kind remember."""

    #: None for the default, which then follows the data folder when that is moved.
    into: str | None
    is_sandboxed: bool
    #: Release 0.1.0 gave a panel's tasks every secret, and they may have come to rely on that.
    grants_every_secret: bool


class Destination:
    """Where one kind of import keeps its files, and with which settings."""

    def __init__(self, installation: Installation, project: str, kind: str) -> None:
        self.folder, self.project, self.kind = installation.folder, project, kind
        name = kind if project == DEFAULT_PROJECT else f"{kind}-{project}"
        self._default_home = os.path.realpath(os.path.join(self.folder.path, "imported", name))
        self.ledger_path = os.path.join(self.folder.path, "imported", f"{name}.json")
        self.store = store = installation.existing_store()
        row = source_reads.source(store, project, kind) if store else None
        self.ledger_file = None if row else read_ledger_file(self.ledger_path)
        # A backup of release 0.1.0 holds the tasks, and no ledger.
        task_files = source_reads.task_files(store, project).values() if store and not row else ()
        has_old_tasks = any(path.endswith(f"/imported/{name}/{ImportedTaskFile.NAME}") for path in task_files)
        self.is_first = not (row or self.ledger_file or has_old_tasks)
        if row:
            self.settings = ImportSettings(**json.loads(row.settings))
        elif self.is_first:
            self.settings = ImportSettings(into=None, is_sandboxed=kind == PANEL, grants_every_secret=False)
        else:
            into = self.ledger_file["home"] if self.ledger_file else None
            self.settings = ImportSettings(into=into, is_sandboxed=False, grants_every_secret=True)

    @property
    def home(self) -> str:
        """The folder of the task file."""
        return self.settings.into or self._default_home

    def choose(self, into: str | None, sandbox: bool | None = None) -> None:
        """None leaves a setting as it was."""
        before = self.layout()
        if into:
            into = os.path.realpath(into)
            self.settings = self.settings._replace(into=None if into == self._default_home else into)
        if sandbox is not None:
            self.settings = self.settings._replace(is_sandboxed=sandbox)
        if sandbox:
            self.settings = self.settings._replace(grants_every_secret=False)
        if os.path.exists(self.home) and not os.path.isdir(self.home):
            raise InputError(f"{self.home} is a file. Give --into a folder.")
        writable = [places.projects_folder(self.folder), places.homes_folder(self.folder)]
        if any(_is_within(self.home, folder) for folder in writable):
            raise _exposed(self.home)
        after = self.layout()
        if not self.is_first and after.tree == before.tree and bool(after.sandbox) != bool(before.sandbox):
            raise InputError(
                f"Tasks with and without a sandbox must not share the scripts in {after.tree}. "
                "Give --into another folder."
            )

    def layout(self) -> PanelLayout:
        settings = self.settings
        in_project = settings.is_sandboxed and settings.into is None
        script_folder = places.script_folder(self.folder, self.project) if in_project else None
        return panel_layout(self.home, script_folder, settings.is_sandboxed)


class ReadSource(NamedTuple):
    """A source that has been read. Nothing has been changed yet."""

    destination: Destination
    plan: Plan
    moves: Moves | None = None
    #: The names of its subscriptions, and the folder that holds a copy of each under its name.
    subscriptions: tuple[str, ...] = ()
    copies: str = ""


def read_crontab_source(
    installation: Installation, destination: Destination, content: bytes, path: str | None, dialect: str | None
) -> ReadSource:
    from qinglong.sources.crontab.reader import read_crontab

    plan = read_crontab(content, path, dialect, installation.settings.pass_env)
    # Written out, so that applying the file from another shell or host moves no firing.
    for task in plan.tasks:
        task.table["timezone"] = task.table.get("timezone") or default_zone(installation.timezone)
    return ReadSource(destination=destination, plan=plan)


@contextmanager
def read_panel_source(
    destination: Destination, path: str, is_dry_run: bool, progress: Callable[[int, int | None], None]
) -> Iterator[ReadSource]:
    """Its scripts are staged for as long as the block lasts."""
    from qinglong.scripts.notifiers import add_notifiers
    from qinglong.sources.qinglong2 import seeding
    from qinglong.sources.qinglong2.files import PanelFiles, data_folder
    from qinglong.sources.qinglong2.reader import read_qinglong2

    layout = destination.layout()
    if not os.access(path, os.R_OK):
        cause = "Permission denied" if os.path.exists(path) else "No such file or directory"
        raise InputError(f"Cannot read {path}: {cause}. Name QingLong's data folder, or its data.tgz.")
    old_data = os.path.realpath(data_folder(path))
    if _is_within(layout.tree, old_data) or _is_within(destination.folder.path, old_data):
        raise InputError(f"The import would write inside its source, {old_data}. Choose another --data or --into.")
    with (
        staging_folder(None if is_dry_run else os.path.dirname(layout.tree)) as staging,
        staging_folder(None if is_dry_run else destination.folder.path) as copies,
    ):
        files = PanelFiles(staging, copy=not is_dry_run)
        files.read(path, progress)
        plan = read_qinglong2(files, layout, destination.settings.grants_every_secret, _known_names(destination))
        if not layout.sandbox and destination.settings.grants_every_secret:
            plan.advice.append(
                "As before, the tasks have no sandbox and get every secret. Import with --sandbox to confine them."
            )
        has_our_notifiers = bool(files.count) and not destination.settings.grants_every_secret
        if has_our_notifiers:
            note = "ours take their place, and send to the project's alert URLs."
            plan.report(EntryKind.FILES, "notify.py and sendNotify.js", EntryOutcome.DIFFERENT, note)
        if destination.store:
            seeding.report_unused_copies(destination.store, destination.project, plan.subscriptions, plan)
            seeding.leave_doubles_off(destination.store, destination.project, plan.subscriptions, plan)
        moves = None
        if not is_dry_run:
            scripts = os.path.join(staging, "data", "scripts")
            seeding.take_copies(plan.subscriptions, plan.still_used, scripts, copies)
            if has_our_notifiers:
                add_notifiers(scripts)
            if layout.is_in_project and destination.store:
                # In a Cluster, a script that was stored through another node must not be taken for missing.
                replica.catch_up(destination.store, destination.folder, destination.project)
            moves = Moves(layout.arrange(os.path.dirname(scripts)), layout.tree)
        names = tuple(each.name for each in plan.subscriptions)
        yield ReadSource(destination=destination, plan=plan, moves=moves, subscriptions=names, copies=copies)


def _known_names(destination: Destination) -> "KnownNames":
    from qinglong.model.packages import is_install
    from qinglong.model.subscription import from_words
    from qinglong.model.task import SYNC
    from qinglong.sources.qinglong2.subscriptions import KnownNames

    if (store := destination.store) is None:
        return KnownNames()
    taken, given = set(task_reads.ids(store, destination.project)), {}
    for task_id, task in source_reads.tasks(store, destination.project, destination.kind).items():
        taken.add(task_id)
        words = json.loads(task.definition or "{}").get("run", [])
        if words[:2] == [SYNC, task_id]:
            settings = from_words(words[2:])
            given[settings.url, settings.branch] = task_id
        elif is_install(words, sandbox=None):
            taken.remove(task_id)
    return KnownNames(taken=taken, given=given)


class Import:
    """Making one only reads, and gives the report. A dry run stops there."""

    def __init__(self, installation: Installation, source: ReadSource) -> None:
        destination, plan = source.destination, source.plan
        self._source, self._destination, self._moves = source, destination, source.moves
        store = installation.require_store()
        ledger = SourceLedger(store, installation.keys, destination.project, destination.kind)
        if destination.ledger_file and not ledger.revision:
            take_over(store, destination.ledger_file, ledger)
        ledger.settings = destination.settings._asdict()
        if exposed_files(store, [os.path.join(destination.home, ImportedTaskFile.NAME)]):
            raise _exposed(destination.home)
        self.task_file = ImportedTaskFile(destination.home)
        self._merge = Merge(store, installation.keys, ledger, installation.timezone, self.task_file)
        entries = self._merge.decide(plan)
        self.task_file.finish()
        for path in self._moves.different if self._moves else ():
            plan.report(EntryKind.FILES, path, EntryOutcome.KEPT, "it differs from the source's, and stays.")
        self.entries = sorted(entries + plan.entries, key=lambda entry: list(EntryKind).index(entry.kind))
        self.advice = plan.advice
        if plan.commands:
            commands = "".join(f"\n  {command(words, destination.project)}" for words in plan.commands)
            self.advice.append(f"An import uses no network. To fetch the packages and the latest scripts:{commands}")
        if (vanished := self._merge.vanished) and ledger.origin == plan.origin:
            where = "the panel" if destination.kind == PANEL else "this crontab"
            disable = command(f"disable {' '.join(vanished)}", destination.project)
            self.advice.append(
                f"No longer in {where}, and still here: {', '.join(vanished)}. If a job was removed, or has just come "
                f"again under a new id, switch the old task off:\n  {disable}"
            )

    def commit(self, tx: Transaction, enable: bool) -> tuple[Merged, bool]:
        """Also returns whether any scripts were added."""
        destination, folder = self._destination, self._destination.folder
        merged = self._merge.commit(tx, enable)
        # The files come before the commit, so that no task can fire without them.
        folder.create(database=False)
        _make_folder(folder, destination.home)
        has_new_scripts = False
        if self._moves:
            _make_folder(folder, os.path.dirname(destination.layout().tree))
            scripts = places.script_folder(folder, destination.project)
            may_be_the_jobs = destination.layout().is_in_project and os.path.isdir(scripts)
            self._moves.for_each_path(lambda path: folder.give_to_owner(path, of=scripts if may_be_the_jobs else None))
            has_new_scripts = self._moves.make()
        is_to_share = has_new_scripts and tx.store.clustered and destination.layout().is_in_project
        if is_to_share and (unshared := replica.share(tx, folder, destination.project)):
            self.advice.append(f"Past a Cluster's limits, and so on this machine alone: {counted(unshared, 'file')}.")
        self.task_file.save()
        if destination.ledger_file:
            tx.after_commit.append(self._remove_ledger_file)
        return merged, has_new_scripts

    def store_subscriptions(self, tx: Transaction) -> list[str]:
        """After `commit`. Returns the names of those that are new or have changed."""
        from qinglong.sources.qinglong2 import seeding

        destination, source = self._destination, self._source
        return seeding.store(tx, destination.folder, destination.project, source.subscriptions, source.copies)

    def _remove_ledger_file(self) -> None:
        # Once the store has the ledger, a file that is left behind is never read.
        with suppress(OSError):
            os.unlink(self._destination.ledger_path)


def _exposed(home: str) -> InputError:
    return InputError(f"Sandboxed jobs can write in {home}. Give --into a folder that only you can change.")


def _make_folder(folder: DataFolder, path: str) -> None:
    if not os.path.isdir(path):
        _make_folder(folder, os.path.dirname(path))
        os.mkdir(path, 0o700)
        folder.give_to_owner(path)


def _is_within(path: str, folder: str) -> bool:
    folder = os.path.realpath(folder)
    return os.path.commonpath((folder, os.path.realpath(path))) == folder
