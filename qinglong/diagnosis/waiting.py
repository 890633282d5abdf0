"""What an unfinished run is waiting for."""

from qinglong.diagnosis import words
from qinglong.diagnosis.readiness import find_stall
from qinglong.diagnosis.reply import LISTED, WaitReason
from qinglong.model.shapes import Json
from qinglong.model.states import RunStatus
from qinglong.model.text import command, plain
from qinglong.projection.pages import present
from qinglong.store.base import Reader
from qinglong.store.reads import locks, owners, run_attempts, run_steps, runs, tasks
from qinglong.store.reads.run_steps import QueuedStep, StepRow
from qinglong.store.reads.runs import RunRow


def _waits(reason: WaitReason, message: str, steps: list[str], run_ids: list[str] | None = None) -> Json:
    return {
        "reason": reason.value,
        "message": message,
        "runIds": run_ids or [],
        "steps": [{"stepKey": key} for key in steps],
    }


def running_steps(db: Reader, run: RunRow) -> list[str]:
    if run.finished_at_ms is not None:
        return []
    return sorted(attempt.step_key for attempt in run_attempts.running_attempts(db) if attempt.run_id == run.id)


def waiting_for(db: Reader, run: RunRow, with_details: bool) -> Json | None:
    """None while it is simply at work. `with_details` is for a holder of artifact.read."""
    if run.finished_at_ms is not None:
        return None
    if asking := run_steps.steps_awaiting_approval(db, run.seq, LISTED):
        return _approval(run, asking, with_details)
    executors = [owner for owner in owners.alive(db) if owner.serves or owner.id == run.owner_id]
    if not executors:
        return _server(running_steps(db, run)[:LISTED])
    is_served = all(owner.serves for owner in executors)
    if is_served and (stalled := _stalled(db, tasks.earliest_firing(db), with_details)):
        return stalled
    if run.cancel_requested:
        return _waits(WaitReason.STOPPING, "The run has been told to stop, and waits for its processes to end.", [])
    if run.held:
        return _turn(db, run)
    if not (queued := run_steps.queued_steps(db, run, LISTED)):
        return None
    if waits := _in_the_queue(db, run, queued, executors):
        return waits
    # A step is due and a slot is free, so it should have started.
    due_since = min(max(step.since_ms, step.due_at_ms) for step in queued)
    return _stalled(db, due_since, with_details) if is_served and not running_steps(db, run) else None


def _in_the_queue(db: Reader, run: RunRow, queued: list[QueuedStep], executors: list[owners.Owner]) -> Json | None:
    keys, soonest = [step.step_key for step in queued], min(queued, key=lambda step: step.due_at_ms)
    if soonest.due_at_ms > db.now():
        if run.status == RunStatus.QUEUED:
            waits = _waits(WaitReason.JITTER, "The run waits out its random delay (jitter).", keys)
        else:
            waits = _waits(WaitReason.RETRY, f"The run waits to try step {soonest.step_key} again.", keys)
        return waits | {"untilMs": soonest.due_at_ms}
    if lock_waits := locks.waits(db, run.seq, LISTED):
        return _lock(keys, lock_waits)
    if all(owner.draining for owner in executors):
        message = "The run waits for the next server: this one is draining, and exits when its jobs have finished."
        return _waits(WaitReason.DRAINING, message, keys)
    labels = soonest.runs_on.replace("<", " ").replace(">", " ").split()
    able = [owner for owner in executors if owner.slots and set(labels) <= set(owner.labels.split())]
    if not able:
        return _node(keys, labels)
    if db.short_of_space():
        message = "The run waits for space: nothing starts while the store's disk is full."
        return _waits(WaitReason.DISK_SPACE, message, keys)
    return _slot(db, run, keys, [owner for owner in able if owner.id == run.owner_id] or able)


def _stalled(db: Reader, due_at_ms: int | None, with_details: bool) -> Json | None:
    if (stall := find_stall(db, due_at_ms)) is None:
        return None
    message = f"Work that is due is not being done: {stall.cause}."
    return _waits(WaitReason.STALLED, f"{message} {stall.fix}" if with_details else message, [])


def _approval(run: RunRow, asking: list[StepRow], with_details: bool) -> Json:
    key = asking[0].step_key
    approve = command(f"approve {run.id} {key}", run.project_id)
    message = f"The run waits for approval of step {key}. Answer with '{approve}', or reject."
    steps = [
        present(stepKey=step.step_key, question=plain(step.question) if with_details and step.question else None)
        for step in asking
    ]
    return _waits(WaitReason.APPROVAL, message, []) | {"steps": steps}


def _server(orphans: list[str]) -> Json:
    if not orphans:
        return _waits(WaitReason.SERVER, f"The run waits for a server: none is running. {words.START_A_SERVER}", [])
    message = (
        f"The process in charge of step {words.listed(orphans)} has gone, and no server is running. "
        f"{words.START_A_SERVER} It will record what was under way as lost, and carry on."
    )
    return _waits(WaitReason.SERVER, message, orphans)


def _turn(db: Reader, run: RunRow) -> Json | None:
    ahead = [other for other in runs.active(db, run.project_id, run.task_id, LISTED) if other.seq < run.seq]
    if not ahead:
        return None
    first = ahead[0]
    message = (
        f"The run waits its turn behind run {first.id} of the same task, which is {words.ACTIVITIES[first.status]}."
    )
    return _waits(WaitReason.TURN, message, [], [other.id for other in ahead])


def _lock(keys: list[str], waits: list[locks.LockWait]) -> Json:
    first = waits[0]
    who = f"task {first.task_id} (run {first.run_id})"
    if first.step_key not in ("", "main"):
        who = f"step {first.step_key} of {who}"
    how = f", which is held by {who}." if first.is_holding else f". First in line is {who}, which has yet to start."
    run_ids = list(dict.fromkeys(wait.run_id for wait in waits))
    return _waits(WaitReason.LOCK, f"The run waits for the lock {first.name}{how}", keys, run_ids) | {
        "lock": first.name
    }


def _node(keys: list[str], labels: list[str]) -> Json:
    if labels:
        named = f"the label {labels[0]}" if len(labels) == 1 else f"all of the labels {words.listed(labels)}"
        need = f"none that runs jobs has {named}. Start one with --label, or change the task's runs_on"
    else:
        need = "none takes jobs. Start one without --no-worker"
    return _waits(WaitReason.NODE, f"The run waits for a server that can take it: {need}.", keys) | {
        "labels": labels[:16]
    }


def _slot(db: Reader, run: RunRow, keys: list[str], able: list[owners.Owner]) -> Json | None:
    able_ids = {owner.id for owner in able}
    holders = [attempt for attempt in run_attempts.slot_holders(db) if attempt.owner_id in able_ids]
    if len(holders) < sum(owner.slots for owner in able):
        return None
    ours = sorted({holder.run_id for holder in holders if holder.project_id == run.project_id})
    others = [run_id for run_id in ours if run_id != run.id]
    named = [f"task {runs.require(db, run.project_id, each).task_id} (run {each})" for each in others[: words.LISTED]]
    named += ["its own steps"] if run.id in ours else []
    named += ["other projects"] if any(holder.project_id != run.project_id for holder in holders) else []
    slots = "the only one is" if len(holders) == 1 else f"all {len(holders)} are"
    message = f"The run waits for a job slot: {slots} held by {words.listed(named, len(others) > words.LISTED)}."
    remedy = " If one has hung, cancel it and give its task a timeout; otherwise raise --max-jobs." if others else ""
    return _waits(WaitReason.SLOT, message + remedy, keys, ours[:LISTED])
