"""Whether work gets done: a server fires what is due, runs end, tasks succeed, and alerts arrive."""

from collections.abc import Iterator

from qinglong.diagnosis.readiness import find_stall
from qinglong.maintenance.doctor.findings import Finding, ok, problem, task_name, warning
from qinglong.model.text import command, counted, one_line, some_of
from qinglong.store.base import Store
from qinglong.store.reads import access, alerts, owners, runs, tasks


def check(store: Store, current_project: str) -> Iterator[Finding]:
    yield _server(store)
    findings = [
        finding
        for project in active_projects(store)
        for check_project in (_stuck_runs, _overdue_successes, _undelivered_alerts)
        for finding in check_project(store, project, current_project)
    ]
    yield from findings or [ok("progress", "No run is stuck, no success is overdue, and no alert is undelivered.")]


def active_projects(store: Store) -> list[str]:
    return [project for project, status, *_ in access.projects(store) if status == "active"]


def _server(store: Store) -> Finding:
    if stall := find_stall(store, tasks.earliest_firing(store)):
        return problem("server", stall.message, stall.fix)
    servers = owners.servers(store)
    if servers and all(server.draining for server in servers):
        fix = "It exits when its running jobs have ended: wait for them, or cancel them. Then start it again."
        return warning("server", "The server is draining, so no job starts.", fix)
    if servers:
        return ok("server", f"Served by {', '.join(server.name for server in servers)}.")
    return warning("server", "No server is running, so no schedule fires.", "Start one: qinglong serve")


def _stuck_runs(store: Store, project: str, current_project: str) -> Iterator[Finding]:
    if stuck := runs.stuck(store, project):
        names = [f"{task_name(project, run.task_id, current_project)} (run {run.id})" for run in stuck]
        why, cancel = (command(f"{verb} {stuck[0].id}", project) for verb in ("why", "cancel"))
        fix = f"'{why}' says what a run is doing, and '{cancel}' ends it."
        yield problem("progress", f"A run seems stuck: {some_of(names)}.", fix)


def _overdue_successes(store: Store, project: str, current_project: str) -> Iterator[Finding]:
    if overdue := alerts.overdue(store, project):
        names = [task_name(project, each.task_id, current_project) for each in overdue]
        fix = f"Run: {command(f'why {overdue[0].task_id}', project)}"
        yield problem("progress", f"A success is overdue: {some_of(names)}.", fix)


def _undelivered_alerts(store: Store, project: str, current_project: str) -> Iterator[Finding]:
    by_receiver: dict[str, list[alerts.Undelivered]] = {}
    for each in alerts.undelivered(store, project):
        by_receiver.setdefault(each.name, []).append(each)
    for receiver, of_tasks in by_receiver.items():
        count = sum(each.waiting + each.given_up for each in of_tasks)
        names = [task_name(project, each.task_id, current_project) for each in of_tasks]
        failure = one_line(of_tasks[0].failure or "", 300).removesuffix(".")
        message = f"{counted(count, 'alert')} about {some_of(names)} did not reach {receiver}"
        fix = f"Put that right, then run: {command(f'alerts test {receiver}', project)}"
        yield problem("alerts", f"{message}: {failure}." if failure else f"{message}.", fix)
