"""What an unfinished run is waiting for."""

from typing import Any

from qinglong.model.shapes import ID, TIME, Choice, Json, ListOf, Record, Text
from qinglong.projection.pages import present
from qinglong.projection.tasks import MESSAGE
from qinglong.store.base import Reader
from qinglong.store.reads import owners, runs
from qinglong.store.reads.runs import RunRow

_LISTED = 8
WAITING = Record(
    {
        "reason": Choice("approval", "turn", "retry", "jitter", "server", "node", "disk_space", "slot", "stopping"),
        "message": MESSAGE,
        # The runs that it waits for, as far as they are this project's.
        "runIds": ListOf(ID, _LISTED),
        "steps": ListOf(Record({"stepKey": ID, "question?": Text(1000)}), _LISTED),
        "untilMs?": TIME,
        "labels?": ListOf(ID, 16),
    }
)


def _waits(reason: str, message: str, steps: list[str], run_ids: list[str] | None = None, **more: Any) -> Json:
    return {
        "reason": reason,
        "message": message,
        "runIds": run_ids or [],
        "steps": [{"stepKey": key} for key in steps],
    } | more


def waiting_for(db: Reader, run: RunRow, particulars: bool) -> Json | None:
    """None while it is simply at work."""
    if run.finished_at_ms is not None:
        return None
    if asking := runs.steps_awaiting_approval(db, run.seq, _LISTED):
        steps = [present(stepKey=step.step_key, question=step.question if particulars else None) for step in asking]
        return _waits("approval", f"It waits for someone to approve step {asking[0].step_key}.", []) | {"steps": steps}
    live = owners.alive(db)
    executors = [owner for owner in live if owner.serves or owner.id == run.owner_id]
    if not executors:
        return _waits("server", "It waits for a server: none is running. Start one with 'qinglong serve'.", [])
    if run.cancel_requested:
        return _waits("stopping", "It was cancelled, and waits for its processes to end.", [])
    if run.held:
        ahead = [other.id for other in runs.active(db, run.project_id, run.task_id, _LISTED) if other.seq < run.seq]
        return _waits("turn", f"It waits its turn behind run {', '.join(ahead)} of the same task.", [], ahead)
    if not (queued := runs.queued_steps(db, run.seq, _LISTED)):
        return None
    keys, due = [row[0] for row in queued], min(row[1] for row in queued)
    if due > db.now():
        if run.status == "queued":
            return _waits("jitter", "It waits out its random delay (jitter).", keys, untilMs=due)
        return _waits("retry", f"It waits to try step {keys[0]} again.", keys, untilMs=due)
    labels = queued[0][2].replace("<", " ").replace(">", " ").split()
    able = [owner for owner in executors if owner.slots and set(labels) <= set(owner.labels.split())]
    if not able:
        need = f"has the label {' and '.join(labels[:8])} (see --label)" if labels else "runs jobs (see --no-worker)"
        return _waits("node", f"No live node can take it: none {need}.", keys, labels=labels[:16])
    if db.short_of_space():
        return _waits("disk_space", "It waits for disk space: nothing starts while the store's disk is full.", keys)
    return _slot_holders(db, run, keys, [owner for owner in able if owner.id == run.owner_id] or able)


def _slot_holders(db: Reader, run: RunRow, keys: list[str], able: list[owners.Owner]) -> Json | None:
    able_ids = {owner.id for owner in able}
    holders = [(project, run_id) for owner_id, project, run_id, _ in runs.running_attempts(db) if owner_id in able_ids]
    if len(holders) < sum(owner.slots for owner in able):
        return None
    ours = list(dict.fromkeys(run_id for project, run_id in holders if project == run.project_id))[:_LISTED]
    named = [f"run {', '.join(ours)}"] if ours else []
    named += ["other projects' runs"] if any(project != run.project_id for project, _ in holders) else []
    return _waits("slot", f"It waits for a job slot: all {len(holders)} are held by {' and '.join(named)}.", keys, ours)
