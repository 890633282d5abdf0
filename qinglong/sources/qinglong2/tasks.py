"""Turn a row of QingLong 2's Crontabs table into a task."""

import os
import re
import shlex
import shutil
from functools import lru_cache

from qinglong.model.errors import InputError
from qinglong.model.schedule import BOOT, field_values, normalise
from qinglong.model.shapes import Json
from qinglong.model.text import counted, one_line
from qinglong.model.units import exact_duration, parse_duration
from qinglong.model.variables import pick_items
from qinglong.sources.crontab.busybox import UNREADABLE, busybox_reading
from qinglong.sources.plan import Job, slug
from qinglong.sources.qinglong2.command import Command, Tree, translate
from qinglong.sources.qinglong2.database import Row
from qinglong.sources.qinglong2.files import HOOKS, PanelFiles

SETTINGS = ("CommandTimeoutTime", "RandomDelay", "RandomDelayFileExtensions", "RandomDelayIgnoredMinutes")


def describe(row: Row) -> str:
    return f"task {row.text('id')} {one_line(row.text('name'), 60)}".strip()


def has_code(text: str) -> bool:
    return bool(re.search(r"^\s*(?!#|//)\S", text, re.MULTILINE))


class TaskMaker:
    def __init__(
        self, home: str, files: PanelFiles, settings: dict[str, str], variables: dict[str, str], zone: str
    ) -> None:
        self._files, self._settings, self._variables, self._zone = files, settings, variables, zone
        self._tree = Tree(os.path.join(home, "data", "scripts"), files.scripts)
        self._global_hooks = [
            [f". {shlex.quote(os.path.join(home, 'data', hook))}"] if has_code(files.settings.get(hook, "")) else []
            for hook in HOOKS
        ]
        expected = {
            "QL_DIR": home,
            "NODE_PATH": f"{home}/node_modules:/usr/local/lib/node_modules:/usr/lib/node_modules",
            "PYTHONPATH": f"{home}/data/config:{home}/python",
            "PYTHONUNBUFFERED": "1",
        }
        self._env: Json = {name: value for name, value in expected.items() if name not in variables}

    def job(self, row: Row) -> Job:
        notes: list[str] = []
        command = translate(row.text("command"), self._work_dir(row, notes), self._tree)
        name, schedules = one_line(row.text("name"), 200), _schedules(row, notes)
        table: Json = {"name": name} if name else {}
        if schedules:
            table["schedule"] = schedules[0] if len(schedules) == 1 else schedules
        table["timezone"] = self._zone
        if jitter := self._jitter(command, schedules, notes):
            table["jitter"] = jitter
        table["overlap"] = "allow" if row.number("allow_multiple_instances", 1) else "replace"
        table |= self._steps(row, command, notes)
        table |= {"workdir": command.folder, "secrets": ["*"], "env": self._env}
        if command.mode == "desi" and command.pick:
            table["env"] = self._env | {command.variable: _items(command)}
        self._check_needs(row, command, notes)
        script = os.path.splitext(os.path.basename(command.script))[0]
        stem = slug(script) or slug(name) or slug(f"task {row.text('id')}")
        written = " ".join(row.text("command").split())
        marks = (f"{name} {schedules} {written}", f"{row.text('id')} {row.text('createdat') or written}", written)
        was_on = not row.number("isdisabled")
        return Job(describe(row), f"{stem}-{command.mode}".strip("-"), marks, table, was_on, tuple(notes))

    def _work_dir(self, row: Row, notes: list[str]) -> str:
        folder = row.text("work_dir").strip()
        name = self._tree.name(self._tree.place(folder))
        if name and not name.startswith("/") and self._files.count and name not in self._files.scripts:
            notes.append(f"its working folder {folder} is not among the scripts, so it runs in the script's own.")
            return ""
        return folder

    def _steps(self, row: Row, command: Command, notes: list[str]) -> Json:
        own_hooks = (row.text(column).replace("\r\n", "\n").strip() for column in ("task_before", "task_after"))
        # With eval, a hook's syntax error costs only the hook, as it did in the panel.
        before, after = (
            [*shared, f"eval {shlex.quote(own)}"] if own else shared
            for shared, own in zip(self._global_hooks, own_hooks, strict=True)
        )
        step: Json = {"run": command.argv or ["bash", "-c", command.line]}
        if before:
            step["run"] = _hooked(command, [*before, f"cd {shlex.quote(command.folder)} || exit", command.line])
        if command.mode == "conc":
            step["for_each"] = _items(command)
        if before and command.mode:
            notes.append(f"its before-hook runs once for each process, after {command.variable} is cut to its items.")
        if timeout := self._timeout(command, notes):
            step["timeout"] = timeout
        if not after:
            return step
        # A step of its own runs after a timeout too, and once after a fan-out.
        cleanup = {"needs": ["main"], "when": "always", "required": False, "run": _hooked(command, after)}
        if before:
            notes.append("its after-hook is a step of its own, and does not see what the before-hook set.")
        return {"steps": {"main": step, "after": cleanup}}

    def _timeout(self, command: Command, notes: list[str]) -> str | None:
        try:
            limit = parse_duration(command.time_limit or self._settings.get("CommandTimeoutTime") or 0)
        except InputError as error:
            notes.append(f"it has no time limit: {error.message}")
            return None
        if limit and command.script.endswith(".sh"):
            notes.append(f"it is stopped after {exact_duration(limit)}; recent panels set no limit on a shell script.")
        return exact_duration(limit) if limit else None

    def _jitter(self, command: Command, schedules: list[str], notes: list[str]) -> str | None:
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

    def _check_needs(self, row: Row, command: Command, notes: list[str]) -> None:
        """Note what would make the task fail, or act on the old panel."""
        if command.script.startswith("/"):
            if not os.path.exists(command.script):
                notes.append(f"{command.script} is outside scripts/ and not on this machine.")
        elif command.script and command.script not in self._files.scripts:
            notes.append(f"the source has no scripts/{command.script}.")
        if command.script in self._files.panel_users:
            notes.append("its script mentions QLAPI, /open/ or /ql/, so it may need the old panel.")
        text = "\n".join((command.line.replace(self._tree.root, ""), row.text("task_before"), row.text("task_after")))
        if re.search(r"/ql/|/open/|(^|[;&|])\s*(task|ql) ", text, re.MULTILINE):
            notes.append("its command or a hook uses the old panel's paths or commands.")
        if command.script and command.argv and not _installed(command.argv[0]):
            notes.append(f"{command.argv[0]} is not installed here.")
        if command.mode:
            items = [item for item in self._variables.get(command.variable, "").split("&") if item]
            try:
                pick_items(items, command.pick or "1-max")
            except IndexError as error:
                has = counted(len(items), "item")
                notes.append(f"it fails until {command.variable}, which has {has}, has an item {error.args[0]}.")


def _items(command: Command) -> Json:
    return {"secret": command.variable, "split": "&"} | ({"pick": command.pick} if command.pick else {})


def _hooked(command: Command, lines: list[str]) -> list[str]:
    """Hooks tell the tasks apart by $1, the script as the command named it."""
    return ["bash", "-c", "\n".join([f"set -- {' '.join(command.words)}", *lines])]


@lru_cache
def _installed(program: str) -> bool:
    return shutil.which(program) is not None


def _schedules(row: Row, notes: list[str]) -> list[str]:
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
