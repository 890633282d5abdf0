"""What keeps a task from running, and what else its owner should know."""

from typing import NamedTuple

from qinglong.diagnosis import words
from qinglong.diagnosis.readiness import find_stall
from qinglong.diagnosis.reply import FAILURE_LENGTH, MOST_RECEIVERS
from qinglong.model.shapes import Json
from qinglong.model.states import RunStatus
from qinglong.model.text import command, counted, one_line
from qinglong.model.trends import FLAKY_FLIPS
from qinglong.model.units import exact_duration, rough_duration
from qinglong.projection.pages import present
from qinglong.store.base import Reader
from qinglong.store.reads import access, alerts, owners, tasks


class Obstacle(NamedTuple):
    reason: str
    message: str


def find_obstacle(db: Reader, project: str, task: Json | None, has_run: bool, with_details: bool) -> Obstacle | None:
    """`task` is its overview, or None if it has been deleted."""
    if task is None:
        return Obstacle("deleted", "The task has been deleted.")
    if not (task["schedule"] or "keepAlive" in task or "hasWebhook" in task):
        message = "The task has no schedule, so it runs only when started by hand."
        return None if has_run else Obstacle("no_schedule", message)
    if access.project_status(db, project) != "active":
        return Obstacle("project_archived", "The task's project is archived, so it gets no new runs.")
    if not task["enabled"]:
        enable = command(f"enable {task['taskId']}", project)
        return Obstacle("disabled", f"The task is disabled, so {_while_disabled(task)}. Switch it on with '{enable}'.")
    if not task["schedule"] and "keepAlive" not in task:
        message = f"The task runs when its webhook is called: POST /hooks/{project}/{task['taskId']}."
        rejected = f"'{command('audit', project)}' shows calls that were rejected."
        is_called = has_run and "successOverdue" not in task
        return None if is_called else Obstacle("no_schedule", f"{message} {rejected}")
    if "scheduleError" in task:
        return Obstacle("schedule_error", f"The task's schedule cannot be evaluated: {task['scheduleError']}")
    if not owners.servers(db):
        effect = "it is not kept alive" if "keepAlive" in task else "no schedule fires"
        return Obstacle("no_server", f"No server is running, so {effect}. {words.START_A_SERVER}")
    if db.short_of_space():
        return Obstacle("disk_space", "The store's disk is full, so nothing new starts. Free some space.")
    if stall := find_stall(db, tasks.earliest_firing(db)):
        is_due = "nextFiringAtMs" in task and task["nextFiringAtMs"] <= db.now()
        subject = "The task's firing is" if is_due else "Other tasks' firings are"
        message = f"{subject} overdue: {stall.cause}."
        return Obstacle("stalled", f"{message} {stall.fix}" if with_details else message)
    if (not_run := task.get("lastNotRun")) and not_run["latest"]:
        return Obstacle(not_run["reason"], f"The task's last firing started no run, because {not_run['message']}.")
    if "keepAlive" in task and "activeRun" not in task:
        return Obstacle("not_due", "It is kept alive, and starts again after a delay that doubles if it ends early.")
    if has_run:
        return None
    if "nextFiringAtMs" not in task:
        return Obstacle("not_due", "The task fires when its host next starts.")
    return Obstacle("not_due", "The task's first firing is still to come.")


def _while_disabled(task: Json) -> str:
    if "keepAlive" in task:
        return "it is not kept alive"
    return "its schedule does not fire" if task["schedule"] else "its webhook starts nothing"


def undelivered_alerts(db: Reader, project: str, task_id: str) -> list[Json]:
    return [
        present(
            name=each.name,
            count=each.waiting + each.given_up,
            failure=each.failure and one_line(each.failure, FAILURE_LENGTH),
        )
        for each in alerts.undelivered(db, project, task_id)[:MOST_RECEIVERS]
    ]


def warnings(
    task: Json, project: str, diagnosed_run_id: str | None = None, undelivered: list[Json] | None = None
) -> list[str]:
    """Sentences about a task's overview. The diagnosis of a stuck run says so itself."""
    sentences = []
    latest = task["recent"][0] if task["recent"] else None
    # Otherwise the result that is shown says so already.
    if (
        task["failing"]
        and latest
        and (latest["status"] == RunStatus.CANCELLED or diagnosed_run_id not in (None, latest["runId"]))
    ):
        sentences.append("The task is still failing: an earlier run failed, and none has succeeded since.")
    if (stuck := task.get("stuckRun")) and stuck["runId"] != diagnosed_run_id:
        sentences.append(words.stuck(f"Run {stuck['runId']}", stuck["runId"], project))
    if overdue := task.get("successOverdue"):
        expected = exact_duration(overdue["expectMs"])
        sentences.append(f"A success is overdue: the task is expected to have one every {expected}.")
    if flaky := task.get("flaky"):
        sentences.append(f"The task is flaky: {flakiness(flaky)}.")
    if slow := task.get("slow"):
        sentences.append(f"The task is slow: {slowness(slow)}.")
    for each in undelivered or []:
        failure = f": {each['failure'].removesuffix('.')}" if each.get("failure") else ""
        test = command(f"alerts test {each['name']}", project)
        sentences.append(f"{counted(each['count'], 'alert')} did not reach {each['name']}{failure}. Try '{test}'.")
    if not undelivered and (count := task.get("undeliveredAlerts")):
        sentences.append(f"{counted(count, 'alert')} could not be delivered. '{command('alerts', project)}' says why.")
    return sentences


def flakiness(flaky: Json) -> str:
    retries, flips = flaky["retries"], flaky["flips"]
    signs = [f"{counted(retries, 'run')} succeeded only on a retry"] if retries else []
    signs += [f"its result flipped {flips} times"] if flips >= FLAKY_FLIPS else []
    return f"lately {' and '.join(signs)}"


def slowness(slow: Json) -> str:
    return (
        f"run {slow['runId']} took {rough_duration(slow['durationMs'])}, and {rough_duration(slow['usualMs'])} is usual"
    )
