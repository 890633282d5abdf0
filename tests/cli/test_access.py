import os

import pytest

from qinglong.control.secrets import reveal
from qinglong.store.audit import AuditRecord
from qinglong.store.reads.access import keys_in_use
from tests.support.terminal import terminal
from tests.support.waiting import wait_for


def value_of(site, name):
    return reveal(site.store, site.keys, "default", name)


def test_a_token_works_through_a_rotation_until_it_is_revoked(site):
    (token,) = site.cli("token", "create", "--role", "Viewer", "--name", "phone", "--expires=90d").stdout.splitlines()
    site.secret("A", "kept")
    server, rotated = site.serve(), site.cli_json("keys", "rotate")
    assert (rotated["resealed"], len(site.keys.keys()), value_of(site, "A")) == (1, 2, "kept")
    assert server.get("runs", token).status == 200
    listed = site.cli("token", "list").stdout
    assert listed.splitlines()[1].split()[:2] == ["phone", "viewer"] and token[-20:] not in listed
    assert "Did you mean 'phone'?" in site.cli("token", "revoke", "phon", code=2).stderr
    assert site.cli_json("token", "revoke", "phone")["status"] == "revoked"
    assert server.get("runs", token).status == 401


@pytest.mark.parametrize(
    ("piped", "stored"), [("a b \n", "a b "), ("\ufeff值\r\n", "值"), ("one\ntwo\n\n", "one\ntwo\n"), ("x", "x")]
)
def test_a_secret_loses_only_what_an_editor_adds(site, piped, stored):
    site.cli("secret", "set", "A", input=piped)
    assert value_of(site, "A") == stored


def test_items_listing_and_deletion(site):
    site.secret("A", "first&second")
    site.cli("secret", "set", "A", "--item", 2, input="other\n")
    assert "128 KiB" in site.cli("secret", "set", "A", input="x" * 200_000, code=2).stderr
    assert value_of(site, "A") == "first&other"
    assert site.cli_json("secret", "list") == site.read("secret.list")
    site.cli("secret", "delete", "A")
    assert value_of(site, "A") is None


def test_the_prompt_hides_and_keeps_a_value_longer_than_a_terminals_line(site):
    with terminal(site, "secret", "set", "COOKIE") as session:
        session.expect("Value of COOKIE")
        session.type(b"wrong\x15" + b"k" * 6000 + "错\x7f!\r".encode())
        assert "kk" not in session.finish()
    assert value_of(site, "COOKIE") == "k" * 6000 + "!"


def test_lost_keys_are_not_replaced_in_silence(site):
    site.secret("A", "x")
    os.unlink(site.keys.path)
    assert "keys rotate" in site.cli("secret", "set", "B", input="y", code=1).stderr
    assert not site.keys.keys()
    assert "set its secrets" in site.cli("keys", "rotate").stdout


def test_projects_are_apart_and_an_archived_one_only_reads(site):
    site.write("t.toml", '[tasks.a]\nrun = "true"')
    assert site.cli_json("project", "create", "lab", "--project", "lab")["status"] == "created"
    assert "Did you mean 'lab'?" in site.cli("apply", "t.toml", "--project", "labs", code=2).stderr
    site.cli("--project", "lab", "apply", "t.toml")
    assert site.cli_json("tasks")["tasks"] == []
    site.cli("project", "archive", "lab")
    assert "archived" in site.cli("run", "a", code=1, env={"QINGLONG_PROJECT": "lab"}).stderr
    assert len(site.cli_json("tasks", "--project=lab")["tasks"]) == 1 and site.runs("lab") == []


def test_audit_reads_past_one_page(site):
    for number in range(150):
        site.store.append_audit(AuditRecord("default", f"r{number}", "run.list", None, "denied", "forbidden", None, 1))
    page = site.cli_json("audit", "--limit", 140)
    assert [record["requestId"] for record in page["records"]] == [f"r{number}" for number in range(149, 9, -1)]
    assert page["hasMore"] and len(site.cli("audit", "--limit", 999).stdout.splitlines()) == 151


def test_a_cluster_moves_to_a_new_key_only_once_every_node_has_it(cluster_site):
    site, copy = cluster_site, cluster_site.root / "node-keys.json"
    site.secret("A", "kept")
    old = site.keys.active_id()
    copy.write_bytes((site.data / "keys.json").read_bytes())
    site.serve("--headless", "--keys", copy, "--node-name", "far", "--lease", "3s")
    elsewhere = site.root / "laptop"
    assert "nodes' key file" in site.cli("token", "create", "--role=admin", "--data", elsewhere, code=1).stderr
    assert "Live nodes hold key" in site.cli("keys", "rotate", "--data", elsewhere, code=1).stderr
    assert not elsewhere.exists()
    assert "keys reseal" in site.cli("keys", "rotate").stdout
    for line in ("token create --role admin", "secret set B", "keys reseal"):
        assert "lack: far" in site.cli(*line.split(), input="x", code=1).stderr
    assert keys_in_use(site.store) == {old}
    (site.root / "incoming").write_bytes((site.data / "keys.json").read_bytes())
    os.replace(site.root / "incoming", copy)
    wait_for(lambda: site.cli("keys", "reseal", code=None).returncode == 0)
    assert keys_in_use(site.store) == {site.keys.active_id()} != {old} and value_of(site, "A") == "kept"
