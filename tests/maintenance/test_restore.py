import io
import json
import os
import random
import sqlite3
import tarfile
from contextlib import closing

import pytest

from qinglong.maintenance import backup_file
from qinglong.model.errors import InputError
from tests.support.filled import SECRET, damage, files, history, let_go


@pytest.fixture
def backup(filled):
    filled.site.cli("backup", "b.tgz")
    return filled.site.root / "b.tgz"


def members(path):
    with tarfile.open(path) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def pack(path, contents):
    """Text in place of bytes makes a symbolic link."""
    with tarfile.open(path, "w:gz") as archive:
        for name, content in contents.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def test_a_store_that_holds_anything_is_replaced_only_when_told_and_kept(site, backup, make_site):
    other = make_site()
    other.secret("MINE", "an older secret")
    own_key = other.keys.active_id()
    let_go(other)
    assert "--replace" in other.cli("restore", backup, code=1).stderr
    assert "MINE" in other.cli("secret", "list").stdout

    said = other.cli("restore", backup, "--replace").stdout
    (aside,) = other.data.glob("replaced-*")
    assert str(aside) in said
    assert "MINE" in other.cli("secret", "list", "--data", aside).stdout
    assert own_key in (aside / "keys.json").read_text()
    assert history(other) == history(site)
    assert list(other.keys.keys()) == [site.keys.active_id(), own_key]


@pytest.mark.parametrize("harm", [None, "runs", "credentials"])
def test_a_revoked_token_stays_revoked_if_the_old_store_can_tell(site, harm):
    kept, lost = site.token(name="kept"), site.token(name="lost")
    site.cli("backup", "b.tgz")
    site.cli("token", "revoke", "lost")
    if harm:
        damage(site, harm)
    let_go(site)
    said = site.cli("restore", "b.tgz", "--replace").stdout
    is_readable = harm != "credentials"
    assert ("Kept 1 token revoked" if is_readable else "tokens revoked since the backup work again") in said
    server = site.serve()
    assert [server.get("runs", token).status for token in (kept, lost)] == [200, 401 if is_readable else 200]


def test_a_revocation_outlasts_a_restore_from_before_its_token(site):
    site.token()
    site.cli("backup", "monday.tgz")
    lost = site.token(name="lost")
    site.cli("backup", "tuesday.tgz")
    site.cli("token", "revoke", "lost")
    let_go(site)
    for name in ("monday.tgz", "tuesday.tgz"):
        site.cli("restore", name, "--replace")
    assert site.serve().get("runs", lost).status == 401


def test_an_empty_store_needs_no_flag(site, backup, make_site):
    other = make_site()
    other.serve("--headless").stop()
    other.cli("restore", backup)
    assert not list(other.data.glob("replaced-*"))
    assert history(other) == history(site)


def test_refused_while_the_store_is_in_use(site, backup):
    server = site.serve("--headless")
    assert "A server" in site.cli("restore", backup, "--replace", code=1).stderr
    server.stop()
    newer = site.start("hello")
    assert "'qinglong mcp'" in site.cli("restore", backup, "--replace", code=1).stderr
    assert site.run(newer)["status"] == "queued"
    assert not [*site.data.glob("replaced-*"), *site.data.glob("restoring")]


def test_over_a_damaged_database_and_key_file(site, backup):
    before, keys = history(site), site.keys.keys()
    damage(site, "runs")
    assert "--replace" in site.cli("restore", backup, code=1).stderr
    for name in ("qinglong.db", "qinglong.db-wal", "keys.json"):
        (site.data / name).write_bytes(b"rubbish" * 999)
    site.cli("restore", backup, "--replace")
    assert (history(site), site.keys.keys()) == (before, keys)
    (aside,) = site.data.glob("replaced-*")
    assert {files(aside)[name] for name in ("qinglong.db", "keys.json")} == {b"rubbish" * 999}


def test_a_bad_file_changes_nothing(site, backup, make_site):
    good, whole, bad = members(backup), backup.read_bytes(), site.root / "bad.tgz"
    database = good.pop("qinglong.db")
    with closing(sqlite3.connect(":memory:")) as foreign:
        foreign.executescript("CREATE TABLE t (x); PRAGMA user_version = 1")
        foreign_database = foreign.serialize()
    cases = [
        ("not a qinglong backup", b""),
        ("not a qinglong backup", {"data/db/database.sqlite": b"x"}),
        ("damaged", whole[:-4]),
        ("newer qinglong", {"qinglong-backup.json": json.dumps({"format": 99}).encode()}),
        ("names no format", {"qinglong-backup.json": b'{"format": "1"}'}),
        ("no database", good),
        ("no part of a store", good | {"logs/../../../escaped.log": b"x", "qinglong.db": database}),
        ("no part of a store", good | {str(site.root / "escaped.log"): b"x", "qinglong.db": database}),
        ("not a plain file", good | {"logs/a.log": str(site.root / "escaped.log"), "qinglong.db": database}),
        ("not a store", good | {"qinglong.db": foreign_database}),
        ("damaged", good | {"qinglong.db": database[:-4096] + bytes(4096)}),
        ("damaged", good | {"keys.json": b"{", "qinglong.db": database}),
    ]
    let_go(site)
    before = files(site.data)
    for complaint, content in cases:
        bad.write_bytes(content) if isinstance(content, bytes) else pack(bad, content)
        assert complaint in site.cli("restore", bad, "--replace", code=2).stderr
        assert files(site.data) == before
    assert not (site.root / "escaped.log").exists()

    fresh = make_site()
    bad.write_bytes(whole[: len(whole) // 2])
    fresh.cli("restore", bad, code=2)
    assert "no file" in fresh.cli("restore", "absent.tgz", code=2).stderr
    assert os.listdir(fresh.root) == []


def test_any_flipped_bit_or_cut_is_noticed(site, backup):
    whole, original, bad, dice = backup.read_bytes(), members(backup), site.root / "bad.tgz", random.Random(1)
    for _ in range(100):
        at = dice.randrange(len(whole))
        flipped = whole[:at] + bytes([whole[at] ^ 1 << dice.randrange(8)]) + whole[at + 1 :]
        bad.write_bytes(dice.choice((flipped, flipped, whole[:at])))
        try:
            backup_file.verify(str(bad))
        except InputError:
            continue
        # A few bits, such as those of gzip's timestamp, say nothing about the content.
        assert members(bad) == original


def test_into_a_cluster(filled, backup, cluster_site):
    site, cluster = filled.site, cluster_site
    server = cluster.serve("--headless")
    assert "Stop it" in cluster.cli("restore", backup, "--data", cluster.root / "elsewhere", code=1).stderr
    server.stop()
    own_key = cluster.keys.active_id()

    assert "Remove it from: hello." in cluster.cli("restore", backup).stdout
    assert history(cluster) == history(site)
    assert cluster.read("task.list") == site.read("task.list")
    assert list(cluster.keys.keys()) == [site.keys.active_id(), own_key]
    sums = "SELECT sum(run_bytes) FROM tasks UNION ALL SELECT sum(bytes) FROM runs"
    assert [row[0] for row in cluster.store.rows(sums)] == [cluster.store.bulk * n for (n,) in site.store.rows(sums)]
    assert "not empty" in cluster.cli("restore", backup, "--replace", code=1).stderr

    assert cluster.serve().get("runs", filled.token).json == site.read("run.list")
    assert cluster.log(cluster.execute("hello")).endswith(f" {len(SECRET)}\n")
    assert [row[0] for row in cluster.store.rows("SELECT seq FROM runs ORDER BY seq")] == [1, 2, 3]


def test_every_table_reaches_a_cluster(filled, cluster_site):
    site = filled.site
    site.cli("secret", "add", "WORD", "--label", "second", input="another-account")
    site.apply("tasks.watched = {run = 'true', notify = ['WORD'], expect = '1d'}")
    site.start("watched")
    site.cli("backup", "b.tgz")
    cluster_site.cli("restore", site.root / "b.tgz")
    tables = {name for (name,) in site.store.rows("SELECT name FROM sqlite_master WHERE type = 'table'")}
    counts = [
        {table: each.store.rows(f"SELECT count(*) FROM {table}")[0][0] for table in tables - {"log_chunks"}}
        for each in (site, cluster_site)
    ]
    # Each audit has one record that the other lacks: of the backup, and of the restore.
    assert counts[0] == counts[1]
    assert all(counts[0][table] for table in ("secret_items", "secret_undo", "alert_rules", "queue"))


def test_a_cluster_that_cannot_take_the_keys_stays_empty(backup, cluster_site):
    refusal = cluster_site.cli("restore", backup, "--keys", cluster_site.root / "absent/keys.json", code=1)
    assert "Cannot write the keys" in refusal.stderr
    assert cluster_site.store.rows("SELECT 1 FROM runs UNION SELECT 1 FROM log_chunks UNION SELECT 1 FROM tasks") == []


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can restore on behalf of another user")
def test_what_root_restores_belongs_to_the_service(backup, make_site):
    service = make_site()
    service.data.mkdir(0o755)
    os.chown(service.data, 4321, 4321)
    service.cli("restore", backup)
    service.cli("restore", backup, "--replace")
    assert {path.stat().st_uid for path in service.data.rglob("*")} == {4321}
    service.cli("doctor")
