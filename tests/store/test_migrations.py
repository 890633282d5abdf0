from concurrent.futures import ThreadPoolExecutor

import pytest

from qinglong.model.errors import StoreError
from qinglong.store import base, schema
from qinglong.store.base import FORMAT_VERSION
from qinglong.store.postgres import store as postgres
from qinglong.store.reads import access
from qinglong.store.sqlite import store as sqlite


def layout(store):
    """Each table's columns in order, with whether they may be null, and each named index's columns."""
    if store.clustered:
        columns = """SELECT table_name, column_name, is_nullable = 'NO' FROM information_schema.columns
            WHERE table_schema = 'public' AND table_name <> 'store_format' ORDER BY ordinal_position"""
        indexes = """SELECT relname, attname, indisunique FROM pg_index JOIN pg_class ON oid = indexrelid
            JOIN pg_attribute ON attrelid = indexrelid WHERE relnamespace = CAST('public' AS regnamespace)
            AND indexrelid NOT IN (SELECT conindid FROM pg_constraint) ORDER BY attnum"""
    else:
        columns = """SELECT m.name, c.name, c."notnull" OR pk FROM sqlite_master AS m, pragma_table_info(m.name) AS c
            WHERE m.type = 'table' ORDER BY cid"""
        indexes = """SELECT m.name, coalesce(c.name, 'expr'), sql LIKE 'CREATE UNIQUE%' FROM sqlite_master AS m,
            pragma_index_info(m.name) AS c WHERE m.type = 'index' AND sql IS NOT NULL ORDER BY seqno"""
    found = {}
    for owner, *column in [*store.rows(columns), *store.rows(indexes)]:
        found.setdefault(owner, []).append(column)
    return found


def version(store):
    return store.rows("SELECT version FROM store_format" if store.clustered else "PRAGMA user_version")[0][0]


def add_migration(monkeypatch, statements):
    monkeypatch.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, statements))
    for module in (base, postgres, sqlite):
        monkeypatch.setattr(module, "FORMAT_VERSION", FORMAT_VERSION + 1)


def test_the_format_counts_the_migrations(store):
    assert version(store) == len(schema.MIGRATIONS) == FORMAT_VERSION


def test_both_databases_get_the_same_tables_and_indexes(opener):
    local, cluster = (layout(opener(kind)("create")) for kind in ("sqlite", "postgres"))
    assert {"runs", "runs_page"} <= local.keys()
    assert local == cluster


@pytest.mark.parametrize("mode", ["open", "audit"])
def test_only_create_makes_a_store(open_store, mode):
    for _ in range(2):
        with pytest.raises(StoreError, match="There is no store") as refusal:
            open_store(mode)
        assert refusal.value.code == "store_missing"


def test_many_may_create_one_store_at_once(open_store):
    with ThreadPoolExecutor(6) as threads:
        stores = list(threads.map(open_store, ["create"] * 6))
    assert [version(store) for store in stores] == [FORMAT_VERSION] * 6


def test_an_upgrade_runs_once_and_keeps_the_data(store, open_store, monkeypatch):
    add_migration(monkeypatch, "ALTER TABLE projects ADD COLUMN note {id}; UPDATE projects SET created_at_ms = 7")
    with pytest.raises(StoreError, match="needs an upgrade"):
        open_store("audit")
    with ThreadPoolExecutor(4) as threads:
        upgraded, *_ = threads.map(open_store, ["open"] * 4)
    assert version(upgraded) == FORMAT_VERSION + 1
    assert upgraded.rows("SELECT id, created_at_ms, note FROM projects") == [("default", 7, None)]


def test_a_failed_upgrade_changes_nothing(store, open_store, monkeypatch):
    before = layout(store)
    add_migration(monkeypatch, "ALTER TABLE projects ADD COLUMN note {id}; DROP TABLE absent")
    with pytest.raises(StoreError, match="absent"):
        open_store("open")
    assert (version(store), layout(store)) == (FORMAT_VERSION, before)


@pytest.mark.parametrize("mode", ["create", "open", "audit"])
def test_a_newer_format_is_refused_untouched(store, open_store, monkeypatch, mode):
    with monkeypatch.context() as newer:
        add_migration(newer, "DROP TABLE alerts")
        open_store("open")
    before = version(store), layout(store), access.projects(store)
    with pytest.raises(StoreError, match="newer qinglong") as refusal:
        open_store(mode)
    assert refusal.value.code == "store_too_new"
    assert (version(store), layout(store), access.projects(store)) == before
