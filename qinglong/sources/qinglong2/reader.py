"""Read a QingLong 2 data folder or backup."""

import os
import re
import shlex

from qinglong.model.errors import InputError
from qinglong.model.limits import TASKS
from qinglong.model.text import counted, one_line
from qinglong.model.units import rough_size
from qinglong.model.variables import check_variable
from qinglong.model.zones import canonical_zone
from qinglong.sources.plan import CARRIED, DIFFERENT, Item, Plan, Variable
from qinglong.sources.qinglong2.config import Config, read_config
from qinglong.sources.qinglong2.database import PanelDatabase, Row, open_database
from qinglong.sources.qinglong2.files import DATABASE, HOOKS, OTHER_HOOKS, PanelFiles
from qinglong.sources.qinglong2.tasks import SETTINGS, TaskMaker, describe, has_code

_NO_SCRIPTS = (
    "This source has no scripts: since 2.19.2, QingLong's default backup holds only db/ and upload/. Export it again "
    "with the script and config files ticked (System Settings, Other Settings, Backup), or give the data folder "
    "itself, and import again."
)


def read_qinglong2(files: PanelFiles, home: str) -> Plan:
    """`home` is the folder in which the scripts will live."""
    path = os.path.join(files.staging, DATABASE)
    if not os.path.isfile(path):
        skipped = [reason for reason, paths in files.skipped.items() if {"db", DATABASE} & set(paths)]
        raise InputError(
            f"{DATABASE} was skipped: {skipped[0]}"
            if skipped
            else f"The source has no {DATABASE}. Give QingLong 2's data folder or its data.tgz. A panel so old that it "
            "keeps db/crontab.db must be upgraded first."
        )
    plan = Plan()
    config = read_config(files.settings.get("config/config.sh", ""), plan)
    with open_database(path) as database:
        plan.origin = next(database.rows("auths"), Row()).text("createdat")
        plan.complete = "config/config.sh" in files.settings
        _variables(database, config, plan)
        values = {variable.name: variable.value for variable in plan.variables}
        maker = TaskMaker(home, files, config.values | values, values, _zone(database, plan))
        for count, row in enumerate(database.rows("crontabs")):
            if count == TASKS:
                raise InputError(f"The panel has more than the limit of {TASKS:,} tasks. Delete those it does not use.")
            try:
                plan.jobs.append(maker.job(row))
            except InputError as error:
                plan.leave("task", describe(row), error.message)
        _list_the_rest(database, home, plan)
    _account_for_files(files, plan)
    return plan


def _zone(database: PanelDatabase, plan: Plan) -> str:
    zone = "Asia/Shanghai"
    for row in database.rows("auths"):
        info = row.json("info") if row.text("type") in ("systemConfig", "notification") else None
        if isinstance(info, dict) and info.get("timezone"):
            zone = str(info["timezone"])
        elif isinstance(info, dict) and row.text("type") == "notification" and info.get("type"):
            plan.leave("other", "the panel's notification settings", "give tasks a notify list instead.")
    return canonical_zone(zone)


def _variables(database: PanelDatabase, config: Config, plan: Plan) -> None:
    found = {
        name: Variable(f"{name} in config.sh", name, value)
        for name, value in config.values.items()
        if name in config.exported and value
    }
    for name in filter(config.values.get, SETTINGS):
        key = "jitter" if name.startswith("RandomDelay") else "timeout"
        plan.items.append(Item("other", f"{name} in config.sh", CARRIED, (f"in the tasks' {key}.",)))
    if unused := [name for name in config.values if name not in found and name not in SETTINGS]:
        plan.leave("other", f"{', '.join(unused)} in config.sh", "empty, or not exported.")
    groups: dict[str, list[Row]] = {}
    for row in sorted(database.rows("envs"), key=_account_order):
        if row.number("status"):
            plan.leave("variable", _describe_variable(row), "it was switched off.")
        else:
            groups.setdefault(row.text("name").strip(), []).append(row)
    for name, rows in groups.items():
        if overridden := found.pop(name, None):
            plan.leave("variable", overridden.source, "the panel's own variable of that name wins.")
        value = "&".join(row.text("value") for row in rows).strip()
        found[name] = Variable(one_line(name, 60) or "a variable with no name", name, value, _positions(rows))
    for variable in found.values():
        try:
            check_variable(variable.name, variable.value)
            if not variable.value:
                raise InputError("it is empty.")
            if variable.name == "PATH" or re.search(r"(^|:)/ql(/|$)", variable.value):
                note = "it names the old panel's folders, and every task gets it. Check it, or delete the secret."
                variable = variable._replace(notes=(*variable.notes, note))
            plan.variables.append(variable)
        except InputError as error:
            plan.leave("variable", variable.source, error.message)


def _account_order(row: Row) -> tuple[float, float, str]:
    return -row.number("ispinned"), -row.number("position", float("-inf")), row.text("createdat")


def _describe_variable(row: Row) -> str:
    remarks = one_line(row.text("remarks"), 60)
    return one_line(row.text("name"), 60) + (f" ({remarks})" if remarks else "")


def _positions(rows: list[Row]) -> tuple[str, ...]:
    """Which account each item is, numbered as `pick` and a fan-out's children count them."""
    labels = []
    last = empty = 0
    for row in rows:
        items = row.text("value").split("&")
        empty += items.count("")
        first, last = last + 1, last + len(items) - items.count("")
        if last >= first and (remarks := one_line(row.text("remarks"), 60)):
            labels.append(f"{first}{f'-{last}' * (last > first)} = {remarks}")
    notes = [f"{counted(last, 'item')}: {', '.join(labels)}"] if labels else []
    return (*notes, "its empty items are not counted by pick or for_each.") if empty and last else tuple(notes)


def _list_the_rest(database: PanelDatabase, home: str, plan: Plan) -> None:
    for row in database.rows("subscriptions"):
        address = re.sub(r"[^/]*@|[?#].*", "", re.sub(r"//.*@", "//", row.text("url"), flags=re.DOTALL))
        source = f"subscription {one_line(row.text('name') or row.text('alias'), 60)} ({one_line(address, 200)})"
        plan.leave("other", source, "its scripts are no longer updated. A task that runs git pull can do that.")
    for row in database.rows("apps"):
        if row.text("name") != "system":
            plan.leave("other", f"app {one_line(row.text('name'), 60)}", "give it a token: qinglong token create.")
    installers = {
        0: ("Node.js", f"npm install --prefix {shlex.quote(home)} --"),
        1: ("Python", f"python3 -m pip install --target {shlex.quote(home + '/python')} --"),
    }
    packages: dict[int, dict[str, None]] = {}
    for row in database.rows("dependences"):
        name = one_line(re.sub("//.*@(?=.*/)", "//", row.text("name")), 200)
        kind = next((kind for kind in installers if kind == row.number("type", -1)), -1)
        if name:
            packages.setdefault(kind, {})[name] = None
    for kind, names in packages.items():
        label, installer = installers.get(kind, ("system", "your package manager:"))
        plan.leave("other", f"{label} dependencies", f"install them with {installer} {shlex.join(names)}")


def _account_for_files(files: PanelFiles, plan: Plan) -> None:
    if files.count:
        tree = f"scripts/ ({files.count:,} files and folders, {rough_size(files.size)})"
        plan.items.append(Item("files", tree, CARRIED))
    else:
        plan.advice.append(_NO_SCRIPTS)
    if not plan.complete:
        plan.leave("files", "config/config.sh", "not in the source, so its variables and time limit are missing.")
    for hook in (*HOOKS, *OTHER_HOOKS):
        if has_code(files.settings.get(hook, "")):
            if hook in HOOKS:
                plan.items.append(Item("files", hook, CARRIED, ("every task runs it.",)))
            else:
                plan.leave("files", hook, "only shell hooks are carried.")
    for name in sorted(files.panel_users):
        note = "mentions QLAPI, /open/ or /ql/, so it may need the old panel."
        plan.items.append(Item("files", f"scripts/{name}", DIFFERENT, (note,)))
    for reason, paths in files.skipped.items():
        more = files.skipped_counts[reason] - len(paths)
        plan.leave("files", ", ".join(paths) + (f" and {more:,} more" if more else ""), reason)
    if files.other_folders:
        plan.leave("files", ", ".join(sorted(files.other_folders)), "logs, caches and the old panel's own files.")
