"""From the word that the owner typed to the task or run that was meant."""

from qinglong.model.errors import InputError, NotFoundError, suggestion
from qinglong.model.limits import STEPS
from qinglong.model.shapes import ID, Json
from qinglong.model.text import command
from qinglong.operations.operation import Call, Operation
from qinglong.projection.run_params import given_params
from qinglong.store.reads import access, run_steps, runs, tasks


def _task_row(call: Call, word: str) -> tasks.TaskRow | None:
    return tasks.find(call.db, call.project, word) if ID.accepts(word) else None


def _in_another_project(call: Call, word: str) -> str:
    """The store's owner sees every project, and may have left out the flag."""
    others = [row[0] for row in access.projects(call.db) if row[0] != call.project] if ID.accepts(word) else []
    for other in others:
        task = tasks.find(call.db, other, word)
        if (task and not task.deleted) or runs.ids_with_prefix(call.db, other, word)[:1] == [word]:
            return f" Project {other} has one: add --project {other}."
    return ""


def _unknown(call: Call, kind: str, word: str, listing: str) -> NotFoundError:
    hint = _in_another_project(call, word) or suggestion(word, tasks.ids(call.db, call.project))
    return NotFoundError(f"There is no {kind} {word[:130]!r}.{hint or f' {listing} lists them.'}")


def _is_task(call: Call) -> Json:
    return {"isTask": _task_row(call, call.args["word"]) is not None}


def _find_task(call: Call) -> Json:
    word = call.args["word"]
    task = _task_row(call, word)
    if task is None or (task.deleted and not call.args["evenDeleted"]):
        raise _unknown(call, "task", word, "'qinglong tasks'")
    return {"taskId": word}


def _find_run(call: Call) -> Json:
    word = call.args["word"]
    if task := _task_row(call, word):
        if run := runs.latest(call.db, call.project, word, task):
            return {"runId": run.id}
        raise NotFoundError(f"Task {word} has not run yet. '{command(f'why {word}', call.project)}' says why.")
    found = runs.ids_with_prefix(call.db, call.project, word.lower()) if ID.accepts(word) else []
    if not found:
        raise _unknown(call, "run or task", word, "'qinglong runs'")
    if len(found) > 1 and word != found[0]:
        raise InputError(f"Several runs start with {word!r}, such as {' and '.join(found)}. Give more of the id.")
    return {"runId": found[0]}


def _step_positions(call: Call) -> Json:
    rows = run_steps.graph_page(call.db, runs.require(call.db, call.project, call.args["runId"]).seq, "", STEPS)
    return {"positions": {row[1]: row[2] for row in rows}}


def _given_params(call: Call) -> Json:
    return {"params": given_params(call.db, runs.require(call.db, call.project, call.args["runId"])) or {}}


def _other_active_run(call: Call) -> Json:
    run = runs.require(call.db, call.project, call.args["runId"])
    others = [other for other in runs.active(call.db, call.project, run.task_id, 2) if other.id != run.id]
    return {"runId": others[0].id, "taskId": run.task_id, "status": others[0].status} if others else {}


IS_TASK = Operation(
    name="task.exists",
    summary="Say whether a word is the id of a task, deleted or not.",
    permission="store.manage",
    handler=_is_task,
)
FIND_TASK = Operation(
    name="task.find",
    summary="Get the task that a word names, or say which may have been meant.",
    permission="store.manage",
    handler=_find_task,
)
FIND_RUN = Operation(
    name="run.find",
    summary="Get the latest run of the task that a word names, or the only run whose id starts with it.",
    permission="store.manage",
    handler=_find_run,
)
STEP_POSITIONS = Operation(
    name="run.steps.positions",
    summary="Get each step's place in the order in which its task declares them.",
    permission="store.manage",
    handler=_step_positions,
)
GIVEN_PARAMS = Operation(
    name="run.params.given",
    summary="Get the parameters of a run that differ from their defaults.",
    permission="store.manage",
    handler=_given_params,
)
OTHER_ACTIVE_RUN = Operation(
    name="run.other",
    summary="Get the first other run of the same task that has not ended, if there is one.",
    permission="store.manage",
    handler=_other_active_run,
)
