"""When a task counts as flaky or slow, judged from its latest results."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from qinglong.model.states import RunStatus
from qinglong.model.units import DAY, SECOND

#: A task keeps this many results in a ring. Each time it has gone round, they are added to the sums of their weeks.
KEPT_RESULTS = 32
KEPT_WEEKS = 13
#: Of a task's runs with a failed step, the causes of this many are kept.
KEPT_FAILURES = 64
WEEK = 7 * DAY
#: Weeks begin on Monday, in UTC. The epoch was a Thursday.
FIRST_MONDAY_MS = 4 * DAY

#: Flakiness is judged by this many results.
FLAKY_WINDOW = 10
# One outage is two flips: from working to failing, and back.
FLAKY_FLIPS = 3
_SLOW_FACTOR, _SLOW_MARGIN_MS = 3, 2 * SECOND
_SUCCESSES_FOR_USUAL = 3


class RunResult(NamedTuple):
    """A run that ended and was not cancelled."""

    #: Counts the task's results, from 1.
    number: int
    run_seq: int
    run_id: str
    status: str
    finished_at_ms: int
    #: Leaves out the time in which no job of it ran, such as a wait for an approval.
    duration_ms: int
    #: Whether one of its steps succeeded only on a retry.
    retried: int
    cpu_ms: int | None
    peak_bytes: int | None

    @property
    def succeeded(self) -> bool:
        return self.status == RunStatus.SUCCEEDED


class Troubles(NamedTuple):
    """The last time that a task had each kind of trouble, and whether it still has it."""

    #: Also of an optional step.
    failed_at_ms: int | None = None
    failures_in_row: int = 0
    is_flaky: int = 0
    flaky_at_ms: int | None = None
    flaky_run_id: str | None = None
    retries: int = 0
    flips: int = 0
    is_slow: int = 0
    slow_at_ms: int | None = None
    slow_run_id: str | None = None
    slow_ms: int = 0
    usual_ms: int = 0


def not_in_weeks(results: Sequence[RunResult]) -> list[RunResult]:
    """Those since the ring last went round. `results` are oldest first."""
    return [result for result in results if (result.number - 1) // KEPT_RESULTS == results[-1].number // KEPT_RESULTS]


def usual_duration(results: Sequence[RunResult]) -> int | None:
    """The median of the successes that needed no retry, if there are enough to go by."""
    durations = sorted(result.duration_ms for result in results if result.succeeded and not result.retried)
    return durations[(len(durations) - 1) // 2] if len(durations) >= _SUCCESSES_FOR_USUAL else None


def is_routine(troubles: Troubles, latest: RunResult) -> bool:
    """A quick success of a task with no trouble changes nothing, whatever the earlier results were."""
    is_troubled = troubles.failures_in_row or troubles.is_flaky or troubles.is_slow
    return latest.succeeded and not latest.retried and latest.duration_ms < _SLOW_MARGIN_MS and not is_troubled


def with_failure(troubles: Troubles, latest: RunResult, has_failed_step: bool) -> Troubles:
    return troubles._replace(
        failed_at_ms=latest.finished_at_ms if has_failed_step else troubles.failed_at_ms,
        failures_in_row=0 if latest.succeeded else troubles.failures_in_row + 1,
    )


def with_flakiness(troubles: Troubles, results: Sequence[RunResult]) -> Troubles:
    """`results` are oldest first."""
    window = results[-FLAKY_WINDOW:]
    retried = [result for result in window if result.succeeded and result.retried]
    flipped = [later for earlier, later in pairwise(window) if earlier.succeeded != later.succeeded]
    evidence = retried + flipped if len(flipped) >= FLAKY_FLIPS else retried
    if not evidence:
        return troubles._replace(is_flaky=0)
    if window[-1] not in evidence:
        return troubles
    return troubles._replace(
        is_flaky=1,
        flaky_at_ms=window[-1].finished_at_ms,
        flaky_run_id=window[-1].run_id,
        retries=len(retried),
        flips=len(flipped),
    )


def with_slowness(troubles: Troubles, results: Sequence[RunResult]) -> Troubles:
    """`results` are oldest first. A failure may end at any point, and a retry repeats work, so neither is slow."""
    latest = results[-1]
    usual_ms = usual_duration(results[:-1]) if latest.succeeded and not latest.retried else None
    if usual_ms is None or latest.duration_ms < max(_SLOW_FACTOR * usual_ms, usual_ms + _SLOW_MARGIN_MS):
        return troubles._replace(is_slow=0)
    return troubles._replace(
        is_slow=1,
        slow_at_ms=latest.finished_at_ms,
        slow_run_id=latest.run_id,
        slow_ms=latest.duration_ms,
        usual_ms=usual_ms,
    )


def step_family(step_key: str) -> str:
    """The same for all children of a fan-out: `main` for `main.4`. A run's own step may be named by a number."""
    top, *below = step_key.split(".")
    return ".".join([top, *(part for part in below if not part.isdecimal())])
