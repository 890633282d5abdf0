"""What `doctor` finds by reading each task: things it needs that are not there."""

import os
import re
import shutil
from collections.abc import Iterator
from importlib.util import find_spec

from qinglong.control import secrets
from qinglong.keys.ring import KeyRing, KeyRingError
from qinglong.model import text
from qinglong.model.errors import InputError
from qinglong.model.states import StepFault
from qinglong.model.task import StepSpec, Task
from qinglong.model.zones import load_zone
from qinglong.process.scripts import script_fault
from qinglong.process.spawn import account, expand_home
from qinglong.store.base import Reader

#: The check, what is wrong, and its fix.
Lack = tuple[str, str, str]

# A word that the shell takes as it stands, and that neither assigns a variable nor defines a function.
_FIRST_WORD = re.compile(r"\s*(?:exec +)?((?:~/)?[\w./][\w./+-]*)(?=[\s;&|]|$)(?!\s*\()")
_SHELL_WORDS = (
    " . alias bg break builtin case cd command continue declare echo eval exec exit export false fg for function"
    " getopts hash if jobs kill let local printf pwd read readonly return select set shift shopt source test time"
    " times trap true type typeset ulimit umask unalias unset until wait while "
)


def secret_lacks(db: Reader, keys: KeyRing, project: str, task: Task) -> Iterator[Lack]:
    for name in sorted({*task.secret_names(), *task.notify} - {"*"}):
        command = text.command(f"secret set {name}", project)
        try:
            value = secrets.reveal(db, keys, project, name)
        except KeyRingError:
            fix = f"Bring back the key file. If it is lost, run: {command}"
            yield "secrets", f"The secret {name} cannot be decrypted.", fix
            continue
        if value is None:
            yield "secrets", f"The secret {name} is not set.", f"Run: {command}"
        elif name in task.notify and not re.match(r"(?i)\s*https?://", value) and not find_spec("apprise"):
            fix = 'Run pip install ".[notify]" in a clone, or use an http(s) URL.'
            yield "notify", f"Alerts to {name} need the notify extra.", fix


def zone_lacks(task: Task) -> Iterator[Lack]:
    try:
        load_zone(task.timezone or "UTC")
    except InputError:
        fix = 'Install the zone data (tzdata, or zoneinfo-* on OpenWrt), or run pip install ".[tzdata]" in a clone.'
        yield "zones", f"There is no zone data for {task.timezone}.", fix


def step_lacks(task: Task, step: StepSpec) -> Iterator[Lack]:
    """What a step's command needs of this machine."""
    try:
        user = account(step.user) if step.user else None
    except StepFault as fault:
        yield "users", str(fault), "Create the user, or change 'user'."
        return
    if user and os.geteuid() not in (0, user.pw_uid):
        yield "users", f"Only root can run a job as {step.user}.", "Run the service as root, or remove 'user'."
    home = user.pw_dir if user else os.path.expanduser("~")
    workdir = expand_home(step.workdir, home)
    if not os.path.isdir(workdir):
        yield "folders", f"The folder {workdir} does not exist.", "Create it, or change 'workdir'."
    elif (command := _command(step.run, home)) and (lack := _command_lack(task, step, command, workdir)):
        yield lack
    elif script := script_fault(step.run or [], workdir):
        cause, _, fix = script.partition(". ")
        yield "commands", f"{cause.rstrip('.')}.", fix or "Install it, or change that line."


def _command(run: str | list[str] | None, home: str) -> str | None:
    """The program that a step is sure to need."""
    if isinstance(run, list):
        return run[0]
    word = _FIRST_WORD.match(run or "")
    # After "||" comes the author's own plan for a command that is missing.
    if word is None or f" {word[1]} " in _SHELL_WORDS or "||" in str(run):
        return None
    return expand_home(word[1], home)


def _command_lack(task: Task, step: StepSpec, command: str, workdir: str) -> Lack | None:
    if "/" in command:
        path = os.path.normpath(os.path.join(workdir, command))
        if not os.path.isfile(os.path.join(workdir, command)):
            return "commands", f"The command {path} does not exist.", "Put it there, or change 'run'."
        if not os.access(os.path.join(workdir, command), os.X_OK):
            return "commands", f"The command {path} is not executable.", "Allow it with chmod +x."
        return None
    search = task.params.get("PATH") or step.env.get("PATH") or os.environ.get("PATH", os.defpath)
    if not isinstance(search, str) or "PATH" in step.secrets:
        return None
    if shutil.which(command, path=":".join(os.path.join(workdir, each) for each in search.split(":"))):
        return None
    beside = os.path.isfile(os.path.join(workdir, command))
    fix = f"Write ./{command} in 'run'." if beside else "Install it, give its full path, or set PATH under 'env'."
    return "commands", f"The command {command} is not on PATH.", fix
