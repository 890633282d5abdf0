import select
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from qinglong.model.errors import StoreError
from qinglong.model.limits import SAFE_INTEGER
from qinglong.store.audit import AuditRecord
from qinglong.store.reads import access as reads
from qinglong.store.wakeups import ALERTS, CANCELS, WORK
from qinglong.store.writes import access


def record(name):
    return AuditRecord("default", name, "run.list", None, "allowed", "role_admin", None, 1)


def heard(wakeups, expected):
    topics = set()
    while not expected <= topics:
        assert select.select([wakeups], [], [], 30)[0]
        topics |= wakeups.take()
    return topics


def test_a_change_shows_only_once_committed(store, open_store):
    other, seen = open_store("open"), []
    with store.transaction() as tx:
        access.create_project(tx, "new")
        tx.after_commit.append(lambda: seen.append(reads.project_status(other, "new")))
        assert [reads.project_status(db, "new") for db in (tx, store, other)] == ["active", "active", None]
    assert seen == ["active"]


@pytest.mark.parametrize("statement", [None, "INSERT INTO projects VALUES ('default', 'active', 1)"])
def test_a_failure_undoes_everything(store, statement):
    done = []
    with pytest.raises(StoreError if statement else ZeroDivisionError), store.transaction() as tx:
        access.create_project(tx, "new")
        tx.after_commit.append(lambda: done.append(True))
        tx.execute(statement or 1 / 0)
    assert (reads.project_status(store, "new"), done) == (None, [])
    with store.transaction() as tx:
        assert access.create_project(tx, "new")


def test_values_come_back_as_they_went_in(store):
    text, content = "?%s $1 '\\ 青龙 😀", bytes(range(256))
    with store.transaction() as tx:
        rows = [("default", f"n{index}", text, SAFE_INTEGER - index, content) for index in range(40)]
        tx.insert("secrets (project_id, name, key_id, updated_at_ms, sealed)", rows)
        assert tx.execute("UPDATE secrets SET updated_at_ms = ? WHERE name > ? AND key_id <> '?'", (True, "n7")) == 2
    assert (
        store.rows("SELECT project_id, name, key_id, updated_at_ms, sealed FROM secrets WHERE name = ?", ("n0",))
        == rows[:1]
    )
    (total,) = store.row("SELECT sum(updated_at_ms) FROM secrets WHERE updated_at_ms < ?", (2,))
    assert (total, type(total)) == (2, int)
    assert store.row("SELECT avg(length(name)) FROM secrets") == (2.75,)
    assert [*store.page("SELECT key_id, NULL, updated_at_ms FROM secrets WHERE name = ?", ("n0",), 3)[0]] == [
        text,
        None,
        SAFE_INTEGER,
    ]


def test_a_lock_orders_those_who_read_and_then_write(store, open_store):
    def increase(store):
        with store.transaction() as tx:
            access.lock_project(tx, "default")
            (value,) = tx.row("SELECT created_at_ms FROM projects")
            tx.execute("UPDATE projects SET created_at_ms = ?", (value + 1,))

    before = reads.projects(store)[0][2]
    with ThreadPoolExecutor(12) as threads:
        list(threads.map(increase, [store, open_store("open")] * 50))
    assert reads.projects(store)[0][2] == before + 100


def test_concurrent_audit_records_are_each_stored_once(store, open_store):
    auditor, names = open_store("audit"), [f"r{index}" for index in range(300)]
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(auditor.append_audit, map(record, names)))
    assert sorted(name for (name,) in store.rows("SELECT request_id FROM audit")) == sorted(names)


def test_an_audit_record_that_is_not_stored_says_so(store):
    with pytest.raises(StoreError):
        store.append_audit(record(None))
    store.append_audit(record("next"))
    assert store.rows("SELECT request_id FROM audit") == [("next",)]


def test_audit_access_changes_nothing_else(store, open_store):
    with pytest.raises(StoreError), open_store("audit").transaction() as tx:
        access.create_project(tx, "new")
    assert reads.project_status(store, "new") is None


def test_every_listener_hears_of_a_commit_and_none_of_a_rollback(store, open_store):
    with closing(store.listen("one")) as one, closing(open_store("open").listen("two")) as two:
        with pytest.raises(ZeroDivisionError), store.transaction() as tx:
            tx.wake(ALERTS)
            raise ZeroDivisionError
        with store.transaction() as tx:
            tx.wake(WORK)
            tx.wake(CANCELS)
            assert one.take() == set()
        assert heard(one, {WORK, CANCELS}) == heard(two, {WORK, CANCELS}) == {WORK, CANCELS}
        assert one.take() == set()


def test_a_working_store_is_ready_and_knows_the_time(store):
    store.check_ready()
    before = time.time() * 1000
    assert before - 5000 < store.now() <= time.time() * 1000 + 1
