"""The operations that only read."""

import json
from collections.abc import Callable
from typing import Any

from qinglong.diagnosis import causes as diagnosis
from qinglong.model.access import PERMISSIONS, ROLES
from qinglong.model.shapes import BOOLEAN, ID, Choice, Integer, Json, ListOf, Record, Shape, Table, Text
from qinglong.operations.table import PROJECT, Call, Operation
from qinglong.projection import admin, attempts, metrics, runs, steps, tasks
from qinglong.store.base import Reader
from qinglong.store.reads import access
from qinglong.store.reads import tasks as task_reads

DEFINITION = Table("A task, with the keys that it has in a task file.")
PARAMS = Table("Parameters by name.", Text(131072))
_RUN, _TASK = "/runs/{runId}", "/tasks/{taskId}"
_RUN_CURSOR = ("after_created_at_ms", "after_run_id")


def _projected(projection: Callable[[Reader, str, Json], Json]) -> Callable[[Call], Json]:
    return lambda call: projection(call.db, call.project, call.args)


def _diagnose_run(call: Call) -> Json:
    return diagnosis.diagnose_run(call.db, call.project, call.args["runId"], call.may("artifact.read"))


def _diagnose_task(call: Call) -> Json:
    return diagnosis.diagnose_task(call.db, call.project, call.args["taskId"], call.may("artifact.read"))


def _definition(call: Call) -> Json:
    revision, definition = task_reads.current_definition(call.db, call.project, call.args["taskId"])
    call.etag = f'"{revision}"'
    return definition


def _params(call: Call) -> Json:
    revision, definition = task_reads.current_definition(call.db, call.project, call.args["taskId"])
    return {"revision": revision, "params": definition.get("params", {})}


def _access(call: Call) -> Json:
    archived = access.project_status(call.db, call.project) != "active"
    return {
        "projectId": call.project,
        "role": call.role,
        "permissions": [*PERMISSIONS[call.role]],
        "archived": archived,
    }


def _get(
    name: str,
    route: str,
    path: str,
    permission: str,
    summary: str,
    output: Shape,
    handler: Callable[[Call], Json],
    **more: Any,
) -> Operation:
    """A path that names something can fail to find it."""
    more.setdefault("statuses", (404,) if "{" in path else ())
    return Operation(name, route, "GET", PROJECT + path, permission, summary, output, handler, **more)


def _get_text(
    name: str,
    route: str,
    path: str,
    summary: str,
    output: Shape,
    projection: Callable[[Reader, str, Json], str],
    **more: Any,
) -> Operation:
    def text(call: Call) -> str:
        return projection(call.db, call.project, call.args)

    return _get(name, route, path, "run.read", summary, output, lambda call: json.loads(text(call)), text=text, **more)


def _metrics(call: Call) -> str:
    return metrics.render(call.db, call.project)


# fmt: off
READS = {operation.name: operation for operation in (
    _get_text("run.list", "run_list", "/runs",
              "List the project's runs, newest first.",
              runs.RUN_PAGE, runs.list_runs, query=runs.RUN_QUERY, cursor=_RUN_CURSOR),
    _get_text("run.get", "run_query", _RUN,
              "Get one run.",
              runs.RUN_REPLY, runs.get_run),
    _get_text("run.events.list", "run_event_list", f"{_RUN}/events",
              "List a run's events in order.",
              runs.EVENT_PAGE, runs.list_events, query=runs.EVENT_QUERY),
    _get_text("run.steps.list", "run_step_list", f"{_RUN}/steps",
              "List a run's steps, by key, with each one's status and class of result.",
              steps.STEP_PAGE, steps.list_steps, query=steps.STEP_QUERY,
              cursor=("after_step_key", "after_step_run_id")),
    _get_text("run.history", "run_history", "/history",
              "List runs, newest first, of one task or with one status.",
              runs.RUN_PAGE, runs.list_runs, query=runs.HISTORY_QUERY, cursor=_RUN_CURSOR),
    _get("run.graph", "run_graph", f"{_RUN}/graph", "run.read",
         "List a run's step keys and what each needs.",
         steps.GRAPH_PAGE, _projected(steps.read_graph), query=steps.GRAPH_QUERY),
    _get("run.diagnose", "run_diagnosis", f"{_RUN}/diagnosis", "run.read",
         "Say why a run failed or what it waits for: the cause, its consequences, and what changed.",
         diagnosis.DIAGNOSIS, _diagnose_run),
    _get("run.attempts.list", "run_attempt_list", f"{_RUN}/attempts", "artifact.read",
         "List a run's attempts in the order in which they started.",
         attempts.ATTEMPT_PAGE, _projected(attempts.list_attempts), query=attempts.ATTEMPT_QUERY),
    _get("run.log.read", "run_log", f"{_RUN}/attempts/{{attemptId}}/log", "artifact.read",
         "Read part of an attempt's log.",
         attempts.LOG_REPLY, _projected(attempts.read_log), query=attempts.LOG_QUERY, statuses=(404, 410)),
    _get("run.log.excerpt", "run_log_excerpt", f"{_RUN}/excerpt", "artifact.read",
         "Get the end of a step's log as plain text; with no step named, that of the step at fault.",
         attempts.EXCERPT, _projected(attempts.read_excerpt), query=attempts.EXCERPT_QUERY),
    _get("task.list", "task_list", "/tasks", "task.read",
         "List the project's tasks.",
         tasks.TASK_PAGE, _projected(tasks.list_tasks), query=tasks.TASK_QUERY),
    _get("task.get", "task_query", _TASK, "task.read",
         "Get one task.",
         tasks.TASK_REPLY, _projected(tasks.get_task)),
    _get("overview", "overview", "/overview", "task.read",
         "List tasks with their next firing, recent results, and the last firing that started no run.",
         tasks.OVERVIEW_PAGE, _projected(tasks.list_overview), query=tasks.TASK_QUERY),
    _get("task.diagnose", "task_diagnosis", f"{_TASK}/diagnosis", "run.read",
         "Diagnose a task's latest run, and say why the task is not being run, if it is not.",
         diagnosis.DIAGNOSIS, _diagnose_task),
    _get("task.params.get", "task_params", f"{_TASK}/params", "run.start",
         "Get the parameters that a start may set, with their defaults.",
         Record({"revision": Integer(1), "params": PARAMS}), _params),
    _get("task.definition.get", "task_definition", f"{_TASK}/definition", "task.write",
         "Get a task's definition. The ETag is its revision.",
         DEFINITION, _definition, versioned=True),
    _get("secret.list", "secret_list", "/secrets", "secret.manage",
         "List the names of the project's secrets.",
         admin.SECRET_PAGE, _projected(admin.list_secrets), query=admin.SECRET_QUERY),
    _get("audit.list", "audit_list", "/audit", "audit.read",
         "List the project's audit records, newest first.",
         admin.AUDIT_PAGE, _projected(admin.list_audit), query=admin.AUDIT_QUERY),
    _get("access.get", "access", "/access", "run.read",
         "Say what this token may do.",
         Record({"projectId": ID, "role": Choice(*ROLES), "permissions": ListOf(ID, 32), "archived": BOOLEAN}),
         _access),
    Operation("metrics.read", "metrics", "GET", "/metrics", "run.read",
              "Get the figures of the token's project as Prometheus text.",
              None, lambda call: {"text": _metrics(call)}, text=_metrics),
)}
# fmt: on
