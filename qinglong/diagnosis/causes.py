"""Why a run failed or waits, or a task did not run: the cause apart from its consequences."""

import json

from qinglong.diagnosis import summary, words
from qinglong.diagnosis.waiting import WAITING, running_steps, waiting_for
from qinglong.model import reasons
from qinglong.model.limits import KIB, REPLY_BYTES
from qinglong.model.shapes import BOOLEAN, CODE, COUNT, ID, TIME, VARIABLE, Json, ListOf, Record, Text
from qinglong.model.states import FAILURES, attempt_id
from qinglong.model.text import command
from qinglong.projection.attempts import DETAIL, EXIT_CODE, SIGNAL, TAIL, log_tail
from qinglong.projection.faults import steps_at_fault
from qinglong.projection.pages import encode, present, untrusted
from qinglong.projection.runs import REVISION_TEXT, RUN_STATUS
from qinglong.projection.steps import STEP_STATUS
from qinglong.projection.tasks import MESSAGE, OVERVIEW, overview_of
from qinglong.store.base import Reader
from qinglong.store.reads import access, owners, runs, tasks
from qinglong.store.reads.runs import RunRow, StepRow
from qinglong.store.reads.tasks import TaskRow

_CAUSES, _TAILS, _TAIL_BYTES, _SKIPPED, _NAMES = 8, 3, 2 * KIB, 16, 8

_VARIABLES = ListOf(VARIABLE, _NAMES)
_CAUSE = Record(
    {
        "stepKey": ID,
        "status": STEP_STATUS,
        "required": BOOLEAN,
        "resultCode": CODE,
        "attemptCount": COUNT,
        "explanation": MESSAGE,
        "advice?": MESSAGE,
        # The rest needs artifact.read.
        "attemptId?": ID,
        "exitCode?": EXIT_CODE,
        "signal?": SIGNAL,
        "detail?": DETAIL,
        "logTail?": TAIL,
    }
)
DIAGNOSIS = Record(
    {
        "taskId": ID,
        "runId?": ID,
        "status?": RUN_STATUS,
        "summary": Text(8000),
        "causes": ListOf(_CAUSE, _CAUSES),
        "moreCauses": BOOLEAN,
        "skipped": ListOf(Record({"stepKey": ID, "because": ID}), _SKIPPED),
        "moreSkipped": BOOLEAN,
        "retryOf?": ID,
        "cancelReason?": CODE,
        "waiting?": WAITING,
        "runningSteps?": ListOf(ID, _NAMES),
        # `later` says that it came after the run in question.
        "lastSuccess?": Record({"runId": ID, "taskRevision": REVISION_TEXT, "finishedAtMs": TIME, "later": BOOLEAN}),
        "definitionChanged": BOOLEAN,
        # Present when the task has a newer revision than the one that this run used.
        "editedSince?": BOOLEAN,
        # What differs between this run and the last success. Names only; `secrets` needs artifact.read.
        "changes?": Record({"keys": ListOf(Text(160), _NAMES), "params": _VARIABLES, "secrets": _VARIABLES}),
        # The next two only when a task was asked about.
        "task?": OVERVIEW,
        "notRunning?": Record({"reason": CODE, "message": MESSAGE}),
    }
)


def diagnose_run(db: Reader, project: str, run_id: str, particulars: bool) -> Json:
    """`particulars` is for a holder of artifact.read: exit codes, details, questions and output."""
    run = runs.require(db, project, run_id)
    return _bounded(_of_run(db, run, tasks.find(db, project, run.task_id), particulars, "The run"))


def diagnose_task(db: Reader, project: str, task_id: str, particulars: bool) -> Json:
    """Its latest run, and why it is not being run, if it is not."""
    row = tasks.find(db, project, task_id)
    if row is None:
        raise tasks.task_not_found()
    run = runs.latest(db, project, task_id, row)
    nothing = {"causes": [], "moreCauses": False, "skipped": [], "moreSkipped": False, "definitionChanged": False}
    never: Json = {"taskId": task_id, "summary": "No run of it is on record.", **nothing}
    result = _of_run(db, run, row, particulars, "The latest run") if run else never
    overview = None if row.deleted else overview_of(db, project, task_id)
    if obstacle := _obstacle(db, project, overview, has_run=run is not None):
        reason, message = obstacle
        result["notRunning"] = {"reason": reason, "message": message}
        sentences = (result["summary"], message)
        if (reason, result.get("waiting", {}).get("reason")) != ("no_server", "server"):
            result["summary"] = " ".join(sentences if result.get("status") in FAILURES else reversed(sentences))
    return _bounded(result | present(task=overview))


def _bounded(diagnosis: Json) -> Json:
    """Every part is bounded, but all of them at their largest would not fit a reply: the lesser causes give way."""
    if not DIAGNOSIS.accepts(diagnosis):
        raise untrusted("malformed rows")
    while len(diagnosis["causes"]) > 1 and len(encode(diagnosis).encode()) > REPLY_BYTES - KIB:
        diagnosis["causes"].pop()
        diagnosis["moreCauses"] = True
    return diagnosis


def _obstacle(db: Reader, project: str, task: Json | None, has_run: bool) -> tuple[str, str] | None:
    if task is None:
        return "deleted", "The task has been deleted."
    if not task["schedule"]:
        return None if has_run else ("no_schedule", "The task has no schedule, so it runs only when started by hand.")
    if access.project_status(db, project) != "active":
        return "project_archived", "The task's project is archived, so its schedule starts no runs."
    if not task["enabled"]:
        enable = command(f"enable {task['taskId']}", project)
        return "disabled", f"The task is disabled, so its schedule does not fire. Switch it on with '{enable}'."
    if "scheduleError" in task:
        return "schedule_error", f"The task's schedule cannot be evaluated: {task['scheduleError']}"
    if not owners.servers(db):
        return "no_server", f"No server is running, so no schedule fires. {words.START_A_SERVER}"
    if db.short_of_space():
        return "disk_space", "The store's disk is full, so nothing new starts. Free some space."
    if (not_run := task.get("lastNotRun")) and not_run["latest"]:
        return not_run["reason"], f"The task's last firing started no run, because {not_run['message']}."
    if has_run:
        return None
    if "nextFiringAtMs" not in task:
        return "not_due", "The task fires when its host next starts."
    return "not_due", "The task's first firing is still to come."


def _of_run(db: Reader, run: RunRow, task: TaskRow | None, particulars: bool, subject: str) -> Json:
    steps = steps_at_fault(db, run, _CAUSES + 1)
    causes = [_cause(db, run, step, particulars, index < _TAILS) for index, step in enumerate(steps[:_CAUSES])]
    skipped = runs.skipped_steps(db, run.seq, _SKIPPED + 1) if steps else []
    result = present(
        taskId=run.task_id,
        runId=run.id,
        status=run.status,
        summary="",
        causes=causes,
        moreCauses=len(steps) > _CAUSES,
        skipped=[{"stepKey": step.step_key, "because": step.cause_key} for step in skipped[:_SKIPPED]],
        moreSkipped=len(skipped) > _SKIPPED,
        retryOf=run.retry_of,
        cancelReason=run.cancel_requested,
        waiting=waiting_for(db, run, particulars),
        runningSteps=running_steps(db, run)[:_NAMES] or None,
        editedSince=True if task and task.revision > run.revision else None,
        **_since_last_success(db, run, task, particulars),
    )
    result["summary"] = summary.of_run(result, subject)
    return result


def _cause(db: Reader, run: RunRow, step: StepRow, particulars: bool, with_tail: bool) -> Json:
    attempt = runs.attempt(db, run.seq, step.last_attempt) if particulars or not step.result_code else None
    code = step.result_code or (attempt and attempt.result_code) or "lost"
    cause = {
        "stepKey": step.step_key,
        "status": step.status,
        "required": bool(step.required),
        "resultCode": code,
        "attemptCount": step.attempt_count,
        "explanation": reasons.CAUSES.get(code, code),
    } | present(advice=words.ADVICE.get(code))
    if not particulars or attempt is None:
        return cause
    return cause | present(
        attemptId=attempt_id(run.id, attempt.number),
        exitCode=attempt.exit_code,
        signal=attempt.signal,
        detail=words.particulars(attempt),
        logTail=log_tail(db, run, attempt, _TAIL_BYTES) if with_tail else None,
    )


def _since_last_success(db: Reader, run: RunRow, task: TaskRow | None, particulars: bool) -> Json:
    project, task_id = run.project_id, run.task_id
    success = runs.at(db, task.last_success_seq) if task else None
    if success is None or success.finished_at_ms is None:
        return {"definitionChanged": False}
    older, newer = sorted((success.revision, run.revision))
    later = success.seq > run.seq
    last = {"runId": success.id, "taskRevision": str(success.revision), "finishedAtMs": success.finished_at_ms}
    result: Json = {"lastSuccess": {**last, "later": later}, "definitionChanged": older != newer}
    if success.seq == run.seq:
        return result
    then, now = (json.loads(runs.inputs(db, each.seq) or "{}").get("params", {}) for each in (success, run))
    named = tasks.named_secrets(db, project, task_id, run.revision) if particulars and not later else []
    touched = access.secrets_set_between(db, project, success.created_at_ms, run.finished_at_ms) if named else []
    changes = {
        "keys": tasks.changed_keys(db, project, task_id, older, newer) if older != newer else [],
        "params": sorted(name for name in then | now if then.get(name) != now.get(name)),
        "secrets": [name for name in touched if name in named or "*" in named],
    }
    if any(changes.values()):
        result["changes"] = {kind: names[:_NAMES] for kind, names in changes.items()}
    return result
