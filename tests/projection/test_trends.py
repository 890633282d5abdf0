import random

from qinglong.model.trends import KEPT_WEEKS, WEEK
from qinglong.model.units import DAY
from qinglong.store.schema import upgrade_statements
from qinglong.store.schema.format2 import digest
from tests.projection.play import execute
from tests.support.troubles import FAILED, OK, TIMED_OUT, History

TABLES = ("task_results", "task_weeks", "task_failures", "task_troubles")


def test_weekly_sums_count_each_run_once_and_outlive_the_runs(any_api):
    site, chance = any_api.site, random.Random(1)
    history = History(site)
    site.apply("tasks.job.run = 'true'")
    made = []
    for _ in range(70):
        history.now += chance.randrange(5 * DAY)
        outcome, takes = chance.choice([OK, OK, FAILED]), chance.randrange(9000)
        made.append((history.run("job", outcome, takes=takes), history.now, outcome, takes))
    execute(site, "DELETE FROM runs")
    trend = any_api.get("tasks/job/trend").json
    assert len(trend["runs"]) == 32 and len(trend["weeks"]) == KEPT_WEEKS
    assert [(run["runId"], run["durationMs"]) for run in trend["runs"]] == [
        (run_id, takes) for run_id, _, _, takes in made[-len(trend["runs"]) :]
    ]
    for week in trend["weeks"]:
        runs = [(outcome, takes) for _, at, outcome, takes in made if 0 <= at - week["startMs"] < WEEK]
        times, successes = [takes for _, takes in runs], sum(outcome is OK for outcome, _ in runs)
        assert week == {
            "startMs": week["startMs"],
            "runs": len(runs),
            "failures": len(runs) - successes,
            "meanMs": sum(times) // len(runs),
            "longestMs": max(times),
            "cpuMs": 7 * successes,
            "peakMemoryBytes": 1000 if successes else 0,
        }
    assert "cpu" not in any_api.get("tasks/job/trend", token=site.token("observer")).text
    site.delete("job")
    any_api.get("tasks/job/trend", 404)
    assert not any(site.store.rows(f"SELECT 1 FROM {table}") for table in TABLES)


def test_an_upgraded_store_starts_with_the_trends_that_its_runs_would_have_left(any_site, monkeypatch):
    site, chance = any_site, random.Random(2)
    history = History(site)
    kinds = {"plain": "", "retried": "retries = 1", "fan": "for_each = ['a', 'b']", "quiet": "", "late": ""}
    site.apply("".join(f"[tasks.{name}]\nrun = 'true'\n{more}\n" for name, more in kinds.items()))
    site.apply("tasks.lenient.steps.a = { run = 'true', required = false }")
    site.apply("[tasks.pair.steps]\ntest1.run = 'true'\ntest2.run = 'true'")
    site.apply("tasks.pairs = { task = 'quiet', for_each = ['a', 'b'] }")
    history.run("pair", FAILED, FAILED)
    history.run("pairs", FAILED, FAILED)
    for task_id, count in (("plain", 35), ("retried", 9), ("fan", 7), ("lenient", 5)):
        for _ in range(count):
            history.now += chance.randrange(DAY)
            history.run(task_id, *chance.choices([OK, OK, FAILED, TIMED_OUT], k=2), takes=chance.randrange(1000))
    for takes in (1000, 1200, 900, 1100, 5000):
        history.run("quiet", takes=1000)
        history.run("late", takes=takes)

    def known():
        found = site.read("digest", since="90d")
        weeks = [site.read("task.trend", taskId=task_id)["weeks"] for task_id in kinds]
        return found["failing"], found["slow"], [(each["taskId"], each["runId"]) for each in found["flaky"]], weeks

    before = known()
    assert all(before)
    find = "strpos" if site.database else "instr"
    monkeypatch.setattr("qinglong.store.schema.MIGRATIONS", [digest.STATEMENTS])
    with site.store.transaction() as tx:
        for statement in ("DROP INDEX tasks_skipped", *(f"DROP TABLE {table}" for table in TABLES)):
            tx.execute(statement)
        for statement in upgrade_statements(0, {"id": "TEXT", "clustered": "", "find": find}):
            tx.execute(statement)
    assert known() == before


def test_damaged_trends_stop_no_run(site):
    history = History(site)
    site.apply("tasks.job.run = 'true'")
    history.run("job", FAILED)
    execute(site, "UPDATE task_results SET duration_ms = 'x'")
    execute(site, "UPDATE task_troubles SET failures_in_row = 'x'")
    run_id = history.run("job")
    assert [run["runId"] for run in site.read("task.trend", taskId="job")["runs"]] == [run_id]
