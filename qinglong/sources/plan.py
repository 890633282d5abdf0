"""What a source holds, in our terms. Readers fill a plan; nothing in it has touched the store."""

import re
from enum import StrEnum
from typing import NamedTuple

from qinglong.model.secret import SEPARATOR, NewItem
from qinglong.model.shapes import Json


class EntryOutcome(StrEnum):
    CARRIED = "carried"
    DIFFERENT = "different"
    KEPT = "kept"
    NOT_CARRIED = "not_carried"


class EntryKind(StrEnum):
    """In the order of the report."""

    TASK = "task"
    VARIABLE = "variable"
    FILES = "files"
    OTHER = "other"


class ReportEntry(NamedTuple):
    """It never holds a variable's value or a whole command, which may hold a credential."""

    kind: EntryKind
    source: str
    outcome: EntryOutcome
    notes: tuple[str, ...] = ()
    #: The task's id or the secret's name.
    target: str = ""


class Variable(NamedTuple):
    source: str
    name: str
    items: tuple[NewItem, ...]
    notes: tuple[str, ...] = ()

    @property
    def value(self) -> str:
        """What a job gets."""
        return SEPARATOR.join(item.value for item in self.items if item.enabled)


class PlannedTask(NamedTuple):
    #: Where it stands in the source, for the report.
    source: str
    #: The id that it gets, if that is free.
    stem: str
    #: What recognises it in a later plan, the surest first.
    marks: tuple[str, ...]
    #: As in a task file.
    table: Json
    was_on: bool = True
    differences: tuple[str, ...] = ()
    #: Those that it alone declares. Their secrets may take other names.
    variables: tuple[Variable, ...] = ()


class Plan:
    def __init__(self) -> None:
        self.tasks: list[PlannedTask] = []
        #: Every task sees these, so each secret must have its variable's name.
        self.variables: list[Variable] = []
        #: Each becomes a secret and a default alert URL of the project.
        self.alert_urls: list[Variable] = []
        #: Each becomes a secret that no task gets.
        self.credentials: list[Variable] = []
        #: All else that the report must account for.
        self.entries: list[ReportEntry] = []
        self.advice: list[str] = []
        #: Our commands that fetch and install what an import cannot, as it uses no network.
        self.commands: list[str] = []
        #: Tells one panel from another, which must not overwrite what the first one brought.
        self.origin = ""
        #: Which crontab it is, as several share one ledger.
        self.place = ""
        #: False if its tasks lack settings that an earlier plan may have had.
        self.is_complete = True

    def report(self, kind: EntryKind, source: str, outcome: EntryOutcome, *notes: str) -> None:
        self.entries.append(ReportEntry(kind=kind, source=source, outcome=outcome, notes=notes))

    def leave(self, kind: EntryKind, source: str, reason: str) -> None:
        self.report(kind, source, EntryOutcome.NOT_CARRIED, reason)


def plain_variable(source: str, name: str, value: str) -> Variable:
    return Variable(source=source, name=name, items=(NewItem(value=value),))


def slug(text: str) -> str:
    """The part of a name that can stand in a task id; empty if that has no letter."""
    words = "-".join(re.findall("[a-z0-9_]+", text.lower()))[:48].strip("-_")
    return words if re.search("[a-z]", words) else ""
