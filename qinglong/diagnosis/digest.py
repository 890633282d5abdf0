"""What happened lately, what needs a person, and what runs next. Its cost does not grow with the history.

`with_details` is for a holder of artifact.read, as in a diagnosis.
"""

from collections.abc import Mapping

from qinglong.diagnosis import words
from qinglong.diagnosis.changes import since_last_success
from qinglong.diagnosis.digest_reply import DIGEST, LINE_LENGTH, LISTS, MOST_CAUSES
from qinglong.diagnosis.readiness import find_stall
from qinglong.model import reasons
from qinglong.model.errors import InputError
from qinglong.model.limits import KIB, REPLY_BYTES
from qinglong.model.moments import parse_moment
from qinglong.model.shapes import Json
from qinglong.model.states import attempt_id
from qinglong.model.text import one_line
from qinglong.model.trends import KEPT_FAILURES, Troubles, step_family
from qinglong.model.units import DAY, parse_duration
from qinglong.projection.log_tail import last_line
from qinglong.projection.pages import encode, parse_stored, present, untrusted
from qinglong.projection.tasks import STORED_SKIPS, flaky_fields, slow_fields
from qinglong.store.base import Reader
from qinglong.store.reads import access, alerts, digest, owners, run_attempts, run_steps, runs, tasks, trends
from qinglong.store.reads.digest import HeldUpRun, SkippedTask
from qinglong.store.reads.trends import Failure

_DEFAULT_SINCE, _DEFAULT_AHEAD, _DEFAULT_LIMIT = "24h", "1h", 20
_NO_SERVER = f"No server is running, so no schedule fires. {words.START_A_SERVER}"

#: The first items of a list by their task's id, and the length of the whole list.
_Part = tuple[Mapping[str, Json], int]


def make_digest(db: Reader, project: str, args: Json, with_details: bool) -> Json:
    now, limit = db.now(), args.get("limit", _DEFAULT_LIMIT)
    since_ms = parse_moment(args.get("since", _DEFAULT_SINCE), now)
    if since_ms > now:
        raise InputError(f"since lies in the future: it is now {now} in Unix milliseconds.", "invalid_digest_query")
    ahead_until_ms = now + parse_duration(args.get("ahead", _DEFAULT_AHEAD))
    # A later time came from a clock that was far ahead. It must not stay in every digest until that day comes.
    period = since_ms, now + DAY
    totals = digest.totals(db, project, *period, ahead_until_ms)
    failing = {
        task_id: _failing(db, project, task_id, troubles, period, with_details)
        for task_id, troubles in digest.failing(db, project, *period, limit).items()
    }
    still_failing = {
        task_id: {"atMs": troubles.failed_at_ms, "failuresInRow": troubles.failures_in_row}
        | _changes(db, project, task_id, with_details)
        for task_id, troubles in digest.still_failing(db, project, *period, limit).items()
    }
    flaky = {task_id: flaky_fields(each) for task_id, each in digest.flaky(db, project, *period, limit).items()}
    slow = {task_id: slow_fields(each) for task_id, each in digest.slow(db, project, *period, limit).items()}
    skipped = {each.task_id: _skips(each, since_ms) for each in digest.skipped(db, project, *period, limit)}
    parts: dict[str, _Part] = {
        "failing": (failing, totals.failing),
        "stillFailing": (still_failing, totals.still_failing),
        "flaky": (flaky, totals.flaky),
        "slow": (slow, totals.slow),
        "stuck": _held_up(digest.stuck(db, project), limit),
        "overdue": _overdue(db, project, limit),
        "skipped": (dict(sorted(skipped.items(), key=lambda pair: -pair[1]["count"])), totals.skipped),
        "awaitingApproval": _held_up(digest.awaiting_approval(db, project), limit),
        "upcoming": _upcoming(db, project, ahead_until_ms, limit, totals.upcoming),
    }
    stall = find_stall(db, tasks.earliest_firing(db))
    reply = present(
        sinceMs=since_ms,
        untilMs=now,
        upcomingUntilMs=ahead_until_ms,
        taskCount=totals.tasks,
        unschedulable=totals.unschedulable or None,
        stalled=stall and (f"{stall.message} {stall.fix}" if with_details else stall.message),
        noServer=None if stall or owners.servers(db) else _NO_SERVER,
        undeliveredAlerts=sum(each.waiting + each.given_up for each in alerts.undelivered(db, project)) or None,
    )
    for name, (items, _) in parts.items():
        names = tasks.names(db, project, list(items)) if items else {}
        reply[name] = [present(taskId=task_id, name=names.get(task_id), **item) for task_id, item in items.items()]
    _cut_to_fit(reply)
    reply["omitted"] = {
        name: total - len(reply[name]) for name, (_, total) in parts.items() if total > len(reply[name])
    }
    if not DIGEST.accepts(reply):
        raise untrusted("malformed rows")
    return reply


def _cut_to_fit(reply: Json) -> None:
    """The list that takes the most room gives way."""
    sizes = {name: [len(encode(item).encode()) + 1 for item in reply[name]] for name in LISTS}
    while sum(map(sum, sizes.values())) > REPLY_BYTES - 2 * KIB:
        largest = max(LISTS, key=lambda name: sum(sizes[name]))
        sizes[largest].pop()
        reply[largest].pop()


def _failing(
    db: Reader, project: str, task_id: str, troubles: Troubles, period: tuple[int, int], with_details: bool
) -> Json:
    since_ms, latest_ms = period
    failures = [each for each in trends.failures(db, project, task_id) if since_ms <= each.at_ms <= latest_ms]
    groups: dict[tuple[str, str, int], list[Failure]] = {}
    for each in failures:
        groups.setdefault((step_family(each.step_key), each.result_code, each.required), []).append(each)
    # What failed the latest run leads.
    worst = sorted(groups.values(), key=lambda group: (not group[0].required, -group[0].run_seq))[:MOST_CAUSES]
    run_count = len({each.run_seq for each in failures})
    item = present(
        runId=failures[0].run_id if failures else None,
        atMs=troubles.failed_at_ms,
        runs=run_count,
        orMore=True if run_count == KEPT_FAILURES else None,
        failuresInRow=troubles.failures_in_row,
        causes=[_cause(db, group, with_details) for group in worst],
    )
    return item | _changes(db, project, task_id, with_details) if troubles.failures_in_row else item


def _cause(db: Reader, group: list[Failure], with_details: bool) -> Json:
    latest = group[0]
    cause = present(
        stepKey=latest.step_key or None,
        runId=latest.run_id,
        resultCode=latest.result_code,
        explanation=reasons.CAUSES.get(latest.result_code, latest.result_code),
        runs=len(group),
        optional=None if latest.required else True,
        steps=latest.steps if latest.steps > 1 else None,
    )
    # The run may be gone.
    run = runs.at(db, latest.run_seq) if with_details else None
    step = run_steps.step(db, run.seq, latest.step_key) if run and run.id == latest.run_id else None
    if step and (attempt := run_attempts.attempt(db, latest.run_seq, step.last_attempt)):
        line = last_line(db.logs, attempt_id(latest.run_id, attempt.number))
        cause |= present(
            label=step.label, detail=words.how_it_ended(attempt), lastLine=one_line(line, LINE_LENGTH) or None
        )
    return cause


def _changes(db: Reader, project: str, task_id: str, with_details: bool) -> Json:
    task = tasks.find(db, project, task_id)
    if (run := task and runs.at(db, task.last_failure_seq)) is None:
        return {}
    found = since_last_success(db, run, task, with_details)
    return present(
        lastSuccessAtMs=found.get("lastSuccess", {}).get("finishedAtMs"),
        changes=found.get("changes"),
        scriptChanged=found.get("scriptChanged"),
    )


def _skips(task: SkippedTask, since_ms: int) -> Json:
    """A stretch of skipped firings that began earlier counts whole."""
    stored = parse_stored(task.recent_skips, STORED_SKIPS)
    stretches = [each for each in stored if since_ms <= each["atMs"] <= task.at_ms]
    may_have_more = len(stretches) == STORED_SKIPS.longest or any("orMore" in each for each in stretches)
    return present(
        reason=task.reason,
        message=reasons.not_run(task.reason, task.run_id),
        atMs=task.at_ms,
        count=sum(each["count"] for each in stretches) or 1,
        orMore=may_have_more or None,
    )


def _held_up(found: list[HeldUpRun], limit: int) -> _Part:
    """The first run of each task."""
    by_task: dict[str, Json] = {}
    for run in found:
        by_task.setdefault(run.task_id, {"runId": run.run_id, "sinceMs": run.since_ms})
    return dict(list(by_task.items())[:limit]), len(by_task)


def _overdue(db: Reader, project: str, limit: int) -> _Part:
    found = sorted(alerts.overdue(db, project), key=lambda each: each.since_ms + each.expect_ms)
    return {each.task_id: {"expectMs": each.expect_ms, "sinceMs": each.since_ms} for each in found[:limit]}, len(found)


def _upcoming(db: Reader, project: str, until_ms: int, limit: int, total: int) -> _Part:
    if not total or access.project_status(db, project) != "active":
        return {}, 0
    return {task_id: {"atMs": at_ms} for task_id, at_ms in digest.upcoming(db, project, until_ms, limit).items()}, total
