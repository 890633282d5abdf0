"""From starting a process to its first answer: MCP, HTTP, and the commands that read."""

import compileall
import http.client
import json
import os
import socket
import statistics
import subprocess
import sysconfig
import time
import venv
from contextlib import closing

from tests.bench.pages_data import fill
from tests.bench.report import figure, heading, rss_mib, scratch_site
from tests.mcp.host import Host
from tests.support.broken_tasks import write_broken_tasks
from tests.support.server import Server
from tests.support.site import ROOT

ROUNDS = 9
OFFICIAL_SERVER = """
from mcp.server.mcpserver import MCPServer

server = MCPServer("minimal")

@server.tool()
def add(a: int, b: int) -> int:
    return a + b

server.run()
"""


def installed_python(folder):
    """An interpreter that finds our packages as after `pip install`.

    A development environment runs import hooks at every start. They would slow both sides and flatter each ratio.
    """
    venv.create(folder, symlinks=True)
    packages = sysconfig.get_path("purelib", "venv", {"base": str(folder)})
    with open(f"{packages}/paths.pth", "w") as paths:
        paths.write(f"{ROOT}\n{sysconfig.get_path('purelib')}\n")
    compileall.compile_dir(ROOT / "qinglong", quiet=1)
    (folder / "start.py").write_text("import sys\nfrom qinglong.cli.main import main\nsys.exit(main())\n")
    return str(folder / "bin/python"), str(folder / "start.py")


def medians(**trials):
    """The trials take turns, so that a busy moment slows them alike. The first round only warms the caches."""
    rounds = [{name: trial() for name, trial in trials.items()} for _ in range(ROUNDS + 1)][1:]
    return {name: [*map(statistics.median, zip(*(each[name] for each in rounds), strict=True))] for name in trials}


def since(began):
    return (time.perf_counter() - began) * 1000


def mcp_session(command, env, call):
    began = time.perf_counter()
    with Host(env, command) as host:
        host.initialize("2025-11-25")
        opened = since(began)
        host.result("tools/list")
        assert not host.result("tools/call", call).get("isError")
        return opened, since(began), rss_mib(host.process.pid)


def first_page(command, env, token):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    began = time.perf_counter()
    with subprocess.Popen([*command, "serve", "--listen", address], env=env, stderr=subprocess.DEVNULL) as server:
        try:
            while not _page_is_served(address, token):
                assert server.poll() is None, "The server did not start."
                time.sleep(0.002)
            return [since(began)]
        finally:
            server.terminate()


def _page_is_served(address, token):
    connection = http.client.HTTPConnection(address)
    try:
        connection.request("GET", "/api/v3/projects/default/runs", headers={"Authorization": f"Bearer {token}"})
        return bool(json.load(connection.getresponse())["runs"])
    except ConnectionRefusedError:
        return False
    finally:
        connection.close()


def waking_request(command, env, token, log):
    with closing(Server([*command, "serve", "--listen", "127.0.0.1:0"], env, log)) as server:
        began = time.perf_counter()
        assert server.get("runs", token).json["runs"]
        return [since(began)]


def falcon_import(python):
    script = "import time; began = time.perf_counter(); import falcon; print((time.perf_counter() - began) * 1000)"
    return [float(subprocess.check_output([python, "-c", script]))]


def to_exit(command, env):
    began = time.perf_counter()
    subprocess.run(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    return [since(began)]


def report_mcp(python, qinglong, env):
    heading("MCP, beside a one-tool server on the official SDK")
    official = [python, "-c", OFFICIAL_SERVER]
    found = medians(
        ours=lambda: mcp_session([*qinglong, "mcp"], env, {"name": "qinglong.overview"}),
        theirs=lambda: mcp_session(official, env, {"name": "add", "arguments": {"a": 1, "b": 2}}),
    )
    rows = (("first answer", "ms", 0.1), ("first tool result", "ms", None), ("RSS after it", "MiB", None))
    for (name, unit, goal), ours, theirs in zip(rows, found["ours"], found["theirs"], strict=True):
        figure(name, ours, unit, note=f"official SDK {theirs:.0f} {unit}")
        figure(f"{name}, as a share of the SDK's", ours / theirs, "x", at_most=goal)


def report_commands(python, qinglong, env, store, reads, run):
    heading(f"Read commands on Local with {store}, beside python -c pass")
    commands = {"bare": [python, "-c", "pass"]}
    commands |= {words: [*qinglong, *words.replace("RUN", run).split()] for words in reads}
    found = medians(**{name: lambda command=command: to_exit(command, env) for name, command in commands.items()})
    (bare,) = found.pop("bare")
    figure("python -c pass", bare, "ms")
    for words, (ms,) in found.items():
        goal = 15 if words == "tasks" and store.startswith("10,000") else 6
        figure(f"qinglong {words}", ms / bare, "x", at_most=goal, note=f"{ms:.0f} ms")


def main() -> None:
    with scratch_site() as site:
        site.cli("apply", write_broken_tasks(site.root))
        for _ in range(32):
            site.execute("fan-out")
        site.servers[0].stop()
        token, qinglong = site.token("viewer"), installed_python(site.root / "python")
        env = {"QINGLONG_DATA": str(site.data), "QINGLONG_TOKEN": token, "QINGLONG_SETTINGS": os.devnull}
        report_mcp(qinglong[0], qinglong, env)
        heading("HTTP")
        (ms,) = medians(serve=lambda: first_page(qinglong, env, token))["serve"]
        figure("start of serve to the first audited run page", ms, "ms", at_most=150)
        found = medians(
            waking=lambda: waking_request(qinglong, env, token, site.root / "waking.log"),
            falcon=lambda: falcon_import(qinglong[0]),
        )
        (ms,), (falcon,) = found.values()
        figure("the waking request, against Falcon's import", ms / falcon, "x", at_most=2, note=f"{ms:.0f} ms")
        reads = ("digest", "tasks", "runs", "show RUN", "logs RUN", "why RUN")
        others = ("export", "audit", "token list", "secret list")
        report_commands(qinglong[0], qinglong, env, "a few tasks", reads + others, "fan-out")
        with scratch_site() as large:
            run, store = (
                fill(large, 9_999, 1_000_000, 1024).workflow,
                "10,000 tasks, 1,000,000 runs and a 1,024-step run",
            )
            env |= {"QINGLONG_DATA": str(large.data)}
            report_commands(qinglong[0], qinglong, env, store, (*reads, "tasks --limit 64"), run)


if __name__ == "__main__":
    main()
