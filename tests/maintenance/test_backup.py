import fcntl
import os
import tarfile
import tracemalloc

import pytest

from qinglong.control import skips
from qinglong.maintenance import backup_file
from qinglong.model.states import SkipReason
from qinglong.model.trends import KEPT_RESULTS
from qinglong.store.folder import DataFolder
from tests.support.filled import SECRET, damage, files, history, let_go
from tests.support.troubles import History
from tests.support.waiting import is_running, pids_in


def test_a_restored_store_has_everything_and_goes_on(filled, make_site):
    site, copy = filled.site, make_site()
    backup = site.root / "odd name ?%41#.tar.gz"
    site.cli("backup", backup, env={"TMPDIR": "/nowhere"})
    assert backup.stat().st_mode & 0o777 == 0o600
    assert not list(site.root.glob(".*"))

    assert "3 tasks, 2 runs, 1 secret, 1 token" in copy.cli("restore", backup).stdout
    assert sorted(os.listdir(copy.data)) == ["keys.json", "logs", "qinglong.db", "run"]
    assert not any(path.stat().st_mode & 0o077 for path in (copy.data, *copy.data.rglob("*")))
    assert history(copy) == history(site)
    assert copy.store.rows("PRAGMA journal_mode") == [("wal",)]
    assert copy.serve().get("runs", filled.token).json == site.read("run.list")
    assert copy.log(copy.execute("hello")).endswith(f" {len(SECRET)}\n")
    assert "store.backup" in site.cli("audit").stdout
    assert "store.restore" in copy.cli("audit").stdout


def test_a_run_under_way_is_lost_in_the_copy_and_lives_on_in_the_original(site, make_site):
    site.apply("[tasks.long]\nrun = 'echo begun; echo $$ > pid; exec sleep 600'")
    site.serve("--headless")
    run_id = site.start("long")
    (pid,) = pids_in(site.root / "pid")
    site.cli("backup", "live.tgz")
    copy = make_site()
    copy.cli("restore", site.root / "live.tgz")
    copy.serve("--headless")
    assert copy.wait(run_id)["status"] == "failed"
    assert [each["status"] for each in copy.attempts(run_id)] == ["lost"]
    assert copy.log(run_id) == "begun\n"
    assert is_running(pid)
    assert site.run(run_id)["status"] == "running"


def test_a_backup_under_load_is_consistent(site, make_site):
    site.apply("[tasks.busy]\noverlap = 'allow'\nfor_each = ['1', '2', '3']\nrun = 'seq 2000'")
    for _ in range(150):
        site.start("busy")
    site.serve("--headless", "--max-storage", "1MiB")
    site.cli("backup", "busy.tgz")
    copy = make_site()
    copy.cli("restore", site.root / "busy.tgz")
    logged = copy.store.rows("SELECT id || '-a' || number, log_bytes FROM attempts JOIN runs ON seq = run_seq")
    assert logged
    assert all(copy.store.logs.size(attempt) == size for attempt, size in logged if size)
    assert copy.store.rows("SELECT log_bytes FROM tasks") == [(sum(size for _, size in logged),)]
    assert all(len(copy.events(run["id"])) == run["eventSequence"] for run in copy.runs())


def test_without_keys_and_logs(filled, make_site):
    site, copy = filled.site, make_site()
    site.cli("backup", "bare.tgz", "--without-keys", "--without-logs")
    with tarfile.open(site.root / "bare.tgz") as archive:
        assert archive.getnames() == ["qinglong-backup.json", "qinglong.db"]
        assert SECRET.encode() not in archive.extractfile("qinglong.db").read()
    assert "holds no keys" in copy.cli("restore", site.root / "bare.tgz").stdout
    assert not os.path.exists(copy.keys.path)
    (copy.data / "keys.json").write_bytes((site.data / "keys.json").read_bytes())
    server, run_id = copy.serve(), site.runs()[0]["id"]
    attempt = copy.attempts(run_id)[0]["id"]
    assert server.get(f"runs/{run_id}/attempts/{attempt}/log", filled.token).status == 410
    assert copy.store.rows("SELECT sum(log_bytes) FROM tasks") == [(0,)]


def test_only_a_backup_is_overwritten(site):
    site.secret("WORD", SECRET)
    site.write("notes.txt", "mine")
    with tarfile.open(site.root / "other.tgz", "w:gz") as archive:
        archive.add(site.root / "notes.txt", "notes.txt")
    before = files(site.root)
    for name in ("notes.txt", "other.tgz", "data/qinglong.db", "data/keys.json"):
        assert "not a qinglong backup" in site.cli("backup", name, code=2).stderr
    assert "not a file" in site.cli("backup", "data", code=2).stderr
    assert "folder must exist" in site.cli("backup", "absent/b.tgz", code=1).stderr
    assert all(files(site.root)[name] == before[name] for name in ("notes.txt", "other.tgz", "data/keys.json"))

    site.write("b.tgz", "")
    site.cli("backup", "b.tgz")
    site.write(".b.tgz.partial", "left by a backup that was killed")
    site.cli("backup", "b.tgz")
    assert not list(site.root.glob(".*"))


def test_a_failed_backup_leaves_the_last_good_one(site):
    site.secret("WORD", SECRET)
    site.cli("backup", "b.tgz")
    good = (site.root / "b.tgz").read_bytes()
    with open(site.root / ".b.tgz.partial", "wb") as partial:
        fcntl.flock(partial, fcntl.LOCK_EX)
        assert "Another backup" in site.cli("backup", "b.tgz", code=1).stderr
    assert "--without-keys" in site.cli("backup", "b.tgz", "--keys", "absent.json", code=1).stderr
    damage(site, "runs_page")
    assert "damaged" in site.cli("backup", "b.tgz", code=1).stderr
    assert (site.root / "b.tgz").read_bytes() == good
    assert not list(site.root.glob(".*"))


def test_no_store_and_a_cluster_are_explained(site):
    assert "no store" in site.cli("backup", "b.tgz", code=1).stderr
    refusal = site.cli("backup", "b.tgz", "--database", f"postgresql:///db?host={site.root}", code=2).stderr
    assert "pg_dump" in refusal
    assert site.keys.path in refusal
    assert os.listdir(site.root) == []


def peak_of_a_round_trip(site, logs, size):
    site.apply("[tasks.t]\nrun = 'true'")
    run_id = site.start("t")
    columns = "attempts (run_seq, number, step_key, attempt, status, owner_id, node, started_at_ms)"
    site.change(lambda tx: tx.insert(columns, [(1, n, "main", 1, "running", "o", "n", 0) for n in range(logs)]))
    for number in range(logs):
        (site.data / "logs" / f"{run_id}-a{number}.log").write_bytes(bytes(size))
    backup, copy = str(site.root / "b.tgz"), DataFolder(str(site.root / "copy"))
    copy.create(database=False)
    tracemalloc.start()
    try:
        backup_file.write(backup, site.store, site.keys, with_logs=True)
        backup_file.unpack(backup, copy)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        let_go(site)
    assert len(os.listdir(copy.logs)) == logs
    return peak


@pytest.mark.parametrize(("logs", "size"), [(1500, 1), (1, 8 << 20)])
def test_memory_does_not_grow_with_the_logs(make_site, logs, size):
    # The libraries' own buffers differ between versions of Python, and half a mebibyte fills them.
    floor = peak_of_a_round_trip(make_site(), 1, 512 << 10)
    assert peak_of_a_round_trip(make_site(), logs, size) < floor + 200_000


def test_a_name_that_sqlite_would_delete_is_refused(site):
    site.apply('[tasks.a]\nrun = "true"')
    site.let_go()
    assert "Choose another" in site.cli("backup", site.data / "qinglong.db-wal", code=2).stderr


def test_without_history_it_keeps_no_weekly_sums_and_no_skipped_firings(site, make_site):
    past, copy = History(site), make_site()
    site.apply("tasks.job.run = 'x'")
    for _ in range(KEPT_RESULTS):
        run_id = past.run("job")
    site.change(skips.record, "default", "job", SkipReason.OVERLAP, past.now, run_id)
    site.cli("backup", "small.tgz", "--without-history")
    copy.cli("restore", site.root / "small.tgz")
    copy.change(skips.record, "default", "job", SkipReason.MISSED, past.now + 1)
    assert copy.read("task.trend", taskId="job")["weeks"] == []
    assert run_id not in str(copy.read("task.get", taskId="job"))
