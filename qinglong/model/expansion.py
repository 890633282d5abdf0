"""Whether steps, and tasks that call each other, can make a run at all."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from qinglong.model import limits
from qinglong.model.errors import InputError
from qinglong.model.task import Task


class RunSize(NamedTuple):
    """Of a task's run, once its calls and fan-outs are expanded."""

    steps: int
    longest_key: int
    #: How many levels of sub-workflows lie below it.
    depth: int


def refuse_cycle(graph: Mapping[str, Collection[str]], verb: str) -> None:
    from graphlib import CycleError, TopologicalSorter

    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = " -> ".join(error.args[1][::-1][:12])
        raise InputError(f"these {verb} each other in a cycle: {cycle}. Remove one of the links.") from None


def check_depth(depth: int) -> None:
    if depth > limits.SUBWORKFLOW_DEPTH:
        raise InputError(f"nests sub-workflows deeper than the limit of {limits.SUBWORKFLOW_DEPTH}.")


def measure(task: Task, called: Mapping[str, RunSize]) -> RunSize:
    """Refuse a task that would outgrow a run. `called` has the size of each task that it calls."""
    steps = longest_key = depth = 0
    for key, step in task.steps.items():
        children, key_length = 0, len(key)
        if step.task:
            inner = called[step.task]
            children = inner.steps
            key_length += 1 + inner.longest_key
            depth = max(depth, 1 + inner.depth)
        if isinstance(step.for_each, list):
            children = len(step.for_each) * (1 + children)
            key_length += 1 + len(str(len(step.for_each)))
        elif step.for_each is not None:
            # The items are not known yet, so at least one must fit.
            children += 1
            key_length += 1 + len(str(limits.STEPS))
        steps += 1 + children
        longest_key = max(longest_key, key_length)
        if steps > limits.STEPS:
            raise InputError(f"expands to more than the limit of {limits.STEPS:,} steps a run, children included.")
        if key_length > limits.ID_LENGTH:
            raise InputError(f"the children of step '{key}' would have keys over {limits.ID_LENGTH} characters.")
    check_depth(depth)
    return RunSize(steps=steps, longest_key=longest_key, depth=depth)
