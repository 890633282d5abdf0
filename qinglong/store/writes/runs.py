"""Load a run's state, checking it, and store what a change did to it."""

import json
from typing import Any

from qinglong.model.run import DamagedRunError, Run, Step
from qinglong.model.states import ENDED_RUN, ENDED_STEP, RunStatus, StepStatus
from qinglong.model.workflow import Workflow
from qinglong.store.base import Reader, Transaction
from qinglong.store.changes import Changed
from qinglong.store.sql import Row

_RUN_STATUSES = {status.value: status for status in RunStatus}
_STEP_STATUSES = {status.value: status for status in StepStatus}

# A longer row would spill into a page of its own.
_EVENTS_A_ROW = 8

_INSERT_RUN = """INSERT INTO runs (
    id, project_id, task_id, revision, origin, created_at_ms, slot_ms, mutation_id, retry_of, inputs,
    status, version, event_sequence, updated_at_ms, started_at_ms, held, cancel_requested, owner_id, bytes,
    finished_at_ms) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""
# SQLite rewrites each index whose columns a statement names, changed or not, so this one leaves out finished_at_ms.
_UPDATE_ACTIVE_RUN = """UPDATE runs SET status = ?, version = ?, event_sequence = ?, updated_at_ms = ?,
    started_at_ms = ?, held = ?, cancel_requested = ?, owner_id = ?, bytes = ? WHERE seq = ?"""
_UPDATE_ENDED_RUN = """UPDATE runs SET status = ?, version = ?, event_sequence = ?, updated_at_ms = ?,
    started_at_ms = ?, held = ?, cancel_requested = ?, owner_id = ?, bytes = ?, finished_at_ms = ? WHERE seq = ?"""
_STEPS = """steps (run_seq, step_key, position, id, parent_id, kind, required, needs, question, label,
    status, version, attempt_count, ready_at_ms, started_at_ms, finished_at_ms, result_code,
    created_at_ms, updated_at_ms, cause_key, last_attempt, width)"""
_UPDATE_STEP = """UPDATE steps SET status = ?, version = ?, attempt_count = ?, ready_at_ms = ?, started_at_ms = ?,
    finished_at_ms = ?, result_code = ?, created_at_ms = ?, updated_at_ms = ?, cause_key = ?, last_attempt = ?,
    width = ? WHERE run_seq = ? AND step_key = ?"""
_QUEUE = "queue (project_id, task_id, run_seq, position, step_key, since_ms, due_at_ms, runs_on)"
_DEQUEUE = "DELETE FROM queue WHERE project_id = ? AND task_id = ? AND run_seq = ? AND position = ?"


def version(db: Reader, seq: int) -> int | None:
    row = db.row("SELECT version FROM runs WHERE seq = ?", (seq,))
    return row[0] if row else None


def load_run(db: Reader, seq: int, run_id: str) -> Run:
    sql = """SELECT project_id, task_id, revision, origin, created_at_ms, status, held, inputs,
        version, event_sequence, updated_at_ms, started_at_ms, finished_at_ms,
        cancel_requested, owner_id, bytes, slot_ms, mutation_id, retry_of FROM runs WHERE seq = ?"""
    if (row := db.row(sql, (seq,))) is None:
        raise DamagedRunError(run_id, "its row is missing")
    project, task_id, revision, origin, created_at_ms, status, held, inputs, *state = row
    run = Run(run_id, project=project, task_id=task_id, revision=revision, origin=origin, now=created_at_ms)
    (
        run.version, run.event_sequence, run.updated_at_ms, run.started_at_ms, run.finished_at_ms,
        run.cancel_requested, run.owner_id, run.bytes, run.slot_ms, run.mutation_id, run.retry_of,
    ) = state  # fmt: skip
    if status not in _RUN_STATUSES or (status in ENDED_RUN) != (run.finished_at_ms is not None):
        raise DamagedRunError(run_id, "its status is impossible")
    if not _are_integers(revision, created_at_ms, run.version, run.event_sequence, run.updated_at_ms, run.bytes):
        raise DamagedRunError(run_id, "one of its numbers is not a number")
    run.seq, run.status, run.held = seq, _RUN_STATUSES[status], bool(held)
    if inputs:
        _read_inputs(run, inputs)
    return run


def _read_inputs(run: Run, text: str) -> None:
    try:
        inputs = json.loads(text)
    except ValueError:
        inputs = None
    if not isinstance(inputs, dict):
        raise DamagedRunError(run.id, "its inputs are not a JSON object")
    params, pins = inputs.get("params", {}), inputs.get("pins", {})
    carried, delay_ms = inputs.get("carried", []), inputs.get("delay_ms", 0)
    if not (
        isinstance(params, dict)
        and isinstance(pins, dict)
        and isinstance(carried, list)
        and all(isinstance(each, str) for each in (*params.values(), *carried))
        and _are_integers(delay_ms, *pins.values())
    ):
        raise DamagedRunError(run.id, "one of its inputs has the wrong type")
    run.params, run.pins, run.carried, run.delay_ms = params, pins, carried, delay_ms


def _inputs_text(run: Run) -> str | None:
    inputs = {"params": run.params, "pins": run.pins, "carried": run.carried, "delay_ms": run.delay_ms}
    given = {name: value for name, value in inputs.items() if value}
    return json.dumps(given) if given else None


def load_steps(db: Reader, seq: int, run_id: str) -> list[Step]:
    """In order of creation, so a parent comes before its children."""
    sql = """SELECT step_key, position, status, label,
        version, attempt_count, ready_at_ms, started_at_ms, finished_at_ms, result_code,
        created_at_ms, updated_at_ms, cause_key, last_attempt, width FROM steps WHERE run_seq = ?"""
    steps = []
    for key, position, status, label, *state in db.rows(sql, (seq,)):
        if not isinstance(key, str) or status not in _STEP_STATUSES:
            raise DamagedRunError(run_id, "a step has an impossible key or status")
        step = Step(key, position, now=0)
        step.status, step.label = _STEP_STATUSES[status], label
        (
            step.version, step.attempt_count, step.ready_at_ms, step.started_at_ms, step.finished_at_ms,
            step.result_code, step.created_at_ms, step.updated_at_ms, step.cause_key, step.last_attempt, step.width,
        ) = state  # fmt: skip
        if not _are_integers(position, step.version, step.attempt_count, step.width):
            raise DamagedRunError(run_id, "one of a step's numbers is not a number")
        if (status in ENDED_STEP) != (step.finished_at_ms is not None):
            raise DamagedRunError(run_id, "a step's status and times disagree")
        steps.append(step)
    return sorted(steps, key=lambda step: step.position)


def _are_integers(*values: Any) -> bool:
    return all(isinstance(value, int) for value in values)


def save(tx: Transaction, workflow: Workflow) -> None:
    """Store what the journal lists. A step has a row in the queue exactly while it is ready."""
    run, journal = workflow.run, workflow.journal
    run.version += 1
    tx.note_change(run.project_id, Changed.RUNS)
    if not run.seq:
        run.seq = tx.insert_serial(_INSERT_RUN, (*_run_identity(run), *_run_state(run), run.finished_at_ms))
    elif run.finished_at_ms is None:
        tx.execute(_UPDATE_ACTIVE_RUN, (*_run_state(run), run.seq))
    else:
        tx.execute(_UPDATE_ENDED_RUN, (*_run_state(run), run.finished_at_ms, run.seq))
    tx.insert(_STEPS, [(*_step_identity(run, step), *_step_state(step)) for step in journal.created.values()])
    labels = "".join(f"<{label}>" for label in workflow.runs_on)
    queued = []
    for step, status_before in journal.changed.values():
        if step.key not in journal.created:
            tx.execute(_UPDATE_STEP, (*_step_state(step), run.seq, step.key))
        queue_key = (run.project_id, run.task_id, run.seq, step.position)
        if status_before == StepStatus.READY:
            tx.execute(_DEQUEUE, queue_key)
        if step.status == StepStatus.READY:
            due_at_ms = journal.clock_ms + step.delay_ms if step.delay_ms else 0
            queued.append((*queue_key, step.key, journal.clock_ms, due_at_ms, labels))
    tx.insert(_QUEUE, queued)
    insert_events(tx, run.seq, journal.events, run.event_sequence, journal.actor, journal.at_ms)


def _run_identity(run: Run) -> Row:
    return (
        run.id, run.project_id, run.task_id, run.revision, run.origin, run.created_at_ms, run.slot_ms,
        run.mutation_id, run.retry_of, _inputs_text(run),
    )  # fmt: skip


def _run_state(run: Run) -> Row:
    return (
        run.status, run.version, run.event_sequence, run.updated_at_ms, run.started_at_ms,
        int(run.held), run.cancel_requested, run.owner_id, run.bytes,
    )  # fmt: skip


def _step_identity(run: Run, step: Step) -> Row:
    parent_id = f"{run.id}-s{step.parent.position}" if step.parent else None
    needs = " ".join(step.spec.needs) if step.spec.needs and not step.is_item else None
    return (
        run.seq, step.key, step.position, f"{run.id}-s{step.position}", parent_id, step.spec.kind,
        int(step.required), needs, step.spec.approval, step.label,
    )  # fmt: skip


def _step_state(step: Step) -> Row:
    return (
        step.status, step.version, step.attempt_count, step.ready_at_ms, step.started_at_ms, step.finished_at_ms,
        step.result_code, step.created_at_ms, step.updated_at_ms, step.cause_key, step.last_attempt, step.width,
    )  # fmt: skip


def insert_events(tx: Transaction, seq: int, types: list[str], last_sequence: int, actor: str, at_ms: int) -> None:
    """The events of one change share rows, which halves their room. A row has the sequence number of its last."""
    rows = []
    sequence = last_sequence - len(types)
    for start in range(0, len(types), _EVENTS_A_ROW):
        together = types[start : start + _EVENTS_A_ROW]
        sequence += len(together)
        rows.append((seq, sequence, " ".join(together), actor, at_ms))
    tx.insert("events (run_seq, sequence, type, actor, created_at_ms)", rows)


def with_mutation(db: Reader, project: str, task_id: str, mutation_id: str) -> Run | None:
    sql = "SELECT seq, id FROM runs WHERE project_id = ? AND task_id = ? AND mutation_id = ?"
    row = db.row(sql, (project, task_id, mutation_id))
    return load_run(db, *row) if row else None


def was_retried(db: Reader, seq: int) -> bool:
    return bool(db.rows("SELECT 1 FROM runs WHERE seq = ? AND retried_by IS NOT NULL", (seq,)))


def mark_retried(tx: Transaction, seq: int, retry_id: str) -> None:
    tx.execute("UPDATE runs SET retried_by = ? WHERE seq = ?", (retry_id, seq))


def has_queued(db: Reader, project: str, task_id: str, count: int) -> bool:
    """Whether at least that many of the task's runs are waiting to start."""
    sql = """SELECT count(*) FROM (SELECT 1 FROM runs WHERE project_id = ? AND task_id = ? AND finished_at_ms IS NULL
        AND status || '' = 'queued' ORDER BY seq LIMIT ?) AS queued"""
    return bool(db.rows(sql, (project, task_id, count))[0][0] >= count)


def active_count(db: Reader) -> int:
    """Reads only an index."""
    return int(db.rows("SELECT count(*) FROM runs WHERE finished_at_ms IS NULL")[0][0])


def queued_count(db: Reader) -> int:
    return int(db.rows("SELECT count(*) FROM runs WHERE finished_at_ms IS NULL AND status = 'queued'")[0][0])


def put_outputs(tx: Transaction, seq: int, step_key: str, key_id: str | None, content: bytes) -> None:
    sql = """INSERT INTO outputs (run_seq, step_key, key_id, content) VALUES (?, ?, ?, ?)
        ON CONFLICT (run_seq, step_key) DO UPDATE SET key_id = excluded.key_id, content = excluded.content"""
    tx.execute(sql, (seq, step_key, key_id, content))


def outputs(db: Reader, seq: int, step_key: str) -> Row | None:
    return db.row("SELECT key_id, content FROM outputs WHERE run_seq = ? AND step_key = ?", (seq, step_key))


def output_keys(db: Reader, seq: int) -> list[str]:
    return [key for (key,) in db.rows("SELECT step_key FROM outputs WHERE run_seq = ?", (seq,))]


def copy_outputs(tx: Transaction, source_seq: int, seq: int, step_keys: list[str]) -> int:
    """To a new run. Returns their size."""
    sql = """INSERT INTO outputs (run_seq, step_key, key_id, content) SELECT ?, step_key, key_id, content
        FROM outputs WHERE run_seq = ? AND step_key = ?"""
    for key in step_keys:
        tx.execute(sql, (seq, source_seq, key))
    return int(tx.rows("SELECT coalesce(sum(length(content)), 0) FROM outputs WHERE run_seq = ?", (seq,))[0][0])


def drop_carried(tx: Transaction, run: Run, step_keys: list[str]) -> None:
    """These are to be run after all."""
    tx.execute("UPDATE runs SET inputs = ? WHERE seq = ?", (_inputs_text(run), run.seq))
    for key in step_keys:
        tx.execute("DELETE FROM outputs WHERE run_seq = ? AND step_key = ?", (run.seq, key))
