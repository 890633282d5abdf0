"""The server's side: start a subscription's job in the recorded version of its scripts, or start its sync."""

import fcntl
import json
import os
from typing import TYPE_CHECKING

from qinglong.model.limits import KIB
from qinglong.model.packages import with_packages
from qinglong.model.text import command
from qinglong.model.units import HOUR
from qinglong.process.launch import Exit, Launch, Returned, ReturnFile, StartError
from qinglong.process.scripts import ScriptFindings
from qinglong.process.supervisor import Supervisor
from qinglong.sources.subscription import own_program
from qinglong.store.folder import DataFolder
from qinglong.store.subscription_folders import READY_VARIABLE, Checkout, SubscriptionFolders, checkout_of, lock_folder

if TYPE_CHECKING:
    from qinglong.engine.config import EngineConfig
    from qinglong.engine.executor import Job

# A sync may have recorded a newer release since the claim.
READY_FILE = ReturnFile(variable=READY_VARIABLE, suffix=".ready", limit=KIB)
_MOST_PREPARATIONS = 3


def _has_unused_version(folders: SubscriptionFolders, current: str) -> bool:
    for version in os.listdir(folders.records):
        if version != current and (held := lock_folder(folders.record(version), fcntl.LOCK_EX)) is not None:
            os.close(held)
            return True
    return False


class SubscriptionJob(own_program.PreparedJob):
    def __init__(self, supervisor: Supervisor, folder: DataFolder, config: "EngineConfig", attempt: "Job") -> None:
        super().__init__(supervisor, folder, config, attempt)
        self._spec = attempt.claim.spec
        self._name = self._spec.synced or self._spec.subscription or ""
        self._preparations = 0

    def start(self, launch: Launch) -> None:
        if self._spec.synced:
            self._run_child(launch, own_program.CHILD, ("sync", self._project, self._name), on_success=launch.on_exit)
        elif release := self._attempt.claim.release:
            self._start_job(launch, checkout_of(release))
        else:
            self._prepare(launch)

    def _start_job(self, launch: Launch, checkout: Checkout) -> None:
        if checkout.sandbox != bool(self._spec.sandbox):
            has = "a sandbox" if checkout.sandbox else "no sandbox"
            detail = f"The subscription {self._name} has {has}, and so must each of its tasks. Change this one's."
            self._fail(launch, "sandbox_unavailable", detail)
            return
        folders = SubscriptionFolders(self._folder, self._project, self._name, checkout.sandbox)
        try:
            held = self._hold(folders, checkout)
        except OSError as error:
            self._fail(launch, "not_synced", f"Cannot use {folders.records}: {error.strerror}.")
            return
        if held is None:
            self._prepare(launch)
            return
        workdir = os.path.normpath(os.path.join(folders.tree(checkout.version, checkout.folder), self._spec.workdir))
        variables = {"QL_DIR": folders.root(checkout.version), **launch.variables}
        if checkout.packages:
            variables = with_packages(variables, folders.packages(checkout.packages))
        digests = {"@commit": checkout.commit} if checkout.commit else {}
        self._launch(launch._replace(workdir=workdir, variables=variables, held=(held,), digests=digests))

    def _hold(self, folders: SubscriptionFolders, checkout: Checkout) -> int | None:
        """Keeps the version from being removed. None if the node must be prepared first."""
        if (held := lock_folder(folders.record(checkout.version), fcntl.LOCK_SH)) is None:
            return None
        is_usable = False
        try:
            # What a job wrote in an older version must reach this one before another job looks for it.
            is_tidy = self._preparations or not _has_unused_version(folders, checkout.version)
            is_usable = bool(is_tidy) and folders.has_ready(checkout)
        finally:
            if not is_usable:
                os.close(held)
        return held if is_usable else None

    def _prepare(self, launch: Launch) -> None:
        self._preparations += 1
        if self._preparations > _MOST_PREPARATIONS:
            advice = command(f"sync {self._name}", self._project)
            self._fail(launch, "not_synced", f"Its scripts could not be made ready. Run '{advice}'.")
            return

        def on_success(ended: Exit) -> None:
            # On a full disk, the file is empty.
            said, release = ended.files[READY_FILE.variable].content, self._attempt.claim.release
            if said.endswith(b"\n"):
                self._start_job(launch, Checkout(*json.loads(said)))
            elif release:
                self._start_job(launch, checkout_of(release))
            else:
                self._prepare(launch)

        preparation = launch._replace(files=(*launch.files, READY_FILE), timeout_ms=HOUR)
        self._run_child(preparation, own_program.CHILD, ("prepare", self._project, self._name), on_success)

    def _fail(self, launch: Launch, code: str, detail: str) -> None:
        ended = Exit(
            ended_by=None,
            start_error=StartError(code, detail),
            code=None,
            cpu_ms=None,
            peak_bytes=None,
            out_of_memory=False,
            last_output=b"",
            files={file.variable: Returned() for file in launch.files},
            scripts=ScriptFindings({}),
            refusal=None,
        )
        self._supervisor.order(lambda: launch.on_exit(ended))
