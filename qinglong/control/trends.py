"""Add a run that has ended to its task's trends. The caller holds the task's lock.

A run with no trouble writes one small row.
"""

from qinglong.model import trends as rules
from qinglong.model.run import Step
from qinglong.model.states import FAILURES, Origin, RunStatus, StepStatus
from qinglong.model.trends import KEPT_RESULTS, RunResult
from qinglong.model.workflow import Workflow
from qinglong.store.base import Transaction
from qinglong.store.reads import trends as trend_reads
from qinglong.store.reads.trends import Failure
from qinglong.store.writes import trends

_CAUSES_OF_A_RUN = 4


def run_ended(tx: Transaction, workflow: Workflow) -> None:
    """Not for a cancelled run, which says nothing about how the task is doing."""
    run, at_ms = workflow.run, workflow.journal.at_ms
    if (number := trends.next_number(tx, run.project_id, run.task_id)) is None:
        return
    usage = trends.usage(tx, run.seq)
    steps = workflow.steps.values()
    result = RunResult(
        number=number,
        run_seq=run.seq,
        run_id=run.id,
        status=run.status,
        finished_at_ms=at_ms,
        # Steps side by side make the working time the longer of the two, and waits make it the shorter.
        duration_ms=min(usage.working_ms, at_ms - (run.started_at_ms or at_ms)),
        retried=int(any(step.attempt_count > 1 and step.status == StepStatus.SUCCEEDED for step in steps)),
        cpu_ms=usage.cpu_ms,
        peak_bytes=usage.peak_bytes,
    )
    failed = [step for step in steps if step.status in FAILURES and not step.children]
    # A retry carries steps over, and a job that is kept alive has no usual length.
    has_usual_length = run.retry_of is None and run.origin != Origin.KEEP_ALIVE
    _add(tx, run.project_id, run.task_id, result, _causes(result, failed), has_usual_length)


def run_abandoned(tx: Transaction, project: str, task_id: str, seq: int, run_id: str, at_ms: int) -> None:
    if (number := trends.next_number(tx, project, task_id)) is None:
        return
    result = RunResult(
        number=number,
        run_seq=seq,
        run_id=run_id,
        status=RunStatus.FAILED,
        finished_at_ms=at_ms,
        duration_ms=0,
        retried=0,
        cpu_ms=None,
        peak_bytes=None,
    )
    cause = Failure(
        run_seq=seq, step_key="", run_id=run_id, at_ms=at_ms, result_code="records_damaged", required=1, steps=0
    )
    _add(tx, project, task_id, result, [cause], has_usual_length=False)


def _causes(result: RunResult, failed: list[Step]) -> list[Failure]:
    """Those that failed the run come first, the earliest leading."""
    groups: dict[tuple[str, str | None], list[Step]] = {}
    for step in sorted(failed, key=lambda step: (not step.is_required_by_run, step.finished_at_ms, step.position)):
        groups.setdefault((rules.step_family(step.key), step.result_code), []).append(step)
    return [
        Failure(
            run_seq=result.run_seq,
            step_key=steps[0].key,
            run_id=result.run_id,
            at_ms=result.finished_at_ms,
            result_code=steps[0].result_code or "lost",
            required=int(steps[0].is_required_by_run),
            steps=len(steps),
        )
        for steps in list(groups.values())[:_CAUSES_OF_A_RUN]
    ]


def _add(
    tx: Transaction, project: str, task_id: str, result: RunResult, causes: list[Failure], has_usual_length: bool
) -> None:
    trends.put_result(tx, project, task_id, result)
    if result.number % KEPT_RESULTS == 0:
        trends.add_ring_to_weeks(tx, project, task_id)
    before = trend_reads.troubles(tx, project, task_id)
    if causes:
        trends.add_failures(tx, project, task_id, causes)
    elif rules.is_routine(before, result):
        return
    results = trend_reads.results(tx, project, task_id)
    troubles = rules.with_failure(before, result, has_failed_step=bool(causes))
    troubles = rules.with_flakiness(troubles, results)
    troubles = rules.with_slowness(troubles, results) if has_usual_length else troubles._replace(is_slow=0)
    if troubles != before:
        trends.put_troubles(tx, project, task_id, troubles)
