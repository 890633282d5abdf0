"""Fetch a run's workflow, and store it again with everything that follows when a run ends.

The caller holds the lock of the run's task.
"""

import json
from functools import lru_cache, partial

from qinglong.control import alerts
from qinglong.model.errors import StoreError
from qinglong.model.states import FAILURES, RECENT_RUNS
from qinglong.model.task import Task
from qinglong.model.workflow import Workflow
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads import runs as run_reads
from qinglong.store.reads import tasks as task_reads
from qinglong.store.wakeups import WORK
from qinglong.store.writes import runs, tasks

# Reloading every step at every result would make a run's cost grow with the square of its size.
# An entry is used only while its version is the stored one, and is absent while a transaction holds it.
_committed: dict[str, Workflow] = {}
_CACHED_RUNS, _CACHED_STEPS = 64, 1024

# Measured room in SQLite, indexes included.
_RUN_BYTES, _STEP_BYTES, _ATTEMPT_BYTES, _EVENT_BYTES = 400, 100, 110, 40
# A step's or attempt's row with more text than this spills into a page of its own.
_ROW_TEXT_BYTES, _PAGE_BYTES = 110, 1024


class DamagedRunError(StoreError):
    code = "store_damaged"


@lru_cache(maxsize=8)
def _parse(definition: str) -> Task:
    return Task(json.loads(definition))


def task_at(db: Reader, project: str, task_id: str, revision: int) -> Task:
    return _parse(task_reads.definition_text(db, project, task_id, revision))


def pinned_tasks(db: Reader, project: str, pins: dict[str, int]) -> dict[str, Task]:
    return {name: task_at(db, project, name, revision) for name, revision in pins.items()}


def open_workflow(tx: Transaction, seq: int, run_id: str, actor: str) -> Workflow:
    workflow: Workflow | None = tx.loaded.get(run_id)
    if workflow is None:
        workflow = _committed.pop(run_id, None)
        if workflow is None or (workflow.run.seq, workflow.run.version) != (seq, runs.version(tx, seq)):
            workflow = _load(tx, seq, run_id)
        hold(tx, workflow)
    workflow.begin(tx.now(), actor)
    return workflow


def hold(tx: Transaction, workflow: Workflow) -> None:
    run_id = workflow.run.id
    tx.loaded[run_id] = workflow
    # By id, so that a caller who lets go of many workflows on the way really frees them.
    tx.after_commit.append(partial(_keep, tx.loaded, run_id))


def _keep(loaded: dict[str, Workflow], run_id: str) -> None:
    workflow = loaded.pop(run_id, None)
    # A run that has not started may wait long, and would push out those at work.
    if (
        not workflow
        or workflow.run.finished_at_ms is not None
        or (workflow.run.status == "queued" and len(_committed) > 8)
    ):
        return
    older = list(_committed.values())
    _committed[run_id] = workflow
    steps = sum(len(each.steps) for each in older)
    for oldest in older:
        if len(_committed) <= _CACHED_RUNS and steps <= _CACHED_STEPS:
            break
        # Those with a job under way are no more than the job slots, and are certain to be needed again.
        if len(_committed) > _CACHED_RUNS or not oldest.is_at_work:
            _committed.pop(oldest.run.id, None)
            steps -= len(oldest.steps)


def _load(db: Reader, seq: int, run_id: str) -> Workflow:
    try:
        run = runs.load_run(db, seq)
        called = pinned_tasks(db, run.project_id, run.pins)
        workflow = Workflow(run, task_at(db, run.project_id, run.task_id, run.revision), called)
        for step in runs.load_steps(db, seq):
            workflow.adopt(step)
        if workflow.top.steps.keys() != workflow.task.steps.keys():
            raise KeyError("steps")
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        raise DamagedRunError(f"The records of run {run_id} are damaged ({error!r}).") from error
    return workflow


def save(tx: Transaction, workflow: Workflow) -> None:
    """Store a change. If it ended the run, the task's next waiting run gets its turn."""
    run = workflow.run
    if workflow.journal.ended_run:
        _save_ended(tx, workflow)
        _pass_turn(tx, run.project_id, run.task_id)
    else:
        runs.save(tx, workflow)


def abandon(tx: Transaction, project: str, task_id: str, seq: int) -> None:
    """End a damaged run, and let the one behind it go."""
    runs.abandon(tx, seq)
    _pass_turn(tx, project, task_id)


def _pass_turn(tx: Transaction, project: str, task_id: str) -> None:
    while (first := next(iter(run_reads.active(tx, project, task_id, 1)), None)) and first.held:
        try:
            workflow = open_workflow(tx, first.seq, first.id, "scheduler")
        except DamagedRunError:
            runs.abandon(tx, first.seq)
            continue
        workflow.release()
        (_save_ended if workflow.journal.ended_run else runs.save)(tx, workflow)
        tx.wake(WORK)


def text_room(*texts: str | None) -> int:
    """The room that the text of one step's or attempt's row takes."""
    size = len("".join(filter(None, texts)).encode(errors="replace"))
    return size * 3 // 2 + (_PAGE_BYTES if size > _ROW_TEXT_BYTES else 0)


def _save_ended(tx: Transaction, workflow: Workflow) -> None:
    run = workflow.run
    size = _RUN_BYTES + 5 * len(run.task_id) + 6 * len(run.project_id) + _EVENT_BYTES * run.event_sequence
    if run.params or run.carried or run.mutation_id:
        size += len(json.dumps([run.params, run.carried])) * 3 // 2 + 3 * len(run.mutation_id or "")
    for step in workflow.steps.values():
        needs = "" if step.is_item else " ".join(step.spec.needs)
        size += _STEP_BYTES + text_room(step.key, needs, step.spec.approval, step.cause_key)
        size += step.attempt_count * _ATTEMPT_BYTES + (_EVENT_BYTES + len(step.key) if step.result_code else 0)
    run.bytes = (run.bytes + size) * tx.store.bulk
    runs.save(tx, workflow)

    task = task_reads.find(tx, run.project_id, run.task_id)
    if task is None:
        return
    result = {"runId": run.id, "status": run.status, "finishedAtMs": run.finished_at_ms}
    columns: dict[str, object] = {
        "recent": json.dumps([result, *json.loads(task.recent)][:RECENT_RUNS], separators=(",", ":"))
    }
    add = {"run_bytes": run.bytes}
    if run.status == "succeeded":
        columns["last_success_seq"], add["success_count"] = max(run.seq, task.last_success_seq or 0), 1
    elif run.status in FAILURES:
        columns["last_failure_seq"], add["failure_count"] = max(run.seq, task.last_failure_seq or 0), 1
    tasks.update(tx, run.project_id, run.task_id, add, **columns)
    if run.status != "cancelled" and workflow.task.notify:
        alerts.run_ended(tx, workflow)
