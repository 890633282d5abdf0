"""A stored definition as the engine reads it, with the task's defaults given to its steps."""

import os
from typing import Any

from qinglong.model.shapes import Json
from qinglong.model.units import HOUR, parse_duration

MAIN = "main"
STEP_DEFAULTS = ("retries", "retry_delay", "timeout", "workdir", "user", "secrets", "env")


class StepSpec:
    __slots__ = (
        "approval", "env", "for_each", "kind", "needs", "parallel", "required", "retries", "retry_delay_ms", "run",
        "secrets", "task", "timeout_ms", "user", "when", "workdir",
    )  # fmt: skip

    def __init__(self, step: Json, task: Json) -> None:
        def inherited(key: str, default: Any = None) -> Any:
            return step.get(key, task.get(key, default))

        self.run: str | list[str] | None = step.get("run")
        self.task: str | None = step.get("task")
        self.approval: str | None = step.get("approval")
        self.kind = "subworkflow" if self.task else "approval" if self.approval else "task"
        self.needs: list[str] = step.get("needs", [])
        self.when: str = step.get("when", "success")
        self.required: bool = step.get("required", True)
        self.for_each: list[str] | Json | None = step.get("for_each")
        self.parallel: int | None = step.get("parallel")
        self.retries: int = inherited("retries", 0)
        self.retry_delay_ms = parse_duration(delay) if (delay := inherited("retry_delay")) else 10_000
        self.timeout_ms = parse_duration(timeout) if (timeout := inherited("timeout")) else None
        self.user: str | None = inherited("user")
        self.secrets: list[str] = inherited("secrets", []) if self.run else []
        own_env = step.get("env") if step is not task else None
        self.env: Json = {**task.get("env", {}), **own_env} if own_env else task.get("env", {})
        folder: str = inherited("workdir")
        self.workdir = folder if folder.startswith(("/", "~")) else os.path.join(task["workdir"], folder)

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
    def __init__(self, definition: Json) -> None:
        self.steps = {
            key: StepSpec(step, definition) for key, step in definition.get("steps", {MAIN: definition}).items()
        }
        self.params: dict[str, str] = definition.get("params", {})
        schedule = definition.get("schedule", [])
        self.schedule: list[str] = [schedule] if isinstance(schedule, str) else schedule
        self.timezone: str | None = definition.get("timezone")
        self.jitter_ms = parse_duration(definition["jitter"]) if "jitter" in definition else 0
        self.overlap: str = definition.get("overlap", "skip")
        self.missed: str = definition.get("missed", "skip")
        self.notify: list[str] = definition.get("notify", [])
        self.runs_on: list[str] = definition.get("runs_on", [])
        self.calls = sorted({step.task for step in self.steps.values() if step.task})

    def secret_names(self) -> list[str]:
        return sorted(set().union(*(step.secret_names() for step in self.steps.values())))


def changed_keys(before: Json, after: Json) -> list[str]:
    """Where two definitions differ, down to a step's key. Names only, so an observer may see them."""

    def flat(definition: Json) -> Json:
        steps = definition.get("steps", {})
        own = {key: value for key, value in definition.items() if key != "steps"}
        return own | {f"steps.{step}.{key}": value for step, table in steps.items() for key, value in table.items()}

    old, new = flat(before), flat(after)
    return [key for key in new | old if old.get(key) != new.get(key)]
