"""A task's latest results and its weekly sums, which outlive its runs."""

from qinglong.model.shapes import BOOLEAN, COUNT, ID, TIME, Json, ListOf, Record, Shape
from qinglong.model.trends import (
    FIRST_MONDAY_MS,
    KEPT_RESULTS,
    KEPT_WEEKS,
    WEEK,
    RunResult,
    not_in_weeks,
    usual_duration,
)
from qinglong.projection.pages import present, untrusted
from qinglong.projection.runs import RUN_STATUS
from qinglong.store.base import Reader
from qinglong.store.reads import tasks, trends
from qinglong.store.reads.trends import Week

# As in an attempt, these need artifact.read.
_USAGE: dict[str, Shape] = {"cpuMs?": COUNT, "peakMemoryBytes?": COUNT}
_RUN = Record(
    {"runId": ID, "status": RUN_STATUS, "finishedAtMs": TIME, "durationMs": COUNT, "retried?": BOOLEAN, **_USAGE}
)
_WEEK = Record({"startMs": TIME, "runs": COUNT, "failures": COUNT, "meanMs": COUNT, "longestMs": COUNT, **_USAGE})
# Both lists are oldest first.
TREND = Record(
    {
        "taskId": ID,
        "usualMs?": COUNT,
        "runs": ListOf(_RUN, KEPT_RESULTS),
        "weeks": ListOf(_WEEK, KEPT_WEEKS),
    }
)


def read_trend(db: Reader, project: str, task_id: str, with_usage: bool) -> Json:
    tasks.require(db, project, task_id)
    results = trends.results(db, project, task_id)
    weeks = {week.start_ms: week for week in trends.weeks(db, project, task_id)}
    for result in not_in_weeks(results):
        start_ms = max(0, result.finished_at_ms - (result.finished_at_ms - FIRST_MONDAY_MS) % WEEK)
        weeks[start_ms] = _with_result(weeks.get(start_ms, Week(start_ms)), result)
    trend = present(
        taskId=task_id,
        usualMs=usual_duration(results),
        runs=[_run(result, with_usage) for result in results],
        weeks=[_week(week, with_usage) for week in sorted(weeks.values())[-KEPT_WEEKS:]],
    )
    if not TREND.accepts(trend):
        raise untrusted("malformed rows")
    return trend


def _with_result(week: Week, result: RunResult) -> Week:
    return week._replace(
        runs=week.runs + 1,
        failures=week.failures + (0 if result.succeeded else 1),
        total_ms=week.total_ms + result.duration_ms,
        longest_ms=max(week.longest_ms, result.duration_ms),
        cpu_ms=week.cpu_ms + (result.cpu_ms or 0),
        peak_bytes=max(week.peak_bytes, result.peak_bytes or 0),
    )


def _run(result: RunResult, with_usage: bool) -> Json:
    fields = present(
        runId=result.run_id,
        status=result.status,
        finishedAtMs=result.finished_at_ms,
        durationMs=result.duration_ms,
        retried=True if result.retried else None,
    )
    return fields | present(cpuMs=result.cpu_ms, peakMemoryBytes=result.peak_bytes) if with_usage else fields


def _week(week: Week, with_usage: bool) -> Json:
    fields = {
        "startMs": week.start_ms,
        "runs": week.runs,
        "failures": week.failures,
        "meanMs": week.total_ms // max(week.runs, 1),
        "longestMs": week.longest_ms,
    }
    return fields | {"cpuMs": week.cpu_ms, "peakMemoryBytes": week.peak_bytes} if with_usage else fields
