"""What only the PostgreSQL store has: connections that die, locks that are skipped, and another machine's clock."""

import select
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from qinglong.model.errors import StoreError
from qinglong.store.postgres import pool as postgres_pool
from qinglong.store.postgres.store import PostgresStore
from qinglong.store.reads import access as reads
from qinglong.store.reads.secrets import UndoRow
from qinglong.store.wakeups import TOPICS, WORK
from qinglong.store.writes import access, secrets
from tests.support.waiting import wait_for

PROJECT = ("SELECT 1 FROM projects WHERE id = ?", ("default",))


@pytest.fixture
def kind():
    return "postgres"


def end_sessions(postgres, store):
    name = store.location.rpartition("/")[2]
    postgres.sql(f"SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE datname = '{name}'")


def test_a_held_lock_is_skipped_or_waited_for_but_not_for_ever(store):
    with closing(PostgresStore(store.location, lease_ms=1000)) as other, store.long_transaction() as tx:
        assert tx.lock(*PROJECT)
        with other.transaction() as second:
            assert not second.lock(*PROJECT, wait=False)
            secrets.put_undo(second, "default", "ONLY_REFERS_TO_IT", UndoRow(revision=1, key_id="key", sealed=b""))
        with pytest.raises(StoreError) as refusal, other.transaction() as second:
            second.lock(*PROJECT)
        assert refusal.value.code == "store_busy"


def test_a_failed_statement_that_was_overlooked_fails_the_commit(store):
    with pytest.raises(StoreError, match="nothing was changed"), store.transaction() as tx:
        access.create_project(tx, "new")
        with suppress(StoreError):
            tx.rows("SELECT absent")
    assert reads.project_status(store, "new") is None


def test_the_pool_is_bounded_and_replaces_connections_that_died_while_idle(store, postgres):
    with ThreadPoolExecutor(24) as threads:
        served_by = set(threads.map(lambda _: store.row("SELECT pg_backend_pid(), pg_sleep(0.05)")[0], range(48)))
    assert 1 < len(served_by) <= postgres_pool.SIZE
    end_sessions(postgres, store)
    assert reads.project_status(store, "default") == "active"
    end_sessions(postgres, store)
    with store.transaction() as tx:
        assert access.create_project(tx, "new")


def test_a_listener_that_lost_its_connection_listens_again_and_asks_for_a_rescan(store, postgres):
    with closing(store.listen("one")) as wakeups:
        end_sessions(postgres, store)
        assert wait_for(wakeups.take) == set(TOPICS)
        with store.transaction() as tx:
            tx.wake(WORK)
        # The pool has now found its own connections dead, and so doubts the listener's too.
        assert (wakeups.fileno(), wakeups.take()) == (None, set(TOPICS))
        with store.transaction() as tx:
            tx.wake(WORK)
        assert select.select([wakeups], [], [], 30)[0] and wakeups.take() == {WORK}


def test_the_time_is_the_databases_and_costs_no_round_trip(store):
    with store.transaction() as tx:
        tx.execute("""CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz
            RETURN pg_catalog.clock_timestamp() + interval '1 day'""")
    ahead = PostgresStore(f"{store.location}?options=-csearch_path%3Dpublic,pg_catalog")
    ahead.close()
    assert abs(ahead.now() - (time.time() + 86400) * 1000) < 5000
    assert [ahead.is_alive("x", store.now() + hours * 3_600_000) for hours in (23, 25)] == [False, True]


def test_commits_are_synchronous_whatever_the_default(store):
    for default, used in (("off", "on"), ("local", "on"), ("remote_apply", "remote_apply")):
        with closing(PostgresStore(f"{store.location}?options=-csynchronous_commit%3D{default}")) as other:
            assert other.rows("SHOW synchronous_commit") == [(used,)]


def test_a_database_that_cannot_hold_all_text_is_refused(postgres):
    postgres.sql("CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1'")
    with pytest.raises(StoreError, match="ENCODING 'UTF8'"):
        PostgresStore(postgres.url("latin"), "create")


def test_another_programs_tables_are_left_alone(postgres):
    url = postgres.new_database()
    name = url.rpartition("/")[2]
    postgres.sql("CREATE TABLE tasks AS SELECT 'theirs' AS title", name)
    with pytest.raises(StoreError, match="database of its own"):
        PostgresStore(url, "create")
    assert postgres.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'", name) == [("tasks",)]
