"""Which locks a step needs before it starts.

A holder is a workflow's run or a step. It takes its own lock together with all those named inside it, so nobody holds
one lock while waiting for another, and no deadlock can form. The steps inside it then take turns among themselves,
by the same rule.
"""

from collections.abc import Iterable
from typing import NamedTuple

from qinglong.model.run import Step
from qinglong.model.workflow import Workflow

#: In place of a step's key.
WHOLE_RUN = ""


class LockRequest(NamedTuple):
    holder: str
    names: list[str]
    #: The nearest holder around it, which has taken these names already.
    inside: str | None


def request_of_run(workflow: Workflow) -> LockRequest:
    """Only for a workflow that has a lock of its own."""
    task = workflow.task
    names = {task.lock, *(step.lock for step in task.steps.values())} | _names_in(workflow, task.calls)
    return LockRequest(holder=WHOLE_RUN, names=sorted(filter(None, names)), inside=None)


def request_of_step(workflow: Workflow, step: Step) -> LockRequest:
    """Only for a step that `is_holder`."""
    names = {None if step.is_item else step.spec.lock} | _names_in(workflow, [step.spec.task] if step.spec.task else [])
    outer = step.parent
    while outer and not is_holder(workflow, outer):
        outer = outer.parent
    inside = outer.key if outer else WHOLE_RUN if workflow.task.lock else None
    return LockRequest(holder=step.key, names=sorted(filter(None, names)), inside=inside)


def is_holder(workflow: Workflow, step: Step) -> bool:
    """A fan-out holds its own lock for all its items. A called workflow's lock is held by the step that calls it."""
    if step.spec.lock and not step.is_item:
        return True
    return bool(step.spec.task and not step.fans_out and workflow.called[step.spec.task].lock)


def _names_in(workflow: Workflow, task_ids: Iterable[str]) -> set[str | None]:
    """In these tasks, and in those that they call."""
    names: set[str | None] = set()
    seen, pending = set(), list(task_ids)
    while pending:
        if (task_id := pending.pop()) not in seen:
            seen.add(task_id)
            task = workflow.called[task_id]
            names |= {task.lock, *(step.lock for step in task.steps.values())}
            pending += task.calls
    return names
