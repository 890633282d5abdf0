"""Ask for, take and release the locks of tasks and steps. The caller holds the row lock of the run's task.

A step that waits for a lock stays in the queue, where no executor sees it until it is first in each of its lines.
"""

from enum import Enum, auto

from qinglong.model.locks import WHOLE_RUN, is_holder, request_of_run, request_of_step
from qinglong.model.run import Step
from qinglong.model.states import StepStatus
from qinglong.model.workflow import Workflow
from qinglong.store.base import Transaction
from qinglong.store.reads.owners import Owner
from qinglong.store.wakeups import WORK
from qinglong.store.writes import locks, queue
from qinglong.store.writes.queue import Place


class Answer(Enum):
    GRANTED = auto()
    NOT_ITS_TURN = auto()
    #: Another transaction holds the project's row for a moment.
    TRY_AGAIN = auto()


def follow(tx: Transaction, workflow: Workflow) -> None:
    """After a change is stored. A step that must first wait out a delay gets in line only when it is claimed."""
    seq = workflow.run.seq
    if workflow.journal.ended_run:
        release_all(tx, seq)
        return
    for step, status_before in workflow.journal.changed.values():
        # A command lets go between its attempts too.
        has_left = status_before in (StepStatus.READY, StepStatus.RUNNING) and step.status != StepStatus.RUNNING
        if has_left and is_holder(workflow, step) and locks.release(tx, seq, step.key):
            tx.wake(WORK)
        if step.status == StepStatus.READY and not step.delay_ms:
            _ask(tx, workflow, step)


def release_all(tx: Transaction, seq: int) -> None:
    """For a run that has ended."""
    if locks.release_of_ended_run(tx, seq):
        tx.wake(WORK)


def take(tx: Transaction, workflow: Workflow, step: Step, place: Place, owner: Owner) -> Answer:
    """For a step that is about to start."""
    _ask(tx, workflow, step)
    if not locks.is_waiting(tx, place.run_seq, step.key):
        return Answer.GRANTED
    if not locks.try_lock_project(tx, place.project_id):
        return Answer.TRY_AGAIN
    if queue.is_locked_out(tx, owner, place):
        return Answer.NOT_ITS_TURN
    locks.grant(tx, place.run_seq, step.key)
    return Answer.GRANTED


def _ask(tx: Transaction, workflow: Workflow, step: Step) -> None:
    run = workflow.run
    if workflow.task.lock and not locks.has_asked(tx, run.seq, WHOLE_RUN):
        locks.join_lines(tx, run.project_id, run.seq, request_of_run(workflow))
    if is_holder(workflow, step) and not locks.has_asked(tx, run.seq, step.key):
        locks.join_lines(tx, run.project_id, run.seq, request_of_step(workflow, step))
