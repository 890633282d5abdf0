"""Claim a ready step, and record how its attempt ended."""

import json
from enum import Enum, auto
from time import monotonic
from typing import NamedTuple

from qinglong.control import alerts, fan_outs, locks, restarts, workflows
from qinglong.control.inputs import StoredInputs, encode_outputs
from qinglong.control.payloads import payload_of
from qinglong.keys.ring import KeyRing, KeyRingError
from qinglong.model.confinement import is_relative
from qinglong.model.environment import Environment
from qinglong.model.run import DamagedRunError, Step
from qinglong.model.states import (
    CANCELLED,
    DETAIL_LENGTH,
    Actor,
    AttemptStatus,
    Outcome,
    StepFault,
    StepStatus,
    attempt_id,
)
from qinglong.model.subscription import Release
from qinglong.model.task import StepSpec
from qinglong.model.text import one_line
from qinglong.model.units import MINUTE, SECOND
from qinglong.model.workflow import Workflow
from qinglong.store.base import Transaction
from qinglong.store.reads import scripts
from qinglong.store.reads.owners import Owner
from qinglong.store.reads.scripts import FolderState
from qinglong.store.writes import access, queue, runs, tasks
from qinglong.store.writes.queue import Place


class Claim(NamedTuple):
    """An attempt that is durably ours to make. With a `fault`, it fails without a process."""

    place: Place
    number: int
    attempt: int
    spec: StepSpec
    variables: dict[str, str]
    masks: set[str]
    fault: Outcome | None = None
    timezone: str | None = None
    #: For a step that runs a subscription's script: what its last good sync recorded.
    release: Release | None = None
    #: For a step that works in the project's script folder: what a node must have there.
    script_folder: FolderState | None = None
    #: False for a task with keep_alive.
    takes_slot: bool = True
    #: For a task with a webhook: the body of the call that started the run.
    payload: bytes | None = None
    #: On the monotonic clock.
    claimed_at: float | None = None

    @property
    def id(self) -> str:
        return attempt_id(self.place.run_id, self.number)


class Result(NamedTuple):
    place: Place
    number: int
    outcome: Outcome
    outputs: dict[str, str] | None = None
    #: The secret values that the outputs hold.
    masks: tuple[str, ...] = ()
    #: False where it is known to have printed nothing, which spares looking for its log.
    may_have_log: bool = True
    #: The scripts that its command names, each with a digest of its content.
    scripts: dict[str, str] | None = None
    #: What it wrote to $QINGLONG_SECRETS.
    written_secrets: bytes = b""
    #: What it wrote to $QINGLONG_NOTIFY, masked.
    message: str = ""
    #: Its executor was stopped, and ended it after the grace period.
    ended_by_stop: bool = False
    #: As in its claim.
    claimed_at: float | None = None

    @property
    def id(self) -> str:
        return attempt_id(self.place.run_id, self.number)


class NoClaim(Enum):
    #: The step needed no process, or is not there to take after all. What is ready may have changed.
    HANDLED = auto()
    #: Another node was there first, or holds the task.
    CONTENDED = auto()


def _open(tx: Transaction, place: Place, actor: Actor) -> tuple[Workflow, Step] | None:
    """None if the run is damaged, which ends it, or has already ended."""
    try:
        workflow = workflows.open_workflow(tx, place.run_seq, place.run_id, actor)
    except DamagedRunError:
        workflow = None
    if workflow is None or place.step_key not in workflow.steps:
        workflows.abandon(tx, place.project_id, place.task_id, place.run_seq, place.run_id)
        return None
    return (workflow, workflow.steps[place.step_key]) if workflow.run.finished_at_ms is None else None


def claim(tx: Transaction, keys: KeyRing, owner: Owner, place: Place) -> Claim | NoClaim:
    """Take a step from the queue."""
    if not queue.lock_if_queued(tx, place):
        return NoClaim.CONTENDED
    workflow, step = _open(tx, place, Actor.EXECUTOR) or (None, None)
    if workflow is None or step is None or step.status != StepStatus.READY:
        # Mostly another node was quicker, and the row is gone. One that damage left must not come up for ever.
        queue.remove(tx, place)
        return NoClaim.HANDLED
    run = workflow.run
    # Between the choice and the lock, another node may have made an attempt, taken the run, or declared us dead.
    if step.attempt_count and not queue.is_due(tx, place, step.position, tx.now()):
        return NoClaim.HANDLED
    if run.owner_id not in (None, owner.id) and queue.is_taking_work(tx, str(run.owner_id)):
        return NoClaim.HANDLED
    if tx.store.clustered and not queue.is_taking_work(tx, owner.id):
        return NoClaim.CONTENDED
    if workflow.has_locks and (answer := locks.take(tx, workflow, step, place, owner)) is not locks.Answer.GRANTED:
        return NoClaim.CONTENDED if answer is locks.Answer.TRY_AGAIN else NoClaim.HANDLED
    run.owner_id = owner.id
    if fan_outs.item_is_gone(tx, workflow, step):
        workflow.skip(step, "item_removed")
        workflows.save(tx, workflow)
        return NoClaim.HANDLED
    if step.runs_command:
        taken = _prepare(tx, keys, place, workflow, step, workflow.start_attempt(step))
    elif fault := _expand(tx, keys, workflow, step, default_width=max(1, owner.slots // 2)):
        # The fault is recorded like any other: as an attempt that failed.
        number = workflow.start_attempt(step)
        taken = Claim(
            place=place,
            number=number,
            attempt=step.attempt_count,
            spec=step.spec,
            variables={},
            masks=set(),
            fault=fault,
        )
    else:
        workflows.save(tx, workflow)
        return NoClaim.HANDLED
    queue.insert_attempt(tx, place, taken.number, taken.attempt, owner, workflow.journal.at_ms)
    workflows.save(tx, workflow)
    return taken


def _expand(tx: Transaction, keys: KeyRing, workflow: Workflow, step: Step, default_width: int) -> Outcome | None:
    """Create the children of a fan-out or a sub-workflow. Returns the fault, if they cannot be."""
    try:
        items = fan_outs.start(tx, keys, workflow, step) if step.fans_out else {}
        workflow.expand(step, items, default_width)
    except StepFault as fault:
        return fault.outcome
    return None


def reclaim(tx: Transaction, keys: KeyRing, place: Place, number: int) -> Claim | None:
    """For a claim whose commit we never heard of, and whose process we therefore never started."""
    tasks.lock(tx, place.project_id, place.task_id)
    if (opened := _open(tx, place, Actor.EXECUTOR)) is None:
        queue.end_attempt(tx, place.run_seq, number, CANCELLED, log_bytes=0, now=tx.now())
        locks.release_all(tx, place.run_seq)
        return None
    workflow, step = opened
    if (step.status, step.last_attempt) != (StepStatus.RUNNING, number):
        return None
    return _prepare(tx, keys, place, workflow, step, number)


def _prepare(tx: Transaction, keys: KeyRing, place: Place, workflow: Workflow, step: Step, number: int) -> Claim:
    environment = Environment(StoredInputs(tx, keys, workflow), workflow.run.params)
    try:
        if not step.runs_command:
            raise StepFault("spawn_failed", "Its children could not be created.")
        variables, fault = environment.variables(step), None
    except StepFault as error:
        variables, fault = {}, error.outcome
    in_project = is_relative(step.spec.workdir) and not step.spec.subscription
    return Claim(
        place=place,
        number=number,
        attempt=step.attempt_count,
        spec=step.spec,
        variables=variables,
        masks=environment.masks,
        fault=fault,
        timezone=workflow.task.timezone,
        script_folder=scripts.state(tx, place.project_id) if in_project else None,
        payload=payload_of(tx, workflow),
        claimed_at=monotonic(),
        takes_slot=not workflow.task.keep_alive,
        release=_release(tx, place.project_id, step.spec.subscription) if step.spec.subscription else None,
    )


def _release(tx: Transaction, project: str, subscription: str) -> Release | None:
    from qinglong.store.reads import subscriptions

    return subscriptions.release(tx, project, subscription)


def finish(tx: Transaction, keys: KeyRing, result: Result, log_bytes: int, actor: Actor = Actor.EXECUTOR) -> bool:
    """Store a result with all that it makes ready. False for a late one: the attempt had already ended."""
    place = result.place
    if result.written_secrets:
        # A project's lock is always taken before a task's.
        access.lock_project(tx, place.project_id)
    tasks.lock(tx, place.project_id, place.task_id)
    if (opened := _open(tx, place, actor)) is None:
        has_ended_now = _end_attempt(tx, result, result.outcome, log_bytes, tx.now())
        locks.release_all(tx, place.run_seq)
        return has_ended_now
    workflow, step = opened
    if (step.status, step.last_attempt) != (StepStatus.RUNNING, result.number):
        # It has ended already, unless its records are damaged. Even then it must not stay open.
        return _end_attempt(tx, result, result.outcome, log_bytes, tx.now())
    outcome, masks, outputs = result.outcome, result.masks, None
    if result.written_secrets:
        from qinglong.control import secret_writes

        outcome, masks = secret_writes.store(
            tx, keys, workflow, step, result.written_secrets, outcome, result.outputs or {}, masks
        )
    if result.outputs:
        try:
            outputs = encode_outputs(keys, place.project_id, result.outputs, masks)
        except KeyRingError as error:
            detail = f"Its outputs cannot be encrypted. {error.message}"
            outcome = Outcome(AttemptStatus.FAILED, "secret_unreadable", detail)
    _discount_clock_jump(tx, result, workflow, step)
    if workflow.task.keep_alive and not workflow.run.cancel_requested:
        outcome = _outcome_of_daemon(tx, workflow, outcome, result.ended_by_stop)
    _end_attempt(tx, result, outcome, log_bytes, workflow.journal.at_ms)
    workflow.end_attempt(step, outcome)
    workflow.run.bytes += workflows.text_room(place.step_key, _detail(outcome), outcome.code, _scripts(result))
    # Only the last attempt's outputs count.
    if outputs and step.finished_at_ms is not None:
        key_id, content = outputs
        runs.put_outputs(tx, place.run_seq, place.step_key, key_id, content)
        workflow.run.bytes += len(content) + min(len(content) // 2, 1024) + 2 * len(place.step_key) + 40
    if result.message:
        alerts.message(tx, workflow, step, result.message)
    workflows.save(tx, workflow)
    return True


def _outcome_of_daemon(tx: Transaction, workflow: Workflow, outcome: Outcome, ended_by_stop: bool) -> Outcome:
    if ended_by_stop:
        # That is how such a job is meant to end, so it is no failure.
        workflow.cancel("server_stopped")
        return outcome._replace(status=CANCELLED.status, code=CANCELLED.code)
    if outcome.status == AttemptStatus.SUCCEEDED and restarts.is_in_a_loop(tx, workflow.run, workflow.journal.at_ms):
        return outcome._replace(status=AttemptStatus.FAILED, code="keeps_ending")
    return outcome


def _discount_clock_jump(tx: Transaction, result: Result, workflow: Workflow, step: Step) -> None:
    """A job that was running when NTP set the clock ten days on did not take ten days, and is not slow."""
    if result.claimed_at is None:
        return
    started_at_ms = workflow.journal.at_ms - round((monotonic() - result.claimed_at) * SECOND)
    # The step's last change was the start of this attempt.
    if started_at_ms - step.updated_at_ms > MINUTE:
        queue.move_attempt_start(tx, result.place.run_seq, result.number, started_at_ms)
        step.started_at_ms = started_at_ms
        # A run must not begin later than one of its other attempts.
        if len(workflow.steps) == step.attempt_count == 1:
            workflow.run.started_at_ms = started_at_ms


def _end_attempt(tx: Transaction, result: Result, outcome: Outcome, log_bytes: int, at_ms: int) -> bool:
    place, outcome = result.place, outcome._replace(detail=_detail(outcome))
    has_ended_now = queue.end_attempt(tx, place.run_seq, result.number, outcome, log_bytes, at_ms, _scripts(result))
    if has_ended_now and log_bytes:
        tasks.update(tx, place.project_id, place.task_id, add={"log_bytes": log_bytes})
    return has_ended_now


def _scripts(result: Result) -> str | None:
    return json.dumps(result.scripts) if result.scripts else None


def _detail(outcome: Outcome) -> str | None:
    return one_line(outcome.detail, DETAIL_LENGTH) if outcome.detail else None
