"""Start a task for a call of its webhook, and keep the call's body for the jobs."""

from qinglong.control import runs, workflows
from qinglong.control.payloads import PAYLOAD
from qinglong.model.errors import ConflictError
from qinglong.model.limits import MIB
from qinglong.model.shapes import Json
from qinglong.model.states import Actor, Origin
from qinglong.store.base import Transaction
from qinglong.store.reads import hooks
from qinglong.store.reads import tasks as task_reads
from qinglong.store.writes import runs as run_writes
from qinglong.store.writes import tasks

#: For one task. Retention cannot remove a run that has not ended, so without this a caller could fill the disk.
WAITING_PAYLOAD_BYTES = 8 * MIB


def start(tx: Transaction, project: str, task_id: str, payload: bytes, mutation_id: str | None) -> Json:
    tasks.lock(tx, project, task_id)
    if mutation_id and (existing := run_writes.with_mutation(tx, project, task_id, mutation_id)):
        return {"status": "existing", "runId": existing.id}
    row = task_reads.require(tx, project, task_id)
    task = workflows.task_at(tx, project, task_id, row.revision)
    if task.is_heartbeat:
        payload = b""
    elif not row.enabled:
        raise ConflictError("The task is disabled, so its webhook starts nothing.", "task_disabled")
    if payload and hooks.bytes_of_active_runs(tx, project, task_id) + len(payload) > WAITING_PAYLOAD_BYTES:
        raise runs.TooManyWaitingError(
            f"The payloads of this task's unfinished runs would pass the limit of {WAITING_PAYLOAD_BYTES // MIB} MiB. "
            "Let its runs finish, or cancel some."
        )
    run = runs.new_run(tx, project, task_id, row.revision, task, Origin.WEBHOOK)
    run.mutation_id = mutation_id
    # Its last page is partly empty.
    run.bytes = len(payload) + min(len(payload) // 2, 1024)
    runs.create(tx, run, task, Actor.USER)
    if payload:
        run_writes.put_outputs(tx, run.seq, PAYLOAD, None, payload)
    return {"status": "accepted", "runId": run.id}
