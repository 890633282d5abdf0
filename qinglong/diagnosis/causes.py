"""Why a run failed or waits, or a task did not run: the cause apart from its consequences.

`with_details` is for a holder of artifact.read, who may see exit codes, details, labels, questions and output.
`with_audit` is for a holder of audit.read, who may see who rejected an approval.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from qinglong.diagnosis import summary, words
from qinglong.diagnosis.changes import commit_of, since_last_success
from qinglong.diagnosis.missing_modules import advice_for, find_missing_module
from qinglong.diagnosis.obstacles import find_obstacle, undelivered_alerts, warnings
from qinglong.diagnosis.reply import DIAGNOSIS, LISTED, MOST_CAUSES, MOST_SKIPPED, WaitReason
from qinglong.diagnosis.waiting import running_steps, waiting_for
from qinglong.model import reasons
from qinglong.model.errors import StoreError
from qinglong.model.limits import KIB, REPLY_BYTES
from qinglong.model.shapes import Json, Table
from qinglong.model.states import FAILURES, RunStatus, attempt_id
from qinglong.projection.attempts import EXCERPT_BYTES, tail_reply
from qinglong.projection.faults import steps_at_fault
from qinglong.projection.log_tail import last_lines, read_tail
from qinglong.projection.pages import encode, parse_stored, present, untrusted
from qinglong.projection.tasks import overview_of
from qinglong.store.base import Reader
from qinglong.store.reads import run_attempts, run_steps, runs, tasks
from qinglong.store.reads.decisions import decided_by
from qinglong.store.reads.run_attempts import AttemptRow
from qinglong.store.reads.run_steps import StepRow
from qinglong.store.reads.runs import RunRow
from qinglong.store.reads.tasks import TaskRow

_DEFINITION = Table("A task.")
_CAUSES_WITH_OUTPUT = 3
_TAIL_BYTES = 2 * KIB
_CHANGES_SEARCHED = 4096


def diagnose_run(db: Reader, project: str, run_id: str, with_details: bool, with_audit: bool) -> Json:
    run = runs.require(db, project, run_id)
    return _bounded(_of_run(db, run, tasks.find(db, project, run.task_id), with_details, with_audit, "The run"))


def diagnose_task(db: Reader, project: str, task_id: str, with_details: bool, with_audit: bool) -> Json:
    """Its latest run, and why it is not being run, if it is not."""
    row = tasks.find(db, project, task_id)
    if row is None:
        raise tasks.task_not_found()
    run = runs.latest(db, project, task_id, row)
    result = _of_run(db, run, row, with_details, with_audit, "The latest run") if run else _without_a_run(task_id)
    overview = None if row.deleted else overview_of(db, project, task_id)
    sentences = [result["summary"]]
    if obstacle := find_obstacle(db, project, overview, has_run=run is not None, with_details=with_details):
        result["notRunning"] = obstacle._asdict()
        waits_for = result.get("waiting", {}).get("reason")
        if (obstacle.reason, waits_for) not in (("no_server", WaitReason.SERVER), ("stalled", WaitReason.STALLED)):
            # A failure leads. Otherwise the obstacle is the news.
            sentences.insert(1 if result.get("status") in FAILURES else 0, obstacle.message)
    if overview:
        result["task"] = overview
        if with_details and (description := _description(db, project, task_id, row.revision)):
            result["description"] = description
        if with_details and "undeliveredAlerts" in overview:
            result["undelivered"] = undelivered_alerts(db, project, task_id)
        sentences += warnings(overview, project, result.get("runId"), result.get("undelivered"))
    return _bounded(result | {"summary": " ".join(sentences)})


@contextmanager
def _if_readable() -> Iterator[None]:
    """For what a diagnosis can do without. It may be damaged, and MCP's role in a Cluster may not read it."""
    try:
        yield
    except StoreError as error:
        if error.code not in ("store_damaged", "store_read_only"):
            raise


def _description(db: Reader, project: str, task_id: str, revision: int) -> object:
    with _if_readable():
        return parse_stored(tasks.definition_text(db, project, task_id, revision), _DEFINITION).get("description")
    return None


def _without_a_run(task_id: str) -> Json:
    return {
        "taskId": task_id,
        "summary": "No run of it is on record.",
        "causes": [],
        "moreCauses": False,
        "skipped": [],
        "moreSkipped": False,
        "definitionChanged": False,
    }


def _bounded(diagnosis: Json) -> Json:
    """Every part is bounded, but all of them at their largest would not fit a reply: the lesser items give way."""
    if not DIAGNOSIS.accepts(diagnosis):
        raise untrusted("malformed rows")
    questions = diagnosis.get("waiting", {}).get("steps", [])
    while len(encode(diagnosis).encode()) > REPLY_BYTES - KIB:
        if len(diagnosis["causes"]) > 1:
            diagnosis["causes"].pop()
            diagnosis["moreCauses"] = True
        elif len(questions) > 1:
            questions.pop()
        else:
            raise untrusted("rows that are too large")
    return diagnosis


def _of_run(db: Reader, run: RunRow, task: TaskRow | None, with_details: bool, with_audit: bool, subject: str) -> Json:
    steps = steps_at_fault(db, run, MOST_CAUSES + 1)
    causes = [
        _cause(db, run, step, with_details, with_output=index < _CAUSES_WITH_OUTPUT)
        for index, step in enumerate(steps[:MOST_CAUSES])
    ]
    for cause in causes:
        if with_audit and cause["resultCode"] == "rejected":
            with _if_readable():
                cause |= present(rejectedBy=decided_by(db, run.project_id, run.id, cause["stepKey"], _CHANGES_SEARCHED))
    skipped = run_steps.skipped_steps(db, run.seq, MOST_SKIPPED + 1) if steps else []
    result = present(
        taskId=run.task_id,
        runId=run.id,
        status=run.status,
        summary="",
        causes=causes,
        moreCauses=len(steps) > MOST_CAUSES,
        skipped=[{"stepKey": step.step_key, "because": step.cause_key} for step in skipped[:MOST_SKIPPED]],
        moreSkipped=len(skipped) > MOST_SKIPPED,
        commit=commit_of(db, run) if with_details else None,
        retryOf=run.retry_of,
        retriedBy=run.retried_by,
        cancelReason=run.cancel_requested,
        waiting=waiting_for(db, run, with_details),
        runningSteps=running_steps(db, run)[:LISTED] or None,
        emptyFanOuts=(run.status == RunStatus.SUCCEEDED and run_steps.empty_fan_outs(db, run.seq, LISTED)) or None,
        stuck=True if run.stuck_at_ms is not None and run.finished_at_ms is None else None,
        editedSince=True if task and task.revision > run.revision else None,
        **since_last_success(db, run, task, with_details),
    )
    if not DIAGNOSIS.accepts(result):
        raise untrusted("malformed rows")
    result["summary"] = summary.of_run(result, subject, run.project_id)
    return result


def _cause(db: Reader, run: RunRow, step: StepRow, with_details: bool, with_output: bool) -> Json:
    attempt = run_attempts.attempt(db, run.seq, step.last_attempt) if with_details or not step.result_code else None
    code = step.result_code or (attempt and attempt.result_code) or "lost"
    cause = present(
        stepKey=step.step_key,
        status=step.status,
        required=bool(step.required),
        resultCode=code,
        attemptCount=step.attempt_count,
        explanation=reasons.CAUSES.get(code, code),
        advice=words.ADVICE.get(code),
        label=step.label if with_details else None,
    )
    if not with_details or attempt is None:
        return cause
    cause |= present(
        attemptId=attempt_id(run.id, attempt.number),
        exitCode=attempt.exit_code,
        signal=attempt.signal,
        detail=words.how_it_ended(attempt),
    )
    return cause | _from_output(db, run, attempt) if with_output else cause


def _from_output(db: Reader, run: RunRow, attempt: AttemptRow) -> Json:
    # Node follows its error with a long stack, so we search more than we show.
    searched = read_tail(db.logs, attempt_id(run.id, attempt.number), EXCERPT_BYTES)
    text = last_lines(searched.text, _TAIL_BYTES)
    fields: Json = {"logTail": tail_reply(attempt, text, truncated=searched.truncated or text != searched.text)}
    if attempt.exit_code and (module := find_missing_module(searched.text)):
        # It reads the task's definition, which no other part of a diagnosis has to load code for.
        from qinglong.scripts.advice import advice_to_add

        advice = advice_to_add(db, run, attempt.step_key, module) or advice_for(module)
        fields |= {"missingModule": module, "advice": advice}
    return fields
