"""Read a crontab: a user's, the system's with its user column, or BusyBox's."""

import os
import pwd
import re
import shlex
import shutil
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from qinglong.model.errors import InputError
from qinglong.model.limits import TASK_FILE_BYTES, TASKS
from qinglong.model.schedule import normalise
from qinglong.model.shapes import Json
from qinglong.model.text import one_line
from qinglong.model.variables import check_text, check_variable
from qinglong.model.zones import canonical_zone
from qinglong.sources.crontab.busybox import UNREADABLE, busybox_reading
from qinglong.sources.plan import CARRIED, Item, Job, Plan, Variable, slug

_ASSIGNMENT = re.compile(r"([^\s=#*@0-9][^\s=]*)\s*=\s*(.*)")
_FIELD = r"[0-9*?][0-9*?/,-]*"
# These say where and how a job runs. As secrets they would be masked in logs and reach every task with secrets = ["*"].
_SETTING = re.compile(r"SHELL|PATH|HOME|TZ|LANG|LANGUAGE|LC_\w+|LOGNAME|USER|TMPDIR|DISPLAY|\w+_PATH|PYTHONPATH")
_MAIL = "output goes to the run's log, not to mail. For alerts, give the task a notify list."
_UNSUPPORTED = {"MAILTO": _MAIL, "MAILFROM": _MAIL, "RANDOM_DELAY": "give the task a jitter instead."}
_WRAPPER = re.compile(
    r"(ba|a|z)?sh|python[0-9.]*|node|php|perl|ruby|env|exec|sudo|(io)?nice|nohup|timeout|flock|chronic"
)
_BUILTINS = ("cd", "test", "command", "source", "exec", "export", "eval", "if", "for", "while", "umask", "ulimit")

_NUMBERS = {
    **{name: number for number, name in enumerate(re.findall("...", "sunmontuewedthufrisat"))},
    **{name: number for number, name in enumerate(re.findall("...", "janfebmaraprmayjunjulaugsepoctnovdec"), 1)},
}


class _Entry(NamedTuple):
    line: int
    name: str
    schedule: str
    rest: str  # the command, after the user if there is one
    variables: dict[str, Variable]


def read_crontab(content: bytes, path: str | None, dialect: str | None) -> Plan:
    """`path` is where the crontab lives, which may settle its dialect and its owner."""
    if len(content) > TASK_FILE_BYTES:
        raise InputError("The crontab is larger than the limit of 8 MiB. Check that it is the right file.")
    if b"\0" in content:
        raise InputError("The crontab is not UTF-8 text. If it was saved as UTF-16 or 'Unicode', save it as UTF-8.")
    text, plan = content.decode("utf-8-sig", "surrogateescape"), Plan()
    entries = list(islice(_entries(text, plan), TASKS + 1))
    if len(entries) > TASKS:
        raise InputError(f"The crontab has more than the limit of {TASKS:,} tasks.")
    places = [os.path.abspath(path), os.path.realpath(path)] if path else []
    dialect = dialect or _evident_dialect(text, places) or _harmless_dialect(entries)
    for entry in entries:
        try:
            plan.jobs.append(_job(entry, dialect, places[0] if places else "-"))
        except InputError as error:
            plan.leave("task", f"line {entry.line}", error.message)
    if not plan.jobs:
        faults = [f"\n  {item.source}: {item.notes[0]}" for item in plan.items if item.kind == "task"]
        raise InputError(f"The crontab has no job to import. Give the output of 'crontab -l'.{''.join(faults[:5])}")
    used = {variable.source for job in plan.jobs for variable in job.variables}
    plan.items = [item for item in plan.items if item.kind != "variable" or item.source not in used]
    return plan


def _entries(text: str, plan: Plan) -> Iterator[_Entry]:
    variables: dict[str, Variable] = {}
    comment = ""
    for number, written in enumerate(re.split(r"\r*\n|\r", text), 1):
        line = written.lstrip("\ufeff").strip()
        try:
            if assignment := _ASSIGNMENT.fullmatch(line):
                variables |= _assign(f"line {number}: {assignment[1][:40]}", *assignment.groups(), plan=plan)
            elif line and not line.startswith("#"):
                yield _Entry(number, _name(comment), *_split(line), dict(variables))
        except InputError as error:
            plan.leave("variable" if assignment else "task", f"line {number}", error.message)
        comment = line.strip("#").strip() if line.startswith("#") else ""


def _assign(source: str, name: str, value: str, *, plan: Plan) -> dict[str, Variable]:
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        value = value[1:-1]
    check_variable(name, value)
    if name in _UNSUPPORTED:
        plan.leave("other", source, _UNSUPPORTED[name])
        return {}
    if _is_secret(name, value):
        plan.leave("variable", source, "no imported job below it uses this value.")
    else:
        notes = ("as under cron, the $ in it is not expanded.",) if "$" in value else ()
        plan.items.append(Item("variable", source, CARRIED, ("written in the task file.", *notes)))
    return {name: Variable(source, name, value)}


def _is_secret(name: str, value: str) -> bool:
    return bool(value) and name != "CRON_TZ" and not _SETTING.fullmatch(name)


def _name(comment: str) -> str:
    """The comment, unless it is a ruler, the column headings, or a job or variable that was switched off."""
    not_a_name = rf"({_FIELD}\s+){{3}}|@\w+\s|\w+\s*=|m(in(ute)?)?\s+h(our)?\s+(dom|day)|[\W_]*$"
    return "" if re.match(not_a_name, comment, re.IGNORECASE) else one_line(comment, 200)


def _split(line: str) -> tuple[str, str]:
    check_text(line, "The line")
    if not re.match(r"[\d*?@]", line):
        raise InputError("neither a job (five time fields and a command) nor NAME=value.")
    count = 1 if line.startswith("@") else 5
    words = line.split(None, count)
    # The fields are quoted in a refusal, so make sure that no part of the command is among them.
    fields = [word for word in words[:count] if re.fullmatch(r"@\w+|([\d*?/,#LW-]|[A-Za-z]{3,9}\b)+", word)]
    if len(fields) < count or len(words) == count:
        raise InputError("a job needs five time fields (minute, hour, day, month, weekday) and then a command.")
    if re.match(rf"({_FIELD}|(sun|mon|tue|wed|thu|fri|sat)([,-]\w+)*)\s", words[count], re.IGNORECASE):
        raise InputError("more than five time fields. A crontab has no field for seconds or years: remove it.")
    return normalise(" ".join(fields)), words[count]


def _evident_dialect(text: str, places: list[str]) -> str | None:
    if any(re.search(r"/etc/crontab$|/cron\.d/[^/]+$", place) for place in places) or "system-wide crontab" in text:
        return "system"
    if any(re.search("/etc/crontabs/[^/]+$", place) for place in places):
        return "busybox"
    # What Debian's crontab command writes at the top of a user's file.
    return "debian" if re.search("introduce tasks to be run by cron|edit the master and reinstall", text) else None


def _harmless_dialect(entries: list[_Entry]) -> str:
    """Debian's, provided that no other would read the file differently."""
    columns = [re.match(r"([a-z_][\w-]*)\s+(\S+)", entry.rest) for entry in entries]
    names = {column[1] for column in columns if column} - set(_BUILTINS)
    not_programs = {name for name in names if not shutil.which(name) and not _WRAPPER.fullmatch(name)}
    users = not_programs & {"root", "www-data", *(user.pw_name for user in pwd.getpwall())}
    # A file from another machine names users that this one lacks.
    all_like_users = all(column and column[1] in not_programs and column[2][0] != "-" for column in columns)
    for entry, column in zip(entries, columns, strict=True):
        if column and (column[1] in users or all_like_users):
            doubt = f"'{column[1]}' may be a user or a command"
        elif _debian_command(entry.rest) != (entry.rest, None):
            doubt = "Debian's cron gives % and \\ in a command a meaning, and BusyBox does not"
        elif busybox_reading(entry.schedule) != entry.schedule:
            doubt = f"Debian's cron and BusyBox fire '{entry.schedule}' at different times"
        else:
            continue
        raise InputError(
            f"Line {entry.line}: {doubt}. Say where the crontab comes from: --dialect debian (a user's crontab on most "
            "Linux systems), --dialect busybox (OpenWrt, Alpine) or --dialect system (with a user column)."
        )
    return "debian"


def _debian_command(text: str) -> tuple[str, str | None]:
    """The command and its standard input: an unescaped % ends the first and starts a line of the second."""
    parts = [""]
    for piece in re.findall(r"\\.|[^%\\]+|.", text):
        if piece == "%":
            parts.append("")
        else:
            parts[-1] += piece[1] if piece == "\\%" or (piece == "\\\\" and len(parts) == 1) else piece
    lines = "\n".join(parts[1:])
    return parts[0], (lines.removesuffix("\n") + "\n" if lines else None)


def _job(entry: _Entry, dialect: str, place: str) -> Job:
    spool = re.search(r"/(?:crontabs|spool/cron)/([\w-]+)$", place)
    command, schedule, stdin, user = entry.rest, entry.schedule, None, spool[1] if spool else None
    differences: list[str] = []
    if dialect == "system":
        if not (columns := re.fullmatch(r"([A-Za-z_][\w.-]*)\s+(.+)", command)):
            raise InputError("a system crontab needs a user and then a command after the time fields.")
        user, command = columns.groups()
    if dialect != "busybox":
        command, stdin = _debian_command(command)
        differences += _debian_differences(schedule)
    else:
        schedule = busybox_reading(schedule) or schedule
        differences += _busybox_differences(entry)
    secrets = tuple(variable for variable in entry.variables.values() if _is_secret(variable.name, variable.value))
    env = {name: v.value for name, v in entry.variables.items() if not _is_secret(name, v.value)}
    table: Json = {"name": entry.name} if entry.name else {}
    table["schedule"] = schedule
    if zone := env.pop("CRON_TZ", ""):
        table["timezone"] = canonical_zone(zone)
    # BusyBox does not start a job that is still running; Debian's cron does.
    table["overlap"] = "skip" if dialect == "busybox" else "allow"
    table["run"] = _run(command, stdin, env.get("SHELL") or "/bin/sh")
    if stdin:
        differences.append("as under cron, what follows an unescaped % is the command's input, now through a pipe.")
    table["workdir"] = env.get("HOME") or "~"
    if user:
        differences += _set_user(table, user)
    if "LOGNAME" in command:
        env.setdefault("LOGNAME", user or pwd.getpwuid(os.geteuid()).pw_name)
    if env:
        table["env"] = env
    # The very same job is known in any file. One that differs is taken for an edit only if the file is the same.
    exact = repr([sorted((table | {"name": ""}).items()), [(variable.name, variable.value) for variable in secrets]])
    edits = (f"{schedule} {command}", command, f"{schedule} # {entry.name or command}")
    marks = (exact, *(f"{place} {user} {edit}" for edit in edits))
    source = f"line {entry.line}" + (f": {entry.name}" if entry.name else "")
    return Job(source, _stem(entry.name, command), marks, table, True, tuple(differences), secrets)


def _debian_differences(schedule: str) -> Iterator[str]:
    for first, last in re.findall(r"(\w+)-(\w+)", schedule.lower()):
        start, end = (int(word) if word.isdecimal() else _NUMBERS.get(word[:3], 0) for word in (first, last))
        if start > end:
            yield f"'{first}-{last}' now wraps round. Debian's cron matched nothing in a range that runs backwards."


def _busybox_differences(entry: _Entry) -> Iterator[str]:
    if (reading := busybox_reading(entry.schedule)) is None:
        yield f"'{entry.schedule}' now fires as written. BusyBox could not read it: {UNREADABLE}."
    elif reading != entry.schedule:
        yield f"'{entry.schedule}' is now written '{reading}', to fire when BusyBox fired it."
    if re.match(r"[^#]*[^\s#]#", entry.rest):
        yield "its whole command now runs. BusyBox cut it at the first #."
    if ignored := sorted(entry.variables.keys() - {"SHELL", "PATH"}):
        yield f"it now takes {', '.join(ignored)}, which BusyBox ignored."


def _run(command: str, stdin: str | None, shell: str) -> str | list[str]:
    if stdin:
        return f"printf %s {shlex.quote(stdin)} | {shlex.join([shell, '-c', command])}"
    return command if shell == "/bin/sh" else [shell, "-c", command]


def _set_user(table: Json, user: str) -> list[str]:
    try:
        account = pwd.getpwnam(user)
        # Cron starts the jobs of a user with no home, such as nobody, all the same.
        if table["workdir"] == "~" and not os.path.isdir(account.pw_dir):
            table["workdir"] = "/"
        if account.pw_uid == os.geteuid() != 0:
            return []
        problem = "the service must run as root for that"
    except KeyError:
        problem = "this machine has no such user yet"
    table["user"] = user
    return [] if user == "root" and os.geteuid() == 0 else [f"it runs as {user}: {problem}."]


def _stem(name: str, command: str) -> str:
    """A short English comment, or else the name of the program that does the work."""
    if name.isascii() and len(name) <= 40 and slug(name):
        return slug(name)
    for part in re.split(r"&&|\|\||;", command):
        words = part.strip("({ ").split()
        if words and words[0] in (*_BUILTINS, "[", ".", "sleep"):
            continue
        for word in words:
            program = os.path.basename(word.strip("'\""))
            preamble = word[0] == "-" or "=" in word or program.endswith(".lock") or _WRAPPER.fullmatch(program)
            if not preamble and (stem := slug(os.path.splitext(program)[0])):
                return stem
    return "job"
