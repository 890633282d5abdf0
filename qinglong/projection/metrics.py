"""One project's figures in Prometheus's text format. No label holds a user's text, so the reply has a fixed size."""

from qinglong.model.states import ACTIVE_RUN
from qinglong.store.base import Reader
from qinglong.store.reads import owners, runs, tasks


def render(db: Reader, project: str) -> str:
    total, enabled, broken, failing, succeeded, failed, not_run, run_bytes, log_bytes = tasks.totals(db, project)
    active = {row[0]: row[1] for row in runs.active_counts(db, project)}
    servers = owners.servers(db)
    families = [
        ("tasks", "Tasks that exist.", {"": total}),
        ("tasks_enabled", "Tasks that are enabled.", {"": enabled}),
        ("tasks_failing", "Tasks whose latest result is a failure.", {"": failing}),
        ("tasks_unschedulable", "Tasks whose schedule cannot be evaluated.", {"": broken}),
        ("runs_active", "Runs that have not ended.", {f',status="{each}"': active.get(each) for each in ACTIVE_RUN}),
        ("runs_total", "Runs that ended.", {',result="succeeded"': succeeded, ',result="failed"': failed}),
        ("firings_not_run_total", "Firings that started no run.", {"": not_run}),
        ("storage_bytes", "Room that history takes.", {',kind="runs"': run_bytes, ',kind="logs"': log_bytes}),
        ("nodes", "Live servers.", {"": len(servers)}),
        ("job_slots", "Jobs that the live servers can run at once.", {"": sum(server.slots for server in servers)}),
    ]
    lines = []
    for name, meaning, samples in families:
        kind = "counter" if name.endswith("_total") else "gauge"
        lines += [f"# HELP qinglong_{name} {meaning}", f"# TYPE qinglong_{name} {kind}"]
        lines += [f'qinglong_{name}{{project="{project}"{labels}}} {value or 0}' for labels, value in samples.items()]
    return "\n".join(lines) + "\n"
