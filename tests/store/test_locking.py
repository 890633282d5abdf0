"""Local: several processes share one write lock."""

import errno
import os
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from qinglong.model.errors import StoreError
from qinglong.store.audit import AuditRecord
from qinglong.store.sqlite import store as sqlite
from qinglong.store.sqlite import turns
from qinglong.store.writes import access
from tests.support.postgres import skip_outside_ci
from tests.support.waiting import wait_for

RECORD = AuditRecord("default", "r", "run.list", None, "allowed", "role_admin", None, 1)


@pytest.fixture
def kind():
    return "sqlite"


def lock_elsewhere(folder):
    """Holds the write lock until it is closed."""
    connection = sqlite3.connect(folder.database, isolation_level=None)
    connection.execute("BEGIN IMMEDIATE")
    return closing(connection)


def test_commands_get_their_turn_while_a_server_commits_to_a_slow_disk(site):
    if not shutil.which("strace"):
        skip_outside_ci("strace is not installed.")
    site.apply(f"tasks.wide = {{run = 'true', for_each = {list(map(str, range(1000)))}}}\ntasks.other.run = 'true'")
    # With -D the server is our child, and strace ends with it.
    slow = ["strace", "-D", "-f", "--seccomp-bpf", "-o", os.devnull, "-e", "trace=fsync,fdatasync"]
    site.serve("--headless", prefix=[*slow, "-e", "inject=fsync,fdatasync:delay_exit=200000"])
    run_id = site.start("wide")
    site.wait(run_id, "running")

    def commits():
        """Roughly: the attempts that share a commit start at about the same time."""
        return site.store.rows("SELECT count(DISTINCT started_at_ms / 100) FROM attempts")[0][0]

    for enabled in (False, True) * 3:
        before = commits()
        wait_for(lambda: commits() > before)  # noqa: B023
        before = commits()
        site.switch("other", enabled)
        assert commits() - before <= 4
    assert site.run(run_id)["status"] == "running"


def test_a_waiter_that_was_stopped_holds_nobody_up_for_good(store):
    with closing(turns.WriteTurns(store.folder.logs)) as stopped:
        stopped.wait()
        time.sleep(0.06)
        store.append_audit(RECORD)
    assert store.rows("SELECT count(*) FROM audit") == [(1,)]


def test_reads_go_on_while_a_write_waits(store):
    with ThreadPoolExecutor(2) as threads:
        with lock_elsewhere(store.folder):
            writes = [threads.submit(store.append_audit, RECORD) for _ in range(2)]
            wait_for(lambda: store._turns.blocked_seconds() > 0.05)
            store.check_ready()
            assert store.rows("SELECT count(*) FROM audit") == [(0,)]
            assert not any(write.done() for write in writes)
        assert [write.result() for write in writes] == [None, None]
    assert store.rows("SELECT count(*) FROM audit") == [(2,)]


def test_a_lock_that_is_held_too_long_is_named_and_keeps_no_more_threads(store, monkeypatch):
    for module in (turns, sqlite):
        monkeypatch.setattr(module, "PATIENCE_SECONDS", 0.2)
    with lock_elsewhere(store.folder):
        with pytest.raises(StoreError, match="Another process has kept the store"), store.transaction():
            pass
        with pytest.raises(StoreError, match="Another process has kept the store"):
            store.check_ready()
        tries = []
        store._connection.set_trace_callback(tries.append)
        with pytest.raises(StoreError, match="Another process has kept the store"):
            store.append_audit(RECORD)
        assert len(tries) == 1
    with store.transaction() as tx:
        assert access.create_project(tx, "new")
    store.check_ready()


def test_a_commit_that_never_ends_is_not_ready(store, monkeypatch):
    monkeypatch.setattr(sqlite, "_STALLED_SECONDS", 0.05)
    with ThreadPoolExecutor(1) as thread, store.transaction(), pytest.raises(StoreError, match="has not answered"):
        thread.submit(store.check_ready).result()


def test_a_file_system_with_no_fifos_is_refused_before_anything_is_stored(open_store, monkeypatch, tmp_path):
    def as_on_fat(*_):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(os, "mkfifo", as_on_fat)
    with pytest.raises(StoreError, match=r"The file system at .* \(.+\) cannot hold the named pipes"):
        open_store("create")
    assert not (tmp_path / "data/qinglong.db").exists()
