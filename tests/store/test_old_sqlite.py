"""RHEL 9 and Debian 11 ship SQLite 3.34. docs/storage.md says how to get that library for these tests."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.store.test_plans import all_statements
from tests.support.released import load_format1
from tests.support.site import ROOT

_EXPLAIN_ALL = """
import json, sys
from qinglong.store.sqlite.store import SqliteStore
store = SqliteStore(sys.argv[1], "create")
assert store.rows("SELECT sqlite_version()")[0][0].startswith("3.34.")
for sql, count in json.load(sys.stdin):
    store.rows("EXPLAIN " + sql, [None] * count)
"""


@pytest.fixture
def kind():
    return "sqlite"


@pytest.fixture
def old_sqlite():
    """The variable that makes a process use it."""
    old = Path(os.environ.get("QINGLONG_TEST_OLD_SQLITE") or ROOT / "build/sqlite-3.34") / "lib/libsqlite3.so.0"
    if not old.exists():
        pytest.skip(f"There is no SQLite 3.34 at {old}.")
    # Python's module may name functions that the old library lacks. The usual one supplies those, and we call none.
    usual = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "libsqlite3" in line}
    return {"LD_PRELOAD": " ".join([str(old), *usual])}


def test_every_statement_is_understood(old_sqlite, store, tmp_path):
    statements = json.dumps([(sql, len(params)) for sql, params in all_statements(store, tmp_path)])
    command = [sys.executable, "-c", _EXPLAIN_ALL, tmp_path / "old"]
    subprocess.run(command, env=os.environ | old_sqlite, cwd=ROOT, input=statements, text=True, check=True)


def test_the_main_job_and_an_upgrade(old_sqlite, site):
    runs = load_format1(site)["runs"]
    site.env |= old_sqlite
    site.cli("secret", "delete", "PHONE")
    site.cli("apply", site.write("new.toml", "[tasks.new]\nfor_each = ['a', 'b']\nrun = 'echo $QINGLONG_ITEM'"))
    assert sorted(site.cli("run", "new").stdout.split()) == ["a", "b"]
    site.cli("retry", runs["broken"], "--detach")
    for words in (["tasks"], ["runs"], ["why", "broken"], ["audit"], ["backup", "b.tgz"]):
        site.cli(*words)
    site.cli("restore", "b.tgz", "--replace")
