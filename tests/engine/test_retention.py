import pytest

from qinglong.engine import retention
from qinglong.model.limits import KIB, MIB
from qinglong.store.audit import AuditRecord
from qinglong.store.writes.retention import usage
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
    for _ in retention.tidy(site.store, max_storage):
        pass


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


def audit(site, count, project="default", target=None):
    record = AuditRecord(project, "0" * 16, "run.steps.list", "token:reader", "allowed", "role_admin", target, 1 << 40)
    for _ in range(count // 50):
        site.store.append_audit(*[record] * 50)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_run_is_reckoned_at_its_real_size_or_a_little_more(site, shape):
    site.apply(f"[tasks.nightly]\noverlap = 'allow'\n{SHAPES[shape]}")
    before = database_bytes(site)
    site.serve("--headless")
    run_many(site, "nightly", 64)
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
    _, _, success, failure = [site.execute("rare", CODE=code) for code in "0101"]
    site.execute("gone")
    site.delete("gone")
    often = run_many(site, "often", 60)
    waiting = site.start("asks")
    server.stop()
    # By the clock, the newest runs are now the oldest.
    site.change(lambda tx: tx.execute("UPDATE runs SET created_at_ms = 1000 - seq WHERE task_id = 'often'"))

    tidy(site, 200 * KIB)
    left = [run_id for (run_id,) in site.store.rows("SELECT id FROM runs ORDER BY seq")]
    assert 5 < len(left) < 50
    assert left == [success, failure, *often[3 - len(left) :], waiting]
    assert (site.log(success), site.log(failure)) == ("said 0\n", "said 1\n")
    sums = site.store.rows("SELECT (SELECT sum(bytes) FROM runs), (SELECT sum(log_bytes) FROM attempts)")
    assert usage(site.store) == tuple(sums[0])
    for table in ("events", "steps", "attempts"):
        assert not site.store.rows(f"SELECT 1 FROM {table} WHERE run_seq NOT IN (SELECT seq FROM runs)")
    logged = {f"{run_id}-a{n}" for run_id, n in site.store.rows(_LOGGED)}
    stored = {path.stem for path in (site.data / "logs").iterdir()}
    assert stored | {row[0] for row in site.store.rows("SELECT attempt_id FROM log_chunks")} == logged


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
    tidy(site, 8 * MIB)
    assert 0.6 < (database_bytes(site) - before) / share <= 1
    ((first, last, count),) = site.store.rows("SELECT min(seq), max(seq), count(*) FROM audit")
    assert (last, count) == (8000, last - first + 1)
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
