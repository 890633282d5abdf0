"""Claim a ready step, and record how its attempt ended."""

from typing import NamedTuple

from qinglong.control import workflows
from qinglong.control.inputs import StoredInputs, encode_outputs
from qinglong.keys.ring import KeyRing, KeyRingError
from qinglong.model.environment import Environment
from qinglong.model.run import Step
from qinglong.model.states import DETAIL_LENGTH, Outcome, StepFault, attempt_id
from qinglong.model.task import StepSpec
from qinglong.model.text import one_line
from qinglong.model.workflow import Workflow
from qinglong.store.base import Transaction
from qinglong.store.reads.owners import Owner
from qinglong.store.writes import queue, runs, tasks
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

    @property
    def id(self) -> str:
        return attempt_id(self.place.run_id, self.number)


def _open(tx: Transaction, place: Place, actor: str) -> tuple[Workflow, Step] | None:
    try:
        workflow = workflows.open_workflow(tx, place.run_seq, place.run_id, actor)
    except workflows.DamagedRunError:
        workflow = None
    if workflow is None or place.step_key not in workflow.steps:
        workflows.abandon(tx, place.project_id, place.task_id, place.run_seq)
        return None
    return workflow, workflow.steps[place.step_key]


def claim(tx: Transaction, keys: KeyRing, owner: Owner, place: Place) -> Claim | bool:
    """Take a step from the queue. True: it needed no process, or is gone. False: another node was there first."""
    if not queue.lock_if_queued(tx, place):
        return False
    if not (opened := _open(tx, place, "executor")):
        return True
    workflow, step = opened
    run = workflow.run
    # Between the choice and the lock, another node may have taken the step or its run, or declared us dead.
    if step.status != "ready" or (step.attempt_count and not queue.is_due(tx, run.seq, step.position, tx.now())):
        return True
    if run.owner_id not in (None, owner.id) and queue.is_taking_work(tx, str(run.owner_id)):
        return True
    if tx.store.clustered and not queue.is_taking_work(tx, owner.id):
        return False
    run.owner_id = owner.id
    if not step.runs_command:
        try:
            count = Environment(StoredInputs(tx, keys, workflow), run.params).count_items(step) if step.fans_out else 0
            workflow.expand(step, count, max(1, owner.slots // 2))
            workflows.save(tx, workflow)
            return True
        except StepFault as fault:
            taken = Claim(place, workflow.start_attempt(step), step.attempt_count, step.spec, {}, set(), fault.outcome)
    else:
        taken = _prepare(tx, keys, place, workflow, step, workflow.start_attempt(step))
    queue.insert_attempt(tx, place, taken.number, taken.attempt, owner, workflow.journal.at_ms)
    workflows.save(tx, workflow)
    return taken


def reclaim(tx: Transaction, keys: KeyRing, place: Place, number: int) -> Claim | None:
    """For a claim whose commit we never heard of, and whose process we therefore never started."""
    tasks.lock(tx, place.project_id, place.task_id)
    opened = _open(tx, place, "executor")
    if opened is None or (opened[1].status, opened[1].last_attempt) != ("running", number):
        return None
    return _prepare(tx, keys, place, *opened, number)


def _prepare(tx: Transaction, keys: KeyRing, place: Place, workflow: Workflow, step: Step, number: int) -> Claim:
    environment = Environment(StoredInputs(tx, keys, workflow), workflow.run.params)
    try:
        if not step.runs_command:
            raise StepFault("spawn_failed", "Its children could not be created.")
        variables, fault = environment.variables(step), None
    except StepFault as error:
        variables, fault = {}, error.outcome
    return Claim(
        place, number, step.attempt_count, step.spec, variables, environment.masks, fault, workflow.task.timezone
    )


def finish(tx: Transaction, keys: KeyRing, result: Result, log_bytes: int, actor: str = "executor") -> bool:
    """Store a result with all that it makes ready. False for a late one: the attempt had already ended."""
    place, outcome = result.place, result.outcome
    tasks.lock(tx, place.project_id, place.task_id)
    opened = _open(tx, place, actor)
    stored = None
    if result.outputs:
        try:
            stored = encode_outputs(keys, place.project_id, result.outputs, result.masks)
        except KeyRingError as error:
            outcome = Outcome("failed", "secret_unreadable", f"Its outputs cannot be encrypted. {error.message}")
    if outcome.detail:
        outcome = outcome._replace(detail=one_line(outcome.detail, DETAIL_LENGTH))
    ended_at = opened[0].journal.at_ms if opened else tx.now()
    if not queue.end_attempt(tx, place.run_seq, result.number, outcome, log_bytes, ended_at):
        return False
    if log_bytes:
        tasks.update(tx, place.project_id, place.task_id, {"log_bytes": log_bytes})
    if opened:
        workflow, step = opened
        workflow.end_attempt(step, outcome)
        workflow.run.bytes += workflows.text_room(place.step_key, outcome.detail, outcome.code)
        # Only the last attempt's outputs count.
        if stored and step.finished_at_ms is not None:
            runs.put_outputs(tx, place.run_seq, place.step_key, *stored)
            workflow.run.bytes += len(stored[1]) + min(len(stored[1]) // 2, 1024) + 2 * len(place.step_key) + 40
        workflows.save(tx, workflow)
    return True
