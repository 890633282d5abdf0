"""What an alert can be about, and its JSON."""

from enum import StrEnum

from qinglong.model.shapes import Json
from qinglong.model.text import one_line


class Event(StrEnum):
    RUN_FAILED = "run_failed"
    RUN_RECOVERED = "run_recovered"
    RUN_WAITING = "run_waiting"
    RUN_STUCK = "run_stuck"
    FIRING_MISSED = "firing_missed"
    SUCCESS_OVERDUE = "success_overdue"
    MESSAGE = "message"
    TEST = "test"


#: Neither good news nor bad.
NEUTRAL = (Event.MESSAGE, Event.TEST)
_HEADLINES = {
    Event.RUN_FAILED: "failed",
    Event.RUN_RECOVERED: "works again",
    Event.RUN_WAITING: "is still waiting",
    Event.RUN_STUCK: "seems stuck",
    Event.FIRING_MISSED: "did not run",
    Event.SUCCESS_OVERDUE: "is overdue",
    Event.MESSAGE: "says",
    Event.TEST: "works",
}


def compose(event: Event, project: str, task_id: str, name: str, message: str, now: int) -> Json:
    """The fields that every alert has, but for `host`. The word qinglong serves a robot that asks for a keyword."""
    return {
        "event": event,
        "title": f"qinglong: {one_line(name, 60)} {_HEADLINES[event]}",
        "message": message,
        "projectId": project,
        "taskId": task_id,
        "taskName": name,
        "occurredAtMs": now,
    }
