"""Why a run failed or waits, or a task did not run: the cause apart from its consequences."""

import json

from qinglong.model.limits import KIB
from qinglong.model.shapes import BOOLEAN, CODE, COUNT, ID, TIME, Json, ListOf, Record, Text
from qinglong.model.states import FAILURES, attempt_id
from qinglong.projection import words
from qinglong.projection.attempts import DETAIL, EXIT_CODE, SIGNAL, TAIL, log_tail
from qinglong.projection.pages import present, untrusted
from qinglong.projection.runs import REVISION_TEXT, RUN_STATUS
from qinglong.projection.steps import STEP_STATUS
from qinglong.projection.tasks import MESSAGE, OVERVIEW, overview_of
from qinglong.projection.waiting import WAITING, waiting_for
from qinglong.store.base import Reader
from qinglong.store.reads import access, owners, runs, tasks
from qinglong.store.reads.runs import RunRow, StepRow

_CAUSES, _TAILS, _TAIL_BYTES, _SKIPPED, _CHANGES = 8, 3, 2 * KIB, 16, 8

_CAUSE = Record(
    {
        "stepKey": ID,
        "status": STEP_STATUS,
        "required": BOOLEAN,
        "resultCode": CODE,
        "attemptCount": COUNT,
        "explanation": MESSAGE,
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
        "cancelReason?": CODE,
        "waiting?": WAITING,
        # `later` says that it came after the run in question.
        "lastSuccess?": Record({"runId": ID, "taskRevision": REVISION_TEXT, "finishedAtMs": TIME, "later": BOOLEAN}),
        "definitionChanged": BOOLEAN,
        # What differs between this run and the last success. Names only; `secrets` needs artifact.read.
        "changes?": Record(
            {"keys": ListOf(Text(160), _CHANGES), "params": ListOf(ID, _CHANGES), "secrets": ListOf(ID, _CHANGES)}
        ),
        # The next two only when a task was asked about.
        "task?": OVERVIEW,
        "notRunning?": Record({"reason": CODE, "message": MESSAGE}),
    }
)


def diagnose_run(db: Reader, project: str, run_id: str, particulars: bool) -> Json:
    return _trusted(_of_run(db, runs.require(db, project, run_id), particulars))


def diagnose_task(db: Reader, project: str, task_id: str, particulars: bool) -> Json:
    """Its latest run, and why it is not being run, if it is not."""
    row = tasks.find(db, project, task_id)
    if row is None:
        raise tasks.task_not_found()
    run = runs.latest(db, project, task_id, row)
    nothing = {"causes": [], "moreCauses": False, "skipped": [], "moreSkipped": False, "definitionChanged": False}
    never: Json = {"taskId": task_id, "summary": "It has not run yet.", **nothing}
    result = _of_run(db, run, particulars) if run else never
    overview = None if row.deleted else overview_of(db, project, task_id)
    if obstacle := _obstacle(db, overview, has_run=run is not None):
        result["notRunning"] = dict(zip(("reason", "message"), obstacle, strict=True))
        sentences = (result["summary"], obstacle[1])
        result["summary"] = " ".join(sentences if result.get("status") in FAILURES else reversed(sentences))
    return _trusted(result | present(task=overview))


def _trusted(diagnosis: Json) -> Json:
    if not DIAGNOSIS.accepts(diagnosis):
        raise untrusted("malformed rows")
    return diagnosis


def _obstacle(db: Reader, task: Json | None, has_run: bool) -> tuple[str, str] | None:
    if task is None:
        return "deleted", "The task has been deleted."
    if not task["schedule"]:
        return None if has_run else ("no_schedule", "The task has no schedule, so it runs only when started by hand.")
    if not task["enabled"]:
        return "disabled", f"The task is disabled, so it does not fire. Run 'qinglong enable {task['taskId']}'."
    if "scheduleError" in task:
        return "schedule_error", f"The task's schedule cannot be evaluated: {task['scheduleError']}"
    if not owners.servers(db):
        return "no_server", "No server is running, so no schedule fires. Start one with 'qinglong serve'."
    if db.short_of_space():
        return "disk_space", "The store's disk is full, so nothing new starts."
    if (not_run := task.get("lastNotRun")) and not_run["latest"]:
        return not_run["reason"], f"The task's last firing started no run, because {not_run['message']}."
    return None if has_run else ("not_due", "The task's first firing is still to come.")


def _of_run(db: Reader, run: RunRow, particulars: bool) -> Json:
    steps = runs.faulty_steps(db, run.seq, _CAUSES + 1)
    waiting = waiting_for(db, run, particulars)
    if run.status == "retry_wait":
        retried = (runs.step(db, run.seq, row[0]) for row in runs.queued_steps(db, run.seq, _CAUSES))
        steps += [step for step in retried if step and step.attempt_count]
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
        cancelReason=run.cancel_requested,
        waiting=waiting,
        **_since_last_success(db, run, particulars),
    )
    result["summary"] = " ".join(_summary(result))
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
        "explanation": words.CAUSES.get(code, code),
    }
    if not particulars or attempt is None:
        return cause
    return cause | present(
        attemptId=attempt_id(run.id, attempt.number),
        exitCode=attempt.exit_code,
        signal=attempt.signal,
        detail=words.particulars(attempt),
        logTail=log_tail(db, run, attempt, _TAIL_BYTES) if with_tail else None,
    )


def _since_last_success(db: Reader, run: RunRow, particulars: bool) -> Json:
    project, task_id = run.project_id, run.task_id
    task = tasks.find(db, project, task_id)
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
        result["changes"] = {kind: names[:_CHANGES] for kind, names in changes.items()}
    return result


def _summary(diagnosis: Json) -> list[str]:
    status, causes = diagnosis["status"], diagnosis["causes"]
    if status == "cancelled":
        return [f"The run was cancelled: {words.CANCELLATIONS.get(diagnosis.get('cancelReason', ''), 'on request')}."]
    sentences = ["The run succeeded."] if status == "succeeded" else []
    if causes:
        sentences += _cause_sentences(causes[0])
    elif status in FAILURES:
        sentences.append("The run failed because its records in the store were damaged.")
    if len(causes) > 1:
        sentences.append(f"Also at fault: {_names([c['stepKey'] for c in causes[1:]], diagnosis['moreCauses'])}.")
    if skipped := [step["stepKey"] for step in diagnosis["skipped"]]:
        sentences.append(f"Skipped as a consequence: {_names(skipped, diagnosis['moreSkipped'])}.")
    if "waiting" in diagnosis:
        sentences.append(diagnosis["waiting"]["message"])
    elif status not in (*FAILURES, "succeeded"):
        sentences.append("The run is under way." if status == "running" else "The run is about to go on.")
    if status in FAILURES:
        sentences.append(_history_sentence(diagnosis))
    return sentences


def _cause_sentences(cause: Json) -> list[str]:
    subject = f"{'Step' if cause['required'] else 'Optional step'} {cause['stepKey']}"
    verb = "timed out" if cause["resultCode"] == "timeout" else "failed"
    tries = f" after {cause['attemptCount']} attempts" if cause["attemptCount"] > 1 else ""
    return [f"{subject} {verb}{tries}: {cause['explanation']}.", *([cause["detail"]] if "detail" in cause else [])]


def _history_sentence(diagnosis: Json) -> str:
    if "lastSuccess" not in diagnosis:
        return "The task has never succeeded."
    if diagnosis["lastSuccess"]["later"]:
        return f"The task has succeeded since, in run {diagnosis['lastSuccess']['runId']}."
    changes = diagnosis.get("changes", {})
    labels = {"keys": "the definition", "params": "parameters", "secrets": "secrets"}
    parts = [f"{label} ({_names(changes[kind], False)})" for kind, label in labels.items() if changes.get(kind)]
    return (
        f"Changed since the last success: {'; '.join(parts)}." if parts else "Its definition is as at the last success."
    )


def _names(names: list[str], more: bool) -> str:
    return ", ".join(names[:4]) + (" and more" if more or len(names) > 4 else "")
