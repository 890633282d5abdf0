"""What tasks need and do not have. Each missing thing is one finding, however many tasks need it."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from typing import NamedTuple

from qinglong.alerts.kinds import url_problem
from qinglong.control import secrets
from qinglong.control.workflows import task_at
from qinglong.installation import Installation
from qinglong.keys.ring import KeyRing, KeyRingError
from qinglong.maintenance.doctor import programs, sandbox
from qinglong.maintenance.doctor.findings import Finding, Severity, ok, problem, some_of, task_name, warning
from qinglong.maintenance.doctor.mounts import HUNG_MOUNT, Check, Prober
from qinglong.maintenance.doctor.service import active_projects
from qinglong.model import variables
from qinglong.model.errors import InputError, StoreError
from qinglong.model.task import Task
from qinglong.model.text import command, counted
from qinglong.model.zones import load_zone
from qinglong.store.base import Reader, Store
from qinglong.store.places import script_folder
from qinglong.store.reads import alerts, tasks
from qinglong.store.reads import secrets as secret_reads

_CHECKS = ("zones", "secrets", "notify", "users", "folders", "commands", HUNG_MOUNT)
# No earlier step of a workflow can put these right.
_BEYOND_A_STEP = ("users", HUNG_MOUNT)
_DAMAGED = problem("integrity", "A stored definition is damaged.", "Restore a backup, or delete and apply the task.")


class _StepCheck(NamedTuple):
    task_name: str
    enabled: bool
    has_earlier_steps: bool
    check: Check


def check(store: Store, prober: Prober, installation: Installation) -> Iterator[Finding]:
    keys, settings = installation.keys, installation.settings
    # The inner dictionary serves as a set that keeps its order.
    needed_by: dict[Finding, dict[str, None]] = {}

    def note(finding: Finding, name: str, is_certain: bool) -> None:
        needed_by.setdefault(finding if is_certain else finding._replace(status=Severity.WARNING), {})[name] = None

    step_checks, sandboxed, count = [], [], 0
    for project, task_id, withheld in _active_tasks(store):
        count += 1
        row, name = tasks.require(store, project, task_id), task_name(project, task_id, settings.project)
        enabled = bool(row.enabled)
        try:
            task = task_at(store, project, task_id, row.revision)
        except StoreError:
            note(_DAMAGED, name, enabled)
            continue
        for finding in (*missing_zone(task), *missing_secrets(store, keys, project, task), *_withheld(task, withheld)):
            note(finding, name, enabled)
        if not store.clustered or set(task.runs_on) <= set(settings.labels):
            if enabled and any(step.run and step.sandbox for step in task.steps.values()):
                sandboxed.append(name)
            scripts = script_folder(installation.folder, project)
            step_checks += [
                _StepCheck(
                    name,
                    enabled,
                    has_earlier_steps=bool(step.needs),
                    check=partial(programs.check, task, step, scripts),
                )
                for step in task.steps.values()
                if step.run
            ]

    for project in active_projects(store):
        for receiver in alerts.defaults(store, project):
            if unusable := _check_secret(store, keys, project, receiver, is_alert_url=True):
                note(unusable, f"the default alerts of project {project}", is_certain=True)

    for step, findings in zip(step_checks, prober.run([step.check for step in step_checks]), strict=True):
        for finding in findings:
            # An earlier step may make the folder or install the command.
            may_be_mended = step.has_earlier_steps and finding.check not in _BEYOND_A_STEP
            note(finding, step.task_name, step.enabled and not may_be_mended)

    for finding, names in needed_by.items():
        yield finding._replace(message=f"{finding.message} Needed by: {some_of(names)}.")
    yield sandbox.check(sandboxed)
    if clean := [name for name in _CHECKS if all(finding.check != name for finding in needed_by)]:
        yield ok("tasks", f"Checked {counted(count, 'task')} for: {', '.join(clean)}.")


def _active_tasks(store: Store) -> Iterator[tuple[str, str, list[str]]]:
    """Each with its project's secrets that no pattern matches, because they change how programs load."""
    for project in active_projects(store):
        withheld = list(filter(variables.changes_loading, secret_reads.secret_names(store, project)))
        for task_id in tasks.ids(store, project):
            yield project, task_id, withheld


def _withheld(task: Task, names: list[str]) -> Iterator[Finding]:
    wanted = task.secret_names() if names else []
    for name in names:
        if name not in wanted and any(fnmatchcase(name, pattern) for pattern in wanted):
            message = f"No pattern in 'secrets' gives a job {name}, as it changes how programs load."
            yield warning("secrets", message, "If the job needs it, name it in full.")


def missing_secrets(db: Reader, keys: KeyRing, project: str, task: Task) -> Iterator[Finding]:
    receivers = task.notify or []
    for name in sorted({*task.secret_names(), *receivers}):
        if not variables.is_pattern(name) and (finding := _check_secret(db, keys, project, name, name in receivers)):
            yield finding


def _check_secret(db: Reader, keys: KeyRing, project: str, name: str, is_alert_url: bool) -> Finding | None:
    set_it = command(f"secret set {name}", project)
    try:
        value = secrets.reveal(db, keys, project, name)
    except KeyRingError:
        fix = f"Bring back the key file. If it is lost, run: {set_it}"
        return problem("secrets", f"The secret {name} cannot be decrypted.", fix)
    if value is None:
        return problem("secrets", f"The secret {name} is not set.", f"Run: {set_it}")
    if is_alert_url and (fault := url_problem(value)):
        return problem("notify", f"Alerts cannot go to {name}.", fault)
    return None


def missing_zone(task: Task) -> Iterator[Finding]:
    try:
        load_zone(task.timezone or "UTC")
    except InputError:
        fix = 'Install the zone data (tzdata, or zoneinfo-* on OpenWrt), or run pip install ".[tzdata]" in a clone.'
        yield problem("zones", f"There is no zone data for {task.timezone}.", fix)
