"""Turn a row of QingLong 2's Crontabs table into a task."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from functools import lru_cache

from qinglong.model.errors import InputError
from qinglong.model.schedule import BOOT, field_values, normalise
from qinglong.model.shapes import Json
from qinglong.model.subscription import Kind
from qinglong.model.task import PANEL, SUBSCRIPTION_FOLDER
from qinglong.model.text import counted, one_line
from qinglong.model.units import exact_duration, parse_duration
from qinglong.model.variables import changes_loading, pick_positions
from qinglong.sources.crontab.busybox import UNREADABLE, busybox_reading
from qinglong.sources.plan import PlannedTask, Variable, slug
from qinglong.sources.qinglong2.command import PanelCommand, ScriptTree, translate
from qinglong.sources.qinglong2.database import PanelRow
from qinglong.sources.qinglong2.files import HOOKS, PanelFiles
from qinglong.sources.qinglong2.layout import PanelLayout
from qinglong.sources.qinglong2.subscriptions import PanelSubscription
from qinglong.sources.qinglong2.variables import names_panel_folders

SETTINGS = ("CommandTimeoutTime", "RandomDelay", "RandomDelayFileExtensions", "RandomDelayIgnoredMinutes")


def describe(row: PanelRow) -> str:
    return f"task {row.text('id')} {one_line(row.text('name'), 60)}".strip()


def has_code(text: str) -> bool:
    return bool(re.search(r"^[ \t]*(?!#|//)\S", text, re.MULTILINE))


def selected_variable(row: PanelRow) -> str | None:
    """The variable that the task cuts into accounts."""
    match = re.search(r"""\s(?:conc|desi)\s+['"]?(\w+)""", row.text("command"))
    return match[1] if match else None


class TaskMaker:
    def __init__(
        self,
        layout: PanelLayout,
        files: PanelFiles,
        settings: dict[str, str],
        variables: Sequence[Variable],
        zone: str,
        grants_every_secret: bool,
        subscriptions: Sequence[PanelSubscription],
    ) -> None:
        self._subscriptions = {each.copy: each for each in subscriptions if each.copy}
        #: The subscriptions' folders and files that tasks outside those subscriptions name.
        self.still_used: set[str] = set()
        self._layout, self._files, self._settings, self._zone = layout, files, settings, zone
        self._variables = {variable.name: variable for variable in variables}
        self._tree = ScriptTree(
            root=layout.scripts,
            names=files.scripts,
            is_in_project=layout.is_in_project,
            is_sandboxed=bool(layout.sandbox),
        )
        self._global_hooks = [hook for hook in HOOKS if has_code(files.settings.get(hook, ""))]
        given = [variable for variable in variables if variable.value]
        # No pattern matches a name that changes how programs load.
        loading = [each.name for each in given if changes_loading(each.name) and not names_panel_folders(each)]
        self._secrets = ["*" if grants_every_secret else f"{PANEL}:*", *loading]
        taken = {*loading, *(variable.name for variable in given if not changes_loading(variable.name))}
        self._env: Json = {name: value for name, value in _expected_variables(layout).items() if name not in taken}

    def task(self, row: PanelRow) -> PlannedTask:
        notes: list[str] = []
        command = translate(row.text("command"), self._work_dir(row, notes), self._tree)
        stem = slug(os.path.splitext(os.path.basename(command.script))[0])
        subscription = self._subscription_of(command)
        if subscription is None:
            text = "\n".join(map(row.text, ("command", "work_dir", "task_before", "task_after")))
            self.still_used.update(copy for copy in self._subscriptions if copy in text)
        elif subscription.settings.kind == Kind.SCRIPT and command.argv:
            argv = [command.argv[0], f"./{subscription.file_name}", *command.argv[2:]]
            command = command._replace(argv=argv, line=shlex.join(argv))
        name, schedules = one_line(row.text("name"), 200), _schedules(row, notes)
        table: Json = {"name": name} if name else {}
        if schedules:
            table["schedule"] = schedules[0] if len(schedules) == 1 else schedules
        table["timezone"] = self._zone
        if jitter := self._jitter(command, schedules, notes):
            table["jitter"] = jitter
        table["overlap"] = "allow" if row.number("allow_multiple_instances", 1) else "replace"
        table |= self._steps(row, command, notes, is_subscribed=bool(subscription))
        table |= self._place_in(subscription, command) if subscription else self._own_place(command)
        if command.mode == "desi" and command.pick:
            table["env"] = table["env"] | {command.variable: self._items(command)}
        self._check_needs(row, command, notes)
        stem = stem or slug(name) or slug(f"task {row.text('id')}")
        written = " ".join(row.text("command").split())
        marks = (f"{name} {schedules} {written}", f"{row.text('id')} {row.text('createdat') or written}", written)
        return PlannedTask(
            source=describe(row),
            stem=f"{stem}-{command.mode}" if command.mode else stem,
            marks=marks,
            table=table,
            was_on=not row.number("isdisabled"),
            differences=tuple(notes),
        )

    def _subscription_of(self, command: PanelCommand) -> PanelSubscription | None:
        """By where it runs. A task that the user made for a subscription's script has no sub_id."""
        folder = self._tree.name(command.folder)
        if not folder:
            subscription = self._subscriptions.get(command.script) if command.argv else None
        else:
            subscription = self._subscriptions.get(top := folder.partition("/")[0])
            if command.script and not command.script.startswith(f"{top}/"):
                return None
        return subscription

    def _own_place(self, command: PanelCommand) -> Json:
        sandbox = {"sandbox": self._layout.sandbox} if self._layout.sandbox else {}
        return {"workdir": self._tree.workdir(command.folder), **sandbox, "secrets": self._secrets, "env": self._env}

    def _place_in(self, subscription: PanelSubscription, command: PanelCommand) -> Json:
        """A subscription sets QL_DIR and the paths of its packages by itself."""
        inner = self._tree.name(command.folder).partition("/")[2]
        return {
            "workdir": os.path.join(SUBSCRIPTION_FOLDER, subscription.name, inner).rstrip("/"),
            "sandbox": subscription.settings.sandbox,
            "secrets": [f"{subscription.name}:*", *self._secrets[1:]],
            "env": {},
        }

    def _work_dir(self, row: PanelRow, notes: list[str]) -> str:
        folder = row.text("work_dir").strip()
        place = self._tree.place(folder)
        name = self._tree.name(place)
        if self._tree.holds(place):
            is_usable = not name or not self._files.count or name in self._files.scripts
        else:
            is_usable = not self._layout.sandbox
        if not is_usable:
            notes.append(f"its working folder {folder} is not among the scripts, so it runs in the script's own.")
            return ""
        return folder

    def _steps(self, row: PanelRow, command: PanelCommand, notes: list[str], is_subscribed: bool) -> Json:
        before = self._hook_lines(HOOKS[0], row.text("task_before"), command, is_subscribed)
        after = self._hook_lines(HOOKS[1], row.text("task_after"), command, is_subscribed)
        step: Json = {"run": command.argv or ["bash", "-c", command.line]}
        if before:
            # A hook may leave the working folder.
            may_move = self._layout.is_in_project or is_subscribed
            folder = '"$task_folder"' if may_move else shlex.quote(command.folder)
            before = ["task_folder=$PWD", *before] if may_move else before
            step["run"] = _hooked(command, [*before, f"cd {folder} || exit", command.line])
        if command.mode == "conc":
            step["for_each"] = self._items(command)
        if before and command.mode:
            notes.append(f"its before-hook runs once for each process, after {command.variable} is cut to its items.")
        if timeout := self._timeout(command, notes) or ("1h" if is_subscribed else None):
            step["timeout"] = timeout
        if not after:
            return step
        # A step of its own runs after a timeout too, and once after a fan-out.
        cleanup = {"needs": ["main"], "when": "always", "required": False, "run": _hooked(command, after)}
        if before:
            notes.append("its after-hook is a step of its own, and does not see what the before-hook set.")
        return {"steps": {"main": step, "after": cleanup}}

    def _hook_lines(self, global_hook: str, own_hook: str, command: PanelCommand, is_subscribed: bool) -> list[str]:
        lines = []
        if global_hook in self._global_hooks and is_subscribed:
            # The hook's file is out of a subscription's reach.
            lines.append(f"eval {shlex.quote(self._files.settings[global_hook].strip())}")
        elif global_hook in self._global_hooks:
            path = os.path.join(self._layout.panel_folder, "data", global_hook)
            lines.append(f". {shlex.quote(self._tree.seen_from(command.folder, path))}")
        # With eval, a hook's syntax error costs only the hook, as it did in the panel.
        if code := own_hook.replace("\r\n", "\n").strip():
            lines.append(f"eval {shlex.quote(code)}")
        return lines

    def _count_accounts(self, name: str) -> int:
        return sum(item.enabled for item in self._variables[name].items) if name in self._variables else 0

    def _items(self, command: PanelCommand) -> Json:
        reference = {"secret": command.variable, "split": "&"}
        variable = self._variables.get(command.variable)
        # The items that are off come last, and "max" alone would pick one of them.
        if variable and not variable.items[-1].enabled and (last := self._count_accounts(command.variable)):
            terms = (str(last) if term == "max" else term for term in command.pick.split())
            command = command._replace(pick=" ".join(terms))
        return reference | ({"pick": command.pick} if command.pick else {})

    def _timeout(self, command: PanelCommand, notes: list[str]) -> str | None:
        try:
            limit = parse_duration(command.time_limit or self._settings.get("CommandTimeoutTime") or 0)
        except InputError as error:
            notes.append(f"it has no time limit: {error.message}")
            return None
        if limit and command.script.endswith(".sh"):
            notes.append(f"it is stopped after {exact_duration(limit)}; recent panels set no limit on a shell script.")
        return exact_duration(limit) if limit else None

    def _jitter(self, command: PanelCommand, schedules: list[str], notes: list[str]) -> str | None:
        delay = self._settings.get("RandomDelay", "").strip()
        extensions = self._settings.get("RandomDelayFileExtensions", "js").split()
        if not (command.may_wait and re.fullmatch("0*[1-9][0-9]{0,6}", delay)):
            return None
        if extensions and command.script.rpartition(".")[2] not in extensions:
            return None
        ignored = set(map(int, re.findall("[0-9]{1,2}", self._settings.get("RandomDelayIgnoredMinutes", "0 30"))))
        minutes = {minute for schedule in schedules if schedule != BOOT for minute in field_values(schedule).minutes}
        if minutes <= ignored:
            return None
        if exempt := sorted(minutes & ignored):
            notes.append(f"its random delay now also applies at minute {', '.join(map(str, exempt))}.")
        return f"{int(delay)}s"

    def _check_needs(self, row: PanelRow, command: PanelCommand, notes: list[str]) -> None:
        """Note what would make the task fail, or act on the old panel."""
        if command.script.startswith("/"):
            if self._layout.sandbox:
                notes.append(f"{command.script} is outside scripts/. Add its folder to the task's sandbox.read.")
            elif not os.path.exists(command.script):
                notes.append(f"{command.script} is outside scripts/ and not on this machine.")
        elif command.script and command.script not in self._files.scripts:
            notes.append(f"the source has no scripts/{command.script}.")
        if command.script in self._files.panel_users:
            notes.append("its script mentions QLAPI, /open/ or /ql/, so it may need the old panel.")
        text = "\n".join((command.line.replace(self._tree.root, ""), row.text("task_before"), row.text("task_after")))
        if re.search(r"/ql/|/open/|(^|[;&|])[ \t]*(task|ql) ", text, re.MULTILINE):
            notes.append("its command or a hook uses the old panel's paths or commands.")
        if command.script and command.argv and not _installed(command.argv[0]):
            notes.append(f"{command.argv[0]} is not installed here.")
        if command.mode:
            accounts = self._count_accounts(command.variable)
            try:
                pick_positions(command.pick or "1-max", accounts)
            except IndexError as error:
                has = counted(accounts, "item")
                notes.append(f"it fails until {command.variable}, which has {has}, has an item {error.args[0]}.")


def _expected_variables(layout: PanelLayout) -> dict[str, str]:
    """What the panel sets for every script."""
    home, system_modules = layout.panel_folder, "/usr/local/lib/node_modules:/usr/lib/node_modules"
    if layout.sandbox:
        return {"QL_DIR": home, "NODE_PATH": system_modules, "PYTHONUNBUFFERED": "1"}
    return {
        "QL_DIR": home,
        "NODE_PATH": f"{home}/node_modules:{system_modules}",
        "PYTHONPATH": f"{home}/data/config:{home}/python",
        "PYTHONUNBUFFERED": "1",
    }


def _hooked(command: PanelCommand, lines: list[str]) -> list[str]:
    """Hooks tell the tasks apart by $1, the script as the command named it."""
    return ["bash", "-c", "\n".join([f"set -- {' '.join(command.words)}", *lines])]


@lru_cache
def _installed(program: str) -> bool:
    return shutil.which(program) is not None


def _schedules(row: PanelRow, notes: list[str]) -> list[str]:
    extra = row.json("extra_schedules")
    if not isinstance(extra, list):
        if extra is not None or row.text("extra_schedules").strip() not in ("", "null"):
            notes.append("its extra schedules cannot be read, and are left out.")
        extra = []
    schedules = []
    for written in [
        row.text("schedule"),
        *(item.get("schedule") if isinstance(item, dict) else item for item in extra),
    ]:
        if not str(written or "").strip() or str(written).strip().lower().startswith("@once"):
            continue
        try:
            schedule = normalise(str(written))
        except InputError as error:
            notes.append(f"a schedule is left out. {error.message}")
            continue
        schedules.append(schedule)
        notes += _timing_notes(schedule)
    return list(dict.fromkeys(schedules))


def _timing_notes(schedule: str) -> list[str]:
    notes = []
    if (reading := busybox_reading(schedule)) != schedule:
        old = f"read it as '{reading}'" if reading else f"could not read it: {UNREADABLE}"
        notes.append(f"firing times may change: '{schedule}' is kept, but BusyBox, on the default image, {old}.")
    days = schedule.split()[-3::2]
    if len(days) == 2 and not {"*", "?", "*/1"} & set(days) and any(field.startswith("*") for field in days):
        notes.append(f"firing times change: '{schedule}' now needs both day fields to match; either was enough.")
    return notes
