"""One project's figures in Prometheus's text format. No label holds a user's text, so the reply has a fixed size."""

from qinglong.model.states import ACTIVE_RUN
from qinglong.model.units import SECOND
from qinglong.store.base import Reader
from qinglong.store.reads import alerts, owners, runs, tasks


def render(db: Reader, project: str) -> str:
    totals, active, servers = tasks.totals(db, project), runs.active_counts(db, project), owners.servers(db)
    undelivered = sum(each.waiting + each.given_up for each in alerts.undelivered(db, project))
    late_ms = max(0, db.now() - totals.earliest_firing_ms) if totals.earliest_firing_ms else 0
    families: list[tuple[str, str, dict[str, int]]] = [
        ("tasks", "Tasks that exist.", {"": totals.tasks}),
        ("tasks_enabled", "Tasks that are enabled.", {"": totals.enabled}),
        ("tasks_failing", "Tasks with a failed run and no success after it.", {"": totals.failing}),
        ("tasks_unschedulable", "Tasks whose schedule cannot be evaluated.", {"": totals.unschedulable}),
        (
            "tasks_success_overdue",
            "Tasks with no success within their `expect`.",
            {"": len(alerts.overdue(db, project))},
        ),
        ("runs_active", "Runs that have not ended.", {f',status="{each}"': active.get(each, 0) for each in ACTIVE_RUN}),
        ("runs_stuck", "Runs that seem stuck, and have not ended.", {"": len(runs.stuck(db, project))}),
        (
            "runs_total",
            "Runs that ended.",
            {',result="succeeded"': totals.successes, ',result="failed"': totals.failures},
        ),
        ("firings_not_run_total", "Firings that started no run.", {"": totals.skips}),
        ("firing_overdue_seconds", "How long the earliest firing has been due.", {"": late_ms // SECOND}),
        ("alerts_undelivered", "Alerts that could not be delivered.", {"": undelivered}),
        (
            "storage_bytes",
            "Room that history takes.",
            {',kind="runs"': totals.run_bytes, ',kind="logs"': totals.log_bytes},
        ),
        ("nodes", "Live servers.", {"": len(servers)}),
        ("job_slots", "Jobs that the live servers can run at once.", {"": sum(server.slots for server in servers)}),
    ]
    lines = []
    for name, meaning, samples in families:
        kind = "counter" if name.endswith("_total") else "gauge"
        lines += [f"# HELP qinglong_{name} {meaning}", f"# TYPE qinglong_{name} {kind}"]
        lines += [f'qinglong_{name}{{project="{project}"{labels}}} {value}' for labels, value in samples.items()]
    return "\n".join(lines) + "\n"
