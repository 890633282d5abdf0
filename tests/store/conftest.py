from contextlib import ExitStack
from functools import partial

import pytest

from qinglong.store.postgres.store import PostgresStore
from qinglong.store.sqlite.store import SqliteStore
from qinglong.store.writes import access


@pytest.fixture
def opener(request, tmp_path):
    """Given a kind, makes a place for a store, and returns a function that opens it with some access."""
    with ExitStack() as opened:

        def place(kind):
            if kind == "sqlite":
                connect = partial(SqliteStore, str(tmp_path / "data"))
            else:
                connect = partial(PostgresStore, request.getfixturevalue("postgres").new_database())

            def open_store(access):
                store = connect(access)
                opened.callback(store.close)
                return store

            return open_store

        yield place


@pytest.fixture(params=["sqlite", "postgres"])
def kind(request):
    return request.param


@pytest.fixture
def open_store(kind, opener):
    return opener(kind)


@pytest.fixture
def store(open_store):
    store = open_store("create")
    with store.transaction() as tx:
        access.create_project(tx, "default")
    return store
