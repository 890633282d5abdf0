"""What a command asks many times a second while it follows a run. Each costs less than the routes' pages."""

from qinglong.model.shapes import Json
from qinglong.model.states import ENDED_STEP, AttemptStatus
from qinglong.operations.operation import Call, Operation
from qinglong.store.reads import run_attempts, run_steps, runs


def _seq(call: Call) -> int:
    return runs.require(call.db, call.project, call.args["runId"]).seq


def _step_has_ended(call: Call) -> Json:
    step = run_steps.step(call.db, _seq(call), call.args["stepKey"])
    return {"ended": step is not None and step.status in ENDED_STEP}


def _ended_attempts(call: Call) -> Json:
    seq = _seq(call)
    attempts = filter(None, (run_attempts.attempt(call.db, seq, number) for number in call.args["numbers"]))
    return {"numbers": {attempt.number for attempt in attempts if attempt.status != AttemptStatus.RUNNING}}


def _retired_logs(call: Call) -> Json:
    return {"numbers": run_attempts.retired_logs(call.db, _seq(call), call.args["first"], call.args["last"])}


def _log_bytes(call: Call) -> Json:
    return {"log": call.db.logs.read(call.args["attemptId"], call.args["offset"], call.args["length"])}


STEP_HAS_ENDED = Operation(
    name="run.step.ended",
    summary="Say whether a step has ended.",
    permission="store.manage",
    handler=_step_has_ended,
)
ENDED_ATTEMPTS = Operation(
    name="run.attempts.ended",
    summary="Say which of these attempts have ended.",
    permission="store.manage",
    handler=_ended_attempts,
)
RETIRED_LOGS = Operation(
    name="run.logs.retired",
    summary="Say which attempts in this range have lost their logs.",
    permission="store.manage",
    handler=_retired_logs,
)
LOG_BYTES = Operation(
    name="run.log.bytes",
    summary="Read part of an attempt's log as bytes.",
    permission="store.manage",
    handler=_log_bytes,
)
