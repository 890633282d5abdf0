"""Fetch a run's workflow, and store it again with everything that follows when a run ends.

The caller holds the lock of the run's task.
"""

import json
from functools import lru_cache, partial

from qinglong.control import alerts, locks, restarts, trends
from qinglong.control.workflow_cache import WorkflowCache
from qinglong.model.errors import StoreError
from qinglong.model.run import DamagedRunError
from qinglong.model.shapes import Json
from qinglong.model.states import FAILURES, RECENT_RUNS, Actor, RunStatus
from qinglong.model.task import Task, load_task
from qinglong.model.workflow import Workflow
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads import runs as run_reads
from qinglong.store.reads import tasks as task_reads
from qinglong.store.wakeups import CANCELS, WORK
from qinglong.store.writes import damage, runs, tasks

_committed = WorkflowCache()
_load_task = lru_cache(maxsize=8)(load_task)

# Measured room in SQLite, indexes included.
_RUN_BYTES, _STEP_BYTES, _ATTEMPT_BYTES, _EVENT_BYTES = 330, 100, 110, 26
# A step with a result code is in one more index.
_INDEX_ENTRY_BYTES = 40
# A step's or attempt's row with more text than this spills into a page of its own.
_ROW_TEXT_BYTES, _PAGE_BYTES = 110, 1024


def task_at(db: Reader, project: str, task_id: str, revision: int) -> Task:
    """If the revision is missing or damaged, the StoreError has the code store_damaged."""
    return _load_task(task_reads.definition_text(db, project, task_id, revision))


def pinned_tasks(db: Reader, project: str, pins: dict[str, int]) -> dict[str, Task]:
    return {name: task_at(db, project, name, revision) for name, revision in pins.items()}


def open_workflow(tx: Transaction, seq: int, run_id: str, actor: str) -> Workflow:
    workflow: Workflow | None = tx.loaded.get(run_id)
    if workflow is None:
        workflow = _committed.take(run_id)
        if workflow is None or (workflow.run.seq, workflow.run.version) != (seq, runs.version(tx, seq)):
            workflow = _load(tx, seq, run_id)
        hold(tx, workflow)
    workflow.begin(tx.now(), actor)
    return workflow


def hold(tx: Transaction, workflow: Workflow) -> None:
    """Keep the workflow for the rest of the transaction, and cache it if that commits."""
    run_id = workflow.run.id
    tx.loaded[run_id] = workflow
    # By id, so that a caller who lets go of many workflows on the way really frees them.
    tx.after_commit.append(partial(_cache, tx.loaded, run_id))


def _cache(loaded: dict[str, Workflow], run_id: str) -> None:
    if workflow := loaded.pop(run_id, None):
        _committed.put(workflow)


def _load(db: Reader, seq: int, run_id: str) -> Workflow:
    run = runs.load_run(db, seq, run_id)
    try:
        task = task_at(db, run.project_id, run.task_id, run.revision)
        called = pinned_tasks(db, run.project_id, run.pins)
    except StoreError as error:
        if error.code != "store_damaged":
            raise
        raise DamagedRunError(run_id, "a definition that it uses cannot be read") from error
    if any(name not in called for each in (task, *called.values()) for name in each.calls):
        raise DamagedRunError(run_id, "it has no revision of a task that it calls")
    workflow = Workflow(run, task, called)
    for step in runs.load_steps(db, seq, run_id):
        if not workflow.has_place_for(step.key):
            raise DamagedRunError(run_id, "it has a step that its definition does not")
        workflow.adopt(step)
    if not workflow.has_all_steps():
        raise DamagedRunError(run_id, "one of its steps is missing")
    return workflow


def save(tx: Transaction, workflow: Workflow) -> None:
    """Store a change. If it ended the run, the task's next waiting run gets its turn."""
    _store(tx, workflow)
    if workflow.journal.ended_run:
        _pass_turn(tx, workflow.run.project_id, workflow.run.task_id)


def abandon(tx: Transaction, project: str, task_id: str, seq: int, run_id: str) -> None:
    """End a damaged run as a failure, with its events and its alert, and let the one behind it go."""
    _fail_damaged(tx, project, task_id, seq, run_id)
    _pass_turn(tx, project, task_id)


def _fail_damaged(tx: Transaction, project: str, task_id: str, seq: int, run_id: str) -> None:
    tx.loaded.pop(run_id, None)
    locks.release_all(tx, seq)
    if (ended_at_ms := damage.fail_run(tx, project, task_id, seq, Actor.RECOVERY)) is None:
        return
    _record_result(tx, project, task_id, seq, run_id, RunStatus.FAILED, ended_at_ms, run_bytes=0)
    trends.run_abandoned(tx, project, task_id, seq, run_id, ended_at_ms)
    alerts.run_abandoned(tx, project, task_id, run_id)
    restarts.back_off(tx, project, task_id)
    # Any of its jobs that still run are to be ended.
    tx.wake(CANCELS)


def _pass_turn(tx: Transaction, project: str, task_id: str) -> None:
    """A loop, because a run may end as soon as it gets its turn."""
    while (active := run_reads.active(tx, project, task_id, 1)) and active[0].held:
        first = active[0]
        try:
            workflow = open_workflow(tx, first.seq, first.id, Actor.SCHEDULER)
        except DamagedRunError:
            _fail_damaged(tx, project, task_id, first.seq, first.id)
            continue
        workflow.release()
        _store(tx, workflow)
        tx.wake(WORK)


def _store(tx: Transaction, workflow: Workflow) -> None:
    run = workflow.run
    if workflow.journal.ended_run:
        run.bytes = (run.bytes + _rows_room(workflow)) * tx.store.bulk
    runs.save(tx, workflow)
    if workflow.has_locks:
        locks.follow(tx, workflow)
    if workflow.journal.ended_run:
        _follow_end(tx, workflow)


def _follow_end(tx: Transaction, workflow: Workflow) -> None:
    run, ended_at_ms = workflow.run, workflow.journal.at_ms
    _record_result(tx, run.project_id, run.task_id, run.seq, run.id, run.status, ended_at_ms, run.bytes)
    if run.status == RunStatus.CANCELLED:
        restarts.run_cancelled(tx, run)
        return
    trends.run_ended(tx, workflow)
    quit_early = workflow.task.keep_alive and restarts.run_ended(tx, run, ended_at_ms)
    if not quit_early:
        alerts.run_ended(tx, workflow)


def _record_result(
    tx: Transaction,
    project: str,
    task_id: str,
    seq: int,
    run_id: str,
    status: RunStatus,
    ended_at_ms: int,
    run_bytes: int,
) -> None:
    """A task is failing while its last failure is later than its last success. A cancelled run is neither."""
    if (task := task_reads.find(tx, project, task_id)) is None:
        return
    result = {"runId": run_id, "status": status, "finishedAtMs": ended_at_ms}
    recent = [result, *stored_entries(task.recent)][:RECENT_RUNS]
    columns: Json = {"recent": json.dumps(recent, separators=(",", ":"))}
    add = {"run_bytes": run_bytes}
    if status == RunStatus.SUCCEEDED:
        columns["last_success_seq"] = max(seq, task.last_success_seq or 0)
        add["success_count"] = 1
    elif status in FAILURES:
        columns["last_failure_seq"] = max(seq, task.last_failure_seq or 0)
        add["failure_count"] = 1
    tasks.update(tx, project, task_id, add, **columns)


def stored_entries(text: str) -> list[Json]:
    """A task's recent results or skips. They only summarise history, so damaged ones are dropped and stop nothing."""
    try:
        entries = json.loads(text)
    except ValueError:
        return []
    return [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []


def text_room(*texts: str | None) -> int:
    """The room that the text of one step's or attempt's row takes."""
    size = len("".join(filter(None, texts)).encode(errors="replace"))
    return size * 3 // 2 + (_PAGE_BYTES if size > _ROW_TEXT_BYTES else 0)


def _rows_room(workflow: Workflow) -> int:
    """The room that an ended run's rows take, less its outputs and its attempts' text, which were counted earlier."""
    run = workflow.run
    size = _RUN_BYTES + 5 * len(run.task_id) + 6 * len(run.project_id) + _EVENT_BYTES * run.event_sequence
    if run.params or run.carried or run.mutation_id:
        size += len(json.dumps([run.params, run.carried])) * 3 // 2 + 3 * len(run.mutation_id or "")
    for step in workflow.steps.values():
        needs = "" if step.is_item else " ".join(step.spec.needs)
        size += _STEP_BYTES + text_room(step.key, step.label, needs, step.spec.approval, step.cause_key)
        size += step.attempt_count * _ATTEMPT_BYTES + (_INDEX_ENTRY_BYTES + len(step.key) if step.result_code else 0)
    return size
