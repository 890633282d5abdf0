"""The database's password, and the role for MCP."""

import subprocess

import pytest

from qinglong.mcp.tools import TOOLS
from qinglong.model.errors import InputError, StoreError
from qinglong.store.postgres.store import PostgresStore
from tests.mcp.host import Host
from tests.support.site import ROOT

PASSWORD, QUOTED = "hush p@ss:hush", "hush%20p%40ss%3Ahush"


@pytest.fixture
def guarded(postgres):
    """The URL, less its password, of a database whose owner needs one and is no superuser."""
    name = postgres.new_database().rpartition("/")[2]
    postgres.sql(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'; ALTER DATABASE {name} OWNER TO {name}")
    return postgres.url(name, user=name)


@pytest.mark.parametrize("way", ["flag", "flag=", "variable", "parameter", "PGPASSWORD", "passfile"])
def test_a_job_finds_the_password_nowhere(make_site, guarded, way):
    url = guarded.replace("@", f":{QUOTED}@")
    site = make_site(url)
    passfile = site.write("pgpass", "*:*:*:*:" + PASSWORD.replace(":", "\\:"))
    passfile.chmod(0o600)
    flags, env = {
        "flag": (["--database", url], {}),
        "flag=": ([f"--database={url}"], {"QINGLONG_DATABASE": ""}),
        "variable": ([], {}),
        "parameter": ([], {"QINGLONG_DATABASE": f"{guarded}?password={QUOTED}"}),
        "PGPASSWORD": ([], {"QINGLONG_DATABASE": guarded, "PGPASSWORD": PASSWORD}),
        "passfile": ([], {"QINGLONG_DATABASE": guarded, "PGPASSFILE": str(passfile)}),
    }[way]
    look = "cat /proc/$PPID/cmdline /proc/$PPID/environ; env; ls -l /proc/$PPID/fd/"
    file = site.write("tasks.toml", f'[tasks.look]\nrun = "{look}"')
    server = site.serve("--headless", "--apply", file, *flags, env=env)
    seen = site.log(site.execute("look"))
    assert "\0serve\0" in seen and "QINGLONG_DATA=" in seen
    assert "hush" not in seen + server.log and "memfd" not in seen
    assert server.stop() == 0


def test_a_wrong_password_is_not_repeated(make_site, guarded):
    refusal = make_site(guarded.replace("@", ":hush@")).cli("tasks", code=1).stderr
    assert "password authentication failed" in refusal and guarded in refusal and "hush" not in refusal


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:a@hush@127.0.0.1/db",
        "postgresql://me:hush/hush@127.0.0.1/db",
        "postgresql://me:1/hush@127.0.0.1/db",
        "postgresql://me:hush%zz@127.0.0.1/db",
        "postgresql://me:hush%ff@127.0.0.1/db",
        "postgresql://me:hush hush@127.0.0.1/db",
        "postgresql://me:hush@[::1/db",
        "postgresql://me@127.0.0.1/db?password=hush&hush",
    ],
)
def test_a_malformed_url_is_not_repeated(url):
    with pytest.raises(InputError, match="%40") as refusal:
        PostgresStore(url)
    assert "hush" not in refusal.value.message


def test_the_mcp_role_serves_every_tool_and_can_do_nothing_else(cluster_site, postgres):
    site, name = cluster_site, cluster_site.database.rpartition("/")[2]
    site.secret("KEY", "one")
    site.apply('[tasks.t]\nsecrets = ["KEY"]\nrun = "true"')
    site.execute("t")
    site.secret("KEY", "two")
    site.apply('[tasks.t]\nsecrets = ["KEY"]\nrun = "echo broken; false"\n[tasks.w]\nruns_on = ["x"]\nrun = "true"')
    failed, waiting = site.execute("t"), site.start("w")
    grants = [f"{postgres.binaries}/psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", ROOT / "deploy/postgres/mcp-role.sql"]
    for _ in range(2):
        subprocess.run([*grants, site.database], check=True, capture_output=True)
    postgres.sql("ALTER ROLE qinglong_mcp PASSWORD 'mcp'")
    limited = postgres.url(name, user="qinglong_mcp:mcp")

    calls = [(tool, {"runId": failed}) for tool in ("run.get", "run.events.list", "run.steps.list", "run.log.excerpt")]
    calls += [(tool, {}) for tool in ("run.list", "run.history", "task.list", "overview")]
    calls += [("digest", {}), ("log.search", {"text": "broken"}), ("overview", {"search": "t", "state": "failing"})]
    calls += [("task.get", {"taskId": "t"}), ("run.diagnose", {"taskId": "t"}), ("run.diagnose", {"runId": waiting})]
    assert len({tool for tool, _ in calls}) == len(TOOLS)
    env, answers = site.env | {"QINGLONG_TOKEN": site.token("viewer")}, []
    for database in (limited, site.database):
        with Host(env | {"QINGLONG_DATABASE": database}) as host:
            host.initialize("2025-06-18")
            answers.append([host.call(tool, **arguments) for tool, arguments in calls])
    for digest in (each for answer in answers for each in answer if "untilMs" in each):
        del digest["sinceMs"], digest["untilMs"], digest["upcomingUntilMs"]
    assert answers[0] == answers[1]
    assert not [answer for answer in answers[0] if "code" in answer]
    assert "KEY" in str(answers[0][-2]) and "broken" in str(answers[0][3])
    assert site.store.rows("SELECT count(*) FROM audit WHERE subject LIKE 'token:%'") == [(2 * len(calls),)]

    store = PostgresStore(limited, "audit")
    tables = [table for (table,) in site.store.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")]
    forbidden = [f"DELETE FROM {table}" for table in tables]
    forbidden += [f"INSERT INTO {table} DEFAULT VALUES" for table in tables if table != "audit"]
    forbidden += ["UPDATE credentials SET role = 'admin'", "UPDATE audit SET outcome = ''", "SELECT * FROM audit"]
    forbidden += ["SELECT sealed FROM secrets", "SELECT definition FROM revisions", "SELECT content FROM outputs"]
    forbidden += ["SELECT sealed FROM secret_items", "SELECT sealed FROM secret_undo", "SELECT payload FROM alerts"]
    for statement in forbidden:
        with pytest.raises(StoreError, match="lacks a privilege"):
            store.rows(statement)
    store.close()
