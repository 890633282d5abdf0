"""The body of the webhook call that started a run. Only the run's jobs ever get it."""

from qinglong.model.workflow import Workflow
from qinglong.store.base import Reader
from qinglong.store.writes import runs

#: Its key among the run's outputs, with which it is counted and removed. No step can have this key.
PAYLOAD = ":payload"


def payload_of(db: Reader, workflow: Workflow) -> bytes | None:
    """None if the task has no webhook. Empty for a run that something else started."""
    if not workflow.task.webhook:
        return None
    row = runs.outputs(db, workflow.run.seq, PAYLOAD)
    return bytes(row[1]) if row else b""
