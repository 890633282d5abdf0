"""Check a task as its user wrote it, and give the one form in which it is stored.

`task_keys.py` checks each key alone. Here are the rules that tie keys to each other.
"""

import json
import os
from typing import Any

from qinglong.model import fields, limits, zones
from qinglong.model.errors import InputError, suggestion
from qinglong.model.expansion import measure, refuse_cycle
from qinglong.model.fields import DefinitionError
from qinglong.model.shapes import NEW_ID, Json
from qinglong.model.task import ACTIONS, PROJECT_FOLDER, Task, full_path, is_heartbeat
from qinglong.model.task_keys import (
    COMMAND_KEYS,
    HEARTBEAT_KEYS,
    KEYS_BESIDE_STEPS,
    NOT_WITH_KEEP_ALIVE,
    STEP_KEYS,
    TASK_KEYS,
)


def normalise_task(task_id: str, raw: Any, workdir: str | None, timezone: str, sandbox: bool = False) -> Json:
    """`workdir`, `timezone` and `sandbox` are the defaults, fixed here so that a revision means the same on any host.

    With no `workdir`, a task with a sandbox works in the project's folder, and any other in its user's home.
    """
    try:
        NEW_ID.check(task_id, "a task id")
        return _normalise(raw, workdir, timezone, sandbox)
    except InputError as error:
        raise fields.within(("tasks", task_id), error) from None


def encode(definition: Json) -> str:
    return json.dumps(definition, ensure_ascii=False, separators=(",", ":"))


def with_unix_line_ends(definition: Json, stored: Task | None) -> Json:
    """For a definition that came as JSON: its commands as they would come from a task file saved with CRLF.

    A command that is already stored stays as it is, as its file may have spelled out the carriage return.
    """
    meant = [step.run for step in stored.steps.values()] if stored else []

    def converted(step: Json) -> Json:
        if (run := step.get("run")) is None or run in meant:
            return step
        words = [word.replace("\r\n", "\n") for word in ([run] if isinstance(run, str) else run)]
        return step | {"run": words[0] if isinstance(run, str) else words}

    if "steps" in definition:
        return definition | {"steps": {key: converted(step) for key, step in definition["steps"].items()}}
    return converted(definition)


def default_zone(timezone: str) -> str:
    """The zone for a schedule that names none. It is empty on a host whose zone has no name that we can find."""
    if not timezone:
        raise InputError(
            "this host's time zone is not UTC, and its name cannot be found. "
            "Name one, like Asia/Shanghai, in the task's timezone or with --timezone."
        )
    return zones.canonical_zone(timezone)


def _normalise(raw: Any, workdir: str | None, timezone: str, sandbox: bool) -> Json:
    task = fields.check_table(raw, TASK_KEYS)
    if sandbox:
        task.setdefault("sandbox", True)
    workdir = workdir or (PROJECT_FOLDER if task.get("sandbox") else "~")
    if "steps" in task:
        task["steps"] = fields.check_at("steps", _linked_steps, task["steps"])
        _check_keys_beside_steps(task)
    elif is_heartbeat(task):
        if key := next((key for key in task if key not in HEARTBEAT_KEYS), None):
            raise DefinitionError((key,), "does not apply to a heartbeat, which has nothing to run. Or add run.")
    else:
        for_heartbeat = " (or expect, for a heartbeat)" if "webhook" in task and "expect" not in task else ""
        _check_action(task, f"run, task, approval or steps{for_heartbeat}")
        if _producer(task):
            raise DefinitionError(("for_each",), "reads another step's output, so the task needs steps.")
    if task.get("keep_alive"):
        _check_keys_beside_keep_alive(task)
    if task.get("schedule") and "timezone" not in task:
        task["timezone"] = fields.check_at("timezone", default_zone, timezone)
    folder = full_path(workdir, task["workdir"]) if "workdir" in task else workdir
    task["workdir"] = fields.check_at("workdir", fields.check_text, _tidy(folder))
    task = {key: task[key] for key in TASK_KEYS if key in task}
    if (size := len(encode(task).encode())) > limits.DEFINITION_BYTES:
        raise InputError(f"takes {size:,} bytes; the limit for one task is 60 KiB. Move long commands into scripts.")
    # A single command always fits a run.
    if ("steps" in task or "for_each" in task) and not (parsed := Task(task)).calls:
        measure(parsed, {})
    return task


def _tidy(folder: str) -> str:
    """A path under "~" or one of our folders stays as written, as only the host that runs the job knows that root."""
    return os.path.normpath(folder) if folder.startswith("/") else folder


def _check_action(step: Json, choices: str) -> None:
    actions = [action for action in ACTIONS if action in step]
    if len(actions) != 1:
        raise InputError(f"needs exactly one of {choices}" + (f"; it has {' and '.join(actions)}." if actions else "."))
    if "lock" in step and "approval" in step:
        raise DefinitionError(("lock",), "applies only to run or task. To hold it over an approval, lock the workflow.")
    if "parallel" in step and "for_each" not in step:
        raise DefinitionError(("parallel",), "applies only with for_each.")
    for key in COMMAND_KEYS:
        if key in step and "run" not in step:
            raise DefinitionError((key,), f"applies only to a step with run, and this one has {actions[0]}.")


def _check_keys_beside_steps(task: Json) -> None:
    for key in task:
        if key in STEP_KEYS and key not in KEYS_BESIDE_STEPS:
            raise DefinitionError((key,), "cannot stand beside steps. Move it into a step.")
    if "user" in task and any("task" in step for step in task["steps"].values()):
        raise DefinitionError(("user",), "would not reach the task that a step calls. Set it on each step, and there.")


def _check_keys_beside_keep_alive(task: Json) -> None:
    for key in NOT_WITH_KEEP_ALIVE:
        if key in task:
            problem = "cannot stand beside keep_alive, which runs one copy of one command, and restarts it. Remove one."
            raise DefinitionError((key,), problem)


def _producer(step: Json) -> str | None:
    """The step whose output this one fans out over."""
    source = step.get("for_each")
    return source["output"].partition(".")[0] if isinstance(source, dict) and "output" in source else None


def _linked_steps(steps: Json) -> Json:
    linked = {}
    for key, step in steps.items():
        try:
            linked[key] = _linked_step(step, steps)
        except InputError as error:
            raise fields.within((key,), error) from None
    refuse_cycle({key: step.get("needs", ()) for key, step in linked.items()}, "need")
    return linked


def _linked_step(step: Json, steps: Json) -> Json:
    """The step, with the producer of its items among its needs."""
    _check_action(step, "run, task or approval")
    needs = step.get("needs", [])
    if step.get("when") == "failure" and not needs:
        raise DefinitionError(("when",), "needs a list of the steps whose failure it waits for: add needs = [...].")
    for need in needs:
        if need not in steps:
            raise DefinitionError(("needs",), f"there is no step '{need}'.{suggestion(need, steps)}")
    if (producer := _producer(step)) is None:
        return step
    if producer not in steps:
        raise DefinitionError(("for_each",), f"there is no step '{producer}'.{suggestion(producer, steps)}")
    return fields.check_table(step | {"needs": [*needs, producer]}, STEP_KEYS)
