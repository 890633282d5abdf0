"""How tasks are doing, and why a run failed or waits. None of this shows a command."""

from qinglong.diagnosis.digest_reply import DIGEST, DIGEST_QUERY
from qinglong.diagnosis.reply import DIAGNOSIS
from qinglong.model.shapes import Json
from qinglong.operations.operation import PROJECT, RUN, TASK, Call, Operation, projected
from qinglong.projection import tasks, trends


def _diagnose_run(call: Call) -> Json:
    from qinglong.diagnosis import causes

    return causes.diagnose_run(
        call.db, call.project, call.args["runId"], call.may("artifact.read"), call.may("audit.read")
    )


def _diagnose_task(call: Call) -> Json:
    from qinglong.diagnosis import causes

    return causes.diagnose_task(
        call.db, call.project, call.args["taskId"], call.may("artifact.read"), call.may("audit.read")
    )


def _digest(call: Call) -> Json:
    from qinglong.diagnosis.digest import make_digest

    return make_digest(call.db, call.project, call.args, call.may("artifact.read"))


def _lines(call: Call) -> Json:
    from qinglong.projection.task_lines import list_lines

    return list_lines(call.db, call.project, call.args)


def _trend(call: Call) -> Json:
    return trends.read_trend(call.db, call.project, call.args["taskId"], with_usage=call.may("artifact.read"))


def _metrics(call: Call) -> str:
    from qinglong.projection import metrics

    return metrics.render(call.db, call.project)


LIST = Operation(
    name="task.list",
    summary="List the project's tasks.",
    permission="task.read",
    handler=projected(tasks.list_tasks),
    path=f"{PROJECT}/tasks",
    route="task_list",
    output=tasks.TASK_PAGE,
    query=tasks.TASK_QUERY,
)
GET = Operation(
    name="task.get",
    summary="Get one task.",
    permission="task.read",
    handler=projected(tasks.get_task),
    path=TASK,
    route="task_query",
    output=tasks.TASK_REPLY,
)
OVERVIEW = Operation(
    name="overview",
    summary="List tasks with their next firing, recent results and skipped firings, and what needs attention.",
    permission="task.read",
    handler=projected(tasks.list_overview),
    path=f"{PROJECT}/overview",
    route="overview",
    output=tasks.OVERVIEW_PAGE,
    query=tasks.OVERVIEW_QUERY,
)
LINES = Operation(
    name="task.lines",
    summary="List tasks with only what a line of a table shows.",
    permission="store.manage",
    handler=_lines,
)
READ_DIGEST = Operation(
    name="digest",
    summary="Say what failed lately and why, what is flaky, slow, stuck, overdue or skipped, and what runs next.",
    permission="run.read",
    handler=_digest,
    path=f"{PROJECT}/digest",
    route="digest",
    output=DIGEST,
    query=DIGEST_QUERY,
)
TREND = Operation(
    name="task.trend",
    summary="Get a task's latest results with their durations, and its sums for each week.",
    permission="run.read",
    handler=_trend,
    path=f"{TASK}/trend",
    route="task_trend",
    output=trends.TREND,
)
DIAGNOSE_RUN = Operation(
    name="run.diagnose",
    summary="Say why a run failed or what it waits for: the cause, its consequences, and what changed.",
    permission="run.read",
    handler=_diagnose_run,
    path=f"{RUN}/diagnosis",
    route="run_diagnosis",
    output=DIAGNOSIS,
)
DIAGNOSE_TASK = Operation(
    name="task.diagnose",
    summary="Diagnose a task's latest run, and say why the task is not being run, if it is not.",
    permission="run.read",
    handler=_diagnose_task,
    path=f"{TASK}/diagnosis",
    route="task_diagnosis",
    output=DIAGNOSIS,
)
METRICS = Operation(
    name="metrics.read",
    summary="Get the figures of the token's project as Prometheus text.",
    permission="run.read",
    handler=lambda call: {"text": _metrics(call)},
    path="/metrics",
    route="metrics",
    text=_metrics,
)
