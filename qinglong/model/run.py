"""The state of a run in memory: its row, its steps, and what has changed since they were stored."""

from collections.abc import Iterator

from qinglong.model.errors import StoreError
from qinglong.model.states import ENDED_STEP, RunStatus, StepStatus
from qinglong.model.task import StepSpec, Task


class DamagedRunError(StoreError):
    """A run's stored records make no sense. Only a check of those records raises it."""

    code = "store_damaged"

    def __init__(self, run_id: str, fault: str) -> None:
        super().__init__(f"The records of run {run_id} are damaged: {fault}.")


class Run:
    """`pins` holds the revision of each task that it calls, so that edits never reach a run once it is created."""

    def __init__(self, run_id: str, project: str, task_id: str, revision: int, origin: str, now: int) -> None:
        self.seq = 0
        self.id = run_id
        self.project_id = project
        self.task_id = task_id
        self.revision = revision
        self.origin = origin
        self.status = RunStatus.QUEUED
        self.version = self.event_sequence = 0
        self.created_at_ms = self.updated_at_ms = now
        self.started_at_ms: int | None = None
        self.finished_at_ms: int | None = None
        #: It waits for an earlier run of its task to end.
        self.held = True
        self.cancel_requested: str | None = None
        self.owner_id: str | None = None
        self.params: dict[str, str] = {}
        self.pins: dict[str, int] = {}
        #: Jitter: how long its first steps wait once it has its turn.
        self.delay_ms = 0
        #: For a retry, the keys of the steps that had succeeded.
        self.carried: list[str] = []
        #: Roughly the room that its rows take. Until it ends, only that of its outputs.
        self.bytes = 0
        self.slot_ms: int | None = None
        self.mutation_id: str | None = None
        self.retry_of: str | None = None


class Step:
    __slots__ = (
        "attempt_count", "cause_key", "children", "created_at_ms", "delay_ms", "finished_at_ms", "key", "label",
        "last_attempt", "name", "parent", "position", "ready_at_ms", "result_code", "scope", "spec", "started_at_ms",
        "status", "updated_at_ms", "version", "width",
    )  # fmt: skip
    spec: StepSpec
    scope: "Scope"
    parent: "Step | None"

    def __init__(self, key: str, position: int, now: int) -> None:
        self.key, self.position = key, position
        self.name = key.rpartition(".")[2]
        #: For an item of a secret, the label that the item had when the step was created.
        self.label: str | None = None
        self.status = StepStatus.PENDING
        self.version = 1
        self.attempt_count = self.delay_ms = self.width = 0
        self.created_at_ms = self.updated_at_ms = now
        self.ready_at_ms: int | None = None
        self.started_at_ms: int | None = None
        self.finished_at_ms: int | None = None
        self.result_code: str | None = None
        # For a skipped step, the failed step behind it.
        self.cause_key: str | None = None
        self.last_attempt: int | None = None
        self.children: Scope | None = None

    @property
    def is_item(self) -> bool:
        return self.scope.task is None

    @property
    def fans_out(self) -> bool:
        return self.spec.for_each is not None and not self.is_item

    @property
    def runs_command(self) -> bool:
        return self.spec.run is not None and not self.fans_out

    @property
    def required(self) -> bool:
        return self.spec.required

    @property
    def is_required_by_run(self) -> bool:
        """A step that its sub-workflow requires is still optional to the run if that sub-workflow is."""
        return self.required and (self.parent is None or self.parent.is_required_by_run)

    @property
    def needs(self) -> list["Step"]:
        return [] if self.is_item else [self.scope.steps[name] for name in self.spec.needs]

    def descendants(self) -> Iterator["Step"]:
        for child in self.children.steps.values() if self.children else ():
            yield child
            yield from child.descendants()


class Scope:
    """Sibling steps: those of a task, or with no task the items of a fan-out."""

    __slots__ = ("_closed", "_dependents", "_unmet", "backlog", "outputs", "steps", "task", "unblocked")

    def __init__(self, task: Task | None) -> None:
        self.task = task
        self.steps: dict[str, Step] = {}
        self._closed: set[str] = set()
        # Items that wait for room in the fan-out, in order.
        self.backlog: dict[str, None] = {}
        self._dependents: dict[str, list[str]] = {}
        self._unmet = {name: len(spec.needs) for name, spec in task.steps.items()} if task else {}
        for name, spec in task.steps.items() if task else ():
            for need in spec.needs:
                self._dependents.setdefault(need, []).append(name)
        #: Steps whose needs have all ended, and that may still be pending.
        self.unblocked = [name for name, count in self._unmet.items() if not count]
        #: Once they have all ended: what the steps give as one, with the secret values in that.
        self.outputs: tuple[dict[str, str], list[str]] | None = None

    @property
    def open_count(self) -> int:
        return len(self.steps) - len(self._closed)

    def add(self, step: Step) -> None:
        self.steps[step.name] = step
        if step.status in ENDED_STEP:
            self.close(step)
        elif step.status == StepStatus.PENDING and self.task is None:
            self.backlog[step.name] = None

    def close(self, step: Step) -> None:
        """To keep the order, a step that a retry carries over frees its dependents only once its own needs end."""
        self._closed.add(step.name)
        done = [] if self._unmet.get(step.name) else [step.name]
        while done:
            for name in self._dependents.get(done.pop(), ()):
                self._unmet[name] -= 1
                if self._unmet[name]:
                    continue
                if name in self._closed:
                    done.append(name)
                else:
                    self.unblocked.append(name)

    def take_unblocked(self) -> list[Step]:
        names, self.unblocked = self.unblocked, []
        return [step for name in names if (step := self.steps[name]).status == StepStatus.PENDING]


class Journal:
    """What one change did. `at_ms` is the time it records, which never runs backward; `clock_ms` is the clock's."""

    __slots__ = ("actor", "at_ms", "changed", "clock_ms", "created", "ended_run", "events")

    def __init__(self, actor: str, at_ms: int, clock_ms: int = 0) -> None:
        self.actor, self.at_ms, self.clock_ms = actor, at_ms, clock_ms
        #: Their types, in order.
        self.events: list[str] = []
        self.created: dict[str, Step] = {}
        # Each changed step, with the status that it had before.
        self.changed: dict[str, tuple[Step, StepStatus]] = {}
        self.ended_run = False
