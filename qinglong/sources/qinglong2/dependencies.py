"""The packages in QingLong 2's Dependences table."""

import re
import shlex
from collections.abc import Iterable

from qinglong.model.errors import InputError
from qinglong.model.packages import INSTALL_TASK, MOST_SPECS, PackageList, changed, check_specs, install_table
from qinglong.model.text import one_line
from qinglong.sources.plan import EntryKind, Plan, PlannedTask
from qinglong.sources.qinglong2.database import PanelRow
from qinglong.sources.qinglong2.layout import PanelLayout

_NODE, _PYTHON = 0, 1
# The panel's statuses for a failed install, a removal, and a cancelled install.
_NOT_INSTALLED = (2, 3, 4, 7)
_LOGIN = re.compile("//(?:.*@(?=.*/)|[^/]*@)", re.DOTALL)


def read_dependencies(rows: Iterable[PanelRow], plan: Plan) -> PackageList:
    """One package that cannot be installed would fail all the others, so those that failed in the panel stay behind."""
    specs: dict[float, list[str]] = {_NODE: [], _PYTHON: []}
    system, failed, unusable = [], [], []
    for row in rows:
        name, kind = row.text("name").strip(), row.number("type", -1)
        if not name:
            continue
        if row.number("status", 1) in _NOT_INSTALLED:
            failed.append(shown(name))
        elif kind not in specs:
            system.append(shown(name))
        else:
            # The panel hands the text to a shell, so people list several in one.
            words = name.split() if re.fullmatch(r"[\w. -]+", name) else [name]
            try:
                check_specs(words, by_owner=False)
                specs[kind] += words
            except InputError:
                unusable.append(shown(name))
    pip, npm = (changed(specs[kind], (), ()) for kind in (_PYTHON, _NODE))
    unusable += pip[MOST_SPECS:] + npm[MOST_SPECS:]
    for names, source, reason in (
        (system, "system dependencies", "install them with your package manager"),
        (failed, "dependencies that the panel had not installed", "add any that a script needs"),
        (unusable, "other dependencies", "they name a path, an option or a password, or pass the limit"),
    ):
        if names:
            plan.leave(EntryKind.OTHER, source, f"{reason}: {shlex.join(dict.fromkeys(names))}")
    return PackageList(pip=pip[:MOST_SPECS], npm=npm[:MOST_SPECS])


def shown(address: str) -> str:
    """Without its login. Looking for one in a very long address is slow, and cutting it could leave part of one."""
    return one_line(_LOGIN.sub("//", address), 200) if len(address) <= 2000 else "…"


def plan_own_install(wanted: PackageList, layout: PanelLayout, is_id_free: bool, plan: Plan) -> None:
    """For the scripts that belong to no subscription."""
    if not wanted.key:
        return
    if not layout.is_in_project:
        _advise_installers(wanted, layout, plan)
    elif is_id_free:
        source, table = "Python and Node.js dependencies", install_table(wanted)
        plan.tasks.append(PlannedTask(source=source, stem=INSTALL_TASK, marks=(source,) * 3, table=table))
        plan.commands.append("packages install")
    else:
        flags = [*(f"--pip={spec}" for spec in wanted.pip), *(f"--npm={spec}" for spec in wanted.npm)]
        plan.commands.append(f"packages add {shlex.join(flags)}")


def _advise_installers(wanted: PackageList, layout: PanelLayout, plan: Plan) -> None:
    if layout.sandbox:
        # Not beside the scripts: an installer that the owner runs there would obey files that a job has written.
        npm, pip = "npm install --global --", "python3 -m pip install --"
    else:
        npm = f"npm install --prefix {shlex.quote(layout.panel_folder)} --"
        pip = f"python3 -m pip install --target {shlex.quote(layout.panel_folder + '/python')} --"
    for label, installer, specs in (("Node.js", npm, wanted.npm), ("Python", pip, wanted.pip)):
        if specs:
            plan.leave(EntryKind.OTHER, f"{label} dependencies", f"install them with {installer} {shlex.join(specs)}")
