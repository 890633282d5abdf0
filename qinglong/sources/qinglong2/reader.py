"""Read a QingLong 2 data folder or backup."""

import os
import re
import shlex

from qinglong.model.errors import InputError
from qinglong.model.limits import TASKS
from qinglong.model.shapes import Json
from qinglong.model.text import one_line
from qinglong.model.units import rough_size
from qinglong.model.zones import canonical_zone
from qinglong.sources.plan import EntryKind, EntryOutcome, Plan
from qinglong.sources.qinglong2.config import PanelConfig, read_config
from qinglong.sources.qinglong2.database import PanelDatabase, PanelRow, open_database
from qinglong.sources.qinglong2.files import DATABASE, HOOKS, OTHER_HOOKS, PanelFiles
from qinglong.sources.qinglong2.layout import PanelLayout
from qinglong.sources.qinglong2.notification import read_channels
from qinglong.sources.qinglong2.tasks import SETTINGS, TaskMaker, describe, has_code, selected_variable
from qinglong.sources.qinglong2.variables import read_variables

_NO_SCRIPTS = (
    "This source has no scripts: since 2.19.2, QingLong's default backup holds only db/ and upload/. Export it again "
    "with the script and config files ticked (System Settings, Other Settings, Backup), or give the data folder "
    "itself, and import again."
)


def read_qinglong2(files: PanelFiles, layout: PanelLayout, grants_every_secret: bool = False) -> Plan:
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
        plan.origin = next(database.rows("auths"), PanelRow()).text("createdat")
        plan.is_complete = "config/config.sh" in files.settings
        _account_for_config(config, plan)
        selected = set(filter(None, map(selected_variable, database.rows("crontabs"))))
        read_variables(database.rows("envs"), config, selected, plan)
        values = {variable.name: variable.value for variable in plan.variables if variable.value}
        read_channels(_panel_setting(database, "notification"), values, plan)
        zone = canonical_zone(str(_panel_setting(database, "systemConfig").get("timezone") or "Asia/Shanghai"))
        maker = TaskMaker(layout, files, config.values | values, plan.variables, zone, grants_every_secret)
        for count, row in enumerate(database.rows("crontabs")):
            if count == TASKS:
                raise InputError(f"The panel has more than the limit of {TASKS:,} tasks. Delete those it does not use.")
            try:
                plan.tasks.append(maker.task(row))
            except InputError as error:
                plan.leave(EntryKind.TASK, describe(row), error.message)
        _list_the_rest(database, layout, plan)
    _account_for_files(files, plan)
    return plan


def _panel_setting(database: PanelDatabase, kind: str) -> Json:
    """The newest row of that type in the Auths table."""
    found = [row.json("info") for row in database.rows("auths") if row.text("type") == kind]
    return next((info for info in reversed(found) if isinstance(info, dict)), {})


def _account_for_config(config: PanelConfig, plan: Plan) -> None:
    for name in filter(config.values.get, SETTINGS):
        key = "jitter" if name.startswith("RandomDelay") else "timeout"
        plan.report(EntryKind.OTHER, f"{name} in config.sh", EntryOutcome.CARRIED, f"in the tasks' {key}.")
    exported = set(filter(config.values.get, config.exported))
    if unused := [name for name in config.values if name not in exported and name not in SETTINGS]:
        plan.leave(EntryKind.OTHER, f"{', '.join(unused)} in config.sh", "empty, or not exported.")


def _list_the_rest(database: PanelDatabase, layout: PanelLayout, plan: Plan) -> None:
    for row in database.rows("subscriptions"):
        address = re.sub(r"[^/]*@|[?#].*", "", re.sub(r"//.*@", "//", _short(row.text("url")), flags=re.DOTALL))
        source = f"subscription {one_line(row.text('name') or row.text('alias'), 60)} ({one_line(address, 200)})"
        plan.leave(EntryKind.OTHER, source, "its scripts are no longer updated. A task that runs git pull can do that.")
    for row in database.rows("apps"):
        if row.text("name") != "system":
            plan.leave(
                EntryKind.OTHER, f"app {one_line(row.text('name'), 60)}", "give it a token: qinglong token create."
            )
    if layout.sandbox:
        # Not beside the scripts: an installer that the owner runs there would obey files that a job has written.
        npm, pip = "npm install --global --", "python3 -m pip install --"
    else:
        npm = f"npm install --prefix {shlex.quote(layout.panel_folder)} --"
        pip = f"python3 -m pip install --target {shlex.quote(layout.panel_folder + '/python')} --"
    installers = {0: ("Node.js", npm), 1: ("Python", pip)}
    packages: dict[int, dict[str, None]] = {}
    for row in database.rows("dependences"):
        name = one_line(re.sub("//.*@(?=.*/)", "//", _short(row.text("name"))), 200)
        kind = next((kind for kind in installers if kind == row.number("type", -1)), -1)
        if name:
            packages.setdefault(kind, {})[name] = None
    for kind, names in packages.items():
        label, installer = installers.get(kind, ("system", "your package manager:"))
        plan.leave(EntryKind.OTHER, f"{label} dependencies", f"install them with {installer} {shlex.join(names)}")


def _short(address: str) -> str:
    """Looking for a login in a very long address is slow, and cutting it could leave part of one."""
    return address if len(address) <= 2000 else "…"


def _account_for_files(files: PanelFiles, plan: Plan) -> None:
    if files.count:
        tree = f"scripts/ ({files.count:,} files and folders, {rough_size(files.size)})"
        plan.report(EntryKind.FILES, tree, EntryOutcome.CARRIED)
    else:
        plan.advice.append(_NO_SCRIPTS)
    if not plan.is_complete:
        plan.leave(
            EntryKind.FILES, "config/config.sh", "not in the source, so its variables and time limit are missing."
        )
    for hook in (*HOOKS, *OTHER_HOOKS):
        if has_code(files.settings.get(hook, "")):
            if hook in HOOKS:
                plan.report(EntryKind.FILES, hook, EntryOutcome.CARRIED, "every task runs it.")
            else:
                plan.leave(EntryKind.FILES, hook, "only shell hooks are carried.")
    for name in sorted(files.panel_users):
        note = "mentions QLAPI, /open/ or /ql/, so it may need the old panel."
        plan.report(EntryKind.FILES, f"scripts/{name}", EntryOutcome.DIFFERENT, note)
    for reason, paths in files.skipped.items():
        more = files.skipped_counts[reason] - len(paths)
        plan.leave(EntryKind.FILES, ", ".join(paths) + (f" and {more:,} more" if more else ""), reason)
    if files.other_folders:
        plan.leave(
            EntryKind.FILES, ", ".join(sorted(files.other_folders)), "logs, caches and the old panel's own files."
        )
