"""The load that a bundle must bear: 300 scheduled tasks, workflows that fill the job slots, API and MCP clients."""

import http.client
import itertools
import json
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from qinglong.model.states import ACTIVE_RUN
from tests.bench.bundle_site import PATIENCE
from tests.support.waiting import wait_for

PROJECT = "/api/v3/projects/default"
TASKS = 300
_ACTIVE = """
[tasks.plain]
run = ["true"]

[tasks.workflow]
overlap = "allow"

[tasks.workflow.steps.list]
run = 'for n in $(seq 32); do echo "ITEM_$n=$n"; done > "$QINGLONG_OUTPUT"'

[tasks.workflow.steps.each]
needs = ["list"]
for_each = [ITEMS]
secrets = ["COOKIE"]
run = 'test -n "$COOKIE" && seq 5000 && sleep 0.1'

[tasks.workflow.steps.flood]
run = "head -c 20000000 /dev/zero"

[tasks.workflow.steps.join]
needs = ["each", "flood"]
run = "echo joined"
""".replace("ITEMS", ", ".join(f'"{number}"' for number in range(32)))
_SCHEDULED = """
[tasks.check-in-{number}]
name = "Daily check-in for account {number}"
schedule = "{minute} {hour} * * {weekday}"
timezone = "Asia/Shanghai"
run = "python3 scripts/check_in.py --account {number} >/dev/null"
env = {{ ACCOUNT = "{number}" }}
timeout = "10m"
retries = 2
"""


def furnish(installation):
    """Fill the store, and return an admin's token. Nothing is due for days, so that an idle server is idle."""
    weekday = (int(time.strftime("%w")) + 4) % 7
    scheduled = (_SCHEDULED.format(number=n, minute=n % 60, hour=n % 24, weekday=weekday) for n in range(TASKS))
    installation.output("secret", "set", "COOKIE", stdin="session=0123456789abcdef")
    installation.apply(_ACTIVE + "".join(scheduled))
    return installation.output("token", "create", "--role", "admin")


def start_workflows(installation, count):
    return [installation.output("run", "workflow", "--detach") for _ in range(count)]


def ended(installation, run_id):
    """Waits for the run, and returns its status."""

    def status():
        (run,) = (run for run in installation.json("runs")["runs"] if run["id"] == run_id)
        return run["status"] not in ACTIVE_RUN and run["status"]

    return wait_for(status, f"run {run_id}")


def expect_success(installation, run_ids):
    for run_id in reversed(run_ids):
        assert ended(installation, run_id) == "succeeded", installation.attempt("why", run_id).stdout


class Api(http.client.HTTPConnection):
    def __init__(self, address, token):
        super().__init__("localhost" if address.startswith("unix:") else address, timeout=PATIENCE)
        self.address, self.headers = address, {"Authorization": f"Bearer {token}"}

    def connect(self):
        if not self.address.startswith("unix:"):
            super().connect()
            return
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(self.address.removeprefix("unix:"))
        self.sock.settimeout(PATIENCE)

    def ask(self, path, method="GET"):
        """The body of a success. Like a good client, it asks again when the server sheds load."""
        while True:
            self.request(method, path, headers=self.headers)
            reply = self.getresponse()
            body = reply.read()
            if reply.status != 503 or json.loads(body)["code"] != "server_overloaded":
                assert reply.status in (200, 202), f"{method} {path}: {reply.status} {body}"
                return body
            time.sleep(0.05)


def read_over_http(address, token, run_id, clients, requests):
    """Every kind of page, at its largest, from many connections at once. Returns the size of the largest reply."""
    run = f"{PROJECT}/runs/{run_id}"
    pages = [f"{PROJECT}/{name}" for name in ("runs", "overview", "tasks", "audit")]
    pages += [f"{run}/{name}" for name in ("events", "steps", "graph", "attempts")]
    with closing(Api(address, token)) as api:
        flood = next(a for a in json.loads(api.ask(f"{run}/attempts"))["attempts"] if a["stepKey"] == "flood")
        for path in ("/", "/api/v3/openapi.json", "/metrics"):
            api.ask(path)
    paths = [f"{page}?limit=64" for page in pages]
    paths += [run, f"{run}/diagnosis", f"{run}/attempts/{flood['id']}/log?length=32768"]

    def client(number):
        with closing(Api(address, token)) as api:
            return max(len(api.ask(paths[(number + turn) % len(paths)])) for turn in range(requests // clients))

    with ThreadPoolExecutor(clients) as pool:
        return max(pool.map(client, range(clients)))


class Mcp:
    def __init__(self, process):
        self.process, self.largest, self._ids = process, 0, itertools.count()
        client = {"name": "load", "version": "1"}
        self.ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        self._send(method="notifications/initialized")
        self.ask("tools/list")

    def _send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def ask(self, method, **params):
        self._send(id=next(self._ids), method=method, params=params)
        line = self.process.stdout.readline()
        self.largest = max(self.largest, len(line.encode()))
        result = json.loads(line)["result"]
        assert not result.get("isError"), result
        return result

    def call(self, tool, **arguments):
        return self.ask("tools/call", name=f"qinglong.{tool}", arguments=arguments)["structuredContent"]

    def read_everything(self, run_id, rounds):
        for _ in range(rounds):
            for tool in ("run.list", "task.list", "overview"):
                self.call(tool, limit=64)
            for tool in ("run.events.list", "run.steps.list"):
                assert self.call(tool, runId=run_id, limit=64)["found"]
            self.call("digest", limit=64)
            self.call("overview", search="daily account", limit=64)
            self.call("log.search", text="4999", limit=64)
            for tool in ("run.get", "run.diagnose"):
                assert self.call(tool, runId=run_id)["found"]
            assert self.call("run.log.excerpt", runId=run_id, stepKey="flood")["found"]


@contextmanager
def mcp_session(installation, token):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # Leaving closes its input, which is how a host ends it.
    with installation.start("mcp", variables={"QINGLONG_TOKEN": token}, **pipes) as process:
        yield Mcp(process)
    assert process.returncode == 0


def bear_everything(installation, server, token, *, workflows, clients, requests):
    """Workflows under API and MCP load. Returns the first run's id and the size of the largest HTTP reply."""
    (first,) = start_workflows(installation, 1)
    expect_success(installation, [first])
    with mcp_session(installation, token) as mcp, ThreadPoolExecutor() as pool:
        run_ids = start_workflows(installation, workflows)
        reading = pool.submit(mcp.read_everything, first, 10)
        largest = None if server.is_headless else read_over_http(server.address, token, first, clients, requests)
        reading.result()
    expect_success(installation, run_ids)
    return first, largest
