"""Task files: TOML to definitions, and back."""

from collections.abc import Mapping
from typing import Any

from qinglong.model.definition import normalise_task
from qinglong.model.errors import InputError
from qinglong.model.fields import DefinitionError, Key, ValueType, check_table, table_schema
from qinglong.model.limits import TASK_FILE_BYTES, TASKS
from qinglong.model.shapes import NEW_ID, Json
from qinglong.model.task_keys import definition_schema
from qinglong.model.toml import parse_toml as parse_toml

STDIN = "/dev/stdin"


def is_stream(source: str) -> bool:
    """A pipe has no folder, and its name says nothing of which file it carries."""
    return source == STDIN or source.startswith("/proc/")


def parse_task_file(content: bytes, workdir: str | None, timezone: str) -> dict[str, Json]:
    """The file's tasks by id, in their stored form."""
    return {task_id: normalise_task(task_id, table, workdir, timezone) for task_id, table in _tables(content).items()}


def task_ids_in(content: bytes) -> set[str]:
    return set(_tables(content))


def _tables(content: bytes) -> Json:
    if len(content) > TASK_FILE_BYTES:
        raise InputError("is larger than the limit of 8 MiB for a task file. Split it into several.")
    tables: Json = check_table(parse_toml(content), _FILE_KEYS).get("tasks", {})
    return tables


def _check_task_tables(value: Any) -> Json:
    if not isinstance(value, dict):
        raise DefinitionError((), "must hold one table for each task, like [tasks.backup].")
    if len(value) > TASKS:
        raise DefinitionError((), f"holds more than the limit of {TASKS:,} tasks.")
    return value


_TASKS_SCHEMA = {
    "type": "object",
    "maxProperties": TASKS,
    "propertyNames": NEW_ID.schema(),
    "additionalProperties": definition_schema(),
}
_FILE_KEYS = {"tasks": Key(ValueType(_check_task_tables, _TASKS_SCHEMA), "Tasks", "Each task, under its id.")}


def task_file_schema() -> Json:
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, "title": "qinglong task file", **table_schema(_FILE_KEYS, {})}


def render_toml(table: Json) -> str:
    import tomli_w

    # A multi-line string is easier to edit, but would lose a carriage return.
    return tomli_w.dumps(table, multiline_strings="\\r" not in repr(table))


def render_task_file(definitions: Mapping[str, Json]) -> str:
    return "\n".join(render_toml({"tasks": {task_id: definition}}) for task_id, definition in definitions.items())
