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
#: The kind of import that reads a QingLong 2 panel, and the name of the source of its tasks and secrets.
PANEL = "qinglong2"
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
# What a stored key may hold, in a task, a step or a sandbox's table. A list holds text.
_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("task", "approval", "when", "lock", "user", "workdir"), (str,)),
    **dict.fromkeys(("name", "timezone", "overlap", "missed", "webhook"), (str,)),
    **dict.fromkeys(("needs", "secrets", "writes", "notify", "runs_on", "read", "write"), (list,)),
    **dict.fromkeys(("required", "keep_alive", "network"), (bool,)),
    **dict.fromkeys(("parallel", "retries", "alert_after"), (int,)),
    **dict.fromkeys(("retry_delay", "timeout", "jitter", "expect"), (str, int)),
    **dict.fromkeys(("env", "params", "steps"), (dict,)),
    **dict.fromkeys(("run", "schedule"), (str, list)),
    "for_each": (list, dict),
    "sandbox": (bool, dict),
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
        """The types of both tables have been checked."""
        if sum(map(bool, map(step.get, ACTIONS))) != 1:
            raise DamagedTaskError("run")
        own = DEFAULTS | step
        # For the keys that may also stand on the task.
        inherited = own if step is task else DEFAULTS | task | step
        self.run: str | list[str] | None = own.get("run")
        self.task: str | None = own.get("task")
        self.approval: str | None = own.get("approval")
        self.kind = StepKind.SUBWORKFLOW if self.task else StepKind.APPROVAL if self.approval else StepKind.TASK
        self.needs: list[str] = own.get("needs", [])
        self.when: str = own["when"]
        self.required: bool = own["required"]
        self.for_each: list[str] | Json | None = _for_each(step)
        self.parallel: int | None = own.get("parallel")
        self.lock: str | None = own.get("lock")
        self.retries: int = inherited["retries"]
        self.retry_delay_ms = _milliseconds(inherited, "retry_delay") or 0
        self.timeout_ms = _milliseconds(inherited, "timeout")
        self.user: str | None = inherited.get("user")
        #: Names, and patterns in which "*" stands for any text.
        self.secrets: list[str] = inherited.get("secrets", []) if self.run else []
        self.writes: list[str] = inherited.get("writes", []) if self.run else []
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
        _check_types(definition)
        own = DEFAULTS | definition
        if not own.get("workdir"):
            raise DamagedTaskError("workdir")
        _env(definition)
        #: The secret that a caller of its webhook must know.
        self.webhook: str | None = own.get("webhook")
        self.is_heartbeat = is_heartbeat(definition)
        tables = {} if self.is_heartbeat else _step_tables(definition)
        self.steps = {key: StepSpec(table, definition) for key, table in tables.items()}
        for step in self.steps.values():
            if not self.steps.keys() >= set(step.needs) or step.item_producer not in (None, *step.needs):
                raise DamagedTaskError("needs")
        self.name: str | None = own.get("name")
        self.params: dict[str, str] = _text_table(definition, "params")
        schedule = own.get("schedule", [])
        self.schedule: list[str] = [schedule] if isinstance(schedule, str) else schedule
        self.timezone: str | None = own.get("timezone")
        self.jitter_ms = _milliseconds(own, "jitter") or 0
        self.overlap: str = own["overlap"]
        self.missed: str = own["missed"]
        self.keep_alive: bool = own["keep_alive"]
        #: Held for the whole of a workflow. The lock of a plain task is that of its one step.
        self.lock: str | None = own.get("lock") if "steps" in definition else None
        self.notify: list[str] = own.get("notify", [])
        #: It has no `notify` at all, so it uses the project's alert URLs. `notify = []` uses none.
        self.uses_default_alerts = "notify" not in definition
        self.alert_after: int = own["alert_after"]
        self.expect_ms = _milliseconds(own, "expect")
        self.runs_on: list[str] = own.get("runs_on", [])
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
    if "steps" not in definition:
        return {MAIN: definition}
    tables: Json = definition["steps"]
    if set(map(type, tables.values())) != {dict}:
        raise DamagedTaskError("steps")
    for table in tables.values():
        _check_types(table)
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


def _check_types(table: Json) -> None:
    """Only the keys that it has are looked at, and most tasks have few."""
    for key, value in table.items():
        kind = type(value)
        if key in _TYPES and (kind not in _TYPES[key] or (kind is list and not set(map(type, value)) <= {str})):
            raise DamagedTaskError(key)


def _milliseconds(table: Json, key: str) -> int | None:
    duration = table.get(key)
    try:
        return None if duration is None else _parse_duration(duration)
    except InputError:
        raise DamagedTaskError(key) from None


def _text_table(table: Json, key: str) -> Json:
    inner: Json = table.get(key, {})
    if type(inner) is not dict or not set(map(type, inner.values())) <= {str}:
        raise DamagedTaskError(key)
    return inner


def _env(table: Json) -> Json:
    env: Json = table.get("env", {})
    for name, value in env.items():
        if type(value) is not str and "secret" not in _text_table(env, name):
            raise DamagedTaskError("env")
    return env


def _for_each(step: Json) -> list[str] | Json | None:
    source: list[str] | Json | None = step.get("for_each")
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
    if step is not task and step.get("workdir"):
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
    own, shared = step.get("sandbox"), task.get("sandbox")
    if own is False or (own is None and shared in (None, False)):
        return None
    table = (shared if isinstance(shared, dict) else {}) | (own if isinstance(own, dict) else {})
    _check_types(table)
    return Sandbox(
        read=tuple(table.get("read", ())),
        write=tuple(table.get("write", ())),
        network=(DEFAULTS | table)["network"],
    )
