"""demo: a real workflow in a throw-away store, read back as any HTTP or MCP client would."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from tempfile import TemporaryDirectory
from typing import Any

from qinglong import __version__
from qinglong.cli.context import Context
from qinglong.cli.output.diagnosis import print_diagnosis
from qinglong.cli.output.runs import print_runs, print_steps
from qinglong.cli.output.table import status_cell, table
from qinglong.cli.output.terminal import BOLD, say
from qinglong.model.errors import QinglongError
from qinglong.model.shapes import Json

_PATIENCE = 120


class _Site:
    """Runs qinglong on the throw-away store, out of reach of the user's own settings."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("QINGLONG_")} | {
            "QINGLONG_SETTINGS": os.devnull,
            "QINGLONG_DATA": os.path.join(folder, "store"),
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        }

    def start(self, *words: str, **streams: Any) -> "subprocess.Popen[str]":
        sys.stdout.flush()
        command = [sys.executable, "-m", "qinglong", *words]
        return subprocess.Popen(command, cwd=self._folder, env=self.env, encoding="utf-8", **streams)

    def show(self, *words: str, expected: int = 0) -> None:
        _heading(f"$ qinglong {' '.join(words)}")
        with self.start(*words, stderr=subprocess.STDOUT) as process:
            if process.wait() != expected:
                raise QinglongError(f"The demo's '{words[0]}' ended with exit code {process.returncode}.")

    def ask(self, *words: str, stdin: str = "") -> str:
        with self.start(*words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            output, errors = process.communicate(stdin)
        if process.returncode:
            raise QinglongError(f"The demo's '{words[0]}' failed: {errors.strip()}")
        return output.strip()

    @contextmanager
    def serving(self) -> Iterator[str]:
        """Yields the server's address."""
        with self.start("serve", "--listen", "127.0.0.1:0", "--grace", "0s", stderr=subprocess.PIPE) as server:
            try:
                said = ""
                for line in server.stderr or ():
                    said += line
                    if line.rstrip().endswith("ready"):
                        break
                else:
                    raise QinglongError(f"The demo's server did not start: {said.strip()}")
                yield said.partition("listening on http://")[2].split()[0].rstrip(",.;/")
            finally:
                server.terminate()
                server.communicate()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(context: Context) -> int:
    # Being told to stop must clean up too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with TemporaryDirectory(prefix="qinglong-demo-") as folder:
        shutil.copy(os.path.join(os.path.dirname(__file__), "demo.toml"), folder)
        site = _Site(folder)
        say("A workflow with parallel steps, a fan-out, a retry, and one step that is meant to fail.")
        with site.serving() as address:
            site.show("apply", "demo.toml")
            site.show("run", "report", expected=1)
            token = site.env["QINGLONG_TOKEN"] = site.ask("token", "create", "--role", "viewer")
            _over_http(address, token)
            _over_mcp(site)
    say("\nThat failure was the point: 'publish' copies into a folder that does not exist.")
    say("The store is gone again. 'qinglong help' lists the commands.")
    return 0


def _heading(text: str) -> None:
    say(f"\n{text}", BOLD)


def _now() -> int:
    return time.time_ns() // 1_000_000


def _get(address: str, token: str, path: str) -> Json:
    path = f"/api/v3/projects/default{path}"
    _heading(f"HTTP: GET http://{address}{path}")
    with closing(HTTPConnection(address, timeout=_PATIENCE)) as connection:
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
        reply = connection.getresponse()
        body: Json = json.load(reply)
    if reply.status != 200:
        raise QinglongError(f"The demo's server answered {reply.status}: {body['message']}")
    return body


def _over_http(address: str, token: str) -> None:
    runs = _get(address, token, "/runs")["runs"]
    print_runs(runs, _now())
    steps = _get(address, token, f"/runs/{runs[0]['id']}/steps")["steps"]
    print_steps(runs[0], sorted(steps, key=lambda step: step["readyAtMs"] or sys.maxsize), _now())


def _call(site: _Site, tool: str, **arguments: str) -> Json:
    _heading(f"MCP: {tool} {json.dumps(arguments)}")
    client = {"name": "qinglong-demo", "version": __version__}
    messages = (
        {
            "id": 1,
            "method": "initialize",
            "params": {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client},
        },
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": tool, "arguments": arguments}},
    )
    lines = site.ask("mcp", stdin="".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages))
    reply = json.loads(lines.rpartition("\n")[2])
    if "structuredContent" not in reply.get("result", ()):
        raise QinglongError(f"The demo's call of {tool} failed: {reply}")
    return dict(reply["result"]["structuredContent"])


def _over_mcp(site: _Site) -> None:
    runs = _call(site, "qinglong.run.list")["runs"]
    print_runs(runs, _now())
    steps = _call(site, "qinglong.run.steps.list", runId=runs[0]["id"])["steps"]
    rows = [(s["stepKey"], status_cell(s["status"]), str(s["attemptCount"]), s.get("resultCode", "")) for s in steps]
    table(("STEP", "STATUS", "ATTEMPTS", "RESULT"), rows)
    print_diagnosis(_call(site, "qinglong.run.diagnose", taskId="report"), _now())
