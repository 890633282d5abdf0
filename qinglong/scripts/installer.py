"""Run an installer under a supervisor of this process's own, so that it gets the same sandbox as a job."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing

from qinglong.installation import Installation
from qinglong.model.errors import QinglongError
from qinglong.process.launch import Confinement, Exit, Launch
from qinglong.process.location import locate
from qinglong.process.logwriter import LogWriter
from qinglong.process.pidfile import PidFile
from qinglong.process.supervisor import Supervisor
from qinglong.process.temporary import remove_temporary_folder
from qinglong.store.audit import new_id

# With these, cancelling the run that we are part of ends the installer too.
_MARKS = ("QINGLONG_RUN_ID", "QINGLONG_STEP", "QINGLONG_ATTEMPT")


class _Stdout(LogWriter):
    """Our own output is the run's log."""

    def __init__(self) -> None:
        self.save_at = None

    def write(self, data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


class Installer:
    def __init__(
        self, installation: Installation, workdir: str, variables: Mapping[str, str], confinement: Confinement | None
    ) -> None:
        self._installation, self._workdir, self._confinement = installation, workdir, confinement
        self._variables = {name: os.environ[name] for name in _MARKS if name in os.environ} | dict(variables)

    def run(self, program: str, argv: Sequence[str], is_silent: bool = False) -> None:
        """Raises unless it succeeds."""
        if not is_silent:
            print(f"Installing packages with {program}.", flush=True)
        ended = self._supervise(argv, None if is_silent else _Stdout())
        if ended.start_error:
            is_unconfinable = ended.start_error.code == "sandbox_unavailable"
            code = ended.start_error.code if is_unconfinable else "install_failed"
            raise QinglongError(f"{program} could not start. {ended.start_error.detail}", code)
        if ended.code != 0:
            how = "ran out of memory" if ended.out_of_memory else "failed"
            raise QinglongError(f"{program} {how}, so the packages are as they were. See the log.", "install_failed")

    def _supervise(self, argv: Sequence[str], log: LogWriter | None) -> Exit:
        folder, name = self._installation.folder, f"install-{new_id()}"
        exits: list[Exit] = []
        with ExitStack() as stack:
            pid_file = stack.enter_context(closing(PidFile(folder, name)))
            # A cancel ends us before the supervisor has seen its child end.
            stack.callback(remove_temporary_folder, folder, name)
            supervisor = Supervisor(folder, pid_file, locate(self._installation.settings), print)

            def on_exit(ended: Exit) -> None:
                exits.append(ended)
                supervisor.close()

            launch = Launch(
                name=name,
                argv=argv,
                on_exit=on_exit,
                variables=self._variables,
                workdir=self._workdir,
                confinement=self._confinement,
                log=log,
            )
            supervisor.start(launch)
            supervisor.run()
        return exits[0]
