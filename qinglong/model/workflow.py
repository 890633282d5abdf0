"""One run's steps, and what follows from each result.

A change costs time in proportion to the steps it touches, not to the size of the run. The caller
stores what the journal lists, in the transaction that caused it.
"""

from collections import deque
from collections.abc import Mapping

from qinglong.model.limits import ID_LENGTH, STEPS
from qinglong.model.run import Journal, Run, Scope, Step
from qinglong.model.states import (
    CANCELLED,
    ENDED_STEP,
    FAILURES,
    SUCCEEDED,
    Actor,
    AttemptStatus,
    Origin,
    Outcome,
    RunStatus,
    StepFault,
    StepStatus,
)
from qinglong.model.task import Task

_NOT_STARTED = (StepStatus.PENDING, StepStatus.READY, StepStatus.WAITING_APPROVAL)


class Workflow:
    def __init__(self, run: Run, task: Task, called: Mapping[str, Task]) -> None:
        self.run, self.task, self.called = run, task, called
        tasks = (task, *called.values())
        # A run stays on one node, which must suit the tasks that it calls too.
        self.runs_on = sorted({label for each in tasks for label in each.runs_on})
        self.has_locks = any(each.lock or any(step.lock for step in each.steps.values()) for each in tasks)
        self.steps: dict[str, Step] = {}
        self.top = Scope(task)
        self.journal = Journal(Actor.EXECUTOR, run.updated_at_ms)
        # The keys of the steps that hold the run open, by the run status that they imply. The first has priority.
        self._open: dict[RunStatus, set[str]] = {
            RunStatus.RUNNING: set(),
            RunStatus.WAITING_APPROVAL: set(),
            RunStatus.RETRY_WAIT: set(),
        }
        self._ended: deque[Step] = deque()

    @property
    def has_running_step(self) -> bool:
        return any(self.steps[key].status == StepStatus.RUNNING for key in self._open[RunStatus.RUNNING])

    def reusable_keys(self, ask_again: bool) -> list[str]:
        """What a retry of this run need not repeat, parents first. With `ask_again`, that leaves out approvals."""
        redone: set[str] = set()
        for step in self.steps.values():
            # Where a fan-out's items are about to be produced again, a child's position no longer says which it had.
            producer = step.scope.steps.get(step.spec.item_producer or "") if step.fans_out else None
            if producer and StepStatus.SUCCEEDED not in (producer.status, step.status):
                redone.add(f"{step.key}.")
        keys = [key for key, step in self.steps.items() if step.status == StepStatus.SUCCEEDED]
        # If this run is itself a retry and never reached a fan-out, the items that were carried to it still count.
        keys += [key for key in self.run.carried if key not in self.steps]
        keys = [key for key in keys if not key.startswith(tuple(redone))]
        if not ask_again:
            return keys
        reopened = {each for key in keys if self._is_approval(key) for each in _key_and_ancestors(key)}
        return [key for key in keys if key not in reopened]

    def _is_approval(self, key: str) -> bool:
        """By the definitions, as the step may not have been created."""
        names = key.split(".")
        spec = self.task.steps.get(names.pop(0))
        while spec and spec.task and names:
            if spec.for_each is not None:
                names.pop(0)
            spec = self.called[spec.task].steps.get(names.pop(0)) if names else None
        return bool(spec and spec.approval)

    def begin(self, now: int, actor: str) -> None:
        # Clocks step back, and a run's times must keep their order.
        self.run.updated_at_ms = max(now, self.run.updated_at_ms)
        self.journal = Journal(actor, self.run.updated_at_ms, now)

    def has_place_for(self, key: str) -> bool:
        """Whether the definitions allow a stored step of that key, after the steps adopted so far."""
        parent_key, _, name = key.rpartition(".")
        if not parent_key:
            return name in self.task.steps
        parent = self.steps.get(parent_key)
        if parent is None:
            return False
        if parent.fans_out:
            return name.isdecimal()
        return parent.spec.task is not None and name in self.called[parent.spec.task].steps

    def has_all_steps(self) -> bool:
        scopes = [self.top, *(step.children for step in self.steps.values() if step.children)]
        return all(scope.steps.keys() == scope.task.steps.keys() for scope in scopes if scope.task)

    def adopt(self, step: Step) -> Step:
        """Link in a step, stored or new. A parent comes before its children."""
        parent_key = step.key.rpartition(".")[0]
        parent = step.parent = self.steps[parent_key] if parent_key else None
        if parent is None:
            scope = self.top
        elif parent.children is None:
            scope = parent.children = Scope(None if parent.fans_out else self.called[str(parent.spec.task)])
        else:
            scope = parent.children
        step.scope = scope
        if scope.task:
            step.spec = scope.task.steps[step.name]
        elif parent:
            step.spec = parent.spec
        scope.add(step)
        self.steps[step.key] = step
        self._track(step)
        return step

    def create(self) -> None:
        self._event("run.created")
        self._event("run.queued")
        for name in self.task.steps:
            self._new(name)
        self._carry("")

    def release(self) -> None:
        """It is this run's turn: ready the steps that need nothing."""
        self.run.held = False
        self._advance(self.top, None, self.run.delay_ms)
        self._settle()

    def expand(self, step: Step, items: Mapping[str, str | None], default_width: int) -> None:
        """Give a sub-workflow its steps, or a fan-out a child for each of `items`, which maps names to labels."""
        names = items if step.fans_out else self.called[str(step.spec.task)].steps
        keys = [f"{step.key}.{name}" for name in names]
        if len(self.steps) + len(keys) > STEPS:
            raise StepFault("too_many_steps", f"{len(keys):,} more steps would pass the limit of {STEPS:,} a run.")
        if max(map(len, keys), default=0) > ID_LENGTH:
            raise StepFault("too_many_steps", f"The keys of its children would pass {ID_LENGTH} characters.")
        self._set_run_status(RunStatus.RUNNING)
        self._move(step, StepStatus.RUNNING)
        step.width = step.spec.parallel or default_width
        for name, key in zip(names, keys, strict=True):
            self._new(key).label = items.get(name)
        self._carry(step.key)
        if step.children:
            self._advance(step.children, step)
        else:
            self._end(step, SUCCEEDED)
        self._settle()

    def skip(self, step: Step, code: str) -> None:
        """End a ready step without an attempt."""
        self._set_run_status(RunStatus.RUNNING)
        self._end(step, Outcome(StepStatus.SKIPPED, code))
        self._settle()

    def start_attempt(self, step: Step) -> int:
        """Returns the attempt's number in the run."""
        self._set_run_status(RunStatus.RUNNING)
        self._move(step, StepStatus.RUNNING)
        step.attempt_count += 1
        self._event("attempt.running")
        step.last_attempt = self.run.event_sequence
        return step.last_attempt

    def end_attempt(self, step: Step, outcome: Outcome) -> None:
        self._event(f"attempt.{outcome.status}")
        is_lost = outcome.status == AttemptStatus.LOST
        # Whoever starts a subscription's sync by hand is waiting for the answer.
        retries = 0 if self.run.origin == Origin.MANUAL and step.spec.synced else step.spec.retries
        may_retry = (is_lost or outcome.status in FAILURES) and step.attempt_count <= retries
        if self.run.cancel_requested and (may_retry or is_lost):
            self._end(step, CANCELLED)
        elif may_retry and step.runs_command:
            self._ready(step, step.spec.delay_before_retry(step.attempt_count))
        else:
            self._end(step, outcome._replace(status=StepStatus.FAILED) if is_lost else outcome)
        self._settle()

    def decide(self, step: Step, approved: bool) -> None:
        self._end(step, SUCCEEDED if approved else Outcome(StepStatus.FAILED, "rejected"))
        self._settle()

    def cancel(self, reason: str) -> None:
        """End what has not started. A running step ends when its processes have."""
        self.run.cancel_requested = reason
        self._event("run.cancel_requested")
        for step in self.steps.values():
            if step.status in _NOT_STARTED:
                self._end(step, CANCELLED)
        self._settle()

    def _new(self, key: str) -> Step:
        step = self.adopt(Step(key, len(self.steps) + 1, self.journal.at_ms))
        self.journal.created[key] = step
        return step

    def _carry(self, parent_key: str) -> None:
        """In a retry, take over the children of `parent_key` that had succeeded, with theirs."""
        taken: set[str] = set()
        for key in self.run.carried:
            parent = key.rpartition(".")[0]
            if parent not in taken and (parent != parent_key or key not in self.steps):
                continue
            taken.add(key)
            if key not in self.steps:
                self._new(key)
            step = self.steps[key]
            step.scope.close(step)
            self._move(step, StepStatus.SUCCEEDED)
            step.created_at_ms = step.finished_at_ms = self.run.created_at_ms

    def _advance(self, scope: Scope, parent: Step | None, delay_ms: int = 0) -> None:
        if not scope.open_count:
            self._close_scope(scope, parent)
        elif scope.task:
            for step in scope.take_unblocked():
                self._consider(step, delay_ms)
        elif parent:
            self._fill(scope, parent.width)

    def _fill(self, scope: Scope, width: int) -> None:
        while scope.backlog and scope.open_count - len(scope.backlog) < width:
            self._ready(scope.steps[next(iter(scope.backlog))])

    def _consider(self, step: Step, delay_ms: int = 0) -> None:
        blockers = []
        if step.spec.when == "success":
            blockers = [need for need in step.needs if _blocks(need)] or self._failures_behind_carried(step)
        if blockers:
            causes = (need.key if need.status in FAILURES else need.cause_key for need in blockers)
            step.cause_key = next(filter(None, causes), None)
            self._end(step, Outcome(StepStatus.SKIPPED, "dependency_not_succeeded"))
        elif step.spec.when == "failure" and not any(need.status in FAILURES or need.cause_key for need in step.needs):
            self._end(step, Outcome(StepStatus.SKIPPED, "no_dependency_failed"))
        else:
            self._ready(step, delay_ms)

    def _failures_behind_carried(self, step: Step) -> list[Step]:
        """A retry may ask for an approval again. A rejection must also stop what follows the carried steps."""
        if not self.run.carried:
            return []
        failures, seen, pending = [], set(), step.needs
        while pending:
            need = pending.pop()
            if need.key in seen:
                continue
            seen.add(need.key)
            if need.status == StepStatus.SUCCEEDED and need.spec.when == "success":
                pending += need.needs
            elif need.status in FAILURES and need.required:
                failures.append(need)
        return failures

    def _ready(self, step: Step, delay_ms: int = 0) -> None:
        asks = step.spec.approval and not step.fans_out
        step.delay_ms = 0 if asks else delay_ms
        self._move(step, StepStatus.WAITING_APPROVAL if asks else StepStatus.READY)

    def _end(self, step: Step, outcome: Outcome) -> None:
        step.result_code = outcome.code
        step.scope.close(step)
        self._move(step, StepStatus(outcome.status))
        self._ended.append(step)

    def _settle(self) -> None:
        while self._ended:
            step = self._ended.popleft()
            self._advance(step.scope, step.parent)
        if self.run.finished_at_ms is None:
            status = next((status for status, keys in self._open.items() if keys), self.run.status)
            # A run stays queued until one of its steps is taken.
            if status != RunStatus.RUNNING or self.run.started_at_ms is not None:
                self._set_run_status(status)

    def _close_scope(self, scope: Scope, parent: Step | None) -> None:
        if (parent or self.run).finished_at_ms is not None:
            return
        # An optional fan-out still fails when an item does; it is the fan-out that then fails nothing else.
        statuses = {step.status for step in scope.steps.values() if step.required or step.is_item}
        failure = next((status for status in FAILURES if status in statuses), None)
        if parent is None:
            status = RunStatus.CANCELLED if self.run.cancel_requested else failure or RunStatus.SUCCEEDED
            self._set_run_status(RunStatus(status))
            self.run.finished_at_ms = self.journal.at_ms
            self.journal.ended_run = True
        elif failure:
            self._end(parent, Outcome(failure, "child_not_succeeded"))
        else:
            cancelled = any(step.status == StepStatus.CANCELLED for step in scope.steps.values())
            self._end(parent, CANCELLED if cancelled else SUCCEEDED)

    def _set_run_status(self, status: RunStatus) -> None:
        if status != self.run.status:
            self.run.status = status
            if status in self._open and self.run.started_at_ms is None:
                self.run.started_at_ms = self.journal.at_ms
            self._event(f"run.{status}")

    def _move(self, step: Step, status: StepStatus) -> None:
        now = self.journal.at_ms
        self.journal.changed.setdefault(step.key, (step, step.status))
        step.scope.backlog.pop(step.name, None)
        step.status, step.updated_at_ms = status, now
        step.version += 1
        if status == StepStatus.RUNNING:
            step.started_at_ms = now
        elif status in ENDED_STEP:
            step.finished_at_ms = now
        else:
            step.ready_at_ms, step.started_at_ms = now, None
        self._track(step)
        self._event(f"step.{status}")

    def _track(self, step: Step) -> None:
        for keys in self._open.values():
            keys.discard(step.key)
        if step.status == StepStatus.READY:
            self._open[RunStatus.RETRY_WAIT if step.attempt_count else RunStatus.RUNNING].add(step.key)
        elif step.status == StepStatus.WAITING_APPROVAL:
            self._open[RunStatus.WAITING_APPROVAL].add(step.key)
        elif step.status == StepStatus.RUNNING and step.runs_command:
            self._open[RunStatus.RUNNING].add(step.key)

    def _event(self, kind: str) -> None:
        self.run.event_sequence += 1
        self.journal.events.append(kind)


def _blocks(need: Step) -> bool:
    return need.status != StepStatus.SUCCEEDED and (need.required or need.status not in FAILURES)


def _key_and_ancestors(key: str) -> list[str]:
    names = key.split(".")
    return [".".join(names[:length]) for length in range(1, len(names) + 1)]
