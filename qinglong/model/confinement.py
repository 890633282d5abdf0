"""Which tasks an admin may store. Nobody may gain, through a job, more than they already hold.

A task is *confined* when each of its steps has a sandbox, works in the project's folder, and has no further path and
no `user`. Only the owner may store, change or delete any other task.
"""

from qinglong.model.errors import ConflictError
from qinglong.model.task import StepSpec, Task


def key_for_owner(step: StepSpec) -> str | None:
    """The key that takes the step beyond what an admin may store, if one does."""
    if step.sandbox is None:
        return "sandbox"
    if step.sandbox.read or step.sandbox.write:
        return "sandbox.read" if step.sandbox.read else "sandbox.write"
    if step.user is not None:
        return "user"
    # A relative workdir has no ".." but at its start.
    if step.workdir.split("/")[:2] == [".", ".."] or not is_relative(step.workdir):
        return "workdir"
    return None


def is_relative(workdir: str) -> bool:
    """Whether a step's workdir starts from the project's folder."""
    return not workdir.startswith(("/", "~"))


def is_confined(task: Task) -> bool:
    return not any(map(key_for_owner, task.steps.values()))


def is_sandboxed(task: Task) -> bool:
    """Whether each command has a sandbox, however wide. The tasks that it calls are not looked at."""
    return all(step.sandbox is not None for step in task.steps.values() if step.run)


def check_retry(earlier: Task, current: Task) -> None:
    """A retry runs the earlier revision. Confining a task, or giving its id to an admin, must take that away."""
    if is_confined(current) and not is_confined(earlier):
        raise ConflictError(
            "The task has been put in a sandbox since that run, and a retry would not be. Start the task instead.",
            "revision_mismatch",
        )
