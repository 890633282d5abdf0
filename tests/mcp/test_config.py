"""What `mcp config` prints is run as a host would run it: elsewhere, and with none of our environment."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.mcp.host import Host

TASK = "[tasks.job]\nrun = 'true'"
SCRIPT = Path(sys.executable).with_name("qinglong")


def configure(site, *flags, env=None):
    done = site.cli("mcp", "config", *flags, env=env)
    assert "ql3c_" not in done.stdout + done.stderr
    (entry,) = json.loads(done.stdout)["mcpServers"].values()
    return entry


def start(entry, site):
    elsewhere = site.write("elsewhere/json.py", "raise SystemExit('the folder of the host was imported from')").parent
    return Host(entry.get("env", {}), [entry["command"], *entry["args"]], elsewhere)


def works(entry, site):
    with start(entry, site) as host:
        return host.call("task.get", taskId="job").get("found", False)


def token_names(site):
    return [name for (name,) in site.store.rows("SELECT name FROM credentials WHERE revoked_at_ms IS NULL ORDER BY 1")]


def test_entry_gives_an_observer_or_with_logs_a_viewer(any_site):
    any_site.apply(TASK)
    observer, viewer = configure(any_site), configure(any_site, "--logs")
    assert Path(observer["env"]["QINGLONG_TOKEN_FILE"]).stat().st_mode & 0o777 == 0o600
    with start(observer, any_site) as host:
        assert not any("." in tool["name"] for tool in host.result("tools/list")["tools"])
        assert host.call("task.get", taskId="job")["found"]
        assert host.call("run.log.excerpt", runId="none")["code"] == "forbidden"
    with start(viewer, any_site) as host:
        assert host.call("run.log.excerpt", runId="none") == {"found": False}


def test_installed_script_with_relative_settings_on_a_new_store(site):
    command = [SCRIPT, "--data", "my data", "--keys", "ring.json", "mcp", "config"]
    printed = subprocess.run(command, cwd=site.root, env=site.env, capture_output=True, check=True).stdout
    entry = json.loads(printed)["mcpServers"]["qinglong"]
    assert entry["command"] == str(SCRIPT)
    with start(entry, site) as host:
        assert host.call("task.list") == {"tasks": [], "hasMore": False}


@pytest.mark.parametrize(
    ("host", "parse", "table", "file"),
    [
        ("VSCode", json.loads, "servers", ".vscode/mcp.json"),
        ("codex", tomllib.loads, "mcp_servers", "~/.codex/config.toml"),
        ("zed", json.loads, "context_servers", "settings.json"),
        ("cursor", json.loads, "mcpServers", "~/.cursor/mcp.json"),
    ],
)
def test_each_host_gets_its_own_form_and_the_name_of_its_file(site, host, parse, table, file):
    site.apply(TASK)
    done = site.cli("mcp", "config", "--host", host)
    entry = parse(done.stdout)[table]["qinglong"]
    assert file in done.stderr
    assert entry.get("type") == ("stdio" if host in ("VSCode", "cursor") else None)
    assert works(entry, site)


def test_entry_keeps_its_project(site):
    site.apply(TASK, "lab")
    assert works(configure(site, "--project", "lab"), site)


def test_repeating_keeps_one_token_and_mends_a_lost_one(site):
    site.apply(TASK)
    entry = configure(site)
    path = Path(entry["env"]["QINGLONG_TOKEN_FILE"])
    first = path.read_text()
    assert (configure(site), path.read_text()) == (entry, first)
    harms = (path.unlink, lambda: path.write_text(first), lambda: site.cli("token", "revoke", "mcp-config-observer"))
    for harm in harms:
        harm()
        assert not works(entry, site)
        assert configure(site) == entry and works(entry, site)
        assert token_names(site) == ["mcp-config-observer"]


def test_stronger_token_in_the_observer_s_file_is_replaced(site):
    path = Path(configure(site)["env"]["QINGLONG_TOKEN_FILE"])
    path.write_text(admin := site.token("admin"))
    configure(site)
    assert admin not in path.read_text()


def test_machines_of_a_cluster_keep_their_own_tokens(cluster_site):
    cluster_site.apply(TASK)
    entries = [configure(cluster_site, "--data", name, "--keys", cluster_site.keys.path) for name in ("a", "b")]
    assert all(works(entry, cluster_site) for entry in entries)


# Like the real ones, neither passes on the environment, and only the first splits its words again.
RELAYS = {"ssh": 'shift; exec env -i /bin/sh -c "$*"', "docker": 'shift; exec env -i "$@"'}


@pytest.mark.parametrize("relay", RELAYS)
def test_settings_reach_the_far_side(site, relay):
    program = site.write(f"bin/{relay}", f"#!/bin/sh\n{RELAYS[relay]}\n")
    program.chmod(0o755)
    site.apply(TASK)
    awkward = site.root / "it's $my; 数据"
    awkward.symlink_to(site.data)
    assert works(configure(site, "--via", f"{program} far-side", "--data", awkward), site)


@pytest.mark.parametrize("place", ["user", "query", "PGPASSWORD"])
def test_database_password_works_without_being_printed(cluster_site, postgres, place):
    cluster_site.apply(TASK)
    database, password = cluster_site.database.rpartition("/")[2], "hunter2%40%22x"
    postgres.sql(f"""CREATE ROLE {database} LOGIN SUPERUSER PASSWORD 'hunter2@"x'""")
    url = postgres.url(database, f"{database}:{password}" if place == "user" else database)
    env = {"QINGLONG_DATABASE": url + (f"?password={password}" if place == "query" else ""), "PGADMIN_KEY": "hunter2"}
    entry = configure(cluster_site, env=env | ({"PGPASSWORD": 'hunter2@"x'} if place == "PGPASSWORD" else {}))
    assert "hunter2" not in json.dumps(entry)
    assert Path(entry["env"]["QINGLONG_SETTINGS"]).stat().st_mode & 0o777 == 0o600
    assert works(entry, cluster_site)


@pytest.mark.parametrize(
    "words",
    [
        ("config", "--via", " "),
        ("config", "--via", "ssh 'x"),
        ("--logs",),
        ("config", "--host", "ed"),
        ("config", "--project", "none"),
    ],
)
def test_bad_usage_changes_nothing(site, words):
    assert site.cli("mcp", *words, code=2).stdout == ""
    assert not site.data.exists()
