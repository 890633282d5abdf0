"""Every key of a task and of a step, declared once. The checks and the JSON Schema both come from here.

To add a key, declare it below and read it in `task.py`, which also has its default. Rules that tie one key to another
are in `definition.py`. Never reorder the keys: a definition is stored in this order, and compared as text.
"""

import re
from typing import Any

from qinglong.model import fields, limits, schedule, variables, zones
from qinglong.model.errors import InputError
from qinglong.model.fields import SCALAR, WORD, DefinitionError, Key, ValueType, any_of
from qinglong.model.shapes import BOOLEAN, NEW_ID, VARIABLE, Integer, Json, Word
from qinglong.model.task import ACTIONS, DEFAULTS, SUBSCRIPTION_FOLDER, SUBSCRIPTION_NAME
from qinglong.model.units import exact_duration, parse_duration

# No-break and zero-width spaces, which come along when a command is copied from a web page.
_UNSEEN = "[\xa0\u2007\u202f\u200b\u2060\ufeff]"
# Where the shell does not split words: quotes, escapes, comments, and all that follows the start of a here-document.
# A quote that is never closed reaches to the end, or each later quote would search the rest again.
_LITERAL = r"""(?as)'[^']*'?|"(?:\\.|[^"\\])*+"?|\\.|(?<!\S)#[^\n]*|<<.*"""

_LAST_CHARACTERS = f"{{0,{limits.ID_LENGTH - 1}}}"
_STEP_KEY = Word(f"[A-Za-z0-9][A-Za-z0-9_-]{_LAST_CHARACTERS}", "a step key")
# A prefix like "qinglong2:" keeps a pattern to the secrets that an import of that name brought.
_SECRET_PATTERN = Word(
    f"(?:[a-z0-9][a-z0-9_.-]{_LAST_CHARACTERS}:(?=.*[*]))?[A-Za-z_*][A-Za-z0-9_*]{_LAST_CHARACTERS}",
    "a secret's name, in which * stands for any text",
)
_DURATION_TEXT, _PICK_TEXT = fields.prose(256), fields.prose(8000)
_DURATION_SCHEMA = _DURATION_TEXT.schema | {
    "type": ["string", "number"],
    "pattern": "^[0-9][0-9. dhms]*$",
    "minimum": 0,
}


def _check_duration(value: Any) -> str:
    return exact_duration(parse_duration(_DURATION_TEXT.check(value) if isinstance(value, str) else value))


def _check_time_limit(value: Any) -> str:
    if (duration := _check_duration(value)) == "0s":
        raise InputError("must be longer than zero. Leave it out for no time limit.")
    return duration


def _check_variable_name(value: Any) -> str:
    variables.check_name(name := fields.check_word(value))
    return name


def _check_secret_pattern(value: Any) -> str:
    if "*" not in (name := fields.check_word(value)):
        return _check_variable_name(name)
    _SECRET_PATTERN.check(name, f"The pattern {name[:40]!r}")
    return name


def _check_step_key(value: Any) -> str:
    if not _STEP_KEY.accepts(key := fields.check_word(value)):
        raise InputError("a step key is up to 128 letters, digits, - and _, starting with a letter or digit.")
    return key


def _check_separator(value: Any) -> str:
    if not (separator := fields.check_text(value)):
        raise InputError("must not be empty.")
    return separator


def _check_pick(value: Any) -> str:
    selector: str = _PICK_TEXT.check(fields.check_scalar(value))
    variables.parse_pick(selector)
    return selector


def _check_output(value: Any) -> str:
    step, dot, name = fields.check_word(value).partition(".")
    if not dot:
        raise InputError('must name a step and its output, like "list.FILES".')
    return f"{_check_step_key(step)}.{_check_variable_name(name)}"


_NOT_RESERVED = {"not": {"enum": list(variables.RESERVED)}}
_SWITCH = fields.shaped(BOOLEAN)
_DURATION = ValueType(_check_duration, _DURATION_SCHEMA)
_TIME_LIMIT = ValueType(_check_time_limit, _DURATION_SCHEMA | {"minimum": 0.001})
_VARIABLE_NAME = ValueType(_check_variable_name, VARIABLE.schema() | _NOT_RESERVED)

_SECRET_KEYS = {
    "secret": Key(_VARIABLE_NAME, "Secret", "The secret's name."),
    "split": Key(
        ValueType(_check_separator, {"type": "string", "minLength": 1}),
        "Separator",
        "Cut the secret's value at this text, in place of using its items.",
    ),
    "pick": Key(
        ValueType(_check_pick, _PICK_TEXT.schema | {"type": ["string", "integer"], "minimum": 1}),
        "Items",
        'Only these items, by number or label, like "1 3-max work".',
    ),
}
_OUTPUT_KEYS = {
    "output": Key(
        ValueType(_check_output, {"type": "string", "pattern": rf"^{_STEP_KEY.pattern}\.{VARIABLE.pattern}$"}),
        "Output",
        'A step and its output, like "list.FILES". Each line is an item.',
    )
}
_SANDBOX_KEYS = {
    "read": Key(fields.several(WORD, most=32), "Readable paths", "Files and folders that the job may also read."),
    "write": Key(fields.several(WORD, most=32), "Writable paths", "Files and folders that the job may also change."),
    "network": Key(_SWITCH, "Network", "Whether the job may use the network."),
}
_SECRET_SCHEMA = fields.table_schema(_SECRET_KEYS, {}) | {"required": ["secret"]}
_OUTPUT_SCHEMA = fields.table_schema(_OUTPUT_KEYS, {}) | {"required": ["output"]}


def _check_secret_reference(value: Any) -> Json:
    if "secret" not in (reference := fields.check_table(value, _SECRET_KEYS)):
        raise InputError('must name a secret, like {secret = "NAME"}.')
    return reference


def _check_env_value(value: Any) -> str | Json:
    return _check_secret_reference(value) if isinstance(value, dict) else fields.check_scalar(value)


def _variables(item: ValueType) -> ValueType:
    def check(value: Any) -> Json:
        table = {}
        for written, given in fields.entries(value).items():
            name = fields.check_at(written, _check_variable_name, written)
            if name in table:
                raise DefinitionError((written,), f"'{name}' is given twice.")
            table[name] = fields.check_at(written, item.check, given)
            if isinstance(table[name], str):
                variables.check_size(name, table[name])
        return dict(sorted(table.items()))

    schema = {"type": "object", "propertyNames": _VARIABLE_NAME.schema, "additionalProperties": item.schema}
    return ValueType(check, schema)


def _check_command(value: Any) -> str | list[str]:
    if isinstance(value, list) and value:
        return [fields.check_word(value[0]), *map(fields.check_scalar, value[1:])]
    if not isinstance(value, str) or not value.strip():
        raise InputError("must be a shell command in quotes, or a list of a program and its arguments.")
    if not value.isascii():
        refuse_unseen_space(value)
    return fields.check_text(value)


def refuse_unseen_space(command: str) -> None:
    """The message gives a position, and none of the command: that may hold a password."""
    for match in re.finditer(f"{_LITERAL}|({_UNSEEN})", command):
        if match[1]:
            lines = command[: match.end()].split("\n")
            raise InputError(
                f"has a no-break or zero-width space at character {len(lines[-1])} of the command's line {len(lines)}, "
                "which the shell takes for part of a word. Retype it, or put the word in quotes."
            )


def _check_for_each(value: Any) -> list[str] | Json:
    if isinstance(value, list):
        return [fields.check_scalar(item) for item in value]
    if not isinstance(value, dict):
        raise InputError('must be a list, {output = "step.NAME"} or {secret = "NAME"}.')
    if any(key.strip().lower() == "output" for key in value):
        return fields.check_table(value, _OUTPUT_KEYS)
    return _check_secret_reference(value)


def _check_sandbox(value: Any) -> bool | Json:
    if isinstance(value, dict):
        return fields.check_table(value, _SANDBOX_KEYS) or True
    try:
        return bool(_SWITCH.check(value))
    except InputError:
        raise InputError('must be true, false, or a table like {read = ["/srv/data"], network = false}.') from None


def _check_workdir(value: Any) -> str:
    root, _, rest = (folder := fields.check_word(value)).partition("/")
    if root == SUBSCRIPTION_FOLDER:
        SUBSCRIPTION_NAME.check(rest.partition("/")[0], f"the name after {SUBSCRIPTION_FOLDER}/")
    return folder


def _check_question(value: Any) -> str:
    return fields.check_word(fields.prose(1000).check(value))


def _check_user(value: Any) -> str:
    return fields.check_word(fields.check_scalar(value))


_COMMAND_LIST_SCHEMA = {"type": "array", "minItems": 1, "items": SCALAR.schema}
_ITEM_LIST_SCHEMA = {"type": "array", "items": SCALAR.schema}

STEP_KEYS = {
    "run": Key(
        ValueType(_check_command, any_of(WORD.schema, _COMMAND_LIST_SCHEMA)),
        "Command",
        "Text goes to /bin/sh -c. A list is a program and its arguments.",
    ),
    "task": Key(fields.shaped(NEW_ID), "Called task", "Runs another task of the project as a sub-workflow."),
    "approval": Key(
        ValueType(_check_question, WORD.schema | {"maxLength": 1000}),
        "Question",
        "The step waits until a person approves or rejects it.",
    ),
    "needs": Key(fields.several(ValueType(_check_step_key, _STEP_KEY.schema())), "Needs", "Steps that must end first."),
    "when": Key(
        fields.choice("success", "failure", "always"), "When", "How the steps that it needs must end for it to run."
    ),
    "required": Key(_SWITCH, "Required", "Whether its failure fails the run and the steps that need it."),
    "for_each": Key(
        ValueType(_check_for_each, any_of(_ITEM_LIST_SCHEMA, _OUTPUT_SCHEMA, _SECRET_SCHEMA)),
        "For each",
        "One child step for each item of a list, an output or a secret.",
    ),
    "parallel": Key(
        fields.shaped(Integer(1, limits.STEPS)),
        "In parallel",
        "How many children are under way at once. By default, half the job slots.",
    ),
    "lock": Key(
        fields.shaped(NEW_ID), "Lock", "Tasks and steps that name the same lock run one at a time, in order of arrival."
    ),
    "retries": Key(
        fields.shaped(Integer(0, limits.RETRIES)),
        "Retries",
        "Further attempts after one that failed, timed out or was lost.",
    ),
    "retry_delay": Key(_DURATION, "Retry delay", "The wait before a retry. It doubles each time, up to an hour."),
    "timeout": Key(_TIME_LIMIT, "Timeout", 'The time limit of each attempt, like "90s" or "1h30m".'),
    "workdir": Key(
        ValueType(_check_workdir, WORD.schema),
        "Working folder",
        "By default, the task file's folder. A step's is relative to the task's.",
    ),
    "user": Key(
        ValueType(_check_user, SCALAR.schema | {"pattern": WORD.schema["pattern"]}),
        "User",
        "The user to run as. It needs a service that runs as root.",
    ),
    "sandbox": Key(
        ValueType(_check_sandbox, any_of(_SWITCH.schema, fields.table_schema(_SANDBOX_KEYS, DEFAULTS))),
        "Sandbox",
        "Keeps the job to its working folder. A table turns it on too, and adds paths or takes away the network.",
    ),
    "secrets": Key(
        fields.several(ValueType(_check_secret_pattern, _SECRET_PATTERN.schema() | _NOT_RESERVED)),
        "Secrets",
        'Secrets to pass under their own names. In a pattern like "JD_*", * stands for any text.',
    ),
    "writes": Key(
        fields.several(_VARIABLE_NAME, most=64),
        "Secrets it may change",
        "The step changes one by appending NAME=value to the file $QINGLONG_SECRETS.",
    ),
    "env": Key(
        _variables(ValueType(_check_env_value, any_of(SCALAR.schema, _SECRET_SCHEMA))),
        "Variables",
        "Each is text, or {secret = \"NAME\"}. A step's add to the task's.",
    ),
}
#: Step keys that may also stand beside `steps`, as the default for each step.
INHERITED_KEYS = ("retries", "retry_delay", "timeout", "workdir", "user", "sandbox", "secrets", "writes", "env")
#: Those, and the step keys that there apply to the workflow as a whole.
KEYS_BESIDE_STEPS = (*INHERITED_KEYS, "lock")
#: Keys that a task cannot have while it is kept alive.
NOT_WITH_KEEP_ALIVE = ("schedule", "webhook", "jitter", "overlap", "steps", "task", "approval", "for_each", "retries")
#: Step keys that mean nothing without `run`.
COMMAND_KEYS = ("retries", "retry_delay", "timeout", "user", "secrets", "writes")
#: All that a heartbeat may have. The last two mean nothing to it, but any stored task may be given them.
HEARTBEAT_KEYS = (
    "name", "description", "enabled", "notify", "alert_after", "expect", "webhook", "workdir", "sandbox"
)  # fmt: skip


def _rules_schema(actions: tuple[str, ...], with_command: list[str]) -> Json:
    """Those rules of `definition.py` that JSON Schema can state briefly."""
    has_command = any_of(*({"required": [key]} for key in with_command))
    return {
        "oneOf": [{"required": [action]} for action in actions],
        "dependentRequired": {"parallel": ["for_each"]},
        "if": any_of(*({"required": [key]} for key in COMMAND_KEYS)),
        "then": has_command,
        "not": {"required": ["lock", "approval"]},
    }


def _check_expression(value: Any) -> str:
    return schedule.normalise(_EXPRESSION.check(value))


def _check_schedule(value: Any) -> str | list[str]:
    expressions: list[str] = _EXPRESSIONS.check(value)
    return expressions[0] if len(expressions) == 1 else expressions


def _check_zone(value: Any) -> str:
    return zones.canonical_zone(fields.check_word(fields.prose(256).check(value)))


def _check_step(value: Any) -> Json:
    return fields.check_table(value, STEP_KEYS)


def _check_steps(value: Any) -> Json:
    if not 0 < len(fields.entries(value)) <= limits.STEPS:
        raise InputError(f"must hold from 1 to {limits.STEPS:,} steps.")
    steps = {}
    for written, step in value.items():
        steps[fields.check_at(written, _check_step_key, written)] = fields.check_at(written, _check_step, step)
    if len(steps) != len(value):
        raise InputError("has two steps whose keys differ only in spaces.")
    return steps


_EXPRESSION = fields.prose(256)
_EXPRESSIONS = fields.several(ValueType(_check_expression, _EXPRESSION.schema), most=16)
_STEPS_SCHEMA = {
    "type": "object",
    "minProperties": 1,
    "maxProperties": limits.STEPS,
    "propertyNames": _STEP_KEY.schema(),
    "additionalProperties": fields.table_schema(STEP_KEYS, DEFAULTS) | _rules_schema(ACTIONS, ["run"]),
}

TASK_KEYS = {
    "name": Key(fields.prose(200), "Name", "Shown in lists and the console. By default, the task's id."),
    "description": Key(fields.prose(2000), "Description", "A note for whoever reads the definition."),
    "enabled": Key(_SWITCH, "Enabled", "Whether the schedule and the webhook start it. A start by hand always works."),
    "schedule": Key(
        ValueType(_check_schedule, _EXPRESSIONS.schema),
        "Schedule",
        'A cron expression like "30 3 * * *" or "@daily", or a list of them.',
    ),
    "timezone": Key(
        ValueType(_check_zone, WORD.schema | {"maxLength": 256}),
        "Time zone",
        'The zone of the schedule, like "Asia/Shanghai". By default, the host\'s.',
    ),
    "jitter": Key(_DURATION, "Jitter", "Each firing starts after a random delay of up to this long."),
    "overlap": Key(
        fields.choice("skip", "queue", "replace", "allow"),
        "Overlap",
        "What a firing does while an earlier run is still under way.",
    ),
    "missed": Key(
        fields.choice("skip", "once"), "Missed firings", "Whether to make up for firings missed while no server ran."
    ),
    "keep_alive": Key(
        _SWITCH, "Keep alive", "Keeps the command running while the task is enabled, and starts it again when it ends."
    ),
    "notify": Key(
        fields.several(_VARIABLE_NAME, most=16),
        "Alert URLs",
        "Secrets that hold the URLs for alerts. By default, the project's; an empty list means none.",
    ),
    "alert_after": Key(fields.shaped(Integer(1, 1000)), "Alert after", "Alert only after this many failures in a row."),
    "expect": Key(_TIME_LIMIT, "Expect success within", 'Alert when there is no success for this long, like "26h".'),
    "webhook": Key(
        _VARIABLE_NAME,
        "Webhook secret",
        "Whoever knows this secret can start the task with a POST. With expect and nothing to run, it is a heartbeat.",
    ),
    "runs_on": Key(fields.several(fields.shaped(NEW_ID), most=16), "Node labels", "Labels that a node must all have."),
    **{name: key for name, key in STEP_KEYS.items() if name not in ("needs", "when")},
    "params": Key(_variables(SCALAR), "Parameters", "Variables with defaults, which a start may override."),
    "steps": Key(ValueType(_check_steps, _STEPS_SCHEMA), "Steps", "The steps of a workflow, each under its key."),
}


def definition_schema() -> Json:
    """The JSON Schema (2020-12) of one task. It has no $ref, so it can stand anywhere in another document."""
    only_in_a_step = {name: False for name in STEP_KEYS if name in TASK_KEYS and name not in KEYS_BESIDE_STEPS}
    rules = _rules_schema((*ACTIONS, "steps"), ["run", "steps"])
    rules["oneOf"].append({"required": ["webhook", "expect"], "propertyNames": {"enum": list(HEARTBEAT_KEYS)}})
    return {
        "title": "Task",
        **fields.table_schema(TASK_KEYS, DEFAULTS),
        **rules,
        "dependentSchemas": {
            "steps": {"properties": only_in_a_step},
            "keep_alive": {
                "if": {"properties": {"keep_alive": {"const": True}}},
                "then": {"properties": dict.fromkeys(NOT_WITH_KEEP_ALIVE, False)},
            },
        },
    }
