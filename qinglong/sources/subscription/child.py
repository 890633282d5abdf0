"""The short-lived process that syncs a subscription, previews one, or prepares this node for one of its jobs.

It is trusted: it opens the store and reads the credential itself. Nothing that it fetches runs in it.
A sync with no news is the usual case, so all that only an update needs is imported where it is used.
"""

import errno
import json
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

from qinglong import settings as service_settings
from qinglong.installation import Installation
from qinglong.model.errors import InputError, QinglongError, StoreError, describe_fault
from qinglong.model.states import DETAIL_LENGTH
from qinglong.model.subscription import LATEST, Kind, Release, SubscriptionSettings, from_words, shown_url
from qinglong.model.task import SUBSCRIPTION_NAME, SYNC
from qinglong.model.text import command, one_line
from qinglong.scripts.tree import make_folder
from qinglong.sources.subscription import versions
from qinglong.sources.subscription.failures import CODES, FIRST_STATUS, PREFIX, CommitGoneError, TooLargeError
from qinglong.sources.subscription.versions import Versions
from qinglong.store.reads import subscriptions as reads
from qinglong.store.reads import tasks as task_reads
from qinglong.store.reads.subscriptions import Subscription
from qinglong.store.subscription_folders import READY_VARIABLE, SubscriptionFolders, checkout_of, private_folders
from qinglong.store.writes import access
from qinglong.store.writes import subscriptions as writes

if TYPE_CHECKING:
    from qinglong.sources.subscription.update import Source


class Errand:
    def __init__(self, installation: Installation, project: str, name: str) -> None:
        SUBSCRIPTION_NAME.check(name, "A subscription's name")
        self._installation, self._project, self._name = installation, project, name
        self._store, self._folder = installation.require_store(), installation.folder
        self._private = self._versions(sandbox=True).folders.private

    def _versions(self, sandbox: bool) -> Versions:
        return Versions(self._folder, SubscriptionFolders(self._folder, self._project, self._name, sandbox))

    def _find(self) -> Subscription | None:
        return reads.find(self._store, self._project, self._name)

    def _source(self, settings: SubscriptionSettings, scratch: str, keep: str, login: str = "") -> "Source":
        if settings.credential and not login:
            from qinglong.control import secrets

            login = secrets.reveal(self._store, self._installation.keys, self._project, settings.credential) or ""
            if not login.strip():
                advice = command(f"secret set {settings.credential}", self._project)
                raise QinglongError(f"The secret {settings.credential} is not set. Run '{advice}'.", "missing_secret")
        if settings.kind == Kind.GIT:
            from qinglong.sources.subscription.git import Repository

            return Repository(settings, login.strip(), scratch, keep)
        from qinglong.sources.subscription.download import Download

        return Download(settings, login.strip(), scratch)

    @contextmanager
    def _scratch(self, parent: str) -> Iterator[str]:
        """In the data folder: a router's /tmp is its memory, and moving in must be a rename. It is made when used."""
        path = os.path.join(parent, "staging")
        versions.remove_folder(path)
        try:
            yield path
        finally:
            versions.remove_folder(path)

    def _tidy(self, sandbox: bool) -> None:
        """The update itself is done, or has failed for a reason of its own."""
        try:
            carryovers = self._versions(sandbox).tidy()
        except OSError as error:
            print(f"An old version could not be removed yet: {error}.")
            return
        if any(carryover.conflicts or carryover.displaced for carryover in carryovers):
            from qinglong.sources.subscription.update import carryover_notes

            print(*(one_line(note, 400) for carryover in carryovers for note in carryover_notes(carryover)), sep="\n")

    def _has(self, release: Release) -> bool:
        return self._versions(release.sandbox).folders.has_ready(checkout_of(release))

    def sync(self) -> None:
        self._forget_others()
        with versions.locked(self._folder, self._private), self._scratch(self._private) as scratch:
            subscription = self._with_settings_of_task()
            versions.claim_folders(self._folder, self._project, self._name, subscription.id)
            self._finish_switch(subscription)
            try:
                self._sync(subscription, scratch)
            except BaseException as error:
                # Otherwise git's copy stays, so that a retry need not download it all again.
                if subscription.release is None or isinstance(error, TooLargeError | OSError):
                    versions.remove_folder(os.path.join(self._private, "git"))
                # A commit whose answer was lost may have gone through, and its version is then the one to keep.
                with suppress(StoreError):
                    if (now := self._find()) is None or now.release == subscription.release:
                        self._tidy(subscription.settings.sandbox)
                raise
            self._tidy(subscription.settings.sandbox)

    def _finish_switch(self, subscription: Subscription) -> None:
        """The version of a sync that was killed just after its commit must not be taken for a leftover."""
        release = subscription.release
        if release and self._versions(release.sandbox).folders.current() != release.version:
            from qinglong.sources.subscription.update import Update

            Update(self._installation, self._project, subscription).resume(release)

    def _sync(self, subscription: Subscription, scratch: str) -> None:
        settings, release = subscription.settings, subscription.release
        is_asked = subscription.wanted_run_id == os.environ.get("QINGLONG_RUN_ID")
        commit = None
        if is_asked:
            commit = None if subscription.wanted_commit == LATEST else subscription.wanted_commit
        elif release and subscription.is_pinned and _has_same_origin(release.settings, settings):
            commit = release.commit
        source = self._source(settings, scratch, self._private)
        if release and self._is_as_wanted(subscription, bool(commit), is_asked):
            if commit and release.commit.startswith(commit):
                unpin = command(f"sync {self._name}", self._project)
                print(f"{self._name} is pinned at commit {release.commit[:12]}. '{unpin}' follows the latest again.")
                return
            if not commit and release.commit == source.latest():
                print(f"{self._name} has no news at commit {release.commit[:12]}.")
                return

        from qinglong.sources.subscription import report
        from qinglong.sources.subscription.update import Update

        print(f"Fetching {one_line(shown_url(settings.url), 200)}")
        update = Update(self._installation, self._project, subscription)
        told = update.publish(update.stage(source, settings, commit, scratch), is_pinned=bool(commit))
        print(*report.lines(told, self._project), sep="\n")

    def _is_as_wanted(self, subscription: Subscription, is_pinned: bool, is_asked: bool) -> bool:
        """In all but its commit. Only a sync by hand looks for deleted files: a script may delete its own each day."""
        release = subscription.release
        if release is None or (release.settings, subscription.is_pinned) != (subscription.settings, is_pinned):
            return False
        return self._has(release) and not (is_asked and self._versions(release.sandbox).missing_files(release.version))

    def _settings_of_task(self) -> SubscriptionSettings:
        words = task_reads.current_definition(self._store, self._project, self._name)[1].get("run")
        if not isinstance(words, list) or words[:2] != [SYNC, self._name]:
            raise InputError(f"A subscription is synced only by the task of its own name, {self._name}.")
        return from_words(words[2:])

    def _with_settings_of_task(self) -> Subscription:
        """The owner may have edited that task, or applied an export to a store that has no such subscription."""
        subscription, settings = self._find(), self._settings_of_task()
        if subscription and subscription.settings == settings:
            return subscription
        from qinglong.control.subscriptions import check_name, sync_definition
        from qinglong.sources.subscription.request import check

        with self._store.transaction() as tx:
            access.lock_project(tx, self._project)
            check_name(tx, self._project, self._name)
            if definition := sync_definition(tx, self._project, self._name):
                check(settings := from_words(definition["run"][2:]))
                writes.put_settings(tx, self._project, self._name, settings)
        return self._require()

    def _require(self) -> Subscription:
        if (subscription := self._find()) is None:
            advice = command(f"sync {self._name}", self._project)
            raise QinglongError(f"There is no subscription {self._name}. Subscribe, or run '{advice}'.", "not_synced")
        return subscription

    def prepare(self) -> None:
        """Makes the recorded release ready on this node."""
        release = self._require().release
        # A job that has all it needs does not wait for a sync.
        with versions.locked(self._folder, self._private, wait=not (release and self._has(release))) as has_lock:
            if has_lock:
                subscription = self._require()
                release = self._make_ready(subscription)
                self._tidy(release.sandbox)
        assert release
        with suppress(OSError), open(os.environ[READY_VARIABLE], "w") as file:
            print(json.dumps(checkout_of(release)), file=file)

    def _make_ready(self, subscription: Subscription) -> Release:
        release = subscription.release
        versions.claim_folders(self._folder, self._project, self._name, subscription.id)
        if release and self._has(release):
            return release
        if release:
            from qinglong.sources.subscription.update import Update

            update = Update(self._installation, self._project, subscription)
            if update.resume(release):
                return release
            with suppress(CommitGoneError), self._scratch(self._private) as scratch:
                if release.commit:
                    print(f"qinglong: fetching commit {release.commit[:12]} of {self._name} for this machine.")
                    # The way to the same repository may have been mended since.
                    is_same = _has_same_origin(release.settings, subscription.settings)
                    source = self._source(
                        subscription.settings if is_same else release.settings, scratch, self._private
                    )
                    with update.switching(
                        update.stage(source, release.settings, release.commit, scratch)._replace(release=release)
                    ):
                        return release
        raise self._start_sync(release)

    def _start_sync(self, release: Release | None) -> QinglongError:
        """Once for each release, so that the next job has one that can be fetched."""
        from qinglong.control import runs

        with suppress(QinglongError), self._store.transaction() as tx:
            runs.start(tx, self._project, self._name, {}, mutation_id=f"after-{release.version if release else 'none'}")
        cause = "has not been synced yet"
        if release and release.commit:
            cause = f"is at commit {release.commit[:12]}, which its source no longer has"
        advice = command(f"sync {self._name}", self._project)
        return QinglongError(f"The subscription {self._name} {cause}. Run '{advice}', and try again.", "not_synced")

    def preview(self) -> None:
        from qinglong.sources.subscription import report
        from qinglong.sources.subscription.update import Update

        asked = json.loads(os.environ.pop("QINGLONG_PREVIEW"))
        settings = from_words(asked["settings"])
        stored = self._find() or Subscription(name=self._name, id="", settings=settings)
        is_pinned = stored.is_pinned and _has_same_origin(stored.settings, settings)
        commit = stored.release.commit if stored.release and is_pinned else None
        update, parent = Update(self._installation, self._project, stored), f"{private_folders(self._folder)}/.preview"
        with versions.locked(self._folder, parent), self._scratch(parent) as scratch:
            make_folder(self._folder, keep := f"{scratch}/kept")
            source = self._source(settings, scratch, keep, login=asked["login"])
            told = update.preview(update.stage(source, settings, commit, scratch), is_pinned)
        with open(asked["file"], "x") as file:
            json.dump(told if asked["whole"] else report.fitted(told), file)

    def forget(self, wait: bool = True) -> None:
        with versions.locked(self._folder, self._private, wait) as has_lock:
            if has_lock and self._name not in reads.names(self._store, self._project):
                versions.forget(self._folder, self._project, self._name)

    def _forget_others(self) -> None:
        """Those that were removed through another node."""
        parent = os.path.dirname(self._private)
        names = set(os.listdir(parent)) if os.path.isdir(parent) else set()
        for name in names - {self._name, *reads.names(self._store, self._project)}:
            if SUBSCRIPTION_NAME.accepts(name):
                Errand(self._installation, self._project, name).forget(wait=False)


def _has_same_origin(one: SubscriptionSettings, other: SubscriptionSettings) -> bool:
    return (one.url, one.branch) == (other.url, other.branch)


def reported(work: Callable[[Installation], None]) -> int:
    """The exit status of a child that does this work. It states a failure as `own_program` reads it."""
    # So that a cancel removes what was fetched so far.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        with closing(Installation(service_settings.resolve({}))) as installation:
            os.environ.pop("QINGLONG_DATABASE", None)
            work(installation)
        return 0
    except QinglongError as error:
        code, message = error.code, error.message
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        code, message = "", "The disk is full. Free some space, and sync again." if is_full else f"{error}."
    except Exception as error:
        code, message = "", f"Unexpected {describe_fault(error)}."
    # Of the output, only the last KiB is read back.
    print(PREFIX + one_line(message, DETAIL_LENGTH).encode()[:900].decode(errors="ignore"))
    return FIRST_STATUS + (CODES.index(code) if code in CODES else 0)


def main(action: str, project: str, name: str) -> int:
    actions: dict[str, Callable[[Errand], None]] = {
        "sync": Errand.sync,
        "prepare": Errand.prepare,
        "preview": Errand.preview,
        "forget": Errand.forget,
    }
    return reported(lambda installation: actions[action](Errand(installation, project, name)))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
