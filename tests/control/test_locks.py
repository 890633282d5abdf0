"""One holder at a time, in order of arrival, and no deadlock: the transactions, on both databases."""

import random
import threading

import pytest

from qinglong.control import attempts
from qinglong.model.errors import InputError
from qinglong.model.states import CANCELLED, SUCCEEDED, AttemptStatus, Outcome
from qinglong.model.units import HOUR, MINUTE
from qinglong.store.writes import queue
from tests.support.stepper import Stepper

FAILED, LOST = Outcome(AttemptStatus.FAILED, "exit_nonzero"), Outcome(AttemptStatus.LOST, "lost")
PLAIN = "".join(f'[tasks.{name}]\nrun = "x"\nlock = "db"\noverlap = "allow"\n' for name in "abc")


def claim_all(stepper):
    return list(iter(stepper.claim, None))


def only_claim(stepper):
    (claim,) = claim_all(stepper)
    return claim


def test_holders_follow_one_another_in_order_of_arrival(stepper):
    site = stepper.site
    site.apply(PLAIN)
    started = [site.start(name) for name in "cacbab"]
    for run_id in started:
        claim = only_claim(stepper)
        assert claim.place.run_id == run_id
        stepper.finish(claim)
    assert not site.store.rows("SELECT * FROM locks")


def test_a_lock_is_of_one_project_and_one_name(stepper):
    site = stepper.site
    site.apply(PLAIN + '[tasks.other]\nrun = "x"\nlock = "disk"')
    site.apply(PLAIN, project="lab")
    site.start("a"), site.start("other"), site.start("a", project="lab")
    assert len(claim_all(stepper)) == 3


def test_why_names_the_holder(stepper):
    site = stepper.site
    site.apply(PLAIN + '[tasks.flow.steps.dump]\nrun = "x"\nlock = "db"')
    holder, waiter = site.start("flow"), site.start("a")
    assert "First in line is step dump of task flow" in site.read("run.diagnose", runId=waiter)["summary"]
    only_claim(stepper)
    waiting = site.read("run.diagnose", role="observer", runId=waiter)["waiting"]
    assert (waiting["reason"], waiting["lock"], waiting["runIds"]) == ("lock", "db", [holder])
    assert f"held by step dump of task flow (run {holder})" in waiting["message"]


def test_a_workflow_holds_its_lock_between_steps_and_over_an_approval(stepper):
    site = stepper.site
    site.apply(
        PLAIN
        + """[tasks.flow]
        lock = "db"
        steps.one.run = "x"
        steps.ask = { needs = ["one"], approval = "Go on?" }
        steps.two = { needs = ["ask"], run = "x", lock = "db" }"""
    )
    flow, waiter = site.start("flow"), site.start("a")
    stepper.finish(only_claim(stepper))
    assert claim_all(stepper) == []
    site.decide(flow, "ask", True)
    claim = only_claim(stepper)
    assert claim.place.step_key == "two"
    stepper.finish(claim)
    assert only_claim(stepper).place.run_id == waiter


def test_nobody_waits_behind_a_retry_delay_or_a_jitter(stepper):
    site = stepper.site
    site.apply(PLAIN + '[tasks.again]\nrun = "x"\nlock = "db"\nretries = 1\nretry_delay = "1m"')
    site.apply('[tasks.late]\nrun = "x"\nlock = "db"\nschedule = "1 * * * *"\njitter = "3000d"')
    stepper.fire_at(stepper.now + MINUTE)
    again, waiter = site.start("again"), site.start("a")
    stepper.finish(only_claim(stepper), FAILED)
    claim = only_claim(stepper)
    assert claim.place.run_id == waiter
    stepper.wait(MINUTE)
    assert claim_all(stepper) == []
    last = site.start("b")
    stepper.finish(claim)
    claim = only_claim(stepper)
    assert claim.place.run_id == again
    stepper.finish(claim)
    assert only_claim(stepper).place.run_id == last


def test_a_cancelled_holder_keeps_the_lock_until_its_job_has_ended(stepper):
    site = stepper.site
    site.apply(PLAIN)
    holder, leaver, waiter = (site.start(name) for name in "abc")
    claim = only_claim(stepper)
    site.cancel(leaver), site.cancel(holder)
    assert claim_all(stepper) == []
    stepper.finish(claim, CANCELLED)
    assert only_claim(stepper).place.run_id == waiter


def test_a_damaged_holder_keeps_the_lock_until_its_job_has_ended(stepper):
    site = stepper.site
    site.apply(PLAIN)
    holder, waiter = site.start("a"), site.start("b")
    claim = only_claim(stepper)
    site.change(lambda tx: tx.execute("UPDATE runs SET inputs = '[', version = 99 WHERE id = ?", (holder,)))
    site.cancel(holder)
    assert (site.run(holder)["status"], claim_all(stepper)) == ("failed", [])
    stepper.finish(claim, CANCELLED)
    assert only_claim(stepper).place.run_id == waiter


def test_an_approval_cannot_have_a_lock(site):
    with pytest.raises(InputError, match="lock the workflow"):
        site.apply('[tasks.t.steps.ask]\napproval = "Go?"\nlock = "db"')


def random_tasks(chance):
    """Four workflows, each of which may call those after it. Returns their steps and their own locks, by id."""

    def some_lock():
        return chance.choice(["A", "B", "C", None, None])

    tasks = {}
    for number in range(4):
        steps = {}
        for key in "xyz"[: chance.randint(1, 3)]:
            step = {"needs": [need for need in steps if chance.random() < 0.4], "when": "always"}
            kind = chance.random()
            if kind < 0.1:
                step["approval"] = "Go?"
            elif kind < 0.4 and number < 3:
                step |= {"task": f"t{chance.randint(number + 1, 3)}", "lock": some_lock()}
            else:
                step |= {"run": "x", "lock": some_lock(), "retries": 1, "retry_delay": chance.choice(["0s", "1m"])}
            if chance.random() < 0.2:
                step |= {"for_each": ["1", "2"], "parallel": chance.randint(1, 2)}
            steps[key] = {name: value for name, value in step.items() if value}
        tasks[f"t{number}"] = {"steps": steps, "lock": some_lock(), "overlap": chance.choice(["allow", "queue"])}
    return tasks


def as_toml(tasks):
    lines = []
    for task_id, task in tasks.items():
        lines += [f"[tasks.{task_id}]", *(f"{key} = {task[key]!r}" for key in ("lock", "overlap") if task[key])]
        for key, step in task["steps"].items():
            lines += [f"steps.{key}.{name} = {value!r}" for name, value in step.items()]
    return "\n".join(lines)


def holders_above(tasks, place):
    """For each lock that the definitions put around this job: the runs and steps that hold it, outermost first."""
    holders, task, path = {}, tasks[place.task_id], (place.run_id,)
    names = place.step_key.split(".")
    while names:
        holders.setdefault(task["lock"], []).append(path)
        step = task["steps"][names[0]]
        path += (names.pop(0),)
        holders.setdefault(step.get("lock"), []).append(path)
        if "for_each" in step:
            path += (names.pop(0),)
        task = tasks.get(step.get("task"))
    holders.pop(None, None)
    return holders


def check_exclusion(tasks, claims):
    """Two jobs under one lock must have the same holders of it, except that one may be deeper inside."""
    seen = {}
    for claim in claims:
        for name, holders in holders_above(tasks, claim.place).items():
            for others in seen.setdefault(name, []):
                assert all(mine == theirs for mine, theirs in zip(holders, others, strict=False)), (
                    name,
                    as_toml(tasks),
                )
            seen[name].append(holders)


def unfinished(site):
    return [run_id for (run_id,) in site.store.rows("SELECT id FROM runs WHERE finished_at_ms IS NULL ORDER BY seq")]


def asked(site):
    sql = """SELECT runs.id, step_key FROM runs, steps WHERE runs.finished_at_ms IS NULL AND run_seq = seq
        AND steps.status = 'waiting_approval' ORDER BY seq, step_key"""
    return site.store.rows(sql)


def test_random_workflows_exclude_each_other_and_all_end(stepper):
    site, waits = stepper.site, 0
    for seed in range(6 if site.store.clustered else 30):
        chance = random.Random(seed)
        site.apply(as_toml(tasks := random_tasks(chance)))
        running, to_start = [], chance.choices(list(tasks), k=5)
        while to_start or unfinished(site):
            if to_start:
                site.start(to_start.pop())
            running += claim_all(stepper)
            check_exclusion(tasks, running)
            waits += bool(site.store.rows("SELECT 1 FROM locks WHERE ticket > 0 LIMIT 1"))
            if chance.random() < 0.02 and (active := unfinished(site)):
                site.cancel(chance.choice(active))
            elif running and chance.random() < 0.9:
                claim = running.pop(chance.randrange(len(running)))
                stepper.finish(claim, chance.choice([SUCCEEDED, SUCCEEDED, FAILED, LOST]))
            elif questions := asked(site):
                site.decide(*chance.choice(questions), approved=chance.random() < 0.8)
            else:
                stepper.wait(HOUR)
                running += claim_all(stepper)
                assert running or asked(site) or not unfinished(site), f"deadlock, seed {seed}:\n{as_toml(tasks)}"
        assert not site.store.rows("SELECT * FROM locks")
    assert waits > 50


def test_concurrent_transactions_on_postgres_neither_deadlock_nor_share_a_lock(cluster_site):
    """A deadlock between row locks would come out as a StoreError."""
    site = cluster_site
    stepper, tasks = Stepper(site), {}
    for number, (first, second) in enumerate(["AB", "BA", "BC", "CA"]):
        steps = {"x": {"run": "x", "lock": first}, "y": {"run": "x", "lock": second}}
        tasks[f"t{number}"] = {"steps": steps, "lock": second if number % 2 else None, "overlap": "allow"}
    site.apply(as_toml(tasks))
    running, guard, failures = [], threading.Lock(), []

    def node(seed):
        chance, to_start = random.Random(seed), 8
        try:
            while not failures and (to_start or unfinished(site)):
                if to_start:
                    to_start -= 1
                    run_id = site.start(chance.choice(list(tasks)))
                    if chance.random() < 0.2:
                        site.cancel(run_id)
                for place in queue.claimable(site.store, stepper.owner, None, stepper.now, 4):
                    claim = site.change(attempts.claim, site.keys, stepper.owner, place)
                    if isinstance(claim, attempts.Claim):
                        with guard:
                            running.append(claim)
                            check_exclusion(tasks, running)
                        site.store.rows("SELECT pg_sleep(0.003)")
                        with guard:
                            running.remove(claim)
                        stepper.finish(claim)
        except BaseException as error:
            failures.append(error)

    threads = [threading.Thread(target=node, args=[seed], daemon=True) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    assert (failures, unfinished(site)) == ([], [])
    assert len(site.runs(status="succeeded")) > 16
