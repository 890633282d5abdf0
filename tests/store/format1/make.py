"""How local/ and cluster/ were made. Run it from the root of this repository, given a checkout of release 0.1.0:

    python -m tests.store.format1.make CHECKOUT

The release fills a store on each database and is killed in mid-work. What it then says about the store is recorded.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

from tests.support.postgres import start_server
from tests.support.released import FIXTURES, MADE_IN
from tests.support.site import Site
from tests.support.waiting import wait_for

TASKS = """
[tasks.accounts]
workdir = "/"
for_each = { secret = "COOKIES", split = "&" }
parallel = 1
retries = 1
retry_delay = "1ms"
overlap = "queue"
params = { STALL = "" }
run = '''
echo "$QINGLONG_STEP has ${#COOKIES} bytes"
if [ "$STALL $QINGLONG_ATTEMPT" = "$QINGLONG_STEP 1" ]; then exec sleep 5; fi
'''

[tasks.picky]
workdir = "/"
env = { SOME = { secret = "COOKIES", split = "&", pick = "2-max" } }
secrets = ["COOKIES"]
run = 'echo "${#SOME} of ${#COOKIES}"'

[tasks.check]
workdir = "/"
params = { WORD = "unset" }
run = 'echo "check 1 got $WORD"'

[tasks.deploy]
workdir = "/"
name = "部署"
schedule = "30 3 1 1 *"
steps.login = { secrets = ["PASSWORD"], run = 'echo "SESSION=$PASSWORD!" >> "$QINGLONG_OUTPUT"' }
steps.ask = { needs = ["login"], approval = "Go on?" }
steps.use = { needs = ["login", "ask"], run = 'echo "$SESSION has ${#SESSION} bytes"' }
steps.verify = { needs = ["use"], task = "check", env = { WORD = "deployed" } }

[tasks.broken]
workdir = "/"
notify = ["PHONE"]
run = "seq 400; exit 3"

[tasks.later]
workdir = "/"
retries = 1
retry_delay = "1h"
run = 'test "$QINGLONG_ATTEMPT" = 2'

[tasks.gone]
run = "echo once"
"""
CRONTAB = "GREETING=hello-from-cron\n# rotate\n15 4 1 1 * echo ${#GREETING}\n"
SECRETS = {"COOKIES": "pin=first&pin=second&&pin=the-third", "PASSWORD": "correct-horse-battery"}


class Refusing(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_error(503)


def fill(site, alert_url):
    """Returns the tokens and the runs, by name."""

    def start(*words):
        return site.cli("run", "--detach", *words).stdout.strip()

    def reach(run_id, status):
        wait_for(lambda: site.cli_json("show", run_id)["run"]["status"] == status)
        return run_id

    def token(*words):
        return site.cli("token", "create", "--role", *words).stdout.strip()

    site.cli("apply", site.write("tasks.toml", TASKS))
    site.cli("import", "crontab", site.write("crontab", CRONTAB), "--dialect", "debian")
    for name, value in (SECRETS | {"PHONE": alert_url}).items():
        site.cli("secret", "set", name, input=value)
    site.cli("project", "create", "old")
    site.cli("apply", site.write("old.toml", "tasks.elsewhere.run = 'true'"), "--project", "old")
    site.cli("project", "archive", "old")
    tokens = {"admin": token("admin"), "observer": token("observer"), "revoked": token("admin", "--name", "lost")}
    site.cli("token", "revoke", "lost")

    server = site.serve("--node-name", "router", "--log-cap", "1KiB")
    assert [server.get("runs", each).status for each in tokens.values()] == [200, 200, 401]
    assert server.post("tasks/gone/runs", tokens["observer"]).status == 403
    once = server.post("tasks/gone/runs", tokens["admin"]).json["runId"]
    twice = server.post("tasks/picky/runs", tokens["admin"], {"mutationId": "order-1"}).json["runId"]
    runs = {
        "gone": reach(once, "succeeded"),
        "picky": reach(twice, "succeeded"),
        "broken": reach(start("broken"), "failed"),
        "later": reach(start("later"), "retry_wait"),
        "deploy": reach(start("deploy"), "waiting_approval"),
    }
    wait_for(lambda: "503" in server.log)
    site.cli("delete", "gone")
    site.cli("disable", "deploy")
    site.cli("apply", site.write("tasks.toml", TASKS.replace("check 1", "check 2").partition("[tasks.gone]")[0]))
    runs["accounts"] = start("accounts", "-p", "STALL=main.2")
    runs["behind"] = start("accounts")
    wait_for(lambda: "main.2 has" in site.cli("logs", runs["accounts"]).stdout)
    server.kill()
    runs["queued"] = start("check")
    return {"tokens": tokens, "runs": runs}


def record(site, runs):
    commands = ["tasks", "runs", "export", "audit --limit 500", "secret list", "token list", "project list"]
    commands += ["tasks --project old", *(f"{verb} {run_id}" for run_id in runs for verb in ("show", "logs"))]
    return {
        command: [json.loads(line) for line in site.cli(*command.split(), "--json").stdout.splitlines()]
        for command in commands
    }


def dump_sqlite(path):
    with closing(sqlite3.connect(path)) as database:
        return "\n".join([*database.iterdump(), "PRAGMA user_version = 1;\n"])


def dump_postgres(postgres, url):
    command = [f"{postgres.binaries}/pg_dump", "--inserts", "--no-owner", url]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    return "".join(f"{line}\n" for line in lines if line and not line.startswith(("--", "\\")))


def make(checkout, target, alert_url, postgres=None):
    site = Site(MADE_IN, postgres and postgres.new_database())
    site.env |= {"PYTHONPATH": checkout, "PYTHONSAFEPATH": "1"}
    try:
        facts = fill(site, alert_url)
        facts["said"] = record(site, facts["runs"].values())
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(site.data, target / "data", ignore=shutil.ignore_patterns("run", "reserve", "qinglong.db*"))
        (target / "facts.json").write_text(json.dumps(facts, ensure_ascii=False, separators=(",", ":")) + "\n")
        if postgres:
            (target / "qinglong.sql").write_text(dump_postgres(postgres, site.database))
        else:
            (target / "qinglong.sql").write_text(dump_sqlite(site.folder.database))
            site.cli("backup", "backup.tar.gz")
            shutil.copy(site.root / "backup.tar.gz", target)
    finally:
        site.close()
        shutil.rmtree(site.root)


def main(checkout):
    receiver = HTTPServer(("127.0.0.1", 0), Refusing)
    Thread(target=receiver.serve_forever, daemon=True).start()
    alert_url = f"http://127.0.0.1:{receiver.server_port}/"
    make(checkout, FIXTURES / "local", alert_url)
    make(checkout, FIXTURES / "cluster", alert_url, start_server())


if __name__ == "__main__":
    main(sys.argv[1])
