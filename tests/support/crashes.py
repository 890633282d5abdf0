"""Kill a server at random moments under load, then hold the store against what the jobs themselves wrote down."""

import http.client
import random
import threading
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

from qinglong.model.states import ENDED_RUN, ENDED_STEP
from tests.support.waiting import is_running, wait_for

_NOTE = 'echo "$QINGLONG_RUN_ID $QINGLONG_STEP $QINGLONG_ATTEMPT" >> began'
_SCHEDULED = ("tick", "skipper")
TASKS = f"""
[tasks.tick]
schedule = "* * * * * *"
overlap = "allow"
run = '{_NOTE}'

[tasks.skipper]
schedule = "* * * * * *"
run = '{_NOTE}; sleep 0.2'

[tasks.plain]
overlap = "allow"
run = '{_NOTE}; echo output'

# Only a crash ends its first attempt, and only recovery its processes, one of them in a session of its own.
[tasks.stuck]
retries = 63
retry_delay = "1ms"
run = '{_NOTE}; [ "$QINGLONG_ATTEMPT" != 1 ] || [ -e calm ] || {{ setsid sleep 900 & sleep 900; }}'

[tasks.flow]
overlap = "allow"
retries = 63
retry_delay = "1ms"
steps.list.run = '{_NOTE}; printf "ITEM=%s\\n" a b c >> "$QINGLONG_OUTPUT"'
steps.fan = {{needs = ["list"], for_each = {{output = "list.ITEM"}}, run = '{_NOTE}; sleep 0.01'}}
steps.flaky = {{needs = ["list"], run = '{_NOTE}; test "$QINGLONG_ATTEMPT" != 1'}}
steps.join = {{needs = ["list", "fan", "flaky"], run = '{_NOTE}; test -n "$ITEM"'}}
"""
_FLAGS = ("--max-jobs", "6", "--max-storage", "4GiB")


def crash_and_check(site, kills, seed):
    """Returns counts of what happened."""
    site.apply(TASKS)
    token, dice, accepted, unanswered = site.token(), random.Random(seed), {}, []
    for kill in range(kills):
        if kill % 4 == 3:
            # In its start or its recovery.
            server = site.serve(*_FLAGS, wait=False)
            time.sleep(dice.uniform(0.05, 0.5))
            server.kill()
            continue
        server = site.serve(*_FLAGS)
        if all(run["status"] in ENDED_RUN for run in site.read("run.history", task_id="stuck", limit=1)["runs"]):
            site.start("stuck")
        load = threading.Thread(target=_load, args=(server, token, dice.random(), accepted, unanswered))
        load.start()
        time.sleep(dice.uniform(0, 0.6))
        server.kill()
        load.join()

    (site.root / "calm").touch()
    server = site.serve(*_FLAGS)
    for task_id in _SCHEDULED:
        site.switch(task_id, False)
    for start in unanswered:
        accepted[_start(server, token, *start)] = start
    active = partial(site.store.rows, "SELECT id, task_id, status FROM runs WHERE finished_at_ms IS NULL LIMIT 9")
    wait_for(lambda: not active(), lambda: f"the end of {active()}: {server.log}", 60 + kills)
    counts = _check(site, server, token, accepted)
    assert server.stop() == 0
    assert site.store.damage() is None
    assert not (litter := [path.name for path in (site.data / "run").iterdir()]), litter
    assert not any("Traceback" in each.log or "Unexpected" in each.log for each in site.servers)
    return counts


def _load(server, token, seed, accepted, unanswered):
    """A start that got no answer is sent again later, as a careful client would."""
    dice = random.Random(seed)
    with suppress(OSError, http.client.HTTPException):
        while True:
            if not unanswered:
                unanswered.append((dice.choice(("plain", "plain", "flow")), f"m{len(accepted)}"))
            accepted[_start(server, token, *unanswered[0])] = unanswered[0]
            unanswered.pop()
            time.sleep(dice.uniform(0, 0.04))


def _start(server, token, task_id, mutation_id):
    reply = server.post(f"tasks/{task_id}/runs", token, {"mutationId": mutation_id})
    assert reply.status in (200, 202), reply
    return reply.json["runId"]


def _check(site, server, token, accepted):
    runs = {run["id"]: run for run in site.runs()}
    started = {run_id for run_id, run in runs.items() if run["taskId"] in ("plain", "flow")}
    assert started == accepted.keys(), "an accepted run was lost, or one start made two"
    slots = site.store.rows("SELECT task_id, slot_ms FROM runs WHERE origin = 'scheduled_system'")
    assert len(set(slots)) == len(slots), "a slot fired twice"

    notes = [line.split() for line in (site.root / "began").read_text().splitlines()]
    began = Counter((run_id, step, int(attempt)) for run_id, step, attempt in notes)
    assert max(began.values()) == 1, "an attempt was started twice"
    assert not _survivors(runs), "a job's process outlived recovery"

    statuses = {}
    for run in runs.values():
        statuses |= _check_run(site, server, token, run)
    assert began.keys() <= statuses.keys(), "a process started with no attempt on record"
    for (run_id, step, attempt), status in statuses.items():
        assert status != "running"
        assert status == "lost" or (run_id, step, attempt) in began, "a result was recorded for no process"
        assert status != "succeeded" or (run_id, step, attempt + 1) not in statuses, "a step that succeeded ran again"
    lost = sum(status == "lost" for status in statuses.values())
    return {"runs": len(runs), "accepted": len(accepted), "slots": len(slots), "attempts": len(statuses), "lost": lost}


def _check_run(site, server, token, run):
    """Returns the status of each of its attempts."""
    run_id = run["id"]
    steps, attempts = site.steps(run_id), site.attempts(run_id)
    assert [event["sequence"] for event in site.events(run_id)] == list(range(1, run["eventSequence"] + 1))
    assert all(step["status"] in ENDED_STEP for step in steps.values())
    if run["taskId"] in ("flow", "stuck"):
        assert run["status"] == "succeeded", (run, attempts)
    else:
        assert (run["status"], steps["main"]["resultCode"]) in (("succeeded", None), ("failed", "lost"))
    for page in ("", "/events", "/steps", "/graph", "/attempts", "/diagnosis", f"/attempts/{attempts[-1]['id']}/log"):
        assert server.get(f"runs/{run_id}{page}", token).status == 200
    return {(run_id, each["stepKey"], each["attempt"]): each["status"] for each in attempts}


def _survivors(run_ids):
    markers = {f"QINGLONG_RUN_ID={run_id}".encode() for run_id in run_ids}
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if not markers.isdisjoint((process / "environ").read_bytes().split(b"\0")) and is_running(process.name):
                found.append(process.name)
    return found
