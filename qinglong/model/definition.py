"""Check a task as its user wrote it, and give the one form in which it is stored."""

import json
import os
import re
from typing import Any

from qinglong.model import fields, limits, schedule, variables, zones
from qinglong.model.errors import InputError, suggestion
from qinglong.model.expansion import check_expansion, refuse_cycle
from qinglong.model.fields import DefinitionError, Reader, read_table
from qinglong.model.shapes import BOOLEAN, NEW_ID, Integer, Json
from qinglong.model.task import STEP_DEFAULTS, Task
from qinglong.model.units import exact_duration, parse_duration

# No-break and zero-width spaces, which come along when a command is copied from a web page.
_UNSEEN = "[\xa0\u2007\u202f\u200b\u2060\ufeff]"
# Where the shell does not split words: quotes, escapes, comments, and all that follows the start of a here-document.
_LITERAL = r"""(?as)'[^']*'|"(?:\\.|[^"\\])*"|\\.|(?<!\S)#[^\n]*|<<.*"""


def _duration(value: Any) -> str:
    return exact_duration(parse_duration(value))


def _timeout(value: Any) -> str:
    if not parse_duration(value):
        raise InputError("must be longer than zero. Leave it out for no time limit.")
    return _duration(value)


def _schedule(value: Any) -> str | list[str]:
    expressions: list[str] = fields.several(lambda item: schedule.normalise(fields.prose(256)(item)), most=16)(value)
    return expressions[0] if len(expressions) == 1 else expressions


def _command(value: Any) -> str | list[str]:
    if isinstance(value, list) and value:
        return [fields.word(value[0]), *map(fields.scalar, value[1:])]
    if not isinstance(value, str) or not value.strip():
        raise InputError("must be a shell command in quotes, or a list of a program and its arguments.")
    for match in () if value.isascii() else re.finditer(f"{_LITERAL}|({_UNSEEN})", value):
        if match[1]:
            raise InputError(
                f"has a no-break or zero-width space in {value[max(0, match.start() - 20) : match.end() + 20]!r}, "
                "which the shell takes for part of a word. Retype it, or put the word in quotes."
            )
    return fields.text(value)


def _variable_name(value: Any) -> str:
    variables.check_name(name := fields.word(value))
    return name


def _secret_name(value: Any) -> str:
    return "*" if fields.word(value) == "*" else _variable_name(value)


def _separator(value: Any) -> str:
    if not fields.text(value):
        raise InputError("must not be empty.")
    return str(value)


def _pick(value: Any) -> str:
    variables.parse_pick(selector := fields.scalar(value).strip())
    return selector


def _secret_reference(value: Any) -> Json:
    reference = read_table(value, {"secret": _variable_name, "split": _separator, "pick": _pick})
    if "secret" not in reference:
        raise InputError('must name a secret, like {secret = "NAME"}.')
    if "pick" in reference and "split" not in reference:
        raise InputError('has pick, so it needs split too, like split = "&".')
    return reference


def _variables(read: Reader) -> Reader:
    def read_all(value: Any) -> Json:
        table = {}
        for written, item in fields.entries(value).items():
            name = fields.at(written, _variable_name, written)
            if name in table:
                raise DefinitionError((written,), f"'{name}' is given twice.")
            table[name] = fields.at(written, read, item)
            if isinstance(table[name], str):
                variables.check_size(name, table[name])
        return dict(sorted(table.items()))

    return read_all


def _output_reference(value: Any) -> str:
    step, dot, name = fields.word(value).partition(".")
    if not dot:
        raise InputError('must name a step and its output, like "list.FILES".')
    return f"{_step_key(step)}.{_variable_name(name)}"


def _for_each(value: Any) -> list[str] | Json:
    if isinstance(value, list):
        return [fields.scalar(item) for item in value]
    if not isinstance(value, dict):
        raise InputError('must be a list, {output = "step.NAME"} or {secret = "NAME", split = "&"}.')
    if any(key.strip().lower() == "output" for key in value):
        return read_table(value, {"output": _output_reference})
    if "split" not in (reference := _secret_reference(value)):
        raise InputError('needs split, the text between the items, like split = "&".')
    return reference


def _step_key(value: Any) -> str:
    if "." in (key := fields.word(value)) or not NEW_ID.accepts(key):
        raise InputError("a step key is up to 128 letters, digits, - and _, starting with a letter or digit.")
    return key


def _steps(value: Any) -> Json:
    if not 0 < len(fields.entries(value)) <= limits.STEPS:
        raise InputError(f"must hold from 1 to {limits.STEPS:,} steps.")
    steps = {fields.at(key, _step_key, key): fields.at(key, _step, step) for key, step in value.items()}
    if len(steps) != len(value):
        raise InputError("has two steps whose keys differ only in spaces.")
    for key, step in steps.items():
        for need in step.get("needs", ()):
            if need not in steps:
                raise DefinitionError((key, "needs"), f"there is no step '{need}'.{suggestion(need, steps)}")
        source = step.get("for_each")
        if isinstance(source, dict) and "output" in source:
            if (producer := source["output"].partition(".")[0]) not in steps:
                raise DefinitionError((key, "for_each"), f"there is no step '{producer}'.{suggestion(producer, steps)}")
            steps[key] = _step({**step, "needs": [*step.get("needs", ()), producer]})
    refuse_cycle({key: step.get("needs", ()) for key, step in steps.items()}, "need")
    return steps


_ACTIONS = ("run", "task", "approval")
_STEP_KEYS: dict[str, Reader] = {
    "run": _command,
    "task": fields.shaped(NEW_ID),
    "approval": lambda value: fields.prose(1000)(fields.word(value)),
    "needs": fields.several(_step_key),
    "when": fields.choice("success", "failure", "always"),
    "required": fields.shaped(BOOLEAN),
    "for_each": _for_each,
    "parallel": fields.shaped(Integer(1, limits.STEPS)),
    "retries": fields.shaped(Integer(0, limits.RETRIES)),
    "retry_delay": _duration,
    "timeout": _timeout,
    "workdir": fields.word,
    "user": lambda value: fields.word(fields.scalar(value)),
    "secrets": fields.several(_secret_name),
    "env": _variables(lambda value: _secret_reference(value) if isinstance(value, dict) else fields.scalar(value)),
}
_TASK_KEYS: dict[str, Reader] = {
    "name": fields.prose(200),
    "description": fields.prose(2000),
    "enabled": fields.shaped(BOOLEAN),
    "schedule": _schedule,
    "timezone": lambda value: zones.canonical_zone(fields.word(value)),
    "jitter": _duration,
    "overlap": fields.choice("skip", "queue", "replace", "allow"),
    "missed": fields.choice("skip", "once"),
    "notify": fields.several(_variable_name, most=16),
    "runs_on": fields.several(fields.shaped(NEW_ID), most=16),
    **{key: read for key, read in _STEP_KEYS.items() if key not in ("needs", "when")},
    "params": _variables(fields.scalar),
    "steps": _steps,
}


def _check_action(step: Json, choices: str) -> None:
    actions = [action for action in _ACTIONS if action in step]
    if len(actions) != 1:
        raise InputError(f"needs exactly one of {choices}" + (f"; it has {' and '.join(actions)}." if actions else "."))
    if "parallel" in step and "for_each" not in step:
        raise DefinitionError(("parallel",), "applies only with for_each.")
    for key in ("retries", "retry_delay", "timeout", "user", "secrets"):
        if key in step and "run" not in step:
            raise DefinitionError((key,), f"applies only to a step with run, and this one has {actions[0]}.")


def _step(value: Any) -> Json:
    step = read_table(value, _STEP_KEYS)
    _check_action(step, "run, task or approval")
    if step.get("when") == "failure" and not step.get("needs"):
        raise DefinitionError(("when",), "needs a list of the steps whose failure it waits for: add needs = [...].")
    return step


def default_zone(timezone: str) -> str:
    """The zone for a schedule that names none. It is empty on a host whose zone has no name that we can find."""
    if not timezone:
        raise InputError(
            "this host's time zone is not UTC, and its name cannot be found. "
            "Name one, like Asia/Shanghai, in the task's timezone or with --timezone."
        )
    return zones.canonical_zone(timezone)


def _task(raw: Any, workdir: str | None, timezone: str) -> Json:
    task = read_table(raw, _TASK_KEYS)
    if "steps" not in task:
        _check_action(task, "run, task, approval or steps")
        if "output" in task.get("for_each", ()) and isinstance(task["for_each"], dict):
            raise DefinitionError(("for_each",), "reads another step's output, so the task needs steps.")
    else:
        for key in task:
            if key in _STEP_KEYS and key not in STEP_DEFAULTS:
                raise DefinitionError((key,), "cannot stand beside steps. Move it into a step.")
        if "user" in task and any("task" in step for step in task["steps"].values()):
            raise DefinitionError(
                ("user",), "would not reach the task that a step calls. Set it on each step, and there."
            )
    if task.get("schedule"):
        task["timezone"] = task.get("timezone") or fields.at("timezone", default_zone, timezone)
    # "~" stays as written: it is the home of whoever the job runs as.
    folder = task.get("workdir", workdir or "~")
    if not folder.startswith(("/", "~")):
        folder = os.path.join(workdir or "~", folder)
    task["workdir"] = fields.at("workdir", fields.text, folder if folder.startswith("~") else os.path.normpath(folder))
    task = {key: task[key] for key in _TASK_KEYS if key in task}
    if (size := len(encode(task).encode())) > limits.DEFINITION_BYTES:
        raise InputError(f"takes {size:,} bytes; the limit for one task is 60 KiB. Move long commands into scripts.")
    if not (parsed := Task(task)).calls:
        check_expansion(parsed, {})
    return task


def normalise_task(task_id: str, raw: Any, workdir: str | None, timezone: str) -> Json:
    """`workdir` and `timezone` are the defaults, fixed here so that a revision means the same on any host."""
    try:
        NEW_ID.check(task_id, "a task id")
        return _task(raw, workdir, timezone)
    except InputError as error:
        raise fields.within(("tasks", task_id), error) from None


def encode(definition: Json) -> str:
    return json.dumps(definition, ensure_ascii=False, separators=(",", ":"))
