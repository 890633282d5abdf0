"""One project's figures in Prometheus's text format. A label's value is at most an id, which needs no escaping."""

from collections.abc import Mapping

from qinglong.model.limits import REPLY_BYTES
from qinglong.model.shapes import ID
from qinglong.model.states import ACTIVE_RUN
from qinglong.model.units import SECOND
from qinglong.projection.pages import untrusted
from qinglong.projection.task_search import find_tasks
from qinglong.projection.tasks import TaskState
from qinglong.store.base import Reader
from qinglong.store.reads import alerts, owners, runs, task_pages, trends

#: A metric's name, its meaning, and its values by their further labels.
_Family = tuple[str, str, Mapping[str, float]]
# A task has the first of these that applies. When the reply has no room for all tasks, they are taken in this order.
_TROUBLES = (TaskState.STUCK, TaskState.FAILING, TaskState.OVERDUE, TaskState.FLAKY, TaskState.SLOW)
# More than would fit.
_MOST_TASKS = 1024


def render(db: Reader, project: str) -> str:
    totals, active, servers = task_pages.totals(db, project), runs.active_counts(db, project), owners.servers(db)
    undelivered = sum(each.waiting + each.given_up for each in alerts.undelivered(db, project))
    late_ms = max(0, db.now() - totals.earliest_firing_ms) if totals.earliest_firing_ms else 0
    families: list[_Family] = [
        ("tasks", "Tasks that exist.", {"": totals.tasks}),
        ("tasks_enabled", "Tasks that are enabled.", {"": totals.enabled}),
        ("tasks_failing", "Tasks with a failed run and no success after it.", {"": totals.failing}),
        ("tasks_unschedulable", "Tasks whose schedule cannot be evaluated.", {"": totals.unschedulable}),
        (
            "tasks_success_overdue",
            "Tasks with no success within their `expect`.",
            {"": len(alerts.overdue(db, project))},
        ),
        ("runs_active", "Runs that have not ended.", {f',status="{each}"': active.get(each, 0) for each in ACTIVE_RUN}),
        ("runs_stuck", "Runs that seem stuck, and have not ended.", {"": len(runs.stuck(db, project))}),
        (
            "runs_total",
            "Runs that ended.",
            {',result="succeeded"': totals.successes, ',result="failed"': totals.failures},
        ),
        ("firings_not_run_total", "Firings that started no run.", {"": totals.skips}),
        ("firing_overdue_seconds", "How long the earliest firing has been due.", {"": late_ms // SECOND}),
        ("alerts_undelivered", "Alerts that could not be delivered.", {"": undelivered}),
        (
            "storage_bytes",
            "Room that history takes.",
            {',kind="runs"': totals.run_bytes, ',kind="logs"': totals.log_bytes},
        ),
        ("nodes", "Live servers.", {"": len(servers)}),
        ("job_slots", "Jobs that the live servers can run at once.", {"": sum(server.slots for server in servers)}),
    ]
    text = _written(project, families)
    return text + _of_tasks(db, project, room=REPLY_BYTES - len(text))


def _of_tasks(db: Reader, project: str, room: int) -> str:
    found = find_tasks(db, project, search="", after="", count=_MOST_TASKS)
    states: dict[str, str] = {}
    for state in _TROUBLES:
        for task_id in found.task_ids[state]:
            states.setdefault(task_id, state)
    disabled = set(found.task_ids[TaskState.DISABLED])
    for task_id in found.task_ids[TaskState.ALL]:
        states.setdefault(task_id, TaskState.DISABLED if task_id in disabled else "ok")
    task_ids = list(states)[:_MOST_TASKS]
    if task_ids and not ID.accepts_all(task_ids):
        raise untrusted("a malformed id")
    last_runs = {each.task_id: each for each in trends.last_runs(db, project, task_ids)} if task_ids else {}
    chosen = [last_runs[task_id] for task_id in task_ids if task_id in last_runs]
    while True:
        text = _written(project, _task_families(chosen, states, omitted=found.counts[TaskState.ALL] - len(chosen)))
        if len(text) <= room:
            return text
        chosen = chosen[: len(chosen) * room // len(text)]


def _task_families(chosen: list[trends.LastRuns], states: dict[str, str], omitted: int) -> list[_Family]:
    labelled = [(f',task="{task.task_id}"', task) for task in chosen]
    return [
        (
            "task_state",
            "1 for the state that a task is in: stuck, failing, overdue, flaky, slow, disabled or ok.",
            {f'{label},state="{states[task.task_id]}"': 1 for label, task in labelled},
        ),
        (
            "task_last_success_timestamp_seconds",
            "When a task last succeeded.",
            {label: task.succeeded_at_ms // SECOND for label, task in labelled if task.succeeded_at_ms is not None},
        ),
        (
            "task_last_duration_seconds",
            "How long a task's latest run that succeeded or failed took.",
            {label: task.duration_ms / SECOND for label, task in labelled if task.duration_ms is not None},
        ),
        ("tasks_omitted", "Tasks that have no series of their own, because the reply is full.", {"": omitted}),
    ]


def _written(project: str, families: list[_Family]) -> str:
    lines = []
    for name, meaning, samples in families:
        kind = "counter" if name.endswith("_total") else "gauge"
        lines += [f"# HELP qinglong_{name} {meaning}", f"# TYPE qinglong_{name} {kind}"]
        lines += [f'qinglong_{name}{{project="{project}"{labels}}} {value}' for labels, value in samples.items()]
    return "\n".join(lines) + "\n"
