"""Read a QingLong 2 data folder or backup."""

import os
import re

from qinglong.model.errors import InputError
from qinglong.model.limits import SUBSCRIPTIONS, TASKS
from qinglong.model.packages import INSTALL_TASK
from qinglong.model.shapes import Json
from qinglong.model.text import one_line
from qinglong.model.units import rough_size
from qinglong.model.zones import canonical_zone
from qinglong.sources.plan import EntryKind, EntryOutcome, Plan
from qinglong.sources.qinglong2 import subscriptions
from qinglong.sources.qinglong2.config import PanelConfig, read_config
from qinglong.sources.qinglong2.database import PanelDatabase, PanelRow, open_database
from qinglong.sources.qinglong2.dependencies import plan_own_install, read_dependencies
from qinglong.sources.qinglong2.files import DATABASE, HOOKS, OTHER_HOOKS, PanelFiles
from qinglong.sources.qinglong2.layout import PanelLayout
from qinglong.sources.qinglong2.notification import read_channels
from qinglong.sources.qinglong2.subscriptions import KnownNames, PanelSubscription, SubscriptionMaker, base_settings
from qinglong.sources.qinglong2.tasks import SETTINGS, TaskMaker, describe, has_code, selected_variable
from qinglong.sources.qinglong2.variables import read_variables

_NO_SCRIPTS = (
    "This source has no scripts: since 2.19.2, QingLong's default backup holds only db/ and upload/. Export it again "
    "with the script and config files ticked (System Settings, Other Settings, Backup), or give the data folder "
    "itself, and import again."
)


class PanelPlan(Plan):
    def __init__(self) -> None:
        super().__init__()
        self.subscriptions: list[PanelSubscription] = []
        #: The subscriptions' folders and files that other tasks name too.
        self.still_used: set[str] = set()


def read_qinglong2(
    files: PanelFiles, layout: PanelLayout, grants_every_secret: bool = False, known: KnownNames | None = None
) -> PanelPlan:
    path = os.path.join(files.staging, DATABASE)
    if not os.path.isfile(path):
        skipped = [reason for reason, paths in files.skipped.items() if {"db", DATABASE} & set(paths)]
        raise InputError(
            f"{DATABASE} was skipped: {skipped[0]}"
            if skipped
            else f"The source has no {DATABASE}. Give QingLong 2's data folder or its data.tgz. A panel so old that it "
            "keeps db/crontab.db must be upgraded first."
        )
    plan, known = PanelPlan(), known or KnownNames()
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
        # These tasks come first, so that they get the ids that they need.
        packages = read_dependencies(database.rows("dependences"), plan)
        plan_own_install(packages, layout, INSTALL_TASK not in known.taken, plan)
        subscriber = SubscriptionMaker(plan, known, base_settings(packages, bool(layout.sandbox)), config.values, zone)
        # Tasks from release 0.1.0 keep the folder that they have been writing in.
        _read_subscriptions(database, subscriber, files, not grants_every_secret, plan)
        plan.subscriptions = subscriber.made
        settings = config.values | values
        maker = TaskMaker(layout, files, settings, plan.variables, zone, grants_every_secret, plan.subscriptions)
        for count, row in enumerate(database.rows("crontabs")):
            if count == TASKS:
                raise InputError(f"The panel has more than the limit of {TASKS:,} tasks. Delete those it does not use.")
            try:
                plan.tasks.append(maker.task(row))
            except InputError as error:
                plan.leave(EntryKind.TASK, describe(row), error.message)
        plan.still_used = maker.still_used
        _list_apps(database, plan)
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
    used = {*filter(config.values.get, config.exported), *SETTINGS, "RepoFileExtensions"}
    if unused := [name for name in config.values if name not in used]:
        plan.leave(EntryKind.OTHER, f"{', '.join(unused)} in config.sh", "empty, or not exported.")


def _read_subscriptions(
    database: PanelDatabase, maker: SubscriptionMaker, files: PanelFiles, is_carried: bool, plan: Plan
) -> None:
    scripts: dict[str, set[str]] = {}
    for row in database.rows("crontabs"):
        if row.text("sub_id") and (script := re.match(r"\s*task\s+(\S+)", row.text("command"))):
            scripts.setdefault(row.text("sub_id"), set()).add(script[1])
    for count, row in enumerate(database.rows("subscriptions")):
        if count == SUBSCRIPTIONS:
            raise InputError(f"The panel has more than the limit of {SUBSCRIPTIONS} subscriptions.")
        if is_carried:
            maker.add(row, files.scripts, scripts.get(row.text("id"), ()))
        else:
            plan.leave(EntryKind.OTHER, subscriptions.describe(row), "to carry it, import with --sandbox.")


def _list_apps(database: PanelDatabase, plan: Plan) -> None:
    for row in database.rows("apps"):
        if row.text("name") != "system":
            plan.leave(
                EntryKind.OTHER, f"app {one_line(row.text('name'), 60)}", "give it a token: qinglong token create."
            )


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
