"""Take runs through the real transitions in this process, with chosen results and no jobs."""

import os

from qinglong.control import attempts
from qinglong.model.states import SUCCEEDED, Outcome
from qinglong.store.logs.files import LogFiles
from qinglong.store.reads.owners import Owner
from qinglong.store.writes import queue

FAILED = Outcome("failed", "exit_nonzero", exit_code=3)
_OWNER = Owner("player", "node-1", 1, 4, "", None, "", "", 0, None)


def play(site, logs=None, **outcomes):
    """Ends every step that is or becomes due. By step key: an Outcome, or None to leave the step running."""
    with site.store.transaction() as tx:
        if not tx.row("SELECT 1 FROM owners WHERE id = ?", (_OWNER.id,)):
            tx.insert(f"owners ({', '.join(Owner._fields)})", [_OWNER])
        while places := queue.claimable(tx, _OWNER, None, tx.now(), 8):
            for place in places:
                if not isinstance(claim := attempts.claim(tx, site.keys, _OWNER, place), attempts.Claim):
                    continue
                outcome = outcomes.get(place.step_key, SUCCEEDED)
                log = (logs or {}).get(place.step_key, b"")
                if log:
                    _write_log(site, tx, claim.id, log)
                if outcome:
                    attempts.finish(tx, site.keys, attempts.Result(place, claim.number, outcome), len(log))


def _write_log(site, tx, attempt_id, content):
    os.makedirs(site.folder.logs, exist_ok=True)
    files = LogFiles(site.folder.logs)
    with open(files.head_path(attempt_id), "wb") as file:
        file.write(content)
    if site.store.logs.ships:
        site.store.logs.load(tx, files, attempt_id)


def execute(site, sql, *params):
    return site.change(lambda tx: tx.execute(sql, params))


def add_runs(site, times, project="default", task="job", status="succeeded", prefix="r"):
    """Ended runs without steps, one created at each of the times. Returns their ids."""
    columns = (
        "id, project_id, task_id, revision, origin, status, version, event_sequence, "
        "created_at_ms, updated_at_ms, started_at_ms, finished_at_ms"
    )
    rows = [(f"{prefix}{n}", project, task, 1, "manual", status, 1, 1, at, at, at, at) for n, at in enumerate(times)]
    site.change(lambda tx: tx.insert(f"runs ({columns})", rows))
    return [row[0] for row in rows]


def independent_steps(keys, task="wide"):
    return "".join(f'[tasks.{task}.steps."{key}"]\nrun = "true"\n' for key in keys)
