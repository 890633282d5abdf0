"""Load a run's state, and store what a change did to it."""

import json
from collections.abc import Iterator, Sequence

from qinglong.model.run import Run, Step
from qinglong.model.workflow import Workflow
from qinglong.store.base import Reader, Transaction
from qinglong.store.sql import Row, marks

_RUN_STATE: tuple[str, ...] = (
    "status", "version", "event_sequence", "updated_at_ms", "started_at_ms", "finished_at_ms", "held",
    "cancel_requested", "owner_id",
)  # fmt: skip
_STEP_STATE = (
    "status", "version", "attempt_count", "ready_at_ms", "started_at_ms", "finished_at_ms", "result_code",
    "created_at_ms", "updated_at_ms", "cause_key", "last_attempt", "width",
)  # fmt: skip
_RUN_BIRTH = (
    "id",
    "project_id",
    "task_id",
    "revision",
    "origin",
    "created_at_ms",
    "slot_ms",
    "mutation_id",
    "retry_of",
)
_INPUTS = ("params", "pins", "carried", "delay_ms")

_INSERT_RUN = f"""INSERT INTO runs ({", ".join(_RUN_BIRTH + _RUN_STATE)}, inputs)
    VALUES ({marks(len(_RUN_BIRTH + _RUN_STATE) + 1)}) RETURNING seq"""
_UPDATE_RUN = f"UPDATE runs SET {' = ?, '.join(_RUN_STATE)} = ?, bytes = ? WHERE seq = ?"
# SQLite rewrites each index whose columns a statement names, changed or not. Most changes leave these alone.
_LIVE_STATE = tuple(name for name in _RUN_STATE if name != "finished_at_ms")
_UPDATE_LIVE_RUN = f"UPDATE runs SET {' = ?, '.join(_LIVE_STATE)} = ?, bytes = ? WHERE seq = ?"
_STEPS = (
    f"steps (run_seq, step_key, position, id, parent_id, kind, required, needs, question, {', '.join(_STEP_STATE)})"
)
_UPDATE_STEP = f"UPDATE steps SET {' = ?, '.join(_STEP_STATE)} = ? WHERE run_seq = ? AND step_key = ?"


def version(db: Reader, seq: int) -> int | None:
    row = db.row("SELECT version FROM runs WHERE seq = ?", (seq,))
    return row[0] if row else None


def load_run(db: Reader, seq: int) -> Run:
    names = ("seq", "bytes", *_RUN_BIRTH[6:], *_RUN_STATE)
    (row,) = db.rows(f"SELECT {', '.join(_RUN_BIRTH[:6] + names)}, inputs FROM runs WHERE seq = ?", (seq,))
    run = Run(*row[:6])
    vars(run).update(zip(names, row[6:-1], strict=True))
    if row[-1]:
        vars(run).update(json.loads(row[-1]))
    return run


def load_steps(db: Reader, seq: int) -> Iterator[Step]:
    sql = f"SELECT step_key, position, {', '.join(_STEP_STATE)} FROM steps WHERE run_seq = ?"
    for key, position, *state in sorted(db.rows(sql, (seq,)), key=lambda row: row[1]):
        step = Step(key, position, 0)
        for name, value in zip(_STEP_STATE, state, strict=True):
            setattr(step, name, value)
        yield step


def save(tx: Transaction, workflow: Workflow) -> None:
    run, journal = workflow.run, workflow.journal
    run.version += 1
    if run.seq:
        live = run.finished_at_ms is None
        state = _values(run, _LIVE_STATE if live else _RUN_STATE)
        tx.execute(_UPDATE_LIVE_RUN if live else _UPDATE_RUN, (*state, run.bytes, run.seq))
    else:
        values = (*_values(run, _RUN_BIRTH + _RUN_STATE), _inputs(run))
        run.seq = tx.rows(_INSERT_RUN, values)[0][0]
    tx.insert(_STEPS, [_new_step(run, step) for step in journal.created.values()])
    queued = []
    for step, before in journal.changed.values():
        if step.key not in journal.created:
            tx.execute(_UPDATE_STEP, (*_values(step, _STEP_STATE), run.seq, step.key))
        if before == "ready":
            tx.execute("DELETE FROM queue WHERE run_seq = ? AND position = ?", (run.seq, step.position))
        if step.status == "ready":
            due = journal.clock_ms + step.delay_ms if step.delay_ms else 0
            labels = "".join(f"<{label}>" for label in workflow.runs_on)
            queued.append((run.seq, step.position, step.key, journal.clock_ms, due, labels))
    tx.insert("queue (run_seq, position, step_key, since_ms, due_at_ms, runs_on)", queued)
    events = [(run.seq, sequence, kind, journal.actor, journal.at_ms) for sequence, kind in journal.events]
    tx.insert("events (run_seq, sequence, type, actor, created_at_ms)", events)


def _inputs(run: Run) -> str | None:
    inputs = {name: getattr(run, name) for name in _INPUTS if getattr(run, name)}
    return json.dumps(inputs) if inputs else None


def _values(state: Run | Step, names: Sequence[str]) -> list[object]:
    return [getattr(state, name) for name in names]


def _new_step(run: Run, step: Step) -> Row:
    spec = step.spec
    parent_id = f"{run.id}-s{step.parent.position}" if step.parent else None
    needs = None if step.is_item else " ".join(spec.needs) or None
    identity = (run.seq, step.key, step.position, f"{run.id}-s{step.position}", parent_id)
    return (*identity, spec.kind, int(step.required), needs, spec.approval, *_values(step, _STEP_STATE))


def abandon(tx: Transaction, seq: int) -> None:
    """End a run whose rows make no sense, so that it blocks nothing."""
    tx.execute("DELETE FROM queue WHERE run_seq = ?", (seq,))
    sql = "UPDATE runs SET status = 'failed', finished_at_ms = updated_at_ms, version = version + 1 WHERE seq = ?"
    tx.execute(f"{sql} AND finished_at_ms IS NULL", (seq,))


def with_mutation(db: Reader, project: str, task_id: str, mutation_id: str) -> str | None:
    sql = "SELECT id FROM runs WHERE project_id = ? AND task_id = ? AND mutation_id = ?"
    row = db.row(sql, (project, task_id, mutation_id))
    return row[0] if row else None


def slot_was_run(db: Reader, project: str, task_id: str, slot_ms: int) -> bool:
    """A slot's run is created at the slot or soon after, so it is among the first created since."""
    sql = """SELECT 1 FROM (SELECT slot_ms FROM runs WHERE project_id = ? AND task_id = ? AND created_at_ms >= ?
        ORDER BY created_at_ms LIMIT 128) AS since WHERE slot_ms = ?"""
    return bool(db.rows(sql, (project, task_id, slot_ms, slot_ms)))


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
    """Returns their size."""
    sql = """INSERT INTO outputs (run_seq, step_key, key_id, content) SELECT ?, step_key, key_id, content
        FROM outputs WHERE run_seq = ? AND step_key = ? RETURNING length(content)"""
    return sum(size for key in step_keys for (size,) in tx.rows(sql, (seq, source_seq, key)))


def drop_carried(tx: Transaction, run: Run, step_keys: list[str]) -> None:
    """These are to be run after all."""
    tx.execute("UPDATE runs SET inputs = ? WHERE seq = ?", (_inputs(run), run.seq))
    for key in step_keys:
        tx.execute("DELETE FROM outputs WHERE run_seq = ? AND step_key = ?", (run.seq, key))
