"""What a source holds, in our terms. Readers fill a plan; nothing in it has touched the store."""

import re
from typing import NamedTuple

from qinglong.model.shapes import Json

CARRIED, DIFFERENT, NOT_CARRIED, KEPT = "carried", "different", "not_carried", "kept"


class Item(NamedTuple):
    """One entry of the report. It never holds a variable's value or a whole command, which may hold a credential."""

    kind: str  # task, variable, files or other
    source: str
    outcome: str
    notes: tuple[str, ...] = ()
    target: str = ""  # the task id or secret name


class Variable(NamedTuple):
    source: str
    name: str
    value: str
    notes: tuple[str, ...] = ()


class Job(NamedTuple):
    source: str
    stem: str  # the id it gets, if that is free
    marks: tuple[str, ...]  # what recognises it in a later import, the surest first
    table: Json
    was_on: bool
    differences: tuple[str, ...]
    variables: tuple[Variable, ...] = ()  # those it alone declares; their secrets may take other names


class Plan:
    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self.variables: list[Variable] = []  # seen by every job, so each secret must have the variable's name
        self.items: list[Item] = []
        self.advice: list[str] = []
        self.origin = ""  # tells one panel from another, which must not overwrite what the first one brought
        self.complete = True  # or its jobs lack settings that an earlier import may have had

    def leave(self, kind: str, source: str, reason: str) -> None:
        self.items.append(Item(kind, source, NOT_CARRIED, (reason,)))


def slug(text: str) -> str:
    """The part of a name that can stand in a task id; empty if that has no letter."""
    words = "-".join(re.findall("[a-z0-9_]+", text.lower()))[:48].strip("-_")
    return words if re.search("[a-z]", words) else ""
