"""Turn the rows of QingLong 2's Envs table, and what config.sh exports, into secrets with items."""

import re
from collections.abc import Collection, Iterable
from itertools import count

from qinglong.model.errors import InputError
from qinglong.model.secret import SEPARATOR, NewItem, pieces
from qinglong.model.text import counted, one_line
from qinglong.model.variables import LABEL_LENGTH, changes_loading, check_label, check_variable
from qinglong.sources.plan import EntryKind, Plan, Variable, plain_variable
from qinglong.sources.qinglong2.config import PanelConfig
from qinglong.sources.qinglong2.database import PanelRow


def read_variables(rows: Iterable[PanelRow], config: PanelConfig, selected: Collection[str], plan: Plan) -> None:
    """`selected` names the variables that some task cuts into accounts, with conc or desi."""
    found = {
        name: _exported(name, value, name in selected)
        for name, value in config.values.items()
        if name in config.exported and value
    }
    groups: dict[str, list[PanelRow]] = {}
    for row in sorted(rows, key=_account_order):
        groups.setdefault(row.text("name").strip(), []).append(row)
    for name, group in groups.items():
        variable = _from_rows(name, group, name in selected)
        if exported := found.get(name):
            if variable.value:
                plan.leave(EntryKind.VARIABLE, exported.source, "the panel's own variable of that name wins.")
            else:
                variable = exported._replace(items=exported.items + variable.items)
        found[name] = variable
    for variable in found.values():
        try:
            plan.variables.append(_checked(variable))
        except InputError as error:
            plan.leave(EntryKind.VARIABLE, variable.source, error.message)


def names_panel_folders(variable: Variable) -> bool:
    return variable.name == "PATH" or bool(re.search(r"(^|:)/ql(/|$)", variable.value))


def _account_order(row: PanelRow) -> tuple[bool, float, float, str]:
    """Rows that are off come last, so that the others have the numbers by which the panel's selectors count them."""
    is_off = bool(row.number("status"))
    return is_off, -row.number("ispinned"), -row.number("position", float("-inf")), row.text("createdat")


def _exported(name: str, value: str, is_selected: bool) -> Variable:
    variable = plain_variable(f"{name} in config.sh", name, value)
    return variable._replace(items=tuple(map(NewItem, pieces(value, SEPARATOR)))) if is_selected else variable


def _from_rows(name: str, rows: list[PanelRow], is_selected: bool) -> Variable:
    values = [row.text("value") for row in rows]
    # The panel trims the joined value.
    if enabled := sum(not row.number("status") for row in rows):
        values[0] = values[0].lstrip()
        values[enabled - 1] = values[enabled - 1].rstrip()
    items = []
    taken: set[str] = set()
    for row, value in zip(rows, values, strict=True):
        # A selector cuts at each &, also within a row.
        for piece in pieces(value, SEPARATOR) if is_selected else filter(None, [value]):
            items.append(
                NewItem(value=piece, label=_label(row.text("remarks"), taken), enabled=not row.number("status"))
            )
    notes = []
    if any(item.label or not item.enabled for item in items):
        listed = (
            f"{number} = {item.label or 'no label'}" + ("" if item.enabled else " (off)")
            for number, item in enumerate(items, 1)
        )
        notes.append(f"{counted(len(items), 'item')}: {', '.join(listed)}")
    variable = Variable(source=one_line(name, 60) or "a variable with no name", name=name, items=tuple(items))
    if variable.value != SEPARATOR.join(values[:enabled]):
        notes.append("its empty items are left out.")
    return variable._replace(notes=tuple(notes))


def _label(remarks: str, taken: set[str]) -> str | None:
    """As near to the remarks as the rules for a label allow, and unlike those already `taken`."""
    printable = "".join(char if char.isprintable() and char != "," else " " for char in one_line(remarks, 1000))
    if not (text := one_line(printable, LABEL_LENGTH - 8)):
        return None
    try:
        check_label(text)
    except InputError:
        # It would read as an item's number.
        text = f"#{text}"
    labels = (f"{text} ({len(taken) + more})" if more else text for more in count())
    label = next(label for label in labels if label.casefold() not in taken)
    taken.add(label.casefold())
    return label


def _checked(variable: Variable) -> Variable:
    check_variable(variable.name, SEPARATOR.join(item.value for item in variable.items))
    if not variable.items:
        raise InputError("it is empty.")
    if not names_panel_folders(variable):
        return variable
    if changes_loading(variable.name):
        note = "it was for the old panel's folders, so no task gets it. To use it, add it to a task's secrets."
    else:
        note = "it names the old panel's folders, and every task gets it. Check it, or delete the secret."
    return variable._replace(notes=(*variable.notes, note))
