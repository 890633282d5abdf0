"""The server's side: start a job once this node has the project's scripts and packages, or start their install."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from qinglong.model.packages import PROJECT_PACKAGES, with_packages
from qinglong.process.launch import Exit, Launch
from qinglong.process.supervisor import Supervisor
from qinglong.scripts.replica import applied_revision
from qinglong.sources.subscription import own_program
from qinglong.store.folder import DataFolder
from qinglong.store.places import script_folder

if TYPE_CHECKING:
    from qinglong.engine.config import EngineConfig
    from qinglong.engine.executor import Job

_CHILD = "qinglong.sources.script_folder.child"


class ScriptFolderJob:
    """One attempt. It may take two launches: a child of ours that prepares this node, and then the job."""

    def __init__(self, supervisor: Supervisor, folder: DataFolder, config: "EngineConfig", attempt: "Job") -> None:
        self._supervisor, self._folder, self._config, self._attempt = supervisor, folder, config, attempt
        self._project = attempt.claim.place.project_id

    def start(self, launch: Launch) -> None:
        if (state := self._attempt.claim.script_folder) is None:
            return self._run_child(launch, launch.argv, on_success=launch.on_exit)
        is_ready, job = applied_revision(self._folder, self._project) == state.edit_revision, launch
        if state.packages_key:
            packages = os.path.join(script_folder(self._folder, self._project), PROJECT_PACKAGES, state.packages_key)
            is_ready = is_ready and os.path.isdir(packages)
            job = launch._replace(variables=with_packages(launch.variables, packages))
        if is_ready:
            return self._launch(job)
        return self._run_child(launch, (), on_success=lambda _: self._launch(job))

    def _run_child(self, launch: Launch, words: Sequence[str], on_success: Callable[[Exit], None]) -> None:
        def on_exit(ended: Exit) -> None:
            if ended.code == 0 and not ended.ended_by:
                on_success(ended)
            else:
                launch.on_exit(own_program.with_cause(ended))

        config = self._config
        keys = config.store_location.variables.get("QINGLONG_KEYS") if config.store_location else None
        variables = own_program.variables(self._folder.path, keys, config.database, config.timezone)
        argv = own_program.argv(_CHILD, self._project, *words)
        self._launch(own_program.in_place_of(launch, argv, variables)._replace(on_exit=on_exit))

    def _launch(self, launch: Launch) -> None:
        self._supervisor.start(launch)
        # A cancel that came between two launches found nothing to end.
        if self._attempt.verdict:
            self._supervisor.end(launch.name)
