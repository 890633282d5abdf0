"""The statuses of runs, steps and attempts, and how an attempt ended."""

from typing import NamedTuple

ACTIVE_RUN = ("queued", "running", "retry_wait", "waiting_approval")
FAILURES = ("failed", "timed_out")
ENDED_RUN = ("succeeded", *FAILURES, "cancelled")
RUN_STATUSES = (*ACTIVE_RUN, *ENDED_RUN)

ENDED_STEP = (*ENDED_RUN, "skipped")
STEP_STATUSES = ("pending", "ready", "waiting_approval", "running", *ENDED_STEP)
STEP_KINDS = ("task", "subworkflow", "approval")

ATTEMPT_STATUSES = ("running", *ENDED_RUN, "lost")
ORIGINS = ("manual", "scheduled_system", "boot")
ACTORS = ("user", "scheduler", "executor", "recovery")
EVENT_TYPES = (
    "run.created",
    "run.cancel_requested",
    *(f"run.{status}" for status in RUN_STATUSES),
    *(f"step.{status}" for status in STEP_STATUSES),
    *(f"attempt.{status}" for status in ATTEMPT_STATUSES),
)

DETAIL_LENGTH = 400
#: How many results a task remembers for the overview.
RECENT_RUNS = 8


class Outcome(NamedTuple):
    """How an attempt ended. `detail` may name a command, file or secret, so it needs artifact.read."""

    status: str
    code: str | None = None
    detail: str | None = None
    exit_code: int | None = None
    signal: int | None = None
    cpu_ms: int | None = None
    peak_bytes: int | None = None


SUCCEEDED = Outcome("succeeded")
CANCELLED = Outcome("cancelled", "cancelled")


class StepFault(Exception):
    """A step cannot start, for a reason of its own."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.outcome = Outcome("failed", code, detail)


def attempt_id(run_id: str, number: int) -> str:
    """An attempt's number is the sequence of the event that began it: unique in its run, and in order of start."""
    return f"{run_id}-a{number}"


def attempt_number(run_id: str, attempt: str) -> int | None:
    digits = attempt.removeprefix(f"{run_id}-a")
    if digits.isdecimal() and len(digits) < 16 and attempt == attempt_id(run_id, int(digits)):
        return int(digits)
    return None
