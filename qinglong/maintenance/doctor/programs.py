"""What a step's command needs of this machine: its user, its folder and its program."""

import os
import re
from collections.abc import Iterator

from qinglong.maintenance.doctor.findings import Finding, problem, problem_from_sentences
from qinglong.maintenance.doctor.mounts import Visit
from qinglong.model.task import StepSpec, Task
from qinglong.process.launch import StartError
from qinglong.process.scripts import inspect_scripts, named_scripts
from qinglong.process.users import expand_home, find_user, service_user

# A word that the shell takes as it stands, and that neither assigns a variable nor defines a function.
_FIRST_WORD = re.compile(r"\s*(?:exec +)?((?:~/)?[\w./][\w./+-]*)(?=[\s;&|]|$)(?!\s*\()")
_SHELL_WORDS = (
    " . alias bg break builtin case cd command continue declare echo eval exec exit export false fg for function"
    " getopts hash if jobs kill let local printf pwd read readonly return select set shift shopt source test time"
    " times trap true type typeset ulimit umask unalias unset until wait while "
)


def check(task: Task, step: StepSpec, script_folder: str, visit: Visit) -> Iterator[Finding]:
    """A relative workdir starts at `script_folder`, which is its project's."""
    try:
        user = find_user(step.user) if step.user else service_user()
    except StartError as error:
        yield problem("users", str(error), "Create the user, or change 'user'.")
        return
    if os.geteuid() not in (0, user.uid):
        fix = "Run the service as root, or remove 'user'."
        yield problem("users", f"Only root can run a job as {step.user}.", fix)
    if step.subscription:
        # Its folder and scripts come with a sync, which says so itself if they do not.
        program = _program(step.run, user.home)
        if program and "/" not in program and (missing := _check_search_path(task, step, program, "/", visit)):
            yield missing
        return
    workdir = os.path.normpath(os.path.join(script_folder, expand_home(step.workdir, user.home)))
    visit(workdir)
    # The script folder itself is made when the first job starts there.
    if workdir != script_folder and not os.path.isdir(workdir):
        yield problem("folders", f"The folder {workdir} does not exist.", "Create it, or change 'workdir'.")
        return
    program = _program(step.run, user.home)
    if program and "/" in program:
        visit(path := os.path.join(workdir, program))
        finding = _check_file(path)
    else:
        finding = _check_search_path(task, step, program, workdir, visit) if program else None
    if finding:
        yield finding
    elif fault_in_script := inspect_scripts(named_scripts(step.run or []), workdir, user.home, visit).fault:
        yield problem_from_sentences("commands", fault_in_script, "Install it, or change that line.")


def _program(run: str | list[str] | None, home: str) -> str | None:
    """The program that a step is sure to need."""
    if isinstance(run, list):
        return run[0]
    word = _FIRST_WORD.match(run or "")
    # After "||" comes the author's own plan for a command that is missing.
    if word is None or f" {word[1]} " in _SHELL_WORDS or "||" in str(run):
        return None
    return expand_home(word[1], home)


def _check_file(path: str) -> Finding | None:
    shown = os.path.normpath(path)
    if not os.path.isfile(path):
        return problem("commands", f"The command {shown} does not exist.", "Put it there, or change 'run'.")
    if not os.access(path, os.X_OK):
        return problem("commands", f"The command {shown} is not executable.", "Allow it with chmod +x.")
    return None


def _check_search_path(task: Task, step: StepSpec, program: str, workdir: str, visit: Visit) -> Finding | None:
    search_path = task.params.get("PATH") or step.env.get("PATH") or os.environ.get("PATH", os.defpath)
    # A PATH that comes from a secret or an output is not known until the step starts.
    if not isinstance(search_path, str) or "PATH" in step.secrets:
        return None
    for folder in search_path.split(":"):
        visit(path := os.path.join(workdir, folder, program))
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return None
    if os.path.isfile(os.path.join(workdir, program)):
        fix = f"Write ./{program} in 'run'."
    else:
        fix = "Install it, give its full path, or set PATH under 'env'."
    return problem("commands", f"The command {program} is not on PATH.", fix)
