"""The imported task file as text, so that adding or replacing one task leaves every other byte as the user left it."""

import os
import re
from codecs import BOM_UTF8

from qinglong.keys.ring import write_private
from qinglong.model.errors import InputError
from qinglong.model.limits import TASK_FILE_BYTES
from qinglong.model.shapes import Json
from qinglong.model.taskfile import render_task_file
from qinglong.model.toml import parse_toml

_HEADING = """\
# Written by 'qinglong import'. It is yours to edit: 'qinglong apply' on this file stores your changes, and
# importing again keeps them. 'qinglong enable' and 'disable' outlast the 'enabled' written here.
"""


def render_task(task_id: str, table: Json) -> str:
    return render_task_file({task_id: table}).strip()


class ImportedTaskFile:
    NAME = "tasks.toml"

    def __init__(self, folder: str) -> None:
        self.path = os.path.join(folder, self.NAME)
        try:
            with open(self.path, "rb") as file:
                self._saved = file.read()
        except FileNotFoundError:
            self._saved = b""
        self.ids = self._check(self._saved)
        self._content = b""
        self.is_new = not self._saved
        text = self._saved.decode("utf-8-sig") or _HEADING
        self._blocks = re.split(r"(?m)^(?=\[tasks\.[\w-]+\])", text)
        # The first block is whatever stands above the first task.
        headings = (block.partition("]")[0] for block in self._blocks[1:])
        self._places = {heading.removeprefix("[tasks."): place for place, heading in enumerate(headings, 1)}

    def get(self, task_id: str) -> str:
        """The task's text; empty if the file does not have it under a heading of its own."""
        place = self._places.get(task_id) if task_id in self.ids else None
        return self._blocks[place].replace("\r\n", "\n").strip() if place else ""

    def table(self, task_id: str) -> Json:
        table: Json = parse_toml(self.get(task_id).encode()).get("tasks", {}).get(task_id, {})
        return table

    def put(self, task_id: str, text: str) -> None:
        if self.get(task_id):
            self._blocks[self._places[task_id]] = text + "\n\n"
        else:
            self._blocks.append(f"\n{text}\n")

    def finish(self) -> None:
        """Check the result, before anything is changed."""
        self._content = content = "".join(self._blocks).encode()
        self._blocks.clear()
        if len(content) > TASK_FILE_BYTES:
            raise InputError("The task file would pass the limit of 8 MiB. Delete the old tasks that you do not use.")
        if self._saved and content != self._saved:
            self._check(content)

    def save(self) -> None:
        if self._content != self._saved.removeprefix(BOM_UTF8):
            write_private(self.path, self._content)

    def _check(self, content: bytes) -> set[str]:
        try:
            tasks = parse_toml(content).get("tasks")
        except InputError as error:
            raise InputError(f"{self.path} {error.message} Repair it, or import --into another folder.") from None
        return set(tasks) if isinstance(tasks, dict) else set()
