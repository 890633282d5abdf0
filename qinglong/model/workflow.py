"""One run's steps, and what follows from each result.

A change costs time in proportion to the steps it touches, not to the size of the run. The caller
stores what the journal lists, in the transaction that caused it.
"""

from collections import deque
from collections.abc import Mapping

from qinglong.model.limits import ID_LENGTH, STEPS
from qinglong.model.run import Journal, Run, Scope, Step
from qinglong.model.states import CANCELLED, ENDED_STEP, FAILURES, SUCCEEDED, Outcome, StepFault
from qinglong.model.task import Task


class Workflow:
    def __init__(self, run: Run, task: Task, called: Mapping[str, Task]) -> None:
        self.run, self.task, self.called = run, task, called
        # A run stays on one node, which must suit the tasks that it calls too.
        self.runs_on = sorted({label for each in (task, *called.values()) for label in each.runs_on})
        self.steps: dict[str, Step] = {}
        self.top = Scope(task)
        self.journal = Journal("executor", run.updated_at_ms)
        # The steps that hold the run open, by the run status that they imply.
        self._open: dict[str, set[str]] = {"running": set(), "waiting_approval": set(), "retry_wait": set()}
        self._ended: deque[Step] = deque()

    @property
    def is_at_work(self) -> bool:
        return any(self.steps[key].status == "running" for key in self._open["running"])

    def reusable_keys(self) -> list[str]:
        """What a retry of this run need not repeat, parents first."""
        redone: set[str] = set()
        for step in self.steps.values():
            # Where a fan-out's items are about to be produced again, a child's position no longer says which it had.
            producer = step.scope.steps.get(step.spec.item_producer or "") if step.fans_out else None
            if producer and "succeeded" not in (producer.status, step.status):
                redone.add(f"{step.key}.")
        # A retry that never reached a fan-out still owes the next one what was carried to it.
        unreached = [key for key in self.run.carried if key not in self.steps]
        keys = [key for key, step in self.steps.items() if step.status == "succeeded"] + unreached
        return [key for key in keys if not key.startswith(tuple(redone))]

    def begin(self, now: int, actor: str) -> None:
        # Clocks step back, and a run's times must keep their order.
        self.run.updated_at_ms = max(now, self.run.updated_at_ms)
        self.journal = Journal(actor, self.run.updated_at_ms, now)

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
        self.run.held = 0
        self._advance(self.top, None, self.run.delay_ms)
        self._settle()

    def expand(self, step: Step, items: int, default_width: int) -> None:
        """Give a fan-out its `items` children, or a sub-workflow its steps."""
        names = range(1, items + 1) if step.fans_out else self.called[str(step.spec.task)].steps
        keys = [f"{step.key}.{name}" for name in names]
        if len(self.steps) + len(keys) > STEPS:
            raise StepFault("too_many_steps", f"{len(keys):,} more steps would pass the limit of {STEPS:,} a run.")
        if max(map(len, keys), default=0) > ID_LENGTH:
            raise StepFault("too_many_steps", f"The keys of its children would pass {ID_LENGTH} characters.")
        self._set_run_status("running")
        self._move(step, "running")
        step.width = step.spec.parallel or default_width
        for key in keys:
            self._new(key)
        self._carry(step.key)
        if step.children:
            self._advance(step.children, step)
        else:
            self._end(step, SUCCEEDED)
        self._settle()

    def start_attempt(self, step: Step) -> int:
        """Returns the attempt's number in the run."""
        self._set_run_status("running")
        self._move(step, "running")
        step.attempt_count += 1
        self._event("attempt.running")
        step.last_attempt = self.run.event_sequence
        return step.last_attempt

    def end_attempt(self, step: Step, outcome: Outcome) -> None:
        self._event(f"attempt.{outcome.status}")
        may_retry = outcome.status not in ("succeeded", "cancelled") and step.attempt_count <= step.spec.retries
        if self.run.cancel_requested and (may_retry or outcome.status == "lost"):
            self._end(step, CANCELLED)
        elif may_retry and step.runs_command:
            self._ready(step, step.spec.delay_before_retry(step.attempt_count))
        else:
            self._end(step, outcome._replace(status="failed") if outcome.status == "lost" else outcome)
        self._settle()

    def decide(self, step: Step, approved: bool) -> None:
        self._end(step, SUCCEEDED if approved else Outcome("failed", "rejected"))
        self._settle()

    def cancel(self, reason: str) -> None:
        """End what has not started. A running step ends when its processes have."""
        self.run.cancel_requested = reason
        self._event("run.cancel_requested")
        for step in self.steps.values():
            if step.status in ("pending", "ready", "waiting_approval"):
                self._end(step, CANCELLED)
        self._settle()

    def _new(self, key: str) -> None:
        step = self.adopt(Step(key, len(self.steps) + 1, self.journal.at_ms))
        self.journal.created[key] = step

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
            self._move(step, "succeeded")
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
        blockers = [need for need in step.needs if _blocks(need)] if step.spec.when == "success" else []
        if blockers:
            causes = (need.key if need.status in FAILURES else need.cause_key for need in blockers)
            step.cause_key = next(filter(None, causes), None)
            self._end(step, Outcome("skipped", "dependency_not_succeeded"))
        elif step.spec.when == "failure" and not any(need.status in FAILURES or need.cause_key for need in step.needs):
            self._end(step, Outcome("skipped", "no_dependency_failed"))
        else:
            self._ready(step, delay_ms)

    def _ready(self, step: Step, delay_ms: int = 0) -> None:
        asks = step.spec.approval and not step.fans_out
        step.delay_ms = 0 if asks else delay_ms
        self._move(step, "waiting_approval" if asks else "ready")

    def _end(self, step: Step, outcome: Outcome) -> None:
        step.result_code = outcome.code
        step.scope.close(step)
        self._move(step, outcome.status)
        self._ended.append(step)

    def _settle(self) -> None:
        while self._ended:
            step = self._ended.popleft()
            self._advance(step.scope, step.parent)
        if self.run.finished_at_ms is None:
            status = next((status for status, keys in self._open.items() if keys), self.run.status)
            # A run stays queued until one of its steps is taken.
            if status != "running" or self.run.started_at_ms is not None:
                self._set_run_status(status)

    def _close_scope(self, scope: Scope, parent: Step | None) -> None:
        if (parent.finished_at_ms if parent else self.run.finished_at_ms) is not None:
            return
        # An optional fan-out still fails when an item does; it is the fan-out that then fails nothing else.
        statuses = {step.status for step in scope.steps.values() if step.required or step.is_item}
        failure = next((status for status in FAILURES if status in statuses), None)
        if parent is None:
            self._set_run_status("cancelled" if self.run.cancel_requested else failure or "succeeded")
            self.run.finished_at_ms = self.journal.at_ms
            self.journal.ended_run = True
        elif failure:
            self._end(parent, Outcome(failure, "child_not_succeeded"))
        else:
            cancelled = any(step.status == "cancelled" for step in scope.steps.values())
            self._end(parent, CANCELLED if cancelled else SUCCEEDED)

    def _set_run_status(self, status: str) -> None:
        if status != self.run.status:
            self.run.status = status
            if status in self._open and self.run.started_at_ms is None:
                self.run.started_at_ms = self.journal.at_ms
            self._event(f"run.{status}")

    def _move(self, step: Step, status: str) -> None:
        now = self.journal.at_ms
        self.journal.changed.setdefault(step.key, (step, step.status))
        step.scope.backlog.pop(step.name, None)
        step.status, step.updated_at_ms = status, now
        step.version += 1
        if status == "running":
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
        if step.status == "ready":
            self._open["retry_wait" if step.attempt_count else "running"].add(step.key)
        elif step.status == "waiting_approval" or (step.status == "running" and step.runs_command):
            self._open[step.status].add(step.key)

    def _event(self, kind: str) -> None:
        self.run.event_sequence += 1
        self.journal.events.append((self.run.event_sequence, kind))


def _blocks(need: Step) -> bool:
    return need.status != "succeeded" and (need.required or need.status not in FAILURES)
