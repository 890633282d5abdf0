"""A diagnosis as a few sentences: the cause, what to do, the consequences, then what changed.

A summary never quotes a job's output. That stays in `logTail`, where it is marked as untrusted.
"""

from qinglong.diagnosis import words
from qinglong.model.shapes import Json
from qinglong.model.states import FAILURES

# Other codes come with a detail that says all that their class does, and more exactly.
_CLASS_ADDS_TO_DETAIL = ("exit_nonzero", "killed", "out_of_memory", "out_of_pids", "lost", "spawn_failed")


def of_run(diagnosis: Json, subject: str) -> str:
    status, causes = diagnosis["status"], diagnosis["causes"]
    sentences = []
    if status == "succeeded":
        sentences.append(f"{subject} succeeded.")
    elif status == "cancelled":
        sentences.append(f"{subject} was cancelled {words.cancellation(diagnosis.get('cancelReason'))}.")
    elif status in FAILURES and not causes:
        sentences.append(f"{subject} failed because its records in the store were damaged. Run 'qinglong doctor'.")
    if causes:
        sentences += _cause(causes[0])
    if others := [cause["stepKey"] + ("" if cause["required"] else " (optional)") for cause in causes[1:]]:
        sentences.append(f"Also failed: {words.listed(others, diagnosis['moreCauses'])}.")
    if skipped := [step["stepKey"] for step in diagnosis["skipped"]]:
        sentences.append(f"Skipped as a result: {words.listed(skipped, diagnosis['moreSkipped'])}.")
    if status in FAILURES:
        sentences += _history(diagnosis)
    elif "waiting" in diagnosis:
        sentences.append(diagnosis["waiting"]["message"])
    elif running := diagnosis.get("runningSteps"):
        sentences.append(f"{subject} is under way. Now running: {words.listed(running)}.")
    elif status not in ("succeeded", "cancelled"):
        sentences.append(f"{subject} is about to {'start' if status == 'queued' else 'continue'}.")
    return " ".join(sentences)


def _cause(cause: Json) -> list[str]:
    step = f"{'Step' if cause['required'] else 'Optional step'} {cause['stepKey']}"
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
    sentences = [_changes(diagnosis) if success else "The task has never succeeded."]
    if diagnosis.get("editedSince"):
        sentences.append("It has been edited since this run: a new start uses the edit, but a retry does not.")
    return sentences


def _changes(diagnosis: Json) -> str:
    changes = diagnosis.get("changes", {})
    labels = {"keys": "the definition", "params": "parameters", "secrets": "secrets"}
    parts = [f"{label} ({words.listed(changes[kind])})" for kind, label in labels.items() if changes.get(kind)]
    if diagnosis["definitionChanged"] and not changes.get("keys"):
        parts.insert(0, labels["keys"])
    if parts:
        return f"Changed since the last success: {'; '.join(parts)}."
    return "The definition has not changed since the last success."
