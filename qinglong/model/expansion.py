"""Whether steps, and tasks that call each other, can make a run at all."""

from collections.abc import Collection, Mapping

from qinglong.model import limits
from qinglong.model.errors import InputError
from qinglong.model.task import Task


def refuse_cycle(graph: Mapping[str, Collection[str]], verb: str) -> None:
    from graphlib import CycleError, TopologicalSorter

    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = " -> ".join(error.args[1][::-1][:12])
        raise InputError(f"these {verb} each other in a cycle: {cycle}. Remove one of the links.") from None


def check_expansion(task: Task, called: Mapping[str, Task], depth: int = 0) -> tuple[int, int]:
    """Refuse a task that would outgrow a run. Returns its number of steps and its longest key, once expanded."""
    if depth > limits.SUBWORKFLOW_DEPTH:
        raise InputError(f"nests sub-workflows deeper than the limit of {limits.SUBWORKFLOW_DEPTH}.")
    count = longest = 0
    for key, step in task.steps.items():
        inner_count, inner_length = check_expansion(called[step.task], called, depth + 1) if step.task else (0, -1)
        length = len(key) + 1 + inner_length
        if isinstance(step.for_each, list):
            inner_count = len(step.for_each) * (1 + inner_count)
            length += 1 + len(str(len(step.for_each)))
        elif step.for_each is not None:
            inner_count += 1
            length += 1 + len(str(limits.STEPS))
        count += 1 + inner_count
        longest = max(longest, length)
        if count > limits.STEPS:
            raise InputError(f"expands to more than the limit of {limits.STEPS:,} steps a run, children included.")
        if length > limits.ID_LENGTH:
            raise InputError(f"the children of step '{key}' would have keys over {limits.ID_LENGTH} characters.")
    return count, longest
