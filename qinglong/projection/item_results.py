"""How each of a secret's items last did. Only a fan-out runs one item alone, so only its children tell."""

from collections.abc import Iterator, Sequence
from functools import cache

from qinglong.model.limits import SAFE_INTEGER
from qinglong.model.secret import SEPARATOR, Item
from qinglong.model.shapes import Json
from qinglong.model.task import load_task
from qinglong.store.base import Reader
from qinglong.store.reads import item_results, run_pages, tasks

_TASKS = 16
_RUNS_OF_A_TASK = 4
_FAN_OUTS_OF_A_RUN = 4


def last_results(db: Reader, project: str, secret: str, items: Sequence[Item]) -> dict[int, Json]:
    """By number. A child that started before a person set the item's value ran with another one, and does not count."""
    results: dict[int, Json] = {}
    for run_seq, place, fan_out in _fan_outs(db, project, secret) if items else ():
        children = {f"{fan_out}.{item.number}": item for item in items}
        for step_key, status, started_ms, finished_ms in item_results.ended_children(db, run_seq, list(children)):
            item = children[step_key]
            # An item's revision is the time at which it was set.
            if started_ms >= item.revision and finished_ms > results.get(item.number, {}).get("finishedAtMs", 0):
                results[item.number] = place | {"stepKey": step_key, "status": status, "finishedAtMs": finished_ms}
    return results


def _fan_outs(db: Reader, project: str, secret: str) -> Iterator[tuple[int, Json, str]]:
    """The run's sequence number, the ids of the task and the run, and the step's key."""

    @cache
    def step_keys(task_id: str, revision: int) -> list[str]:
        steps = load_task(tasks.definition_text(db, project, task_id, revision)).steps
        sources = {key: step.for_each for key, step in steps.items() if isinstance(step.for_each, dict)}
        return [
            key
            for key, source in sources.items()
            if source.get("secret") == secret and source.get("split", SEPARATOR) == SEPARATOR
        ]

    for task_id in item_results.tasks_fanning_out(db, project, secret, _TASKS):
        for run in run_pages.latest_first(db, project, SAFE_INTEGER, _RUNS_OF_A_TASK, task_id, within=None):
            for key in step_keys(task_id, run.revision)[:_FAN_OUTS_OF_A_RUN]:
                yield run.seq, {"taskId": task_id, "runId": run.id}, key
