"""Check a task as its user wrote it, and give the one form in which it is stored."""

import json
import os
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from qinglong.model import limits, schedule, variables, zones
from qinglong.model.errors import InputError, suggestion
from qinglong.model.shapes import BOOLEAN, NEW_ID, Choice, Integer, Json, Shape
from qinglong.model.task import STEP_DEFAULTS, Task
from qinglong.model.units import exact_duration, parse_duration

Reader = Callable[[Any], Any]


class DefinitionError(InputError):
    """A fault at one key of a task."""

    def __init__(self, path: tuple[str, ...], problem: str) -> None:
        self.path, self.problem = path, problem
        super().__init__(f"{self.key}: {problem}" if path else problem)

    @property
    def key(self) -> str:
        return ".".join(part[:130] if part.isprintable() else ascii(part[:130]) for part in self.path)


def _within(path: tuple[str, ...], error: InputError) -> DefinitionError:
    if isinstance(error, DefinitionError):
        return DefinitionError((*path, *error.path), error.problem)
    return DefinitionError(path, error.message)


def _at(key: str, read: Reader, value: Any) -> Any:
    try:
        return read(value)
    except InputError as error:
        raise _within((key,), error) from None


def _entries(value: Any) -> Json:
    if not isinstance(value, dict):
        raise InputError("must be a table of keys and values.")
    return value


def read_table(value: Any, readers: Mapping[str, Reader]) -> Json:
    table: Json = {}
    for written, item in _entries(value).items():
        key = written.strip().lower()
        if key not in readers:
            hint = suggestion(key[:64], readers) or f" The keys here are: {', '.join(readers)}."
            raise DefinitionError((written,), f"unknown key.{hint}")
        if key in table:
            raise DefinitionError((written,), f"'{key}' is given twice.")
        table[key] = _at(written, readers[key], item)
    return {key: table[key] for key in readers if key in table}


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise InputError("must be text in quotes.")
    variables.check_text(value, "The value")
    return value


def _word(value: Any) -> str:
    if not (word := _text(value).strip()):
        raise InputError("must not be empty.")
    return word


def _prose(longest: int) -> Reader:
    def read(value: Any) -> str:
        if len(text := _text(value).strip()) > longest:
            raise InputError(f"is longer than the limit of {longest:,} characters.")
        return text

    return read


def _value(value: Any) -> str:
    """Whole numbers and booleans have one spelling as text; 1.10 or a date would not reach the job as written."""
    return json.dumps(value) if isinstance(value, int) else _text(value)


def _shaped(shape: Shape) -> Reader:
    def read(value: Any) -> Any:
        value = value.strip() if isinstance(value, str) else value
        # A number or a switch in quotes can mean only one thing.
        if (
            shape is not NEW_ID
            and isinstance(value, str)
            and re.fullmatch("true|false|0|[1-9][0-9]{0,8}", value.lower())
        ):
            value = json.loads(value.lower())
        if not shape.accepts(value):
            raise InputError(f"must be {shape.expected}.")
        return value

    return read


def _choice(*choices: str) -> Reader:
    def read(value: Any) -> str:
        if (word := _text(value).strip().lower()) not in choices:
            raise InputError(f"must be {Choice(*choices).expected}.{suggestion(word[:64], choices)}")
        return word

    return read


def _several(read: Reader, most: int = limits.STEPS) -> Reader:
    """One value or a list of them, without repeats."""

    def read_all(value: Any) -> list[Any]:
        items = value if isinstance(value, list) else [value]
        if len(items) > most:
            raise InputError(f"has more than the limit of {most:,} entries.")
        return list(dict.fromkeys(map(read, items)))

    return read_all


def _duration(value: Any) -> str:
    return exact_duration(parse_duration(value))


def _timeout(value: Any) -> str:
    if not parse_duration(value):
        raise InputError("must be longer than zero. Leave it out for no time limit.")
    return _duration(value)


def _schedule(value: Any) -> str | list[str]:
    expressions: list[str] = _several(lambda item: schedule.normalise(_prose(256)(item)), most=16)(value)
    return expressions[0] if len(expressions) == 1 else expressions


def _command(value: Any) -> str | list[str]:
    if isinstance(value, list) and value:
        return [_word(value[0]), *map(_value, value[1:])]
    if not isinstance(value, str) or not value.strip():
        raise InputError("must be a shell command in quotes, or a list of a program and its arguments.")
    return _text(value)


def _variable_name(value: Any) -> str:
    variables.check_name(name := _word(value))
    return name


def _secret_name(value: Any) -> str:
    return "*" if _word(value) == "*" else _variable_name(value)


def _separator(value: Any) -> str:
    if not _text(value):
        raise InputError("must not be empty.")
    return str(value)


def _pick(value: Any) -> str:
    variables.parse_pick(selector := _value(value).strip())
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
        for written, item in _entries(value).items():
            name = _at(written, _variable_name, written)
            if name in table:
                raise DefinitionError((written,), f"'{name}' is given twice.")
            table[name] = _at(written, read, item)
            if isinstance(table[name], str):
                variables.check_size(name, table[name])
        return dict(sorted(table.items()))

    return read_all


def _output_reference(value: Any) -> str:
    step, dot, name = _word(value).partition(".")
    if not dot:
        raise InputError('must name a step and its output, like "list.FILES".')
    return f"{_step_key(step)}.{_variable_name(name)}"


def _for_each(value: Any) -> list[str] | Json:
    if isinstance(value, list):
        return [_value(item) for item in value]
    if not isinstance(value, dict):
        raise InputError('must be a list, {output = "step.NAME"} or {secret = "NAME", split = "&"}.')
    if any(key.strip().lower() == "output" for key in value):
        return read_table(value, {"output": _output_reference})
    if "split" not in (reference := _secret_reference(value)):
        raise InputError('needs split, the text between the items, like split = "&".')
    return reference


def _step_key(value: Any) -> str:
    if "." in (key := _word(value)) or not NEW_ID.accepts(key):
        raise InputError("a step key is up to 128 letters, digits, - and _, starting with a letter or digit.")
    return key


def _steps(value: Any) -> Json:
    if not 0 < len(_entries(value)) <= limits.STEPS:
        raise InputError(f"must hold from 1 to {limits.STEPS:,} steps.")
    steps = {_at(key, _step_key, key): _at(key, _step, step) for key, step in value.items()}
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


def refuse_cycle(graph: Mapping[str, Collection[str]], verb: str) -> None:
    from graphlib import CycleError, TopologicalSorter

    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = " -> ".join(error.args[1][::-1][:12])
        raise InputError(f"these {verb} each other in a cycle: {cycle}. Remove one of the links.") from None


_ACTIONS = ("run", "task", "approval")
_STEP_KEYS: dict[str, Reader] = {
    "run": _command,
    "task": _shaped(NEW_ID),
    "approval": lambda value: _prose(1000)(_word(value)),
    "needs": _several(_step_key),
    "when": _choice("success", "failure", "always"),
    "required": _shaped(BOOLEAN),
    "for_each": _for_each,
    "parallel": _shaped(Integer(1, limits.STEPS)),
    "retries": _shaped(Integer(0, limits.RETRIES)),
    "retry_delay": _duration,
    "timeout": _timeout,
    "workdir": _word,
    "user": lambda value: _word(_value(value)),
    "secrets": _several(_secret_name),
    "env": _variables(lambda value: _secret_reference(value) if isinstance(value, dict) else _value(value)),
}
_TASK_KEYS: dict[str, Reader] = {
    "name": _prose(200),
    "description": _prose(2000),
    "enabled": _shaped(BOOLEAN),
    "schedule": _schedule,
    "timezone": lambda value: zones.canonical_zone(_word(value)),
    "jitter": _duration,
    "overlap": _choice("skip", "queue", "replace", "allow"),
    "missed": _choice("skip", "once"),
    "notify": _several(_variable_name, most=16),
    "runs_on": _several(_shaped(NEW_ID), most=16),
    **{key: read for key, read in _STEP_KEYS.items() if key not in ("needs", "when")},
    "params": _variables(_value),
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
    if task.get("schedule"):
        task["timezone"] = task.get("timezone") or _at("timezone", default_zone, timezone)
    # "~" stays as written: it is the home of whoever the job runs as.
    folder = task.get("workdir", workdir or "~")
    if not folder.startswith(("/", "~")):
        folder = os.path.join(workdir or "~", folder)
    task["workdir"] = _at("workdir", _text, folder if folder.startswith("~") else os.path.normpath(folder))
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
        raise _within(("tasks", task_id), error) from None


def encode(definition: Json) -> str:
    return json.dumps(definition, ensure_ascii=False, separators=(",", ":"))


def check_expansion(task: Task, called: Mapping[str, Task], depth: int = 0) -> tuple[int, int]:
    """Refuse a task that would outgrow a run. Returns its number of steps and its longest key, once expanded."""
    if depth > limits.SUBWORKFLOW_DEPTH:
        raise InputError(f"nests sub-workflows deeper than the limit of {limits.SUBWORKFLOW_DEPTH}.")
    count = longest = 0
    for key, step in task.steps.items():
        inner_count, inner_length = check_expansion(called[step.task], called, depth + 1) if step.task else (0, -1)
        length = len(key) + 1 + inner_length
        if isinstance(step.for_each, list):
            inner_count = len(step.for_each) * (1 + inner_count)
            length += 1 + len(str(len(step.for_each)))
        elif step.for_each is not None:
            inner_count += 1
            length += 1 + len(str(limits.STEPS))
        count += 1 + inner_count
        longest = max(longest, length)
        if count > limits.STEPS:
            raise InputError(f"expands to more than the limit of {limits.STEPS:,} steps a run, children included.")
        if length > limits.ID_LENGTH:
            raise InputError(f"the children of step '{key}' would have keys over {limits.ID_LENGTH} characters.")
    return count, longest
