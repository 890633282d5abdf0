"""The statuses of runs, steps and attempts, and how an attempt ended."""

from enum import StrEnum
from typing import NamedTuple


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    RETRY_WAIT = "retry_wait"
    WAITING_APPROVAL = "waiting_approval"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"


class StepStatus(StrEnum):
    PENDING = "pending"
    READY = "ready"
    WAITING_APPROVAL = "waiting_approval"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"


class AttemptStatus(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"
    LOST = "lost"


class StepKind(StrEnum):
    TASK = "task"
    SUBWORKFLOW = "subworkflow"
    APPROVAL = "approval"


class Origin(StrEnum):
    """What started a run."""

    MANUAL = "manual"
    SCHEDULED_SYSTEM = "scheduled_system"
    BOOT = "boot"
    KEEP_ALIVE = "keep_alive"
    WEBHOOK = "webhook"


class Actor(StrEnum):
    """Who caused an event."""

    USER = "user"
    SCHEDULER = "scheduler"
    EXECUTOR = "executor"
    RECOVERY = "recovery"


class SkipReason(StrEnum):
    """Why a firing started no run."""

    OVERLAP = "overlap"
    QUEUE_FULL = "queue_full"
    MISSED = "missed"
    LATE = "late"
    ALREADY_RUN = "already_run"
    TOO_MANY_WAITING = "too_many_waiting"
    SCHEDULE_ERROR = "schedule_error"
    PROJECT_ARCHIVED = "project_archived"
    CANNOT_START = "cannot_start"


ACTIVE_RUN = (RunStatus.QUEUED, RunStatus.RUNNING, RunStatus.RETRY_WAIT, RunStatus.WAITING_APPROVAL)
#: Members are equal to their text, so these serve for steps and attempts too.
FAILURES: tuple[str, ...] = (RunStatus.FAILED, RunStatus.TIMED_OUT)
ENDED_RUN = (RunStatus.SUCCEEDED, *FAILURES, RunStatus.CANCELLED)
ENDED_STEP = tuple(StepStatus(status) for status in (*ENDED_RUN, StepStatus.SKIPPED))
EVENT_TYPES = (
    "run.created",
    "run.cancel_requested",
    *(f"run.{status}" for status in RunStatus),
    *(f"step.{status}" for status in StepStatus),
    *(f"attempt.{status}" for status in AttemptStatus),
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


SUCCEEDED = Outcome(AttemptStatus.SUCCEEDED)
CANCELLED = Outcome(AttemptStatus.CANCELLED, "cancelled")


class StepFault(Exception):
    """A step cannot start, for a reason of its own."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.outcome = Outcome(AttemptStatus.FAILED, code, detail)


def attempt_id(run_id: str, number: int) -> str:
    """An attempt's number is the sequence of the event that began it: unique in its run, and in order of start."""
    return f"{run_id}-a{number}"


def attempt_number(run_id: str, attempt: str) -> int | None:
    digits = attempt.removeprefix(f"{run_id}-a")
    if digits.isdecimal() and len(digits) < 16 and attempt == attempt_id(run_id, int(digits)):
        return int(digits)
    return None
