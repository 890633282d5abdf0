"""What users stored opens in every later release.

format1/ is a backup that release 0.1 made, unpacked, with its database as SQL. Its keys and token guard nothing else.
Never change it: a later format gets a migration, and a folder of its own beside this one.
"""

import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

from qinglong.store.schema import upgrade_statements
from qinglong.store.sqlite.store import TYPES
from tests.support.filled import history

FIXTURE = Path(__file__).with_name("format1") / "quiet"
SQL = (FIXTURE / "qinglong.sql").read_text(encoding="utf-8")


def as_folder(path):
    shutil.copytree(FIXTURE, path)
    with closing(sqlite3.connect(path / "qinglong.db")) as database:
        database.executescript(SQL)
    return path


def check_whole(site):
    waiting, failed, hello = history(site)
    assert [(run["taskId"], run["status"]) for run, *_ in (waiting, failed, hello)] == [
        ("flow", "waiting_approval"),
        ("flow", "failed"),
        ("hello", "succeeded"),
    ]
    _, steps, events, attempts, _ = failed
    assert (steps["fan.2"]["resultCode"], steps["hear"]["status"]) == ("exit_nonzero", "skipped")
    assert (events[0]["type"], events[-1]["type"]) == ("run.created", "run.failed")
    assert sorted(attempt["exitCode"] for attempt in attempts) == [0, 3, 3]
    printed = "".join(f"{number}\n" for number in range(1, 401))
    assert hello[-1] == {"main": printed[:512] + printed[-512:]}
    assert [(task["name"], task["enabled"]) for task in site.read("task.list")["tasks"]] == [
        ("flow", True),
        ("你好", False),
    ]
    assert "30 3 1 1 *" in site.cli("export").stdout
    assert "archived" in site.cli("project", "list").stdout

    server, token = site.serve(), (FIXTURE / "token.txt").read_text().strip()
    for page in ("overview", "secrets", "audit", f"runs/{failed[0]['id']}/diagnosis"):
        assert server.get(page, token).status == 200
    # The rest of this run needs its stored definitions, its encrypted outputs and the secret.
    assert server.post(f"runs/{waiting[0]['id']}/steps/ask/decision", token, {"decision": "approve"}).status == 202
    assert site.wait(waiting[0]["id"])["status"] == "succeeded"


def test_a_store_opens(site):
    as_folder(site.data)
    check_whole(site)


def test_a_backup_restores(any_site):
    folder = as_folder(any_site.root / "unpacked")
    with tarfile.open(any_site.root / "old.tar.gz", "w:gz") as archive:
        for path in (folder / "qinglong-backup.json", *folder.glob("logs/*"), folder / "keys.json"):
            archive.add(path, path.relative_to(folder))
        archive.add(folder / "qinglong.db", "qinglong.db")
    any_site.cli("restore", "old.tar.gz")
    check_whole(any_site)


def test_the_first_migration_still_builds_what_was_released():
    schema = "SELECT name, sql FROM sqlite_master ORDER BY name"
    with closing(sqlite3.connect(":memory:")) as released, closing(sqlite3.connect(":memory:")) as built:
        released.executescript(SQL)
        built.executescript(";".join(upgrade_statements(0, TYPES, until=1)))
        assert built.execute(schema).fetchall() == released.execute(schema).fetchall()


def test_a_newer_store_is_refused_and_left_untouched(site):
    database = as_folder(site.data) / "qinglong.db"
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA user_version = 999")
    before = database.read_bytes()
    assert "newer qinglong" in site.cli("serve", "--headless", code=1).stderr
    assert database.read_bytes() == before
