"""Check the calls between a project's tasks, after some of them have changed."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from qinglong.model.confinement import is_confined, is_sandboxed
from qinglong.model.errors import InputError, suggestion
from qinglong.model.expansion import RunSize, check_depth, measure, refuse_cycle
from qinglong.model.fields import DefinitionError, OwnerOnlyError
from qinglong.model.task import load_task
from qinglong.store.base import Reader
from qinglong.store.reads import definitions, tasks


class _Summary(NamedTuple):
    size: RunSize
    is_confined: bool
    #: Each command has a sandbox, in the tasks that it calls too.
    is_sandboxed: bool


def check(db: Reader, project: str, changed: Collection[str], by_owner: bool) -> None:
    """Each called task must exist, each caller must still fit a run, and no call may lead out of a sandbox."""
    calls = definitions.calls(db, project)
    refuse_cycle(calls, "tasks call")
    summaries = _Summaries(db, project, changed, by_owner)
    for caller in sorted(_reaching(changed, calls) & calls.keys()):
        try:
            summary = summaries.get(caller, depth=0)
        except InputError as error:
            refusal = OwnerOnlyError if isinstance(error, OwnerOnlyError) else DefinitionError
            raise refusal(("tasks", caller), error.message) from None
        # A called task gets variables from its caller, and its outputs become variables there.
        if not (by_owner or summary.is_confined):
            raise OwnerOnlyError((), f"The owner's task {caller} calls this one, so only the owner may change it.")


def _reaching(changed: Collection[str], calls: Mapping[str, list[str]]) -> set[str]:
    """The changed tasks, and those that call one of them at any depth."""
    callers: dict[str, list[str]] = {}
    for caller, called in calls.items():
        for task_id in called:
            callers.setdefault(task_id, []).append(caller)
    found: set[str] = set()
    waiting = list(changed)
    while waiting:
        if (task_id := waiting.pop()) not in found:
            found.add(task_id)
            waiting += callers.get(task_id, ())
    return found


class _Summaries:
    """Reads each task once, however many steps and tasks call it."""

    def __init__(self, db: Reader, project: str, changed: Collection[str], by_owner: bool) -> None:
        self._db, self._project, self._changed, self._by_owner = db, project, changed, by_owner
        self._known: dict[str, _Summary] = {}

    def get(self, task_id: str, depth: int) -> _Summary:
        check_depth(depth)
        if task_id not in self._known:
            self._known[task_id] = self._summarise(task_id, depth)
        return self._known[task_id]

    def _summarise(self, task_id: str, depth: int) -> _Summary:
        if (row := tasks.find(self._db, self._project, task_id)) is None or row.deleted:
            hint = "" if task_id in self._changed else suggestion(task_id, tasks.ids(self._db, self._project))
            raise InputError(f"calls the task '{task_id}', which would not exist.{hint}")
        task = load_task(tasks.definition_text(self._db, self._project, task_id, row.revision))
        called = {name: self.get(name, depth + 1) for name in task.calls}
        confined = is_confined(task)
        for step in task.steps.values():
            if step.task is None or step.sandbox is None:
                continue
            if confined and not called[step.task].is_confined:
                problem = f"an admin may edit '{task_id}', so it cannot call '{step.task}', which is the owner's alone."
                raise InputError(problem) if self._by_owner else OwnerOnlyError((), problem)
            if not called[step.task].is_sandboxed:
                raise InputError(f"the sandbox of '{task_id}' would not reach '{step.task}'. Give that one a sandbox.")
        return _Summary(
            size=measure(task, {name: summary.size for name, summary in called.items()}),
            is_confined=confined,
            is_sandboxed=is_sandboxed(task) and all(summary.is_sandboxed for summary in called.values()),
        )
