"""Decide which alerts to send, and queue them in the transaction that gave cause."""

import json

from qinglong.model.reasons import CAUSES
from qinglong.model.shapes import Json
from qinglong.model.states import FAILURES
from qinglong.model.text import command
from qinglong.model.units import HOUR
from qinglong.model.workflow import Workflow
from qinglong.store.base import Transaction
from qinglong.store.reads import tasks as task_reads
from qinglong.store.wakeups import ALERTS
from qinglong.store.writes import alerts, tasks

# News that has not changed is repeated no sooner than this.
REPEAT_AFTER_MS = 6 * HOUR
# A task that flips between failing and succeeding gets this many alerts an hour, then one with how it stands.
FLIPS_AN_HOUR = 4


def run_ended(tx: Transaction, workflow: Workflow) -> None:
    run = workflow.run
    state, now = _state(tx, run.project_id, run.task_id), tx.now()
    failed, was_failing = run.status in FAILURES, "run_failed" in state
    if (failed and not _is_news(state, "run_failed", now)) or not (failed or was_failing):
        return
    if not 0 <= now - state.get("hour_began", -HOUR) < HOUR:
        state["hour_began"], state["flips"] = now, 0
    state["flips"] += 1
    payload: Json = {"runId": run.id, "status": run.status}
    if failed:
        state["run_failed"] = now
        leaves = (step for step in workflow.steps.values() if step.status in FAILURES and not step.children)
        step = min(leaves, key=lambda step: (not step.required, step.finished_at_ms))
        payload |= {"stepKey": step.key, "resultCode": step.result_code}
        cause = CAUSES.get(str(step.result_code), step.result_code)
        event, message = "run_failed", f"Step {step.key} failed: {cause}."
    else:
        del state["run_failed"]
        event, message = "run_recovered", f"Run {run.id} succeeded after a failure."
    deferred_until = state["hour_began"] + HOUR if state["flips"] > FLIPS_AN_HOUR else None
    alerts.drop_deferred(tx, run.project_id, run.task_id)
    _queue(tx, run.project_id, run.task_id, workflow.task.notify, state, event, message, payload, deferred_until)


def warn(
    tx: Transaction, project: str, task_id: str, notify: list[str], event: str, message: str, payload: Json
) -> None:
    """For a missed firing or a long wait."""
    if notify and _is_news(state := _state(tx, project, task_id), event, tx.now()):
        _queue(tx, project, task_id, notify, state | {event: tx.now()}, event, message, payload)


_TITLES = {
    "run_failed": "failed",
    "run_recovered": "works again",
    "firing_missed": "did not run",
    "run_waiting": "is still waiting",
}


def _state(tx: Transaction, project: str, task_id: str) -> dict[str, int]:
    task = task_reads.find(tx, project, task_id)
    return json.loads(task.alert_state) if task and task.alert_state else {}


def _is_news(state: dict[str, int], event: str, now: int) -> bool:
    return event not in state or not 0 <= now - state[event] < REPEAT_AFTER_MS


def _queue(
    tx: Transaction,
    project: str,
    task_id: str,
    notify: list[str],
    state: dict[str, int],
    event: str,
    message: str,
    payload: Json,
    deferred_until: int | None = None,
) -> None:
    """An alert leaves the machine, so it holds what an observer may see and no more."""
    why = command(f"why {payload.get('runId', task_id)}", project)
    body: Json = {"event": event, "title": f"qinglong: {task_id} {_TITLES[event]}", "message": f"{message} See: {why}"}
    body |= {"projectId": project, "taskId": task_id, **payload, "occurredAtMs": tx.now()}
    alerts.enqueue(tx, project, task_id, notify, json.dumps(body), deferred_until or 0, deferred_until is not None)
    tasks.update(tx, project, task_id, alert_state=json.dumps(state))
    tx.wake(ALERTS)
