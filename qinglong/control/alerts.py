"""Decide which alerts to send, and queue them in the transaction that gave cause.

The caller holds the task's lock. An alert leaves the machine, so it holds no command, exit code or output: only what
an observer may see, and what a step chose to say.
"""

import json

from qinglong.alerts.events import Event, compose
from qinglong.model import reasons
from qinglong.model.run import Step
from qinglong.model.shapes import Json
from qinglong.model.states import FAILURES, RunStatus, attempt_id
from qinglong.model.text import command, counted, one_line, plain
from qinglong.model.units import HOUR, MINUTE, SECOND, exact_duration
from qinglong.model.workflow import Workflow
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads import access
from qinglong.store.reads import alerts as alert_reads
from qinglong.store.wakeups import ALERTS
from qinglong.store.writes import alerts, tasks
from qinglong.store.writes.alerts import Alert, Deferral, Rules

# News that has not changed is repeated no sooner than this.
REPEAT_AFTER_MS = 6 * HOUR
# A task that flips between failing and succeeding gets this many alerts an hour, then one with how it stands.
FLIPS_AN_HOUR = 4
# A task's steps may send this many messages an hour. The rest go together, in one more.
MESSAGES_AN_HOUR = 5
MESSAGE_LENGTH = 4000
# Not 0, which `waits.stuck_in_silence` would take for never.
_LONG_AGO_MS = 1


class _Outbox:
    """One task's alerts. `state` holds when each event was last sent, and the counts that limit them."""

    def __init__(self, tx: Transaction, project: str, task_id: str, rules: Rules) -> None:
        self._tx, self._project, self._task_id, self.rules = tx, project, task_id, rules
        self.state: dict[str, int] = json.loads(rules.state or "{}")
        self.now = tx.now()

    def receivers(self) -> list[str]:
        return _receivers(self._tx, self._project, self.rules)

    def is_news(self, event: Event) -> bool:
        return not is_too_soon(self.state.get(event), self.now)

    def count_in_hour(self, counter: str, began: str) -> tuple[int, int]:
        """Count one more. Returns how many this hour has had, and when it ends."""
        if not 0 <= self.now - self.state.get(began, -HOUR) < HOUR:
            self.state[began], self.state[counter] = self.now, 0
        self.state[counter] += 1
        return self.state[counter], self.state[began] + HOUR

    def flip(self, event: Event, text: str, fields: Json, attempt: str | None = None) -> None:
        """Say that the task has gone from working to not working, or back."""
        flips, hour_ends = self.count_in_hour("flips", "hour_began")
        alerts.drop_deferred(self._tx, self._project, self._task_id, Deferral.FLIPS)
        if flips > FLIPS_AN_HOUR:
            self.send(event, text, fields, attempt, hour_ends, Deferral.FLIPS)
        else:
            self.send(event, text, fields, attempt)

    def send(
        self,
        event: Event,
        text: str,
        fields: Json,
        attempt: str | None = None,
        due_at_ms: int = 0,
        deferral: Deferral = Deferral.NONE,
    ) -> None:
        if event != Event.MESSAGE:
            text += " See: " + command(f"why {fields.get('runId', self._task_id)}", self._project)
        body = json.dumps(compose(event, self._project, self._task_id, self.rules.name, text, self.now) | fields)
        alerts.enqueue(self._tx, self._project, self._task_id, self.receivers(), body, due_at_ms, deferral, attempt)
        self.save()
        self._tx.wake(ALERTS)

    def save(self) -> None:
        tasks.update(self._tx, self._project, self._task_id, alert_state=json.dumps(self.state))


def _receivers(db: Reader, project: str, rules: Rules) -> list[str]:
    return alert_reads.defaults(db, project) if rules.notify is None else rules.notify.split()


def _outbox(tx: Transaction, project: str, task_id: str) -> _Outbox | None:
    """None if the task's alerts have nowhere to go."""
    rules = alerts.rules(tx, project, task_id)
    outbox = _Outbox(tx, project, task_id, rules) if rules else None
    return outbox if outbox and outbox.receivers() else None


def set_rules(
    tx: Transaction,
    project: str,
    task_id: str,
    notify: list[str] | None,
    alert_after: int,
    expect_ms: int | None,
    is_new: bool,
) -> None:
    """When a task is stored. With `notify` None, the project's defaults apply."""
    if (notify, alert_after, expect_ms) == (None, 1, None):
        if not is_new:
            alerts.delete_rules(tx, project, task_id)
        return
    before = alerts.rules(tx, project, task_id)
    alerts.put_rules(tx, project, task_id, None if notify is None else " ".join(notify), alert_after)
    # An edit of another key must not hide that the task is overdue.
    if expect_ms != (before.expect_ms if before else None):
        alerts.expect_success(tx, project, task_id, expect_ms)
        tx.wake(ALERTS)


def forget_task(tx: Transaction, project: str, task_id: str) -> None:
    alerts.delete_rules(tx, project, task_id)
    alerts.forget_given_up(tx, project, task_id)


def run_ended(tx: Transaction, workflow: Workflow) -> None:
    run = workflow.run
    if run.status == RunStatus.SUCCEEDED:
        _succeeded(tx, run.project_id, run.task_id, run.id)
    elif run.status in FAILURES and (outbox := _outbox(tx, run.project_id, run.task_id)):
        leaves = (step for step in workflow.steps.values() if step.status in FAILURES and not step.children)
        step = min(leaves, key=lambda step: (not step.is_required_by_run, step.finished_at_ms))
        cause = reasons.CAUSES.get(str(step.result_code), step.result_code)
        fields = _about(tx, workflow, step) | {"status": run.status, "resultCode": step.result_code}
        attempt = attempt_id(run.id, step.last_attempt) if step.last_attempt else None
        _failed(outbox, f"Step {_step_name(fields)} failed: {cause}.", fields, attempt)


def _about(tx: Transaction, workflow: Workflow, step: Step) -> Json:
    """In a Cluster, the host that ran the step need not be the one that sends the alert."""
    host = alerts.node_of_attempt(tx, workflow.run.seq, step.last_attempt) if step.last_attempt else None
    fields = {"runId": workflow.run.id, "stepKey": step.key, "label": step.label, "host": host}
    return {name: value for name, value in fields.items() if value}


def _step_name(fields: Json) -> str:
    return str(fields["stepKey"]) + (f" ({one_line(fields['label'], 60)})" if "label" in fields else "")


def run_abandoned(tx: Transaction, project: str, task_id: str, run_id: str) -> None:
    if outbox := _outbox(tx, project, task_id):
        text = f"Run {run_id} was ended, because its stored records are damaged."
        _failed(outbox, text, {"runId": run_id, "status": RunStatus.FAILED}, None)


def runs_steadily(tx: Transaction, project: str, task_id: str, run_id: str, lasted_ms: int) -> None:
    """For a task with keep_alive, this stands for a success."""
    if (outbox := _outbox(tx, project, task_id)) is None:
        return
    outbox.state.pop("failures", None)
    if outbox.state.pop(Event.RUN_FAILED, None) is None:
        outbox.save()
    else:
        text = f"Run {run_id} has stayed up for {exact_duration(lasted_ms)} after a failure."
        outbox.flip(Event.RUN_RECOVERED, text, {"runId": run_id, "status": RunStatus.RUNNING})


def _failed(outbox: _Outbox, text: str, fields: Json, attempt: str | None) -> None:
    needed, failures = outbox.rules.alert_after, outbox.state.get("failures", 0) + 1
    if failures < needed:
        outbox.state["failures"] = failures
        outbox.save()
    elif outbox.is_news(Event.RUN_FAILED):
        outbox.state[Event.RUN_FAILED] = outbox.now
        streak = f" It has failed at least {needed} times in a row." if needed > 1 else ""
        outbox.flip(Event.RUN_FAILED, text + streak, fields, attempt)


def _succeeded(tx: Transaction, project: str, task_id: str, run_id: str) -> None:
    if (rules := alerts.rules(tx, project, task_id)) is None:
        return
    if rules.expect_ms:
        alerts.expect_success(tx, project, task_id, rules.expect_ms)
    if not (rules.state or rules.alerted):
        return
    outbox = _Outbox(tx, project, task_id, rules)
    was_failing = outbox.state.pop(Event.RUN_FAILED, None) is not None
    had_failures = outbox.state.pop("failures", None) is not None
    if was_failing or rules.alerted:
        text = f"Run {run_id} succeeded after {'a failure' if was_failing else 'the task was overdue'}."
        outbox.flip(Event.RUN_RECOVERED, text, {"runId": run_id, "status": RunStatus.SUCCEEDED})
    elif had_failures:
        outbox.save()


def overdue_again_after(expect_ms: int) -> int:
    return max(expect_ms, REPEAT_AFTER_MS)


def success_overdue(tx: Transaction, project: str, task_id: str) -> None:
    """Takes the task's lock itself, and does nothing if a success or another node came first."""
    tasks.lock(tx, project, task_id)
    rules, now = alerts.rules(tx, project, task_id), tx.now()
    if rules is None or not (rules.expect_ms and rules.since_ms and rules.due_at_ms) or rules.due_at_ms > now:
        return
    # After the clock was set back, the last success may seem to lie in the future.
    since_ms = min(rules.since_ms, now - rules.expect_ms)
    alerts.mark_overdue(tx, project, task_id, since_ms, now + overdue_again_after(rules.expect_ms))
    if access.project_status(tx, project) == "active" and (outbox := _outbox(tx, project, task_id)):
        text = f"It has had no success for {_roughly(now - since_ms)}, and one is expected every "
        text += f"{exact_duration(rules.expect_ms)}." + ("" if rules.enabled else " It is disabled.")
        outbox.flip(Event.SUCCESS_OVERDUE, text, {"sinceMs": since_ms, "expectMs": rules.expect_ms})


def firing_missed(tx: Transaction, project: str, task_id: str, reason: str, slot_ms: int, run_id: str | None) -> None:
    text = f"A firing started no run, because {reasons.not_run(reason, run_id)}."
    _warn(tx, project, task_id, Event.FIRING_MISSED, text, {"reason": reason, "slotMs": slot_ms})


def run_waiting(tx: Transaction, project: str, task_id: str, run_id: str, wait_ms: int) -> None:
    text = f"Run {run_id} has waited over {exact_duration(wait_ms)}."
    _warn(tx, project, task_id, Event.RUN_WAITING, text, {"runId": run_id})


def run_stuck(tx: Transaction, project: str, task_id: str, run_id: str, lasted_ms: int, awaits_approval: bool) -> None:
    activity = "waits for an approval" if awaits_approval else "has not ended"
    text = f"Run {run_id} began {_roughly(lasted_ms)} ago and {activity}. It is left to go on."
    _warn(tx, project, task_id, Event.RUN_STUCK, text, {"runId": run_id})


def run_still_stuck(tx: Transaction, project: str, task_id: str, run_id: str, stuck_at_ms: int) -> None:
    text = f"Run {run_id} has seemed stuck for {_roughly(tx.now() - stuck_at_ms)}. It is left to go on."
    _warn(tx, project, task_id, Event.RUN_STUCK, text, {"runId": run_id})


def before_giving_up(tx: Transaction, alert: Alert) -> None:
    """Any other trouble raises its alert again by itself. A stuck run raises none, unless the last seems long ago."""
    if json.loads(alert.payload).get("event") == Event.RUN_STUCK:
        tasks.lock(tx, alert.project_id, alert.task_id)
        if outbox := _outbox(tx, alert.project_id, alert.task_id):
            outbox.state[Event.RUN_STUCK] = _LONG_AGO_MS
            outbox.save()


def last_sent_ms(db: Reader, project: str, task_id: str, event: Event) -> int | None:
    """None if it never was, or the task's alerts now have nowhere to go."""
    rules = alerts.rules(db, project, task_id)
    return json.loads(rules.state).get(event) if rules and rules.state and _receivers(db, project, rules) else None


def is_too_soon(sent_ms: int | None, now: int) -> bool:
    return sent_ms is not None and 0 <= now - sent_ms < REPEAT_AFTER_MS


def _warn(tx: Transaction, project: str, task_id: str, event: Event, text: str, fields: Json) -> None:
    if (outbox := _outbox(tx, project, task_id)) and outbox.is_news(event):
        outbox.state[event] = outbox.now
        outbox.send(event, text, fields)


def _roughly(ms: int) -> str:
    return exact_duration(ms - ms % MINUTE or ms - ms % SECOND or ms)


def message(tx: Transaction, workflow: Workflow, step: Step, text: str) -> None:
    """What a step wrote to $QINGLONG_NOTIFY, already masked."""
    run, text = workflow.run, _shortened(plain(text).strip())
    if not text or (outbox := _outbox(tx, run.project_id, run.task_id)) is None:
        return
    fields = _about(tx, workflow, step)
    if step.is_item:
        text = f"{_step_name(fields)}: {text}"
    count, hour_ends = outbox.count_in_hour("messages", "messages_began")
    if count <= MESSAGES_AN_HOUR:
        if count == MESSAGES_AN_HOUR:
            text = f"(Any further messages in this hour are held back, and come together at its end.)\n{text}"
        outbox.send(Event.MESSAGE, text, fields)
        return
    # The newest come first, so that it is the oldest that a limit on length cuts off.
    held = json.loads(alerts.deferred_payload(tx, run.project_id, run.task_id, Deferral.MESSAGES) or "{}")
    fields["heldBack"] = held.get("heldBack", 0) + 1
    earlier = held.get("message", "").partition("\n")[2]
    text = f"Held back: {counted(fields['heldBack'], 'message')}, newest first.\n{text}\n\n{earlier}"
    alerts.drop_deferred(tx, run.project_id, run.task_id, Deferral.MESSAGES)
    outbox.send(Event.MESSAGE, _shortened(text.strip()), fields, None, hour_ends, Deferral.MESSAGES)


def _shortened(text: str) -> str:
    return text if len(text) <= MESSAGE_LENGTH else text[:MESSAGE_LENGTH] + "… (cut short)"
