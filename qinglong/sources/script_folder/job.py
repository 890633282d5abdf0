"""The server's side: start a job once this node has the project's scripts and packages, or start their install."""

import os

from qinglong.model.packages import PROJECT_PACKAGES, with_packages
from qinglong.model.units import HOUR
from qinglong.process.launch import Launch
from qinglong.scripts import replica
from qinglong.sources.subscription.own_program import PreparedJob
from qinglong.store.places import script_folder

_CHILD = "qinglong.sources.script_folder.child"


class ScriptFolderJob(PreparedJob):
    def start(self, launch: Launch) -> None:
        # The install itself works in no script folder.
        if (state := self._attempt.claim.script_folder) is None:
            self._run_child(launch, _CHILD, (self._project, *launch.argv), on_success=launch.on_exit)
            return
        is_ready, job = replica.state_here(self._folder, self._project) == state, launch
        if state.packages_key:
            packages = os.path.join(script_folder(self._folder, self._project), PROJECT_PACKAGES, state.packages_key)
            is_ready = is_ready and os.path.isdir(packages)
            job = launch._replace(variables=with_packages(launch.variables, packages))
        if is_ready:
            self._launch(job)
        else:
            # The task's own time limit may be far too short for an install.
            self._run_child(launch._replace(timeout_ms=HOUR), _CHILD, (self._project,), lambda _: self._launch(job))
