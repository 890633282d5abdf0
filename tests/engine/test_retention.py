import os
import random
from collections import Counter

import pytest

from qinglong.control import tasks
from qinglong.engine import retention
from qinglong.model.limits import KIB, MIB
from qinglong.store.audit import AuditRecord
from qinglong.store.folder import FifoWakeups
from qinglong.store.reads.tasks import changed_keys
from qinglong.store.retention.shares import fair_level
from qinglong.store.writes.retention import TABLES_OF_A_RUN, usage
from tests.support.waiting import pids_in, wait_for

_LOGGED = "SELECT id, number FROM attempts JOIN runs ON seq = run_seq WHERE log_bytes > 0"
_CHAIN = "steps.s0.run = 'exit 1'\n" + "".join(
    f"steps.s{n} = {{needs = ['s{n - 1}'], run = 'true'}}\n" for n in range(1, 20)
)
SHAPES = {
    "plain": "run = 'true'",
    "fan-out": f"run = 'true'\nfor_each = {list('abcdef')}",
    "skipped steps": _CHAIN,
    "long keys": f"steps.{'a' * 100}.run = 'false'\nsteps.{'b' * 100} = {{needs = ['{'a' * 100}'], run = 'true'}}",
    "long causes": f"run = ['{'absent' * 30}']\nretries = 1\nretry_delay = '1ms'",
    "outputs": "run = 'echo A=$(seq 200) > $QINGLONG_OUTPUT'",
}


def run_many(site, task_id, count, **params):
    started = [site.start(task_id, **params) for _ in range(count)]
    wait_for(lambda: not site.store.rows("SELECT 1 FROM runs WHERE finished_at_ms IS NULL LIMIT 1"))
    return started


def tidy(site, max_storage):
    list(retention.Retention(site.store, site.folder, max_storage, lambda: 0).bout())


def limit_for(site, share, size):
    """The --max-storage at which that share is `size` bytes."""
    room = int(size / share) + 2
    return min(room + site.store.overhead, room * 2)


def logged_runs(site):
    sql = "SELECT task_id, count(*) FROM attempts JOIN runs ON seq = run_seq WHERE log_bytes > 0 GROUP BY task_id"
    return dict(site.store.rows(sql))


def database_bytes(site):
    pages, free, size = (
        site.store.rows(f"PRAGMA {name}")[0][0] for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size


def folder_bytes(site):
    try:
        return sum(path.lstat().st_blocks * 512 for path in site.data.rglob("*"))
    except FileNotFoundError:
        return folder_bytes(site)


def audit(site, count, project="default", target=None, outcome="allowed", is_change=0, operation="run.steps.list"):
    record = AuditRecord(project, "0" * 16, operation, "token:reader", outcome, "role_admin", target, 1 << 40)
    for start in range(0, count, 50):
        site.store.append_audit(*[record._replace(is_change=is_change)] * min(50, count - start))


def audit_counts(site):
    sql = "SELECT project_id, outcome, is_change, count(*) FROM audit GROUP BY project_id, outcome, is_change"
    return Counter({tuple(row[:3]): row[3] for row in site.store.rows(sql)})


def revisions(site, task_id):
    sql = "SELECT revision FROM revisions WHERE task_id = ? ORDER BY revision"
    return [number for (number,) in site.store.rows(sql, (task_id,))]


def edit(site, task_id, number, rest="run = 'true'"):
    site.apply(f"[tasks.{task_id}]\ndescription = '{number}'\nenv.PAD = '{'长' * 15_000}'\n{rest}")
    # In a Cluster, a revision is safe for a minute after it was replaced.
    if site.database:
        site.change(lambda tx: tx.execute("UPDATE revisions SET created_at_ms = 1"))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_run_is_reckoned_at_its_real_size_or_a_little_more(site, shape):
    site.apply(f"[tasks.nightly]\noverlap = 'allow'\n{SHAPES[shape]}")
    before = database_bytes(site)
    site.serve("--headless")
    run_many(site, "nightly", 64)
    site.change(lambda tx: tx.execute("DELETE FROM audit"))
    assert 0.95 < usage(site.store)[0] / (database_bytes(site) - before) < 1.7


def test_the_oldest_inserted_go_first_and_the_latest_results_stay(any_site):
    site = any_site
    site.apply("""
        tasks.rare = {params = {CODE = "0"}, run = "echo said $CODE; exit $CODE"}
        tasks.gone.run = "true"
        tasks.asks.approval = "Go on?"
        tasks.often = {run = "echo often", overlap = "allow"}
    """)
    server = site.serve("--headless")
    rare = [site.execute("rare", CODE=code) for code in "0101"]
    success, failure, gone = *rare[2:], site.execute("gone")
    site.delete("gone")
    often = run_many(site, "often", 60)
    waiting = site.start("asks")
    server.stop()
    # By the clock, the newest runs are now the oldest.
    site.change(lambda tx: tx.execute("UPDATE runs SET created_at_ms = 1000 - seq WHERE task_id = 'often'"))

    tidy(site, 200 * KIB)
    left = [run_id for (run_id,) in site.store.rows("SELECT id FROM runs ORDER BY seq")]
    assert 8 < len(left) < 50
    assert left == [*rare, gone, *often[6 - len(left) :], waiting]
    assert (site.log(success), site.log(failure)) == ("said 0\n", "said 1\n")
    sums = site.store.rows("SELECT (SELECT sum(bytes) FROM runs), (SELECT sum(log_bytes) FROM attempts)")
    assert usage(site.store) == tuple(sums[0])
    for table in ("events", "steps", "attempts"):
        assert not site.store.rows(f"SELECT 1 FROM {table} WHERE run_seq NOT IN (SELECT seq FROM runs)")
    logged = {f"{run_id}-a{n}" for run_id, n in site.store.rows(_LOGGED)}
    stored = {path.stem for path in (site.data / "logs").iterdir()}
    assert stored | {row[0] for row in site.store.rows("SELECT attempt_id FROM log_chunks")} == logged

    tidy(site, KIB)
    left = [run_id for (run_id,) in site.store.rows("SELECT id FROM runs ORDER BY seq")]
    assert left == [success, failure, often[-1], waiting]


def test_a_run_is_deleted_from_every_table_that_has_rows_of_it(site):
    sql = "SELECT m.name FROM sqlite_master AS m, pragma_table_info(m.name) AS c WHERE c.name = 'run_seq'"
    # An ended run has nothing queued and no lock. A task's latest results are meant to outlive their runs.
    others = ("queue", "locks", "task_results", "task_failures")
    assert {name for (name,) in site.store.rows(sql)} == {*TABLES_OF_A_RUN, *others}


def test_the_fair_level_is_the_highest_at_which_all_fit():
    dice = random.Random(1)
    for _ in range(500):
        sizes = [dice.choice((0, 1, 10, 1000)) * dice.randrange(9) for _ in range(dice.randrange(8))]
        room = dice.randrange(sum(sizes) + 5)
        level = fair_level(sizes, room)
        assert sum(min(size, level) for size in sizes) <= room
        assert level == max(sizes, default=0) or sum(min(size, level + 1) for size in sizes) > room


def test_a_nightly_task_keeps_its_history_beside_a_frequent_one(any_site):
    site = any_site
    site.apply("tasks.nightly.run = 'echo fine'\ntasks.often = {run = 'true', overlap = 'allow'}")
    server = site.serve("--headless")
    nightly = [site.execute("nightly") for _ in range(10)]
    run_many(site, "often", 100)
    server.stop()
    before = usage(site.store).runs
    tidy(site, limit_for(site, retention.RUN_SHARE, before // 2))
    assert 0.42 * before < usage(site.store).runs <= before // 2
    assert [site.log(run_id) for run_id in nightly] == ["fine\n"] * 10


@pytest.mark.parametrize("heavy", ["one task's runs", "latest results", "one fan-out"])
def test_the_heavy_tasks_logs_give_way_and_no_more_than_is_needed(any_site, heavy):
    site, loud = any_site, "run = 'head -c 500000 /dev/zero'"
    site.apply("tasks.quiet.run = 'echo fine'")
    site.apply("\n".join(f"tasks.loud{n}.{loud}" for n in range(7)))
    site.apply(f"[tasks.wide]\nfor_each = {list(map(str, range(40)))}\nrun = 'seq 12000; test $QINGLONG_ITEM != 0'")
    server = site.serve("--headless")
    for _ in range(10):
        site.execute("quiet")
    started = {"one task's runs": ["loud0"] * 7, "latest results": [f"loud{n}" for n in range(7)]}
    *_, last = [site.execute(task_id) for task_id in started.get(heavy, ["wide"])]
    server.stop()
    before = usage(site.store).logs
    tidy(site, limit_for(site, retention.LOG_SHARE, before - 364))
    assert logged_runs(site)["quiet"] == 10
    assert 0 < before - usage(site.store).logs < 520_000
    # Of a fan-out, the log of the child that failed goes last.
    assert len(site.log(last, "main.1" if heavy == "one fan-out" else "main")) > 60_000


def test_revisions_that_nothing_refers_to_are_pruned(any_site):
    site = any_site
    edit(site, "called", 1)
    site.apply("tasks.caller.steps = {ask.approval = 'Now?', call = {needs = ['ask'], task = 'called'}}")
    waiting = site.start("caller")
    for number in range(2, 21):
        edit(site, "called", number, "run = 'true'\n" + "timeout = 9" * (number >= 10))
        if number == 5:
            site.start("called")
    edit(site, "deleted", 1)
    site.change(tasks.delete, "default", "deleted")
    site.change(lambda tx: tx.execute("UPDATE tasks SET updated_at_ms = 1"))

    tidy(site, 8 * MIB)
    assert (revisions(site, "called"), revisions(site, "deleted")) == ([1, 5, 20], [])
    assert sorted(changed_keys(site.store, "default", "called", 5, 20)) == ["description", "timeout"]
    assert changed_keys(site.store, "default", "called", 1, 5) == ["description"]
    site.serve("--headless")
    site.cli("approve", waiting, "ask")
    assert site.wait(waiting)["status"] == "succeeded"
    edit(site, "deleted", 2)
    assert site.run(site.execute("deleted"))["status"] == "succeeded"


def test_revisions_that_runs_refer_to_count_against_their_task(any_site):
    site = any_site
    site.apply("tasks.quiet.run = 'true'")
    server = site.serve("--headless")
    for number in range(20):
        site.execute("quiet")
        edit(site, "edited", number)
        site.execute("edited")
    server.stop()
    tidy(site, limit_for(site, retention.RUN_SHARE, 520_000 * site.store.bulk))
    assert revisions(site, "edited") == list(range(11, 21))
    assert Counter(run["taskId"] for run in site.runs()) == {"quiet": 20, "edited": 10}


def test_large_edits_do_not_outgrow_the_store(site):
    site.serve("--headless", "--max-storage", "8MiB")
    for number in range(120):
        edit(site, "edited", number)
    wait_for(lambda: len(revisions(site, "edited")) <= 3, lambda: revisions(site, "edited"), 20)
    assert database_bytes(site) < MIB // 2


def test_large_edits_with_no_server_do_not_outgrow_the_store(site):
    for number in range(10):
        path = site.write("big.toml", f"tasks.edited.run = 'true {number} {'x' * 50_000}'")
        site.cli("apply", path, "--max-storage", "8MiB")
    assert len(revisions(site, "edited")) <= 2


def test_leftover_files_in_run_go_and_those_in_use_stay(site):
    site.apply("tasks.t.run = 'echo A=1 > $QINGLONG_OUTPUT; echo $$ > pid; exec sleep 600'")
    site.serve("--headless")
    site.start("t")
    pids_in(site.root / "pid")
    listener = FifoWakeups(site.folder, "alive")
    in_use = set(os.listdir(site.folder.run))
    site.write("data/run/0123456789abcdef-a6.out", "A=1")
    os.mkfifo(site.folder.fifo("0123456789abcdef"))
    site.write("data/run/0123456789abcdef-a9.tmp/tmp/half-removed", "")
    tidy(site, 64 * MIB)
    wait_for(lambda: set(os.listdir(site.folder.run)) == in_use)
    listener.close()


def test_reads_evict_only_reads_of_the_project_that_has_the_most(any_site):
    site, limit = any_site, limit_for(any_site, retention.AUDIT_SHARE, 400 * KIB * any_site.store.bulk)
    for project in ("default", "other"):
        audit(site, 200, project, is_change=1)
    audit(site, 200, "default")
    before = audit_counts(site)
    trimmer = retention.Retention(site.store, site.folder, limit, lambda: 0)
    for flood in range(3):
        audit(site, 2000, "other")
        audit(site, 500, "other", outcome="denied", is_change=1)
        audit(site, 500, "default", outcome="authentication_rejected", is_change=1)
        for number in range(100):
            audit(site, 10, f"made-up-{flood}-{number}", outcome="authentication_rejected")
        list(trimmer.bout())
        after = audit_counts(site)
        assert {group: after[group] for group in before} == before
        assert 2200 < after.total() < 3400


def test_changes_evict_only_changes_of_the_project_that_has_the_most(site):
    audit(site, 200, "default", is_change=1)
    audit(site, 200, "other")
    before = audit_counts(site)
    audit(site, 6000, "other", is_change=1)
    tidy(site, limit_for(site, retention.AUDIT_SHARE, 400 * KIB))
    after = audit_counts(site)
    assert {group: after[group] for group in before} == before
    assert 900 < after["other", "allowed", 1] < 1300


def test_heartbeats_and_starts_push_out_no_rarer_change(any_site):
    site = any_site
    audit(site, 100, is_change=1, operation="task.definition.put")
    audit(site, 3000, is_change=1, operation="webhook.call")
    audit(site, 3000, is_change=1, operation="run.start")
    tidy(site, limit_for(site, retention.AUDIT_SHARE, 400 * KIB * site.store.bulk))
    kept = dict(site.store.rows("SELECT operation_id, count(*) FROM audit GROUP BY operation_id"))
    assert kept["task.definition.put"] == 100
    assert 500 < kept["webhook.call"] == kept["run.start"] < 650


def test_a_retired_log_is_410_and_its_run_stays(any_site):
    any_site.apply("tasks.loud.run = 'seq 20000'")
    token, server = any_site.token(), any_site.serve("--max-storage", "2MiB")
    first, *_, last = run_many(any_site, "loud", 12)
    path = f"runs/{first}/attempts/{any_site.attempts(first)[0]['id']}/log"
    wait_for(lambda: server.get(path, token).status == 410)
    assert server.get(f"runs/{first}", token).status == 200
    assert any_site.log(last).split() == [str(n) for n in range(1, 20001)]


def test_the_log_of_a_latest_result_gives_up_its_middle_first(site):
    site.apply("tasks.loud.run = 'seq 200000; exit 1'")
    run_id = site.execute("loud")
    whole = site.log(run_id)
    tidy(site, MIB)
    assert site.log(run_id) == whole[: 16 * KIB] + whole[-16 * KIB :]
    attempt = site.attempts(run_id)[0]["id"]
    assert site.store.logs.read(attempt, 0, 1).total == len(whole)
    assert usage(site.store)[1] == site.store.logs.size(attempt)


@pytest.mark.parametrize("texts", [("default", "0" * 16), ("p" * 128, "t" * 128)], ids=["usual", "longest"])
def test_audit_keeps_to_its_own_share(site, texts):
    site.apply("tasks.t.run = 'true'")
    runs = {site.start("t") for _ in range(3)}
    before, share = database_bytes(site), (8 * MIB - site.store.overhead) * retention.AUDIT_SHARE
    audit(site, 8000, *texts)
    ((newest,),) = site.store.rows("SELECT max(seq) FROM audit")
    tidy(site, 8 * MIB)
    assert 0.6 < (database_bytes(site) - before) / share <= 1
    ((first, last, count),) = site.store.rows("SELECT min(seq), max(seq), count(*) FROM audit WHERE is_change = 0")
    assert (last, count) == (newest, last - first + 1)
    assert {run["id"] for run in site.runs()} == runs


def test_the_data_folder_stays_within_max_storage(site):
    site.apply(f"""
        tasks.wide = {{overlap = "allow", run = "echo A=$(seq 3000) > $QINGLONG_OUTPUT; echo x"}}
        tasks.loud = {{overlap = "allow", run = "head -c {300 * KIB} /dev/zero"}}
        tasks.stays.run = "head -c {1200 * KIB} /dev/zero; echo $$ > pid; exec sleep 600"
    """)
    limit = 6 * MIB
    site.serve("--headless", "--max-storage", limit)
    run_many(site, "wide", 200)
    audit(site, 6000)
    run_many(site, "loud", 20)
    wait_for(lambda: folder_bytes(site) <= limit, lambda: folder_bytes(site), 20)
    assert folder_bytes(site) > 0.7 * limit
    site.start("stays")
    pids_in(site.root / "pid")
    wait_for(lambda: folder_bytes(site) <= limit, lambda: folder_bytes(site), 20)


def test_a_foreground_run_keeps_to_the_servers_limit_and_not_to_its_own(any_site):
    site = any_site
    site.apply("tasks.loud.run = 'seq 20000'")
    site.serve("--headless", "--max-storage", "64MiB").stop()
    run_ids = [site.execute("loud") for _ in range(3)]
    site.cli("run", "loud", "--max-storage", "256KiB")
    assert all(site.log(run_id).endswith("\n20000\n") and "\n10000\n" in site.log(run_id) for run_id in run_ids)
