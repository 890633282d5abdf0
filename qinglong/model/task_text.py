"""One task as a person types it: its own table, or the [tasks.ID] block of a task file. Edits keep its comments."""

from collections.abc import Callable
from contextlib import suppress

from qinglong.model import toml_edit
from qinglong.model.errors import InputError
from qinglong.model.shapes import Json
from qinglong.model.toml import parse_toml
from qinglong.model.toml_edit import KeyPath

# Enough for a task of 1,024 steps, each with its own variables, needs and sandbox.
_MOST_TABLES = 12_000
_WHEN_ABSENT = {"enabled": True, "sandbox": False}


class TaskText:
    """Raises InputError unless the text is TOML, and of one task. The task itself is not checked."""

    def __init__(self, text: str) -> None:
        self.table = parse_toml(text.encode(), _MOST_TABLES)
        self.text = text.removeprefix("\ufeff")
        #: The id that a [tasks.ID] line gives.
        self.task_id: str | None = None
        #: Where the task's table is in the document.
        self._root: KeyPath = ()
        if blocks := [key for key in self.table if key.strip().lower() == "tasks"]:
            self._enter_block(blocks[0])

    def _enter_block(self, key: str) -> None:
        tasks = self.table[key]
        if not isinstance(tasks, dict) or [type(task) for task in tasks.values()] != [dict]:
            raise InputError("must hold one task, like [tasks.backup]. For several, use 'qinglong apply'.")
        if stray := [other for other in self.table if other != key]:
            line = toml_edit.line_of(self.text, (stray[0],))
            raise InputError(f"line {line} is outside the [tasks.ID] block. Move it there, or remove it.")
        ((self.task_id, self.table),) = tasks.items()
        self._root = (key, str(self.task_id))

    def line_of(self, dotted_key: str) -> int | None:
        return toml_edit.line_of(self.text, (*self._root, *dotted_key.split(".")))

    def with_keys(self, changes: Json) -> "TaskText":
        """Set these keys of the task. None removes one."""
        if not changes:
            return self
        if "steps" not in changes and self._has_own_lines():
            text = self.text
            for key, value in changes.items():
                text = toml_edit.with_key(text, self._root, key, value)
            return TaskText(text)
        table = {key.strip().lower(): value for key, value in self.table.items()} | changes
        return self.rewritten({key: value for key, value in table.items() if value is not None})

    def _has_own_lines(self) -> bool:
        return not self._root or any(each.table == self._root for each in toml_edit.statements(self.text))

    def rewritten(self, table: Json) -> "TaskText":
        """All new, but for the comments, which go to the top."""
        text = TaskText(toml_edit.comments(self.text) + render(table))
        text.task_id = self.task_id
        return text

    def matching(self, definition: Json, normalise: Callable[[Json], Json]) -> "TaskText":
        """With the fewest edits after which `normalise` gives the definition, which may have changed elsewhere."""
        text = self if self.table else self.rewritten(definition)
        with suppress(InputError):
            # The sandbox comes first, as the default working folder depends on it.
            if (sandbox := _differences(normalise(text.table), definition).get("sandbox")) is not None:
                text = text.with_keys({"sandbox": sandbox})
            return text.with_keys(_differences(normalise(text.table), definition))
        # The text has stopped being valid, as when this host lacks its time zone.
        return self.rewritten(definition)


def _differences(meant: Json, definition: Json) -> Json:
    meant, definition = _WHEN_ABSENT | meant, _WHEN_ABSENT | definition
    return {key: definition.get(key) for key in definition | meant if meant.get(key) != definition.get(key)}


def render(table: Json) -> str:
    """Only a step gets a header. A line that is added at the end of a plain task is then one of the task's keys."""
    steps = table.get("steps")
    if not (isinstance(steps, dict) and {type(step) for step in steps.values()} == {dict}):
        return _lines(table)
    blocks = [f"[steps.{toml_edit.spelled(key)}]\n{_lines(step)}" for key, step in steps.items()]
    return "\n".join([_lines({key: value for key, value in table.items() if key != "steps"}), *blocks])


def _lines(table: Json) -> str:
    return "".join(f"{toml_edit.assignment(key, value)}\n" for key, value in table.items())
