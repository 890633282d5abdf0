"""Run a module of ours as a child that can open the store, so that slow or large work never runs in a server."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import qinglong
from qinglong.process.launch import Exit, Launch, StartError
from qinglong.process.supervisor import Supervisor
from qinglong.sources.subscription.failures import CODES, FIRST_STATUS, PREFIX
from qinglong.store.folder import DataFolder

if TYPE_CHECKING:
    from qinglong.engine.config import EngineConfig
    from qinglong.engine.executor import Job

CHILD = "qinglong.sources.subscription.child"


def argv(module: str, *words: str) -> list[str]:
    return [sys.executable, "-P", "-X", "utf8", "-m", module, *words]


def variables(data: str, keys: str | None, database: str | None, timezone: str | None) -> dict[str, str]:
    """With the service's own, which hold the user's proxies and mirrors. No job's variable may be added to them."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("QINGLONG_")}
    # A bundle is not installed anywhere that Python looks.
    home = os.path.dirname(os.path.dirname(os.path.abspath(qinglong.__file__)))
    settings = {"DATA": data, "KEYS": keys, "DATABASE": database, "TIMEZONE": timezone, "SETTINGS": os.devnull}
    return {
        **inherited,
        **{f"QINGLONG_{name}": value for name, value in settings.items() if value},
        "PYTHONPATH": os.pathsep.join(filter(None, (os.environ.get("PYTHONPATH"), home))),
    }


def in_place_of(launch: Launch, words: list[str], own_variables: dict[str, str]) -> Launch:
    """The same attempt, with its log and its time limit, but nothing that the task's author chose."""
    return launch._replace(
        argv=words, variables=own_variables, workdir="/", user=None, confinement=None, scripts=(), masks=()
    )


def stated_failure(status: int | None, output: bytes) -> StartError | None:
    """What the child said of its own failure, if it did."""
    last_line = output.rstrip().rpartition(b"\n")[2].decode(errors="replace")
    if status is None or status - FIRST_STATUS not in range(len(CODES)) or not last_line.startswith(PREFIX):
        return None
    return StartError(CODES[status - FIRST_STATUS], last_line.removeprefix(PREFIX))


def with_cause(ended: Exit) -> Exit:
    return ended._replace(start_error=ended.start_error or stated_failure(ended.code, ended.last_output))


class PreparedJob:
    """One attempt. It may take two launches: a child of ours that prepares this node, and then the job."""

    def __init__(self, supervisor: Supervisor, folder: DataFolder, config: "EngineConfig", attempt: "Job") -> None:
        self._supervisor, self._folder, self._config, self._attempt = supervisor, folder, config, attempt
        self._project = attempt.claim.place.project_id

    def _run_child(self, launch: Launch, module: str, words: Sequence[str], on_success: Callable[[Exit], None]) -> None:
        """If the child fails, so does the attempt."""

        def on_exit(ended: Exit) -> None:
            if ended.code == 0 and not ended.ended_by:
                on_success(ended)
            else:
                launch.on_exit(with_cause(ended))

        config = self._config
        keys = config.store_location.variables.get("QINGLONG_KEYS") if config.store_location else None
        own_variables = variables(self._folder.path, keys, config.database, config.timezone)
        self._launch(in_place_of(launch, argv(module, *words), own_variables)._replace(on_exit=on_exit))

    def _launch(self, launch: Launch) -> None:
        self._supervisor.start(launch)
        # A cancel that came between two launches found nothing to end.
        if self._attempt.verdict:
            self._supervisor.end(launch.name)
