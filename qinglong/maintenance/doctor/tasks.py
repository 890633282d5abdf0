"""What tasks need and do not have. Each missing thing is one finding, however many tasks need it."""

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import cache, partial
from typing import NamedTuple

from qinglong.alerts.kinds import url_problem
from qinglong.control import secrets
from qinglong.control.workflows import task_at
from qinglong.installation import Installation
from qinglong.keys.ring import KeyRing, KeyRingError
from qinglong.maintenance.doctor import programs, sandbox
from qinglong.maintenance.doctor.findings import Finding, Severity, ok, problem, task_name, warning
from qinglong.maintenance.doctor.mounts import HUNG_MOUNT, Prober
from qinglong.maintenance.doctor.service import active_projects
from qinglong.model import variables
from qinglong.model.errors import InputError, StoreError
from qinglong.model.packages import is_install
from qinglong.model.task import Task
from qinglong.model.text import command, counted, some_of
from qinglong.model.zones import load_zone
from qinglong.store.base import Reader, Store
from qinglong.store.folder import DataFolder
from qinglong.store.places import script_folder
from qinglong.store.reads import alerts, tasks
from qinglong.store.reads import secrets as secret_reads

_CHECKS = ("zones", "secrets", "notify", "users", "folders", "commands", HUNG_MOUNT)
# No earlier step of a workflow can put these right.
_BEYOND_A_STEP = ("users", HUNG_MOUNT)
_DAMAGED = problem("integrity", "A stored definition is damaged.", "Restore a backup, or delete and apply the task.")


class _StoredTask(NamedTuple):
    project: str
    #: With its project, unless that is the current one.
    name: str
    enabled: bool
    #: None if its definition is damaged.
    task: Task | None


class _Need(NamedTuple):
    finding: Finding
    needed_by: str
    #: Otherwise the finding is only a warning.
    is_certain: bool


def check(store: Store, prober: Prober, installation: Installation) -> Iterator[Finding]:
    settings = installation.settings
    stored = list(_stored_tasks(store, settings.project))
    # In a Cluster, this node answers only for the tasks that it could take.
    here = [
        (each, each.task)
        for each in stored
        if each.task and (not store.clustered or set(each.task.runs_on) <= set(settings.labels))
    ]
    needs = [*_needs_of_store(store, installation.keys, stored), *_needs_of_machine(prober, installation.folder, here)]
    yield from _merged(needs)
    yield sandbox.check([each.name for each, task in here if each.enabled and _uses_sandbox(task)])
    if clean := [name for name in _CHECKS if all(need.finding.check != name for need in needs)]:
        yield ok("tasks", f"Checked {counted(len(stored), 'task')} for: {', '.join(clean)}.")


def _stored_tasks(store: Store, current_project: str) -> Iterator[_StoredTask]:
    for project in active_projects(store):
        for task_id in tasks.ids(store, project):
            row = tasks.require(store, project, task_id)
            try:
                task = task_at(store, project, task_id, row.revision)
            except StoreError:
                task = None
            name = task_name(project, task_id, current_project)
            yield _StoredTask(project=project, name=name, enabled=bool(row.enabled), task=task)


def _needs_of_store(store: Store, keys: KeyRing, stored: list[_StoredTask]) -> Iterator[_Need]:
    # Many tasks name one secret, and each of its items is decrypted by itself.
    check_secret = cache(partial(_check_secret, store, keys))
    # No pattern matches these secrets, because they change how programs load.
    withheld = {}
    for project in active_projects(store):
        withheld[project] = list(filter(variables.changes_loading, secret_reads.secret_names(store, project)))
        for receiver in alerts.defaults(store, project):
            if finding := check_secret(project, receiver, is_alert_url=True):
                yield _Need(finding, needed_by=f"the default alerts of project {project}", is_certain=True)
    for project, name, enabled, task in stored:
        findings = [_DAMAGED]
        if task:
            findings = [*missing_zone(task), *_missing_secrets(task, partial(check_secret, project))]
            findings += _withheld(task, withheld.get(project, []))
        yield from (_Need(finding, needed_by=name, is_certain=enabled) for finding in findings)


def _needs_of_machine(prober: Prober, folder: DataFolder, here: list[tuple[_StoredTask, Task]]) -> Iterator[_Need]:
    steps = [
        (stored, task, step)
        for stored, task in here
        for step in task.steps.values()
        if step.run and not (step.synced or is_install(step.run, step.sandbox))
    ]
    checks = [
        partial(programs.check, task, step, script_folder(folder, stored.project)) for stored, task, step in steps
    ]
    for (stored, _, step), findings in zip(steps, prober.run(checks), strict=True):
        for finding in findings:
            # An earlier step may make the folder or install the command.
            may_be_mended = bool(step.needs) and finding.check not in _BEYOND_A_STEP
            yield _Need(finding, needed_by=stored.name, is_certain=stored.enabled and not may_be_mended)


def _merged(needs: list[_Need]) -> Iterator[Finding]:
    # The inner dictionary serves as a set that keeps its order.
    names: dict[Finding, dict[str, None]] = {}
    for finding, needed_by, is_certain in needs:
        names.setdefault(finding if is_certain else finding._replace(status=Severity.WARNING), {})[needed_by] = None
    for finding, of_tasks in names.items():
        yield finding._replace(message=f"{finding.message} Needed by: {some_of(of_tasks)}.")


def _uses_sandbox(task: Task) -> bool:
    return any(step.run and step.sandbox for step in task.steps.values())


def _withheld(task: Task, names: list[str]) -> Iterator[Finding]:
    wanted = task.secret_names() if names else []
    for name in names:
        if name not in wanted and any(fnmatchcase(name, pattern) for pattern in wanted):
            message = f"No pattern in 'secrets' gives a job {name}, as it changes how programs load."
            yield warning("secrets", message, "If the job needs it, name it in full.")


def _missing_secrets(task: Task, check_secret: Callable[[str, bool], Finding | None]) -> Iterator[Finding]:
    receivers = task.notify or []
    for name in sorted({*task.secret_names(), *receivers, *filter(None, [task.webhook])}):
        if not variables.is_pattern(name) and (finding := check_secret(name, name in receivers)):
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
