"""What users stored opens in every later release.

format1/ holds what release 0.1.0 wrote: quiet/ is a backup, unpacked, with its database as SQL; local/ and cluster/ are
stores whose server was killed in mid-work (see make.py there). Their keys and tokens guard nothing else.
Never change them: a later format gets a migration, and a folder of its own beside this one.
"""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import psycopg
import pytest

from qinglong.cli.main import main
from qinglong.store.folder import FifoWakeups
from qinglong.store.schema import upgrade_statements
from qinglong.store.sqlite.store import TYPES
from tests.support.filled import history
from tests.support.released import FIXTURES, facts, load_format1
from tests.support.waiting import wait_for

FIXTURE = FIXTURES / "quiet"
SQL = (FIXTURE / "qinglong.sql").read_text(encoding="utf-8")


@pytest.fixture
def receiver():
    """An HTTP server that keeps the alerts that it gets."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.alerts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.alerts = []
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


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


def stored_format(site):
    if site.database:
        with psycopg.connect(site.database) as database:
            return database.execute("SELECT version FROM store_format").fetchone()[0]
    with closing(sqlite3.connect(site.folder.database)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def like(new, old):
    """`new` without the fields that `old` lacks, since a later release may add some."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: like(value, old[name]) for name, value in new.items() if name in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [like(*pair) for pair in zip(new, old, strict=True)]
    return new


def check_says_the_same(site, released, capsys):
    store = ["--data", str(site.data), *(["--database", site.database] if site.database else [])]
    for command, old in released["said"].items():
        capsys.readouterr()
        assert main([*command.split(), "--json", *store]) == 0
        new = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
        if command.startswith("audit"):
            # A backup and a restore add records of their own.
            new[0]["records"] = [each for each in new[0]["records"] if not each["operationId"].startswith("store.")]
        assert like(new, old) == old, command


def check_carries_on(site, released, receiver):
    runs, tokens = released["runs"], released["tokens"]
    site.secret("PHONE", f"http://127.0.0.1:{receiver.server_port}/")
    server = site.serve("--lease", "3s", "--node-name", "new")
    assert [server.get("runs", tokens[name]).status for name in ("admin", "observer", "revoked")] == [200, 200, 401]
    again = server.post("tasks/picky/runs", tokens["admin"], {"mutationId": "order-1"})
    assert (again.json["status"], again.json["runId"]) == ("existing", runs["picky"])
    assert server.post(f"runs/{runs['deploy']}/steps/ask/decision", tokens["admin"], {"decision": "approve"}).json
    for name in ("accounts", "behind", "queued", "deploy", "later"):
        assert site.wait(runs[name])["status"] == "succeeded", name

    # The fan-out over a secret goes on where it was, and an empty item still has no number.
    tried = [(each["stepKey"], each["status"]) for each in site.attempts(runs["accounts"])]
    assert tried == [("main.1", "succeeded"), ("main.2", "lost"), ("main.2", "succeeded"), ("main.3", "succeeded")]
    for name in ("accounts", "behind"):
        logs = [site.log(runs[name], f"main.{number}") for number in (1, 2, 3)]
        assert logs == ["main.1 has 9 bytes\n", "main.2 has 10 bytes\n", "main.3 has 13 bytes\n"]
    assert site.log(site.execute("picky")) == site.log(runs["picky"]) == "24 of 35\n"
    # A sealed output is still masked, and a called task still has the revision that the run began with.
    used = site.log(runs["deploy"], "use")
    assert used.endswith(" has 22 bytes\n") and "horse" not in used
    assert site.log(runs["deploy"], "verify.main") == "check 1 got deployed\n"
    assert site.log(runs["queued"]) == "check 2 got unset\n"
    assert site.log(site.execute("rotate")) == "15\n"
    alert = wait_for(lambda: receiver.alerts, lambda: server.log)[0]
    assert (alert["event"], alert["runId"]) == ("run_failed", runs["broken"])
    assert server.stop() == 0
    assert "Traceback" not in server.log and "Unexpected" not in server.log, server.log


def skip_the_waits(site):
    """The retry's hour, and the time until the alert's next try."""
    with site.store.transaction() as tx:
        tx.execute("UPDATE queue SET due_at_ms = 1 WHERE due_at_ms > 0")
        tx.execute("UPDATE alerts SET due_at_ms = 1")


def test_a_store_that_was_left_in_mid_work_is_upgraded_whole(any_site, receiver, capsys):
    released = load_format1(any_site)
    check_says_the_same(any_site, released, capsys)
    crontab = any_site.write("crontab", "GREETING=hello-from-cron\n# rotate\n15 4 1 1 * echo ${#GREETING}\n")
    tasks = any_site.read("task.list")
    any_site.cli("import", "crontab", crontab, "--dialect", "debian")
    assert [task["taskId"] for task in any_site.read("task.list")["tasks"]] == [t["taskId"] for t in tasks["tasks"]]
    skip_the_waits(any_site)
    check_carries_on(any_site, released, receiver)


def test_a_backup_of_such_a_store_is_upgraded_whole(any_site, receiver, capsys):
    any_site.cli("restore", FIXTURES / "local/backup.tar.gz")
    released = facts("local")
    check_says_the_same(any_site, released, capsys)
    skip_the_waits(any_site)
    check_carries_on(any_site, released, receiver)


def test_backup_doctor_and_mcp_leave_an_older_store_as_it_is(site, make_site, capsys):
    released = load_format1(site)
    assert "needs an upgrade" in site.cli("doctor", code=1).stdout
    call = {"name": "qinglong.run.list", "arguments": {}}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [{"id": 1, "method": "initialize", "params": hello}, {"id": 2, "method": "tools/call", "params": call}]
    lines = "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
    answer = site.cli("mcp", input=lines, env={"QINGLONG_TOKEN": released["tokens"]["admin"]})
    assert "needs an upgrade" in answer.stdout + answer.stderr
    site.cli("backup", "before.tar.gz")
    assert "not empty" in site.cli("restore", "before.tar.gz", code=1).stderr
    assert stored_format(site) == 1

    # This backup is the way back, so the older release must be able to restore it.
    with tarfile.open(site.root / "before.tar.gz") as archive:
        assert json.load(archive.extractfile("qinglong-backup.json"))["format"] == 1
    copy = make_site()
    copy.cli("restore", site.root / "before.tar.gz")
    check_says_the_same(copy, released, capsys)


def test_no_upgrade_under_an_older_server(site):
    load_format1(site)
    with closing(sqlite3.connect(site.folder.database)) as database:
        (owner_id,) = database.execute("SELECT id FROM owners").fetchone()
    # In both releases, a Local server is alive for as long as its FIFO has a reader.
    with closing(FifoWakeups(site.folder, owner_id)):
        for words in (["tasks"], ["serve", "--headless"]):
            assert "still using it: the server on router" in site.cli(*words, code=1).stderr
        site.cli("backup", "before.tar.gz")
        assert stored_format(site) == 1
    site.cli("tasks")
    assert stored_format(site) > 1


def test_no_upgrade_under_an_older_node_and_no_way_back_in_for_it(cluster_site):
    site = cluster_site
    load_format1(site)
    with psycopg.connect(site.database, autocommit=True) as old_node:
        (owner,) = old_node.execute("UPDATE owners SET lease_until_ms = 99999999999999 RETURNING *").fetchall()
        assert "still using it: the server on router" in site.cli("tasks", code=1).stderr
        assert stored_format(site) == 1
        old_node.execute("UPDATE owners SET lease_until_ms = 1")
        site.cli("tasks")
        # It was only frozen. Its renewal finds no row, so it ends its jobs, and then it cannot join or serve.
        assert old_node.execute("UPDATE owners SET lease_until_ms = 99999999999999").rowcount == 0
        audit = """INSERT INTO audit (project_id, request_id, operation_id, outcome, reasons, occurred_at_ms)
            VALUES ('default', 'r', 'run.start', 'allowed', '', 1)"""
        for statement in ((f"INSERT INTO owners VALUES ({', '.join(['%s'] * len(owner))})", owner), (audit,)):
            with pytest.raises(psycopg.Error, match="upgrade this qinglong"):
                old_node.execute(*statement)
