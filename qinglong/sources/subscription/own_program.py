"""Run a module of ours as a child that can open the store, so that slow or large work never runs in a server."""

import os
import sys

import qinglong
from qinglong.process.launch import Exit, Launch, StartError
from qinglong.sources.subscription.failures import CODES, FIRST_STATUS, PREFIX

CHILD = "qinglong.sources.subscription.child"


def argv(module: str, *words: str) -> list[str]:
    return [sys.executable, "-P", "-m", module, *words]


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
