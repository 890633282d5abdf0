"""Fetch a subscription's scripts, and switch this machine and the store over to them: all of it, or nothing."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from qinglong.admission.owner import record_owner_change
from qinglong.installation import Installation
from qinglong.model.errors import ConflictError, QinglongError
from qinglong.model.packages import PackageList
from qinglong.model.shapes import Json
from qinglong.model.subscription import Release, SubscriptionSettings, folder_name
from qinglong.model.text import command
from qinglong.process.sandbox.host import this_host
from qinglong.projection.pages import encode, present
from qinglong.scripts import packages
from qinglong.scripts.notifiers import add_notifiers
from qinglong.sources.subscription import report
from qinglong.sources.subscription.carryover import UPSTREAM, Carryover
from qinglong.sources.subscription.reader import Findings, read_scripts
from qinglong.sources.subscription.request import expression
from qinglong.sources.subscription.tasks import TaskUpdate
from qinglong.sources.subscription.unpacking import Unpacker
from qinglong.sources.subscription.versions import Versions, digests_below, give_to_jobs
from qinglong.store.changes import Changed
from qinglong.store.grants import not_granted
from qinglong.store.reads import subscriptions as reads
from qinglong.store.reads.subscriptions import Subscription
from qinglong.store.subscription_folders import SubscriptionFolders, tree_in
from qinglong.store.writes import access
from qinglong.store.writes import subscriptions as writes

_NOTED_FILES = 50


class Source(Protocol):
    def latest(self) -> str: ...

    def fetch(self, commit: str | None, unpacker: Unpacker, tree: str) -> str: ...


class Staged(NamedTuple):
    """A version that no job can reach yet."""

    release: Release
    root: str
    #: Digests by path: from the root, and of the repository's own files from its folder.
    fetched: dict[str, str]
    files: dict[str, str]
    packages: PackageList
    notes: list[str]

    @property
    def tree(self) -> str:
        return tree_in(self.root, self.release.folder)


class Update:
    """The caller holds the subscription's lock."""

    def __init__(self, installation: Installation, project: str, subscription: Subscription) -> None:
        self._installation, self._project, self._subscription = installation, project, subscription
        self._store, self._name = installation.require_store(), subscription.name

    def _versions(self, settings: SubscriptionSettings) -> Versions:
        folder = self._installation.folder
        return Versions(folder, SubscriptionFolders(folder, self._project, self._name, settings.sandbox))

    def stage(self, source: Source, settings: SubscriptionSettings, commit: str | None, scratch: str) -> Staged:
        root, folder = os.path.join(scratch, "root"), folder_name(settings)
        tree, unpacker = tree_in(root, folder), Unpacker(os.path.join(scratch, "files"))
        commit = source.fetch(commit, unpacker, tree)
        wanted = PackageList(pip=settings.pip, npm=settings.npm)
        if settings.package_files:
            wanted = packages.read_list(tree, settings.pip, settings.npm)
        helpers = expression(settings.helpers)
        add_notifiers(tree, lambda path: bool(settings.helpers and helpers.search(path)))
        if wanted.needs_npm:
            # An `import` does not look in NODE_PATH, only in the folders above.
            os.symlink(f"../packages/{wanted.key}/node_modules", os.path.join(root, "node_modules"))
        fetched, prefix = digests_below(root), tree_in("", folder) + "/"
        makeup = hashlib.sha256(ascii((self._subscription.id, commit, folder, wanted.key, settings.helpers)).encode())
        return Staged(
            release=Release(
                version=f"{commit[:12]}-{makeup.hexdigest()[:8]}", commit=commit, packages=wanted.key, settings=settings
            ),
            root=root,
            fetched=fetched,
            files={path.removeprefix(prefix): digest for path, digest in fetched.items() if path.startswith(prefix)},
            packages=wanted,
            notes=[f"Left out {path}: {why}." for path, why in sorted(unpacker.left_out.items())[:_NOTED_FILES]],
        )

    def _decide(self, staged: Staged, is_pinned: bool) -> tuple[Findings, TaskUpdate, Json]:
        settings, earlier = staged.release.settings, self._subscription.release
        findings = read_scripts(self._name, settings, staged.tree, staged.files)
        earlier_files = reads.files(self._store, self._project, self._name)
        tasks = TaskUpdate(self._installation, self._project, self._name, settings)
        tasks.decide(findings.tasks, earlier_files, staged.files)

        return (
            findings,
            tasks,
            present(
                name=self._name,
                commit=staged.release.commit,
                previousCommit=earlier.commit if earlier and earlier.commit else None,
                pinned=is_pinned,
                tasks=tasks.entries,
                files=report.file_changes(earlier_files, staged.files) if earlier_files else [],
                notes=[*findings.notes, *tasks.notes, *staged.notes],
                notGranted=not_granted(self._store, self._project, settings, findings.variables),
                omitted=0,
            ),
        )

    def preview(self, staged: Staged, is_pinned: bool) -> Json:
        findings, _, told = self._decide(staged, is_pinned)
        try:
            _check_host(staged, findings)
        except QinglongError as error:
            told["notes"].append(f"On this machine, the sync would fail. {error.message}")
        wanted = staged.packages
        if names := [*wanted.pip, *wanted.requirements, *wanted.npm, *map("@".join, wanted.dependencies)]:
            told["notes"].append(f"Packages to install: {', '.join(names)}.")
        return report.tidied(told)

    def publish(self, staged: Staged, is_pinned: bool) -> Json:
        """Returns the report."""
        findings, tasks, told = self._decide(staged, is_pinned)
        _check_host(staged, findings)
        with self.switching(staged) as notes:
            if staged.packages.key:
                # An install takes minutes, in which the user may have edited a task.
                tasks = TaskUpdate(self._installation, self._project, self._name, staged.release.settings)
                tasks.decide(findings.tasks, reads.files(self._store, self._project, self._name), staged.files)
            told = report.tidied(told | {"tasks": tasks.entries, "notes": [*told["notes"], *notes]})
            self._commit(staged, findings, tasks, told)
        return told

    def _commit(self, staged: Staged, findings: Findings, tasks: TaskUpdate, told: Json) -> None:
        project, name = self._project, self._name
        with self._store.transaction() as tx:
            access.lock_project(tx, project)
            now = reads.find(tx, project, name)
            if now is None or (now.id, now.release) != (self._subscription.id, self._subscription.release):
                raise ConflictError("The subscription was removed or synced elsewhere in the meantime.")
            changed = tasks.commit(tx)
            writes.put_release(tx, project, name, staged.release)
            writes.set_pinned(tx, project, name, told["pinned"])
            writes.put_findings(tx, project, name, findings.variables, encode(report.fitted(told)), staged.files)
            touched = [f"subscription:{name}", *(f"task:{task_id}" for task_id in changed)]
            record_owner_change(tx, project, "subscription.update", f"{name} {staged.release.commit}", touched=touched)
            for kind in (Changed.SUBSCRIPTIONS, Changed.TASKS):
                tx.note_change(project, kind)

    @contextmanager
    def switching(self, staged: Staged) -> Iterator[list[str]]:
        """Makes a version ready, and current if the block succeeds. Yields notes for the report."""
        release, versions = staged.release, self._versions(staged.release.settings)
        give_to_jobs(self._installation.folder, self._project, self._name, release.sandbox, staged.root)
        if version := versions.load(release.version):
            restored = versions.restore(release.version, staged.root)
            self._install(versions, release, staged.packages)
            notes = carryover_notes(versions.take_over(release.version, version, is_new=False))
            yield notes + [f"Restored {path.removeprefix(version.prefix)}." for path in restored[:_NOTED_FILES]]
        else:
            with versions.placing(release, staged.root, staged.fetched, staged.packages) as version:
                self._install(versions, release, staged.packages)
                yield carryover_notes(versions.take_over(release.version, version, is_new=True)) + self._left_behind(
                    release
                )
        versions.make_current(release.version)

    def resume(self, release: Release) -> bool:
        """With no network, if this machine has its files: after a crash, or a restore that left the packages out."""
        versions = self._versions(release.settings)
        version = versions.load(release.version)
        if version is None or not os.path.isdir(versions.folders.tree(release.version, release.folder)):
            return False
        self._install(versions, release, version.packages)
        versions.take_over(release.version, version, is_new=False)
        versions.make_current(release.version)
        return True

    def _install(self, versions: Versions, release: Release, wanted: PackageList) -> None:
        folders = versions.folders
        tree, folder = folders.tree(release.version, release.folder), os.path.dirname(folders.packages("any"))
        try:
            packages.install(self._installation, self._project, tree, folder, wanted, release.sandbox)
        except QinglongError:
            for flag, specs in (("pip", wanted.pip), ("npm", wanted.npm)):
                if specs:
                    advice = command(f"subscribe {self._name} --{flag} LIST", self._project)
                    print(f"Its --{flag} list is {', '.join(specs)}. To take a package out, run '{advice}'.")
            if wanted.requirements or wanted.dependencies:
                advice = command(f"subscribe {self._name} --no-package-files", self._project)
                print(f"To do without the packages that the repository lists, run '{advice}'.")
            raise

    def _left_behind(self, release: Release) -> list[str]:
        """What sandboxed jobs and admins could write must never reach a job that has no sandbox."""
        earlier = self._subscription.release
        if earlier is None or earlier.sandbox == release.sandbox:
            return []
        place = self._versions(earlier.settings).folders.tree(earlier.version, earlier.folder)
        advice = command(f"unsubscribe {self._name}", self._project)
        return [f"The files that were written or edited before the sandbox changed stay in {place}, until '{advice}'."]


def _check_host(staged: Staged, findings: Findings) -> None:
    if staged.release.sandbox and (obstacle := this_host().obstacle):
        raise QinglongError(f"{obstacle} The owner may subscribe with --no-sandbox.", "sandbox_unavailable")
    scripts = {task.table["run"][0]: task.source for task in findings.tasks}
    for program, script in sorted(scripts.items()):
        if not shutil.which(program):
            raise QinglongError(
                f"{program} is not installed, and {script} needs it. Install it, or leave such scripts out with "
                f"--exclude '\\{os.path.splitext(script)[1]}$'.",
                "command_not_found",
            )


def carryover_notes(carryover: Carryover | None) -> list[str]:
    if carryover is None:
        return []
    return [
        *(
            f"Kept your edit of {path}, which upstream has changed too. Upstream's version is {path}{UPSTREAM}: "
            "rename that over it to follow upstream again."
            for path in carryover.conflicts
        ),
        *(f"Kept {path}, which was edited here." for path in carryover.edited),
        *(
            f"Kept your edit of {path}, but upstream has removed or renamed that file, and no edit follows a rename."
            for path in carryover.dropped
        ),
        *(f"Moved {path} to $QL_DIR/displaced, as upstream now needs its place." for path in carryover.displaced),
    ]
