"""The same history in any store: a fixed clock, fixed ids, and keys that a locale would sort differently."""

import itertools
from unittest import mock

from qinglong.control import attempts, firing, runs, secrets, tasks
from qinglong.model.states import SUCCEEDED, Outcome
from qinglong.model.taskfile import parse_task_file
from qinglong.store.audit import AuditRecord
from qinglong.store.logs.files import LogFiles
from qinglong.store.reads.owners import Owner
from qinglong.store.writes import access, queue

PROJECT, NOW = "default", 1_800_000_000_000
KEYS = ["b", "B", "a-b", "a_b", "ab", "aB", "A", "a", "a-", "a0", "Z9", "9z", "z-a"]
SECRETS = ["a_b", "AB", "A_B", "_z", "ab", "Z"]
OWNER = Owner("node", "Nöde", 1, 64, "gpu", None, "", "", NOW, 2 * NOW)
_STEPS = "".join(f'steps."{key}".run = "true"\n' for key in KEYS)
TASKS = "".join(f'[tasks."{key}"]\nrun = "true"\noverlap = "allow"\nname = "任务 {key} ?%s\'"\n' for key in KEYS)
TASKS += f"""
[tasks.wide]
{_STEPS}
steps.fan = {{ run = "true", needs = ["A"], for_each = {list("abcdefghijk")} }}
steps.bad = {{ run = "false", needs = ["fan"] }}
steps.Skipped = {{ run = "true", needs = ["bad"] }}

[tasks."Asks.first"]
params = {{ WHO = "me" }}
steps.ask.approval = "Go on?"

[tasks.timed]
schedule = "* * * * *"
notify = ["AB"]
run = "false"
retries = 1

[tasks.elsewhere]
runs_on = ["Arm"]
run = "true"
"""


def apply(tx, text):
    definitions = parse_task_file(text.encode(), "/", "UTC")
    tasks.apply(tx, PROJECT, {key: tasks.Submitted(each, "tasks.toml") for key, each in definitions.items()})


def claim(store, keys):
    """The next step that needs a process, or None."""
    while places := queue.claimable(store, OWNER, None, store.now(), 1):
        with store.transaction() as tx:
            if isinstance(taken := attempts.claim(tx, keys, OWNER, places[0]), attempts.Claim):
                return taken
    return None


def play(store, keys, folder):
    """Returns the ids of the runs. Many are created in the same millisecond, so that their ids decide the order."""
    ids = (f"{key}{round or ''}" for round in itertools.count() for key in [*KEYS, "a.b"])
    store.now = lambda: NOW
    store.is_alive = lambda *_: True
    with mock.patch.object(runs, "new_id", lambda: next(ids)):
        with store.transaction() as tx:
            access.create_project(tx, PROJECT)
            queue.register(tx, OWNER)
            apply(tx, TASKS)
            for name in SECRETS:
                secrets.SecretEditor(tx, keys, PROJECT, name, by_owner=True).set_whole("value")
            started = [*KEYS, "a", "a", "wide", "Asks.first", "Asks.first", "elsewhere"]
            run_ids = [runs.start(tx, PROJECT, task_id, {})["runId"] for task_id in started]
        _execute(store, keys, folder)
        store.now = lambda: NOW + 60_000
        with store.transaction() as tx:
            firing.fire_due(tx, PROJECT, "timed")
            runs.retry(tx, PROJECT, run_ids[-4])
            apply(tx, TASKS.replace('run = "false"', 'run = "exit 1"'))
        _execute(store, keys, folder)
    for key in KEYS:
        store.append_audit(AuditRecord(PROJECT, key, "run.list", f"token:{key}", "allowed", "role_admin", None, NOW))
    return [run_id for (run_id,) in store.rows("SELECT id FROM runs ORDER BY seq")]


def _execute(store, keys, folder):
    files = LogFiles(str(folder)) if store.logs.ships else store.logs
    while taken := claim(store, keys):
        with open(files.head_path(taken.id), "wb") as log:
            log.write(b"\0\xff" + f"output of {taken.place.step_key}\n".encode())
        store.logs.ship(files, taken.id, ended=True)
        outcome = Outcome("failed", "exit_nonzero", exit_code=1) if taken.spec.run == "false" else SUCCEEDED
        with store.transaction() as tx:
            attempts.finish(tx, keys, attempts.Result(taken.place, taken.number, outcome, {"OUT": "1"}), 4096)
