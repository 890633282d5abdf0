"""Which steps of a run are at fault, in order of blame."""

from qinglong.model.limits import STEPS
from qinglong.model.states import StepStatus
from qinglong.store.base import Reader
from qinglong.store.reads import run_steps
from qinglong.store.reads.run_steps import StepRow
from qinglong.store.reads.runs import RunRow

_RETRIED = 8


def steps_at_fault(db: Reader, run: RunRow, count: int) -> list[StepRow]:
    """Those that fail the run come first, the earliest leading. A step that waits to be tried again counts too."""
    first = run_steps.faulty_steps(db, run.seq, count)
    steps = _as_the_run_needs(db, run, first)
    if len(steps) == count and steps != first:
        # Failures inside an optional sub-workflow may have crowded out the one that matters.
        steps = _as_the_run_needs(db, run, run_steps.faulty_steps(db, run.seq, STEPS))
    if run.finished_at_ms is None:
        queued = (run_steps.step(db, run.seq, each.step_key) for each in run_steps.queued_steps(db, run, _RETRIED))
        steps += _as_the_run_needs(db, run, [step for step in queued if step and _awaits_retry(step)])
    return sorted(steps, key=lambda step: not step.required)[:count]


def _awaits_retry(step: StepRow) -> bool:
    return step.status == StepStatus.READY and step.attempt_count > 0


def _as_the_run_needs(db: Reader, run: RunRow, steps: list[StepRow]) -> list[StepRow]:
    """A step that its sub-workflow requires is still optional to the run if that sub-workflow is."""
    outer_keys = {key for step in steps if step.required for key in _outer_keys(step.step_key)}
    optional = {key for key in outer_keys if (outer := run_steps.step(db, run.seq, key)) and not outer.required}
    return [step if optional.isdisjoint(_outer_keys(step.step_key)) else step._replace(required=0) for step in steps]


def _outer_keys(key: str) -> list[str]:
    parts = key.split(".")
    return [".".join(parts[:depth]) for depth in range(1, len(parts))]
