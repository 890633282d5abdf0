"""Runs, with their steps, events, attempts and logs."""

import json
from collections.abc import Callable

from qinglong.model.shapes import Json
from qinglong.operations.operation import PROJECT, RUN, Call, Operation, projected
from qinglong.projection import attempts, events, run_params, runs, steps
from qinglong.projection.pages import encode
from qinglong.store.base import Reader

_RUN_CURSOR = ("after_created_at_ms", "after_run_id")


def _parsed(projection: Callable[[Reader, str, Json], str]) -> Callable[[Call], Json]:
    return lambda call: json.loads(projection(call.db, call.project, call.args))


def _graph(call: Call) -> Json:
    return steps.read_graph(call.db, call.project, call.args, with_labels=call.may("artifact.read"))


def _search_logs(call: Call) -> Json:
    from qinglong.projection.log_search import search_logs

    return search_logs(call.db, call.project, call.args)


LIST = Operation(
    name="run.list",
    summary="List the project's runs, newest first.",
    permission="run.read",
    handler=_parsed(runs.list_runs),
    path=f"{PROJECT}/runs",
    route="run_list",
    output=runs.RUN_PAGE,
    text=projected(runs.list_runs),
    query=runs.RUN_QUERY,
    cursor=_RUN_CURSOR,
)
GET = Operation(
    name="run.get",
    summary="Get one run.",
    permission="run.read",
    handler=_parsed(runs.get_run),
    path=RUN,
    route="run_query",
    output=runs.RUN_REPLY,
    text=projected(runs.get_run),
)
EVENTS = Operation(
    name="run.events.list",
    summary="List a run's events in order.",
    permission="run.read",
    handler=projected(events.list_events),
    path=f"{RUN}/events",
    route="run_event_list",
    output=events.EVENT_PAGE,
    text=lambda call: encode(events.list_events(call.db, call.project, call.args)),
    query=events.EVENT_QUERY,
)
STEPS = Operation(
    name="run.steps.list",
    summary="List a run's steps, by key, with each one's status and class of result.",
    permission="run.read",
    handler=_parsed(steps.list_steps),
    path=f"{RUN}/steps",
    route="run_step_list",
    output=steps.STEP_PAGE,
    text=projected(steps.list_steps),
    query=steps.STEP_QUERY,
    cursor=("after_step_key", "after_step_run_id"),
)
HISTORY = Operation(
    name="run.history",
    summary="List runs by task, status and time of creation, the latest stored first.",
    permission="run.read",
    handler=_parsed(runs.list_history),
    path=f"{PROJECT}/history",
    route="run_history",
    output=runs.HISTORY_PAGE,
    text=projected(runs.list_history),
    query=runs.HISTORY_QUERY,
    cursor=_RUN_CURSOR,
)
FIND_IDS = Operation(
    name="run.ids.find",
    summary="Get the ids of up to two runs that start with a prefix. Two mean that it is too short.",
    permission="run.read",
    handler=projected(runs.find_run_ids),
    path=f"{PROJECT}/run-ids",
    route="run_ids",
    output=runs.RUN_IDS,
    query=runs.RUN_IDS_QUERY,
)
PARAMS = Operation(
    name="run.params.get",
    summary="Get the parameters that a run was started with, defaults included.",
    permission="run.start",
    handler=projected(run_params.read_params),
    path=f"{RUN}/params",
    route="run_params",
    output=run_params.RUN_PARAMS,
)
GRAPH = Operation(
    name="run.graph",
    summary="List a run's step keys and what each needs, with the labels of a fan-out's children.",
    permission="run.read",
    handler=_graph,
    path=f"{RUN}/graph",
    route="run_graph",
    output=steps.GRAPH_PAGE,
    query=steps.GRAPH_QUERY,
)
ATTEMPTS = Operation(
    name="run.attempts.list",
    summary="List a run's attempts in the order in which they started.",
    permission="artifact.read",
    handler=projected(attempts.list_attempts),
    path=f"{RUN}/attempts",
    route="run_attempt_list",
    output=attempts.ATTEMPT_PAGE,
    query=attempts.ATTEMPT_QUERY,
)
LOG = Operation(
    name="run.log.read",
    summary="Read part of an attempt's log.",
    permission="artifact.read",
    handler=projected(attempts.read_log),
    path=RUN + "/attempts/{attemptId}/log",
    route="run_log",
    output=attempts.LOG_REPLY,
    query=attempts.LOG_QUERY,
    statuses=(410,),
)
EXCERPT = Operation(
    name="run.log.excerpt",
    summary="Get the end of a step's log as plain text; with no step named, that of the step at fault.",
    permission="artifact.read",
    handler=projected(attempts.read_excerpt),
    path=f"{RUN}/excerpt",
    route="run_log_excerpt",
    output=attempts.EXCERPT,
    query=attempts.EXCERPT_QUERY,
)
SEARCH_LOGS = Operation(
    name="log.search",
    summary="Find the lines that hold a text, in any letter case, in the logs of many runs, latest run first.",
    permission="artifact.read",
    handler=_search_logs,
    path=f"{PROJECT}/logs/search",
    route="log_search",
    output=attempts.LOG_SEARCH,
    query=attempts.LOG_SEARCH_QUERY,
)
