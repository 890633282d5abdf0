"""What an unfinished run is waiting for."""

from typing import Any

from qinglong.diagnosis import words
from qinglong.model.shapes import ID, TIME, Choice, Json, ListOf, Record, Text
from qinglong.model.text import command, plain
from qinglong.projection.pages import present
from qinglong.projection.tasks import MESSAGE
from qinglong.store.base import Reader
from qinglong.store.reads import owners, runs
from qinglong.store.reads.runs import RunRow, StepRow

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


def running_steps(db: Reader, run: RunRow) -> list[str]:
    if run.finished_at_ms is not None:
        return []
    return sorted(key for _, _, run_id, key in runs.running_attempts(db) if run_id == run.id)


def waiting_for(db: Reader, run: RunRow, particulars: bool) -> Json | None:
    """None while it is simply at work."""
    if run.finished_at_ms is not None:
        return None
    if asking := runs.steps_awaiting_approval(db, run.seq, _LISTED):
        return _approval(run, asking, particulars)
    executors = [owner for owner in owners.alive(db) if owner.serves or owner.id == run.owner_id]
    if not executors:
        return _server(running_steps(db, run)[:_LISTED])
    if run.cancel_requested:
        return _waits("stopping", "The run has been told to stop, and waits for its processes to end.", [])
    if run.held:
        return _turn(db, run)
    if not (queued := runs.queued_steps(db, run.seq, _LISTED)):
        return None
    keys, (next_key, due, _) = [row[0] for row in queued], min(queued, key=lambda row: row[1])
    if due > db.now():
        if run.status == "queued":
            return _waits("jitter", "The run waits out its random delay (jitter).", keys, untilMs=due)
        return _waits("retry", f"The run waits to try step {next_key} again.", keys, untilMs=due)
    labels = queued[0][2].replace("<", " ").replace(">", " ").split()
    able = [owner for owner in executors if owner.slots and set(labels) <= set(owner.labels.split())]
    if not able:
        return _node(keys, labels)
    if db.short_of_space():
        return _waits("disk_space", "The run waits for space: nothing starts while the store's disk is full.", keys)
    return _slot(db, run, keys, [owner for owner in able if owner.id == run.owner_id] or able)


def _approval(run: RunRow, asking: list[StepRow], particulars: bool) -> Json:
    key = asking[0].step_key
    approve = command(f"approve {run.id} {key}", run.project_id)
    message = f"The run waits for approval of step {key}. Answer with '{approve}', or reject."
    steps = [
        present(stepKey=step.step_key, question=plain(step.question) if particulars and step.question else None)
        for step in asking
    ]
    return _waits("approval", message, []) | {"steps": steps}


def _server(orphans: list[str]) -> Json:
    if not orphans:
        return _waits("server", f"The run waits for a server: none is running. {words.START_A_SERVER}", [])
    message = (
        f"The process in charge of step {words.listed(orphans)} has gone, and no server is running. "
        f"{words.START_A_SERVER} It will record what was under way as lost, and carry on."
    )
    return _waits("server", message, orphans)


def _turn(db: Reader, run: RunRow) -> Json | None:
    ahead = [other for other in runs.active(db, run.project_id, run.task_id, _LISTED) if other.seq < run.seq]
    if not ahead:
        return None
    first = ahead[0]
    message = (
        f"The run waits its turn behind run {first.id} of the same task, which is {words.ACTIVITIES[first.status]}."
    )
    return _waits("turn", message, [], [other.id for other in ahead])


def _node(keys: list[str], labels: list[str]) -> Json:
    if labels:
        named = f"the label {labels[0]}" if len(labels) == 1 else f"all of the labels {words.listed(labels)}"
        need = f"none that runs jobs has {named}. Start one with --label, or change the task's runs_on"
    else:
        need = "none takes jobs. Start one without --no-worker"
    return _waits("node", f"The run waits for a server that can take it: {need}.", keys, labels=labels[:16])


def _slot(db: Reader, run: RunRow, keys: list[str], able: list[owners.Owner]) -> Json | None:
    able_ids = {owner.id for owner in able}
    holders = [(project, run_id) for owner_id, project, run_id, _ in runs.running_attempts(db) if owner_id in able_ids]
    if len(holders) < sum(owner.slots for owner in able):
        return None
    ours = sorted({run_id for project, run_id in holders if project == run.project_id})
    others = [run_id for run_id in ours if run_id != run.id]
    named = [f"task {runs.require(db, run.project_id, each).task_id} (run {each})" for each in others[: words.LISTED]]
    named += ["its own steps"] if run.id in ours else []
    named += ["other projects"] if any(project != run.project_id for project, _ in holders) else []
    slots = "the only one is" if len(holders) == 1 else f"all {len(holders)} are"
    message = f"The run waits for a job slot: {slots} held by {words.listed(named, len(others) > words.LISTED)}."
    remedy = " If one has hung, cancel it and give its task a timeout; otherwise raise --max-jobs." if others else ""
    return _waits("slot", message + remedy, keys, ours[:_LISTED])
