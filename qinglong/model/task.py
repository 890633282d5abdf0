"""A stored definition as the engine reads it, with the task's defaults given to its steps."""

import json
import os
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from qinglong.model.errors import InputError, StoreError
from qinglong.model.shapes import Json, Word
from qinglong.model.states import StepKind
from qinglong.model.units import HOUR, parse_duration

MAIN = "main"
#: A step has exactly one of these keys.
ACTIONS = ("run", "task", "approval")
#: At the start of a workdir, this stands for the project's script folder, wherever a host keeps that.
PROJECT_FOLDER = "@project"
#: Like PROJECT_FOLDER, for a subscription's scripts. The subscription's name follows it.
SUBSCRIPTION_FOLDER = "@subscription"
SUBSCRIPTION_NAME = Word("[a-z0-9][a-z0-9_-]{0,47}", "up to 48 lower-case letters, digits, - and _")
#: As the program of a step with no sandbox, this syncs the subscription that its first argument names.
SYNC = "@sync"
#: What a key means when it is left out. A stored definition holds only the keys that were written.
DEFAULTS: Json = {
    "enabled": True,
    "jitter": "0s",
    "overlap": "skip",
    "missed": "skip",
    "keep_alive": False,
    "alert_after": 1,
    "when": "success",
    "required": True,
    "retries": 0,
    "retry_delay": "10s",
    "network": True,
}
# Every step has durations, and nearly all are the same few.
_parse_duration = lru_cache(maxsize=16)(parse_duration)


class DamagedTaskError(StoreError):
    """The message names a key, and never a value."""

    code = "store_damaged"

    def __init__(self, key: str) -> None:
        super().__init__(f"The stored definition is damaged, at '{key}'. Apply the task again.")


class Sandbox(NamedTuple):
    #: What the job may use besides its working folder. As written: a relative path starts from that folder.
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    network: bool = True


class StepSpec:
    __slots__ = (
        "_own_env", "_task_env", "approval", "for_each", "kind", "lock", "needs", "parallel", "required", "retries",
        "retry_delay_ms", "run", "sandbox", "secrets", "subscription", "task", "timeout_ms", "user", "when", "workdir",
        "writes",
    )  # fmt: skip

    def __init__(self, step: Json, task: Json) -> None:
        if sum(bool(step.get(action)) for action in ACTIONS) != 1:
            raise DamagedTaskError("run")
        # For the keys that may also stand on the task.
        inherited = task | step
        self.run: str | list[str] | None = _value(step, "run", str, list)
        self.task: str | None = _value(step, "task", str)
        self.approval: str | None = _value(step, "approval", str)
        self.kind = StepKind.SUBWORKFLOW if self.task else StepKind.APPROVAL if self.approval else StepKind.TASK
        self.needs: list[str] = _value(step, "needs", list) or []
        self.when: str = _value(step, "when", str)
        self.required: bool = _value(step, "required", bool)
        self.for_each: list[str] | Json | None = _for_each(step)
        self.parallel: int | None = _value(step, "parallel", int)
        self.lock: str | None = _value(step, "lock", str)
        self.retries: int = _value(inherited, "retries", int)
        self.retry_delay_ms = _milliseconds(inherited, "retry_delay") or 0
        self.timeout_ms = _milliseconds(inherited, "timeout")
        self.user: str | None = _value(inherited, "user", str)
        #: Names, and patterns in which "*" stands for any text.
        self.secrets: list[str] = (_value(inherited, "secrets", list) or []) if self.run else []
        self.writes: list[str] = (_value(inherited, "writes", list) or []) if self.run else []
        self._task_env: Json = task.get("env", {})
        self._own_env = {} if step is task else _env(step)
        #: It starts with "/" or "~", or else is relative to the scripts of `subscription` or of the project.
        self.workdir, self.subscription = _workdir(step, task)
        self.sandbox = _sandbox(step, task)

    @property
    def env(self) -> Json:
        """Merged on each use: a copy kept for every step would take the steps times the variables."""
        return self._task_env | self._own_env

    @property
    def synced(self) -> str | None:
        """The subscription that it syncs. Only the owner can store such a step, as it has no sandbox."""
        if isinstance(self.run, list) and len(self.run) > 1 and self.run[0] == SYNC and self.sandbox is None:
            return self.run[1]
        return None

    @property
    def item_secret(self) -> str | None:
        """The secret whose items it fans out over."""
        return self.for_each.get("secret") if isinstance(self.for_each, dict) else None

    @property
    def item_producer(self) -> str | None:
        """The step whose output it fans out over."""
        source = self.for_each.get("output") if isinstance(self.for_each, dict) else None
        return source.partition(".")[0] if source else None

    def delay_before_retry(self, failed_attempts: int) -> int:
        return min(self.retry_delay_ms << (failed_attempts - 1), max(HOUR, self.retry_delay_ms))

    def secret_names(self) -> set[str]:
        references = [*self.env.values(), self.for_each]
        return {*self.secrets, *(value["secret"] for value in references if type(value) is dict and "secret" in value)}


class Task:
    """Raises DamagedTaskError for a definition that `normalise_task` cannot have made."""

    def __init__(self, definition: Json) -> None:
        if not _value(definition, "workdir", str):
            raise DamagedTaskError("workdir")
        _env(definition)
        #: The secret that a caller of its webhook must know.
        self.webhook: str | None = _value(definition, "webhook", str)
        self.is_heartbeat = is_heartbeat(definition)
        tables = {} if self.is_heartbeat else _step_tables(definition)
        self.steps = {key: StepSpec(table, definition) for key, table in tables.items()}
        for step in self.steps.values():
            if not self.steps.keys() >= set(step.needs) or step.item_producer not in (None, *step.needs):
                raise DamagedTaskError("needs")
        self.name: str | None = _value(definition, "name", str)
        self.params: dict[str, str] = _text_table(definition, "params")
        schedule = _value(definition, "schedule", str, list) or []
        self.schedule: list[str] = [schedule] if isinstance(schedule, str) else schedule
        self.timezone: str | None = _value(definition, "timezone", str)
        self.jitter_ms = _milliseconds(definition, "jitter") or 0
        self.overlap: str = _value(definition, "overlap", str)
        self.missed: str = _value(definition, "missed", str)
        self.keep_alive: bool = _value(definition, "keep_alive", bool)
        #: Held for the whole of a workflow. The lock of a plain task is that of its one step.
        self.lock: str | None = _value(definition, "lock", str) if "steps" in definition else None
        self.notify: list[str] = _value(definition, "notify", list) or []
        #: It has no `notify` at all, so it uses the project's alert URLs. `notify = []` uses none.
        self.uses_default_alerts = "notify" not in definition
        self.alert_after: int = _value(definition, "alert_after", int)
        self.expect_ms = _milliseconds(definition, "expect")
        self.runs_on: list[str] = _value(definition, "runs_on", list) or []
        self.calls = sorted({step.task for step in self.steps.values() if step.task})

    def secret_names(self) -> list[str]:
        """With the patterns."""
        names: set[str] = set()
        for step in self.steps.values():
            names |= step.secret_names()
        return sorted(names)


def is_heartbeat(definition: Json) -> bool:
    """It stands for a job elsewhere. It has no steps, so each of its runs succeeds at once."""
    return "webhook" in definition and "expect" in definition and definition.keys().isdisjoint((*ACTIONS, "steps"))


def _step_tables(definition: Json) -> Json:
    tables: Json = _value(definition, "steps", dict) if "steps" in definition else {MAIN: definition}
    if {type(table) for table in tables.values()} != {dict}:
        raise DamagedTaskError("steps")
    return tables


def load_definition(stored: str) -> Json:
    """Only that it is a JSON object is checked here. `Task` checks what it holds."""
    try:
        definition = json.loads(stored)
    except (ValueError, RecursionError):
        definition = None
    if not isinstance(definition, dict):
        raise DamagedTaskError("definition")
    return definition


def load_task(stored: str) -> Task:
    """From a revision's text. Raises DamagedTaskError, and nothing else, whatever the text is."""
    return Task(load_definition(stored))


def changed_keys(before: Json, after: Json) -> list[str]:
    """Where two definitions differ, down to a step's key or a variable. Names only, so an observer may see them."""
    old, new = dict(_leaves(before)), dict(_leaves(after))
    return [key for key in new | old if old.get(key) != new.get(key)]


def _leaves(table: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if key == "steps" and isinstance(value, dict):
            for step_key, step in value.items():
                yield from _leaves(step, f"steps.{step_key}.") if isinstance(step, dict) else ()
        elif key in ("env", "params") and isinstance(value, dict):
            yield from ((f"{prefix}{key}.{name}", item) for name, item in value.items())
        else:
            yield prefix + key, value


def _value(table: Json, key: str, *types: type) -> Any:
    """The key's value, or else its default, or else None. A list must hold text."""
    if key not in table:
        return DEFAULTS.get(key)
    value = table[key]
    if type(value) not in types or (type(value) is list and not set(map(type, value)) <= {str}):
        raise DamagedTaskError(key)
    return value


def _milliseconds(table: Json, key: str) -> int | None:
    duration = _value(table, key, str, int)
    try:
        return None if duration is None else _parse_duration(duration)
    except InputError:
        raise DamagedTaskError(key) from None


def _text_table(table: Json, key: str) -> Json:
    inner: Json = _value(table, key, dict) or {}
    if not set(map(type, inner.values())) <= {str}:
        raise DamagedTaskError(key)
    return inner


def _env(table: Json) -> Json:
    env: Json = _value(table, "env", dict) or {}
    for name, value in env.items():
        if type(value) is not str and "secret" not in _text_table(env, name):
            raise DamagedTaskError("env")
    return env


def _for_each(step: Json) -> list[str] | Json | None:
    source: list[str] | Json | None = _value(step, "for_each", list, dict)
    if isinstance(source, dict) and _text_table(step, "for_each").keys().isdisjoint(("secret", "output")):
        raise DamagedTaskError("for_each")
    return source


def full_path(folder: str, path: str) -> str:
    """`path` as seen from `folder`. It may start at a root of its own: "/", "~", or one of our folders."""
    has_root = path.startswith("~") or path.partition("/")[0] in (PROJECT_FOLDER, SUBSCRIPTION_FOLDER)
    return path if has_root else os.path.join(folder, path)


def _workdir(step: Json, task: Json) -> tuple[str, str | None]:
    """The folder, and the subscription whose scripts it is relative to."""
    folder: str = task["workdir"]
    if step is not task and _value(step, "workdir", str):
        folder = full_path(folder, step["workdir"])
    root, _, rest = folder.partition("/")
    subscription = None
    if root == SUBSCRIPTION_FOLDER:
        subscription, _, rest = rest.partition("/")
        if not SUBSCRIPTION_NAME.accepts(subscription):
            raise DamagedTaskError("workdir")
    elif root != PROJECT_FOLDER:
        return folder, None
    # The "./" stays, so that a folder named "~" is not taken for the home.
    return os.path.join(".", os.path.normpath(f"./{rest}")).removesuffix("/."), subscription


def _sandbox(step: Json, task: Json) -> Sandbox | None:
    """A step's table changes only the keys that it has, so a path added there does not bring back the network."""
    own, shared = _value(step, "sandbox", bool, dict), _value(task, "sandbox", bool, dict)
    if own is False or (own is None and shared in (None, False)):
        return None
    table = (shared if isinstance(shared, dict) else {}) | (own if isinstance(own, dict) else {})
    return Sandbox(
        read=tuple(_value(table, "read", list) or ()),
        write=tuple(_value(table, "write", list) or ()),
        network=_value(table, "network", bool),
    )
