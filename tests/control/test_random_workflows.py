"""Random workflows with random results always end, in the right state, with gapless events."""

import json
import random

import pytest

from qinglong.control import workflows
from qinglong.model.states import ENDED_RUN, ENDED_STEP, FAILURES, SUCCEEDED, Outcome
from qinglong.model.units import HOUR

OUTCOMES = [SUCCEEDED] * 6 + [
    Outcome("failed", "exit_nonzero"),
    Outcome("timed_out", "timeout"),
    Outcome("lost", "lost"),
]


def random_steps(rng, callable_tasks):
    steps = {}
    for key in rng.sample("abcdefg", rng.randint(1, 6)):
        action = rng.choice(["run"] * 5 + ["approval"] + ["task"] * bool(callable_tasks))
        step = {action: rng.choice(callable_tasks) if action == "task" else "x", "required": rng.random() < 0.8}
        step["needs"] = rng.sample(list(steps), rng.randint(0, min(3, len(steps))))
        step["when"] = rng.choice(["success"] * 3 + ["failure", "always"]) if step["needs"] else "success"
        step |= {"retries": rng.randint(0, 2)} if action == "run" else {}
        step |= {"for_each": ["i"] * rng.randint(0, 3), "parallel": rng.randint(1, 2)} if rng.random() < 0.25 else {}
        steps[key] = step
    return steps


class Oracle:
    """The contract's rules, said again the slow way, over the results that the test chose."""

    def __init__(self, definitions, results):
        self.definitions, self.results, self.statuses = definitions, results, {}

    def task(self, task_id, prefix=""):
        steps, ended, after_failure = self.definitions[task_id], {}, set()
        for key, step in steps.items():
            needs = step["needs"]
            blockers = [n for n in needs if ended[n] == "skipped" or (ended[n] in FAILURES and steps[n]["required"])]
            if step["when"] == "success" and blockers:
                ended[key] = "skipped"
                after_failure |= {key} if after_failure & set(blockers) else set()
            elif step["when"] == "failure" and not after_failure & set(needs):
                ended[key] = "skipped"
            else:
                ended[key] = self.step(step, prefix + key, "for_each" in step)
                after_failure |= {key} if ended[key] in FAILURES else set()
            self.statuses[prefix + key] = ended[key]
        return self.worst([status for key, status in ended.items() if steps[key]["required"]])

    def step(self, step, key, fans_out):
        if fans_out:
            items = [f"{key}.{n + 1}" for n in range(len(step["for_each"]))]
            self.statuses |= {item: self.step(step, item, False) for item in items}
            return self.worst([self.statuses[item] for item in items])
        if "task" in step:
            return self.task(step["task"], f"{key}.")
        *earlier, last = self.results[key]
        assert "succeeded" not in earlier
        assert last == "succeeded" or len(earlier) == step.get("retries", 0)
        return "failed" if last == "lost" else last

    def worst(self, statuses):
        return next((status for status in FAILURES if status in statuses), "succeeded")


def drive(stepper, rng, run_id, results, cancels):
    site, running = stepper.site, []
    for _ in range(5000):
        if site.run(run_id)["status"] in ENDED_RUN:
            assert not running
            return
        stepper.now += rng.choice([0, 1, HOUR, HOUR, -HOUR])
        if rng.random() < 0.3:
            # As after a restart, or on another node.
            workflows._committed.clear()
        asking = [key for key, step in site.steps(run_id).items() if step["status"] == "waiting_approval"]
        if cancels and rng.random() < 0.1:
            site.cancel(run_id)
        elif asking and rng.random() < 0.5:
            results[asking[0]] = [rng.choice(["succeeded", "succeeded", "failed"])]
            site.decide(run_id, asking[0], results[asking[0]] == ["succeeded"])
        elif rng.random() < 0.6 and (claim := stepper.claim()):
            running.append(claim)
        elif running:
            claim, outcome = running.pop(rng.randrange(len(running))), rng.choice(OUTCOMES)
            results.setdefault(claim.place.step_key, []).append(outcome.status)
            assert stepper.finish(claim, outcome)
            assert not stepper.finish(claim, SUCCEEDED)
    pytest.fail(f"it never ended: {site.steps(run_id)}")


def check_ended(site, run_id):
    events, run = site.events(run_id), site.run(run_id)
    assert [event["sequence"] for event in events] == list(range(1, run["eventSequence"] + 1))
    assert events[-1]["type"] == f"run.{run['status']}"
    assert [event["createdAtMs"] for event in events] == sorted(event["createdAtMs"] for event in events)
    statuses = {key: step["status"] for key, step in site.steps(run_id).items()}
    assert set(statuses.values()) <= set(ENDED_STEP)
    assert site.store.rows("SELECT 1 FROM queue") == []
    assert site.read("run.diagnose", runId=run_id)["status"] == run["status"]
    return run["status"], statuses, "run.cancel_requested" in {event["type"] for event in events}


def test_random_workflows(stepper):
    site = stepper.site
    for seed in range(12 if site.store.clustered else 120):
        rng, definitions, results = random.Random(seed), {}, {}
        for task_id in ("inner", "middle", "outer"):
            definitions[task_id] = random_steps(rng, list(definitions))
        site.apply(
            "\n".join(
                f"tasks.{task_id}.steps.{key}.{name} = {json.dumps(value)}"
                for task_id, steps in definitions.items()
                for key, step in steps.items()
                for name, value in step.items()
            )
        )
        run_id = site.start("outer")
        drive(stepper, rng, run_id, results, cancels=seed % 4 == 0)
        status, statuses, cancelled = check_ended(site, run_id)
        oracle = Oracle(definitions, results)
        assert status == ("cancelled" if cancelled else oracle.task("outer")), seed
        assert cancelled or statuses == oracle.statuses, seed
        if any(each not in ("succeeded", "skipped") for key, each in statuses.items() if "." not in key):
            again, repeated = site.retry(run_id), {}
            drive(stepper, rng, again, repeated, cancels=False)
            check_ended(site, again)
            assert [key for key in repeated if statuses.get(key) == "succeeded"] == [], seed
