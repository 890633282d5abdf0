"""Turn a crontab's jobs and variables into a plan."""

import os
import pwd
import re
import shlex
from collections.abc import Collection
from typing import NamedTuple

from qinglong.model.errors import InputError
from qinglong.model.limits import DEFINITION_BYTES, TASK_FILE_BYTES, TASKS
from qinglong.model.schedule import BOOT
from qinglong.model.shapes import Json
from qinglong.model.task_keys import refuse_unseen_space
from qinglong.model.text import one_line
from qinglong.model.variables import check_variable
from qinglong.model.zones import canonical_zone
from qinglong.sources.crontab.commands import program_name, variables_read
from qinglong.sources.crontab.detection import detect_dialect
from qinglong.sources.crontab.dialects import CronJob, Dialect, read_job
from qinglong.sources.crontab.lines import Assignment, JobLine, active_lines, joined_at_backslashes, split_lines
from qinglong.sources.plan import EntryKind, EntryOutcome, Plan, PlannedTask, Variable, plain_variable, slug

# These say where and how a job runs. As secrets they would be masked in logs and reach every task with secrets = ["*"].
_SETTING = re.compile(r"SHELL|PATH|HOME|TZ|LANG|LANGUAGE|LC_\w+|LOGNAME|USER|TMPDIR|DISPLAY|\w+_PATH|PYTHONPATH")
# These tell cron when to start a job.
_TIMING = ("CRON_TZ", "RANDOM_DELAY", "START_HOURS_RANGE")
_MAIL = "output goes to the run's log, not to mail. For alerts, run 'qinglong alerts add NAME'."
_UNSUPPORTED = {
    **dict.fromkeys(("MAILTO", "MAILFROM", "CONTENT_TRANSFER_ENCODING", "NO_MAIL_OUTPUT"), _MAIL),
    "MLS_LEVEL": "jobs run in the service's own SELinux context.",
    "XDG_SESSION_CLASS": "jobs have no login session.",
}
_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
# A command that first tests whether it should run.
_GUARD = r"(?:test|\[\[?|command -v) .*&&"


class _Origin(NamedTuple):
    """What holds for all the jobs of one crontab."""

    dialect: Dialect
    #: Its path, or "-".
    place: str
    passed_variables: Collection[str]


def read_crontab(content: bytes, path: str | None, dialect: str | None, passed_variables: Collection[str] = ()) -> Plan:
    """`path` is where the crontab lives. `passed_variables` are those that the service hands to its jobs."""
    if len(content) > TASK_FILE_BYTES:
        raise InputError("The crontab is larger than the limit of 8 MiB. Check that it is the right file.")
    if b"\0" in content:
        raise InputError("The crontab is not UTF-8 text. If it was saved as UTF-16 or 'Unicode', save it as UTF-8.")
    text = content.decode("utf-8-sig", "surrogateescape")
    paths = [os.path.abspath(path), os.path.realpath(path)] if path else []
    lines = _bounded(split_lines(text))
    jobs = [line for line in lines if isinstance(line, JobLine)]
    chosen = Dialect(dialect) if dialect else detect_dialect(text, jobs, paths)
    if chosen == Dialect.ANACRON:
        lines = _bounded(joined_at_backslashes(split_lines(text)))
    elif chosen == Dialect.SUPERCRONIC:
        # Its variables reach every job, wherever they stand in the file.
        lines.sort(key=lambda line: isinstance(line, JobLine))
    origin = _Origin(dialect=chosen, place=paths[0] if paths else "-", passed_variables=passed_variables)
    plan = _plan(lines, origin)
    if not plan.tasks:
        faults = [f"\n  {entry.source}: {entry.notes[0]}" for entry in plan.entries if entry.kind == EntryKind.TASK]
        raise InputError(f"The crontab has no job to import. Give the output of 'crontab -l'.{''.join(faults[:5])}")
    plan.advice += _environment_advice(origin, {line.name for line in lines if isinstance(line, Assignment)})
    return plan


def _bounded(lines: list[str]) -> list[Assignment | JobLine]:
    found = []
    counts = {Assignment: 0, JobLine: 0}
    for line in active_lines(lines):
        counts[type(line)] += 1
        if counts[type(line)] > TASKS:
            raise InputError(f"The crontab has more than the limit of {TASKS:,} jobs or variables.")
        found.append(line)
    return found


def _plan(lines: list[Assignment | JobLine], origin: _Origin) -> Plan:
    plan = Plan()
    plan.place = origin.place
    variables: dict[str, Variable] = {}
    for line in lines:
        try:
            if isinstance(line, JobLine):
                plan.tasks.append(_task(line, variables, origin))
            elif variable := _variable(line, plan):
                variables[variable.name] = variable
        except InputError as error:
            kind = EntryKind.TASK if isinstance(line, JobLine) else EntryKind.VARIABLE
            plan.leave(kind, f"line {line.number}", error.message)
    # The merge reports the secrets that tasks use.
    used = {variable.source for task in plan.tasks for variable in task.variables}
    plan.entries = [entry for entry in plan.entries if entry.kind != EntryKind.VARIABLE or entry.source not in used]
    return plan


def _variable(line: Assignment, plan: Plan) -> Variable | None:
    source = f"line {line.number}: {line.name[:40]}"
    check_variable(line.name, line.value)
    if line.name in _UNSUPPORTED:
        plan.leave(EntryKind.OTHER, source, _UNSUPPORTED[line.name])
        return None
    if line.name == "RANDOM_DELAY" and not re.fullmatch("[0-9]{0,4}", line.value):
        raise InputError("RANDOM_DELAY must be a number of minutes.")
    variable = plain_variable(source, line.name, line.value)
    if _is_secret(variable):
        plan.leave(EntryKind.VARIABLE, source, "no imported job below it uses this value.")
    else:
        notes = ["as under cron, the $ in it is not expanded."] if "$" in line.value else []
        plan.report(EntryKind.VARIABLE, source, EntryOutcome.CARRIED, "written in the task file.", *notes)
    return variable


def _is_secret(variable: Variable) -> bool:
    return bool(variable.value) and variable.name not in _TIMING and not _SETTING.fullmatch(variable.name)


def _task(line: JobLine, variables: dict[str, Variable], origin: _Origin) -> PlannedTask:
    if len(line.text) > DEFINITION_BYTES:
        raise InputError("the line is longer than the limit of 60 KiB for one task. Move its command into a script.")
    values = {name: variable.value for name, variable in variables.items()}
    job = read_job(line.text, origin.dialect, values)
    secrets = tuple(filter(_is_secret, variables.values()))
    env = {name: each.value for name, each in variables.items() if not _is_secret(each) and name not in _TIMING}
    name = one_line(job.identifier or " ".join(line.comment), 200)
    table: Json = {"name": name} if name else {}
    table |= _timing(job, values, origin.dialect)
    table["run"] = _run(job, env.get("SHELL") or "/bin/sh")
    table["workdir"] = env.get("HOME") or "~"
    differences = list(job.differences)
    if user := job.user or _spool_owner(origin.place):
        differences += _set_user(table, user)
    if "jitter" in table:
        differences.append("RANDOM_DELAY is now a jitter: a new delay at each firing. Debian's cron ignored it.")
    if re.match(_GUARD, job.command) and not re.search(r"\|\||;", job.command):
        differences.append(
            "when its test is false, it exits 1, which is a failure here and is alerted. If that is no fault, write it "
            "as: if TEST; then COMMAND; fi"
        )
    if job.schedule == BOOT:
        differences.append(
            "it starts once at each boot. If it is meant to keep running, put keep_alive = true in place of its "
            "schedule and overlap: it then also comes back after a crash, or a restart of the service."
        )
    known = {*values, *origin.passed_variables}
    if unset := [each for each in variables_read(job.command) if each not in known]:
        differences.append(
            f"it uses {', '.join('$' + each for each in unset)}, which nothing in the crontab sets. To hand on the "
            f"service's own, start that with {' '.join('--pass-env ' + each for each in unset)}."
        )
    if env:
        table["env"] = env
    # The very same job is known in any file. One that differs is taken for an edit only if the file is the same.
    exact = repr([sorted((table | {"name": ""}).items()), [(variable.name, variable.value) for variable in secrets]])
    label = line.comment[-1] if line.comment else job.command
    edits = (f"{job.schedule} {job.command}", job.command, f"{job.schedule} # {label}")
    return PlannedTask(
        source=f"line {line.number}" + (f": {name}" if name else ""),
        stem=_stem(line, job),
        marks=(exact, *(f"{origin.place} {user} {edit}" for edit in edits)),
        table=table,
        differences=tuple(differences),
        variables=secrets,
    )


def _timing(job: CronJob, values: dict[str, str], dialect: Dialect) -> Json:
    table: Json = {"schedule": job.schedule}
    if zone := values.get("CRON_TZ"):
        table["timezone"] = canonical_zone(zone)
    if dialect not in (Dialect.BUSYBOX, Dialect.SUPERCRONIC) and (minutes := int(values.get("RANDOM_DELAY") or 0)):
        table["jitter"] = f"{minutes}m"
    # Only Debian's cron and cronie start a job that is still running.
    table["overlap"] = "allow" if dialect in (Dialect.DEBIAN, Dialect.SYSTEM) else "skip"
    if dialect == Dialect.ANACRON:
        table["missed"] = "once"
    return table


def _run(job: CronJob, shell: str) -> str | list[str]:
    # Once the command is quoted for another shell, the check of the task's `run` no longer looks inside it.
    try:
        refuse_unseen_space(job.command)
    except InputError as error:
        raise InputError(f"it {error.message}") from None
    if job.stdin:
        return f"printf %s {shlex.quote(job.stdin)} | {shlex.join([shell, '-c', job.command])}"
    return job.command if shell == "/bin/sh" else [shell, "-c", job.command]


def _spool_owner(place: str) -> str | None:
    """In cron's own folders, a crontab has its user's name."""
    match = re.search(r"/(?:etc/crontabs|spool/cron(?:/crontabs|/tabs)?)/([\w-]+)$", place)
    return match[1] if match else None


def _set_user(table: Json, user: str) -> list[str]:
    try:
        account = pwd.getpwnam(user)
        # Cron starts the jobs of a user with no home, such as nobody, all the same.
        if table["workdir"] == "~" and not os.path.isdir(account.pw_dir):
            table["workdir"] = "/"
        if account.pw_uid == os.geteuid() and account.pw_uid != 0:
            return []
        problem = "the service must run as root for that"
    except KeyError:
        problem = "this machine has no such user yet"
    table["user"] = user
    return [] if user == "root" and os.geteuid() == 0 else [f"it runs as {user}: {problem}."]


def _stem(line: JobLine, job: CronJob) -> str:
    """The job's own name, if it has a short one in English. Otherwise that of the program that does the work."""
    name = job.identifier or (line.comment[0] if len(line.comment) == 1 else "")
    return (slug(name) if name.isascii() and len(name) <= 40 else "") or program_name(job.command) or "job"


def _environment_advice(origin: _Origin, assigned: set[str]) -> list[str]:
    advice = []
    if origin.dialect in (Dialect.BUSYBOX, Dialect.SUPERCRONIC):
        advice.append(
            "This cron handed its own variables, such as a container's, to every job. Here a job gets only those that "
            "the service names with --pass-env NAME."
        )
    if origin.dialect == Dialect.SUPERCRONIC:
        advice.append("Supercronic ran jobs in its own folder. They now start in the home folder: check their workdir.")
    known = {*assigned, *origin.passed_variables}
    if proxies := [name for name in sorted(os.environ) if name.lower() in _PROXIES and name not in known]:
        flags = " ".join(f"--pass-env {name}" for name in proxies)
        advice.append(f"This shell has a proxy. Jobs use it only if the service is started with {flags}.")
    return advice
