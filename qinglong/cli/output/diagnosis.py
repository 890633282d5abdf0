"""A diagnosis for a person."""

import sys
from collections.abc import Iterator

from qinglong.cli.output.table import table
from qinglong.cli.output.terminal import BOLD, DIM, colour_of, local_time, paint, relative, say, wrapped
from qinglong.diagnosis.reply import WaitReason
from qinglong.diagnosis.words import skipped_firings, step_name
from qinglong.model.shapes import Json
from qinglong.model.states import FAILURES
from qinglong.model.text import DEFAULT_PROJECT, command

_TAIL_LINES = 12


def print_diagnosis(diagnosis: Json, now: int, project: str = DEFAULT_PROJECT) -> None:
    heading = [paint(diagnosis["taskId"], BOLD)]
    if status := diagnosis.get("status"):
        heading += [paint(status, colour_of(status)), paint(f"run {diagnosis['runId']}", DIM)]
    print(*heading, sep="  ")
    say(wrapped(diagnosis["summary"], sys.stdout))
    for index, cause in enumerate(diagnosis["causes"]):
        if index:
            details = " ".join(cause[field] for field in ("detail", "advice") if field in cause)
            say("\n" + wrapped(f"Step {step_name(cause)}: {cause['explanation']}. {details}".rstrip(), sys.stdout))
        if lines := cause.get("logTail", {}).get("text", "").rstrip().splitlines()[-_TAIL_LINES:]:
            say(f"\nThe output of {step_name(cause)} ends with:", DIM)
            say("\n".join(f"  {line}" for line in lines))
    if facts := list(_facts(diagnosis, now, project)):
        print()
        table(("", ""), [([(label, DIM)], text) for label, text in facts])
    if skips := diagnosis.get("task", {}).get("recentSkips"):
        say("\nRecently skipped:", DIM)
        for skip in skips:
            say(f"  {_span(skip)}  {skipped_firings(skip)}: {skip['message']}")


def _span(skip: Json) -> str:
    first, last = local_time(skip["firstAtMs"]), local_time(skip["atMs"])
    return last if first == last else f"{first} to {last}"


def _facts(diagnosis: Json, now: int, project: str) -> Iterator[tuple[str, str]]:
    run_id, task, waiting = diagnosis.get("runId"), diagnosis.get("task", {}), diagnosis.get("waiting", {})
    if (success := diagnosis.get("lastSuccess")) and success["runId"] != run_id:
        yield "Last success", f"{relative(success['finishedAtMs'], now)}, run {success['runId']}"
    if firing := task.get("nextFiringAtMs"):
        is_overdue = diagnosis.get("notRunning", {}).get("reason") in ("stalled", "no_server") and firing < now
        yield "Overdue firing" if is_overdue else "Next firing", f"{local_time(firing)} ({relative(firing, now)})"
    if "commit" in diagnosis:
        yield "Commit", diagnosis["commit"]
    if "retryOf" in diagnosis:
        yield "Retry of", f"run {diagnosis['retryOf']}"
    if "untilMs" in waiting:
        yield "Goes on", relative(waiting["untilMs"], now)
    for step in waiting["steps"] if waiting.get("reason") == WaitReason.APPROVAL else ():
        yield f"{step['stepKey']} asks", step.get("question", "")
    if diagnosis.get("status") in FAILURES:
        for cause in diagnosis["causes"][:1]:
            if cause.get("logTail", {}).get("text"):
                yield "All output", command(f"logs {run_id} {cause['stepKey']}", project)
        if "retriedBy" in diagnosis:
            yield "Its retry", command(f"show {diagnosis['retriedBy']}", project)
        else:
            # A retry would repeat the revision that failed.
            again = f"run {diagnosis['taskId']}" if diagnosis.get("editedSince") else f"retry {run_id}"
            yield "Try again", command(again, project)
