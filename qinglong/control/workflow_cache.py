"""Workflows as they were last committed, so that a result costs the same in a large run as in a small one."""

from _thread import allocate_lock

from qinglong.model.states import RunStatus
from qinglong.model.workflow import Workflow

_MOST_RUNS, _MOST_STEPS = 64, 1024
# A run that has not started may wait long. Once there are this many entries, it would only push out those at work.
_ROOM_FOR_QUEUED = 8


class WorkflowCache:
    """Shared by all threads. A thread takes a workflow out to change it, so those within are never changing.

    An entry may be out of date. Whoever takes one compares its version with the stored one.
    """

    def __init__(self) -> None:
        self._lock = allocate_lock()
        self._by_run_id: dict[str, Workflow] = {}

    def take(self, run_id: str) -> Workflow | None:
        with self._lock:
            return self._by_run_id.pop(run_id, None)

    def put(self, workflow: Workflow) -> None:
        run = workflow.run
        if run.finished_at_ms is not None:
            return
        with self._lock:
            if run.status != RunStatus.QUEUED or len(self._by_run_id) <= _ROOM_FOR_QUEUED:
                self._make_room()
                self._by_run_id[run.id] = workflow

    def clear(self) -> None:
        with self._lock:
            self._by_run_id.clear()

    def _make_room(self) -> None:
        oldest_first = list(self._by_run_id.values())
        steps = sum(len(workflow.steps) for workflow in oldest_first)
        for workflow in oldest_first:
            has_too_many_runs = len(self._by_run_id) >= _MOST_RUNS
            if not has_too_many_runs and steps <= _MOST_STEPS:
                break
            # Those with a job under way are no more than the job slots, and are certain to be needed again.
            if has_too_many_runs or not workflow.has_running_step:
                del self._by_run_id[workflow.run.id]
                steps -= len(workflow.steps)
