"""From what a person typed to the task, run or step that they meant."""

from qinglong.cli.context import Context
from qinglong.model.errors import NotFoundError, suggestion
from qinglong.model.shapes import Json
from qinglong.operations.reads import lookup, nodes

RUN_HELP = "a run's id or the start of it, or a task's id for its latest run"


def is_task(context: Context, word: str) -> bool:
    return bool(context.perform(lookup.IS_TASK, word=word)["isTask"])


def find_task(context: Context, word: str, even_deleted: bool = False) -> str:
    return str(context.perform(lookup.FIND_TASK, word=word, evenDeleted=even_deleted)["taskId"])


def find_run(context: Context, word: str) -> str:
    return str(context.perform(lookup.FIND_RUN, word=word)["runId"])


def step_positions(context: Context, run_id: str) -> dict[str, int]:
    return dict(context.perform(lookup.STEP_POSITIONS, runId=run_id)["positions"])


def find_step(context: Context, run_id: str, word: str) -> str:
    if word in (keys := list(step_positions(context, run_id))):
        return word
    hint = suggestion(word, keys) or f" Its steps are: {', '.join(keys[:12])}{' and more' * (len(keys) > 12)}."
    raise NotFoundError(f"Run {run_id} has no step {word[:130]!r}.{hint}")


def live_servers(context: Context) -> list[Json]:
    found = context.perform(nodes.LIST)["nodes"] if context.has_store() else []
    return [node for node in found if node["status"] != "unresponsive"]
