"""Start, retry and cancel runs, and decide approvals."""

from qinglong.control import fan_outs, workflows
from qinglong.model.confinement import check_retry
from qinglong.model.errors import ConflictError, InputError, NotFoundError, QinglongError, suggestion
from qinglong.model.limits import WAITING_RUNS
from qinglong.model.run import DamagedRunError, Run
from qinglong.model.shapes import Json
from qinglong.model.states import Actor, Origin, RunStatus, StepStatus
from qinglong.model.task import Task
from qinglong.model.variables import check_variable
from qinglong.model.workflow import Workflow
from qinglong.store.audit import new_id
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads import keep_alive
from qinglong.store.reads import runs as run_reads
from qinglong.store.reads import tasks as task_reads
from qinglong.store.reads.runs import RunRow
from qinglong.store.wakeups import CANCELS, WORK
from qinglong.store.writes import queue, runs, tasks


class TooManyWaitingError(QinglongError):
    status = 429
    code = "too_many_waiting"


def start(
    tx: Transaction,
    project: str,
    task_id: str,
    params: dict[str, str],
    mutation_id: str | None = None,
    expected_revision: int | None = None,
    owner_id: str | None = None,
) -> Json:
    """`owner_id` keeps the run for a foreground executor."""
    tasks.lock(tx, project, task_id)
    if mutation_id and (existing := runs.with_mutation(tx, project, task_id, mutation_id)):
        task = workflows.task_at(tx, project, task_id, existing.revision)
        return _repeated(existing, existing.retry_of is None and existing.params == _overrides(task, params))
    revision = task_reads.require(tx, project, task_id).revision
    if expected_revision not in (None, revision):
        raise ConflictError(f"The task is now at revision {revision}.", "revision_mismatch")
    task = workflows.task_at(tx, project, task_id, revision)
    for name, value in params.items():
        if name not in task.params:
            hint = suggestion(name[:64], task.params) or " Declare it under params."
            raise InputError(f"Task {task_id} has no parameter {name[:64]!a}.{hint}")
        check_variable(name, value)
    if task.keep_alive and (active := run_reads.active(tx, project, task_id, 1)):
        return _one_copy(active[0], has_params=bool(params))
    run = new_run(tx, project, task_id, revision, task, Origin.MANUAL)
    run.params = _overrides(task, params)
    run.mutation_id = mutation_id
    run.owner_id = owner_id
    create(tx, run, task, Actor.USER)
    return {"status": "accepted", "runId": run.id}


def _one_copy(active: RunRow, has_params: bool) -> Json:
    """The answer to a start of a task with keep_alive that has a run under way."""
    if has_params or active.cancel_requested:
        problem = "is still stopping" if active.cancel_requested else "is under way. Disable the task first"
        raise ConflictError(f"The task is kept alive as one copy, and run {active.id} {problem}.", "run_active")
    return {"status": "existing", "runId": active.id}


def _overrides(task: Task, params: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in params.items() if value != task.params.get(name)}


def _repeated(existing: Run, is_same_request: bool) -> Json:
    """The answer to a request whose mutationId has already started a run."""
    if not is_same_request:
        raise ConflictError(
            f"That mutationId already started run {existing.id}, for a different request. Send a new one.",
            "mutation_id_reused",
        )
    return {"status": "existing", "runId": existing.id}


def retry(
    tx: Transaction, project: str, run_id: str, owner_id: str | None = None, mutation_id: str | None = None
) -> Json:
    """A new run of the same revision and parameters, in which the steps that succeeded are already done.

    An approval carries over to a run's first retry only. Any later retry of that run asks again.
    """
    row = _lock_run(tx, project, run_id)
    if keep_alive.restarts(tx, project, row.task_id) is not None:
        # Its one copy must be of the current revision.
        return start(tx, project, row.task_id, params={}, mutation_id=mutation_id, owner_id=owner_id)
    if mutation_id and (existing := runs.with_mutation(tx, project, row.task_id, mutation_id)):
        return _repeated(existing, existing.retry_of == run_id)
    if row.finished_at_ms is None:
        raise ConflictError("The run has not ended. Wait for it, or cancel it first.", "run_active")
    if (task := task_reads.find(tx, project, row.task_id)) is None or task.deleted:
        raise ConflictError("The run's task has been deleted.", "task_deleted")
    earlier = workflows.open_workflow(tx, row.seq, run_id, Actor.USER)
    check_retry(earlier.task, workflows.task_at(tx, project, row.task_id, task.revision))
    if all(step.status in (StepStatus.SUCCEEDED, StepStatus.SKIPPED) for step in earlier.top.steps.values()):
        raise ConflictError(
            "Every step of the run succeeded or was not needed. Start the task instead.", "nothing_to_retry"
        )
    run = Run(new_id(), project=project, task_id=row.task_id, revision=row.revision, origin=Origin.MANUAL, now=tx.now())
    run.params = earlier.run.params
    run.pins = earlier.run.pins
    run.retry_of = run_id
    run.mutation_id = mutation_id
    run.owner_id = owner_id
    run.carried = earlier.reusable_keys(ask_again=runs.was_retried(tx, row.seq))
    create(tx, run, earlier.task, Actor.USER)
    fan_outs.carry_over(tx, row.seq, run)
    runs.mark_retried(tx, row.seq, run.id)
    return {"status": "accepted", "runId": run.id}


def new_run(tx: Transaction, project: str, task_id: str, revision: int, task: Task, origin: Origin) -> Run:
    run = Run(new_id(), project=project, task_id=task_id, revision=revision, origin=origin, now=tx.now())
    run.pins = current_revisions(tx, project, task)
    return run


def current_revisions(db: Reader, project: str, task: Task) -> dict[str, int]:
    """Of every task that this one calls, at any depth."""
    pins: dict[str, int] = {}
    wanted = list(task.calls)
    while wanted:
        if (name := wanted.pop()) not in pins:
            if (row := task_reads.find(db, project, name)) is None or row.deleted:
                raise ConflictError(f"It calls the task {name}, which does not exist.", "called_task_missing")
            pins[name] = row.revision
            wanted += workflows.task_at(db, project, name, row.revision).calls
    return pins


def create(tx: Transaction, run: Run, task: Task, actor: Actor, **task_columns: object) -> None:
    """Store a new run, which starts at once or waits its turn as the task's `overlap` says."""
    project, task_id = run.project_id, run.task_id
    _check_room_to_wait(tx, project, task_id)
    called = workflows.pinned_tasks(tx, project, run.pins)
    if task.overlap == "replace":
        cancel_all(tx, project, task_id, "replaced", actor)
    workflow = Workflow(run, task, called)
    workflows.hold(tx, workflow)
    workflow.begin(run.created_at_ms, actor)
    workflow.create()
    ahead = [] if task.overlap == "allow" else run_reads.active(tx, project, task_id, 1)
    if not ahead:
        workflow.release()
    elif run.origin == Origin.MANUAL and ahead[0].status == RunStatus.QUEUED:
        # A person is waiting now, and should not have to sit out another run's jitter.
        queue.make_due(tx, project, task_id, ahead[0].seq)
    workflows.save(tx, workflow)
    tasks.update(tx, project, task_id, None, last_run_seq=run.seq, **task_columns)
    tx.wake(WORK)


def _check_room_to_wait(tx: Transaction, project: str, task_id: str) -> None:
    """At the limit, only tasks that have a backlog are refused: every task may always have a few runs waiting."""
    if not runs.has_queued(tx, project, task_id, WAITING_RUNS // 1000):
        return
    # The first count reads only an index, and mostly spares us the second.
    if runs.active_count(tx) >= WAITING_RUNS and runs.queued_count(tx) >= WAITING_RUNS:
        raise TooManyWaitingError(
            f"The limit of {WAITING_RUNS:,} waiting runs is reached, and task {task_id} has a backlog. "
            "Let its runs start, or cancel some."
        )


def cancel(tx: Transaction, project: str, run_id: str) -> Json:
    row = _lock_run(tx, project, run_id)
    if row.finished_at_ms is not None:
        return {"status": "already_terminal", "runId": run_id}
    if row.cancel_requested:
        return {"status": "already_requested", "runId": run_id}
    _cancel(tx, row, "requested", Actor.USER)
    return {"status": "accepted", "runId": run_id}


def cancel_all(tx: Transaction, project: str, task_id: str, reason: str, actor: str, running: bool = True) -> None:
    """Newest first, so that none gets its turn on the way. Without `running`, only those that wait."""
    for row in reversed(run_reads.active(tx, project, task_id, 2 * WAITING_RUNS)):
        if not row.cancel_requested and (running or row.status != RunStatus.RUNNING):
            _cancel(tx, row, reason, actor)
            tx.loaded.pop(row.id, None)


def _cancel(tx: Transaction, row: RunRow, reason: str, actor: str) -> None:
    try:
        workflow = workflows.open_workflow(tx, row.seq, row.id, actor)
    except DamagedRunError:
        workflows.abandon(tx, row.project_id, row.task_id, row.seq, row.id)
        return
    workflow.cancel(reason)
    workflows.save(tx, workflow)
    tx.wake(CANCELS)


def decide(tx: Transaction, project: str, run_id: str, step_key: str, approved: bool) -> Json:
    workflow = workflows.open_workflow(tx, _lock_run(tx, project, run_id).seq, run_id, Actor.USER)
    step = workflow.steps.get(step_key)
    if step is None:
        raise NotFoundError(f"The run has no such step.{suggestion(step_key, workflow.steps)}", "step_not_found")
    has_this_answer = step.status == StepStatus.SUCCEEDED if approved else step.result_code == "rejected"
    if step.spec.approval and has_this_answer:
        return {"status": "already_decided", "runId": run_id}
    if step.status != StepStatus.WAITING_APPROVAL:
        raise ConflictError(f"Step {step_key} is not waiting for approval: it is {step.status}.", "step_not_waiting")
    workflow.decide(step, approved)
    workflows.save(tx, workflow)
    tx.wake(WORK)
    return {"status": "accepted", "runId": run_id}


def _lock_run(tx: Transaction, project: str, run_id: str) -> RunRow:
    """The run as it stands once its task is locked."""
    tasks.lock(tx, project, run_reads.require(tx, project, run_id).task_id)
    return run_reads.require(tx, project, run_id)
