"""A diagnosis as a few sentences: the cause, what to do, the consequences, then what changed.

A summary takes nothing from a job's output but the well-formed name of a missing module. The output stays in
`logTail`, where it is marked as untrusted.
"""

from qinglong.diagnosis import words
from qinglong.model.shapes import Json
from qinglong.model.states import FAILURES, RunStatus

# Other codes come with a detail that says all that their class does, and more exactly.
_CLASS_ADDS_TO_DETAIL = ("exit_nonzero", "killed", "out_of_memory", "out_of_pids", "lost", "spawn_failed")


def of_run(diagnosis: Json, subject: str, project: str) -> str:
    status, causes = diagnosis["status"], diagnosis["causes"]
    sentences = []
    if status == RunStatus.SUCCEEDED:
        sentences.append(f"{subject} succeeded.")
    elif status == RunStatus.CANCELLED:
        sentences.append(f"{subject} was cancelled {words.cancellation(diagnosis.get('cancelReason'))}.")
    elif status in FAILURES and not causes:
        sentences.append(f"{subject} failed because its records in the store were damaged. Run 'qinglong doctor'.")
    if empty := diagnosis.get("emptyFanOuts"):
        sentences.append(f"Nothing ran for {words.listed(empty)}, as for_each gave no items, or only disabled ones.")
    if causes:
        sentences += _cause(causes[0])
    if others := [words.step_name(cause) + ("" if cause["required"] else " (optional)") for cause in causes[1:]]:
        sentences.append(f"Also failed: {words.listed(others, diagnosis['moreCauses'])}.")
    if skipped := [step["stepKey"] for step in diagnosis["skipped"]]:
        sentences.append(f"Skipped as a result: {words.listed(skipped, diagnosis['moreSkipped'])}.")
    if status in FAILURES:
        sentences += _history(diagnosis)
    elif "waiting" in diagnosis:
        sentences.append(diagnosis["waiting"]["message"])
    elif running := diagnosis.get("runningSteps"):
        sentences.append(f"{subject} is under way. Now running: {words.listed(running)}.")
    elif status not in (RunStatus.SUCCEEDED, RunStatus.CANCELLED):
        sentences.append(f"{subject} is about to {'start' if status == RunStatus.QUEUED else 'continue'}.")
    if diagnosis.get("stuck"):
        sentences.append(words.stuck("It", diagnosis["runId"], project))
    if "retriedBy" in diagnosis:
        sentences.append(f"It has been retried, as run {diagnosis['retriedBy']}.")
    sentences += [f"It was rejected by {cause['rejectedBy']}." for cause in causes[:1] if "rejectedBy" in cause]
    return " ".join(sentences)


def _cause(cause: Json) -> list[str]:
    step = f"{'Step' if cause['required'] else 'Optional step'} {words.step_name(cause)}"
    verb = {"timeout": "timed out", "lost": "was lost", "rejected": "was stopped"}.get(cause["resultCode"], "failed")
    tries = f" after {cause['attemptCount']} attempts" if cause["attemptCount"] > 1 else ""
    explained = "detail" not in cause or cause["resultCode"] in _CLASS_ADDS_TO_DETAIL
    sentences = [f"{step} {verb}{tries}" + (f": {cause['explanation']}." if explained else ".")]
    sentences += [cause[key].removesuffix(".") + "." for key in ("detail", "advice") if key in cause]
    tail = cause.get("logTail")
    if tail and tail.get("retired"):
        sentences.append("Its log has been removed to save space.")
    elif tail and cause["resultCode"] == "exit_nonzero" and not (tail["text"] or tail["truncated"]):
        sentences.append("It printed nothing.")
    return sentences


def _history(diagnosis: Json) -> list[str]:
    success = diagnosis.get("lastSuccess")
    if success and success["later"]:
        return [f"The task has succeeded since, in run {success['runId']}."]
    sentences = [of_changes(diagnosis) if success else "The task has never succeeded."]
    if diagnosis.get("editedSince"):
        sentences.append("It has been edited since this run: a new start uses the edit, but a retry does not.")
    return sentences


def of_changes(diagnosis: Json) -> str:
    changes = diagnosis.get("changes", {})
    parts = []
    if diagnosis["definitionChanged"]:
        parts.append(f"the definition ({words.listed(changes['keys'])})" if changes.get("keys") else "the definition")
    if commit := changes.get("commit"):
        parts.append(f"the subscription (from commit {commit['from'][:7]} to {commit['to'][:7]})")
    if scripts := changes.get("scripts"):
        parts.append(f"the script{'s' if len(scripts) > 1 else ''} {words.listed(scripts)}")
    elif diagnosis.get("scriptChanged"):
        parts.append("a script")
    for kind, title in (("params", "parameters"), ("secrets", "secrets")):
        if changes.get(kind):
            parts.append(f"{title} ({words.listed(changes[kind])})")
    if parts:
        return f"Changed since the last success: {'; '.join(parts)}."
    return "The definition has not changed since the last success."
