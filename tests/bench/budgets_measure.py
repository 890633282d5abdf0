"""Takes the figures that budgets.toml gates, from outside the processes, on bundles built here and now."""

import compileall
import json
import os
import signal
import subprocess
import time
from contextlib import closing
from pathlib import Path

from deploy.bundle import ARTIFACTS, build
from qinglong.model.limits import KIB, MIB
from qinglong.store.sqlite.store import SqliteStore
from tests.bench import bundle_load as load
from tests.bench.bundle_site import Installation, bare_python, native_paths
from tests.support import postgres
from tests.support.waiting import stat_fields, wait_for

# The one thing that /proc cannot tell. Python's start-up loads this, and it imports nothing new.
_PROBE = """
import _signal, os, sys

def list_modules(*_):
    with open(sys.prefix + "/listing", "w") as file:
        # A minus marks a module that the process has ruled out.
        names = [name if module else f"-{name}" for name, module in list(sys.modules.items())]
        file.write(" ".join(name for name in names if name != "module_probe"))
    os.rename(sys.prefix + "/listing", f"{sys.prefix}/modules-{os.getpid()}")

_signal.signal(_signal.SIGUSR2, list_modules)
"""
_IMPORT_AND_WAIT = """
import sys
sys.path.insert(0, sys.argv[1])
sys.modules.update({name[1:]: None for name in sys.argv[2:] if name[0] == "-"})
for name in sys.argv[2:]:
    name[0] == "-" or __import__(name)
print(flush=True)
sys.stdin.read()
"""


def proc(pid, file, field):
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def memory_mib(pid, field="VmRSS"):
    return proc(pid, "status", field) * KIB / MIB


def size(*paths):
    files = [file for path in paths for file in (path, *path.rglob("*")) if file.is_file()]
    return {"size_mib": sum(file.stat().st_size for file in files) / MIB}


def settle(pid):
    """Wait until the process has used no CPU for half a second."""

    def quiet():
        before = _cpu_ticks(pid)
        time.sleep(0.5)
        return _cpu_ticks(pid) == before

    wait_for(quiet, "the process to go idle")


def _names_of_children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [Path(f"/proc/{child}/comm").read_text().strip() for file in lists for child in file.read_text().split()]


def _cpu_ticks(pid):
    return stat_fields(pid)[11:13]


class Bench:
    def __init__(self, folder, artifacts=ARTIFACTS):
        self.folder, self.python = folder, folder / "python"
        packages = bare_python(self.python)
        (packages / "module_probe.py").write_text(_PROBE)
        (packages / "module_probe.pth").write_text("import module_probe\n")
        compileall.compile_file(packages / "module_probe.py", quiet=1)
        self.bundles = {name: build(name, folder / "bundles" / name) for name in artifacts}

    def install(self, name, artifact, **settings):
        return Installation(self.bundles[artifact], self.folder / name, self.python / "bin", **settings)

    def modules(self, pid):
        listing = self.python / f"modules-{pid}"
        os.kill(pid, signal.SIGUSR2)
        wait_for(listing.exists, "the list of modules")
        names = listing.read_text().split()
        listing.unlink()
        return names

    def memory_after_importing(self, artifact, names):
        command = [self.python / "bin/python", "-E", "-c", _IMPORT_AND_WAIT, self.bundles[artifact] / "lib", *names]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdout.readline(), "The imports failed."
            return memory_mib(process.pid)

    def idle(self, artifact, pid):
        settle(pid)
        resident, names = memory_mib(pid), self.modules(pid)
        ours = [name for name in names if name.partition(".")[0] == "qinglong"]
        imported = self.memory_after_importing(artifact, [*ours, *(name for name in names if "." not in name)])
        above = imported - self.memory_after_importing(artifact, [])
        return {"idle_rss_mib": resident, "imports_rss_mib": above, "never_loads_idle": names}

    def after_load(self, pid):
        peak, threads = memory_mib(pid, "VmHWM"), proc(pid, "status", "Threads")
        return {"peak_rss_mib": peak, "threads": threads, "never_loads": self.modules(pid)}

    def server(self, name, artifact, clients=0, workflows=3, **settings):
        """`clients` is as many as the profile accepts at once."""
        installation = self.install(name, artifact, **settings, **({"listen": "127.0.0.1:0"} if clients else {}))
        token = load.furnish(installation)
        with installation.serving() as server:
            if clients:
                assert server.get("/api/v3/wake-up").status == 404
            figures = self.idle(artifact, server.pid)
            if name == "edge":
                figures |= _bytes_written(installation, server, token)
            run_id, largest = load.bear_everything(
                installation, server, token, workflows=workflows, clients=clients, requests=2000
            )
            figures |= self.after_load(server.pid) | size(self.bundles[artifact])
            server.stop_cleanly()
        if clients:
            figures["largest_response_kib"] = largest / KIB
        return figures, (installation, token, run_id)

    def asleep(self):
        installation = self.install("asleep", "edge", listen="127.0.0.1:0", http_idle="200ms", grace="0s")
        token = load.furnish(installation)
        with installation.serving() as server:
            settle(server.pid)
            at_first = memory_mib(server.pid)
            installation.apply('[tasks.daemon]\nkeep_alive = true\nrun = ["sleep", "600"]')
            assert server.get("runs", token).status == 200
            wait_for(lambda: "HTTP sleeps" in server.log, "the server to sleep")
            assert server.get("/readyz").status == 200
            installation.apply('[tasks.tick]\nschedule = "* * * * * *"\nrun = "true"')
            wait_for(lambda: len(installation.json("runs")["runs"]) > 2, "a firing")
            installation.output("disable", "tick")
            settle(server.pid)
            assert _names_of_children(server.pid) == ["sleep"], "A process of ours is not counted."
            resident, names = max(at_first, memory_mib(server.pid)), self.modules(server.pid)
            server.stop_cleanly()
        return {"asleep_rss_mib": resident, "never_loads_asleep": names}

    def mcp(self, installation, token, run_id):
        with load.mcp_session(installation, token) as mcp:
            mcp.call("task.list")
            figures = self.idle("headless", mcp.process.pid)
            mcp.read_everything(run_id, 100)
            return figures | self.after_load(mcp.process.pid) | {"largest_response_kib": mcp.largest / KIB}

    def cluster(self):
        database = postgres.start_server()
        try:
            return self.server("cluster", "cluster", 128, 8, database=database.new_database())[0]
        finally:
            database.stop()

    def everything(self):
        """Yields each artifact's name and figures."""
        figures, used = self.server("headless", "headless")
        yield "headless", figures
        yield "mcp", self.mcp(*used)
        yield "edge", self.server("edge", "edge", 16)[0] | self.asleep()
        yield "standalone", self.server("standalone", "edge", 128, 8, profile="standalone")[0]
        yield "cluster", self.cluster()
        yield "console", {"size_kib": size(self.bundles["edge"] / "lib/qinglong/console")["size_mib"] * KIB}
        yield "pynacl", {"size_mib": _native_mib("pynacl"), "imports_rss_mib": self._pynacl_memory()}
        yield "psycopg_binary", {"size_mib": _native_mib("psycopg_binary")}

    def _pynacl_memory(self):
        before = ["qinglong.service"]
        without, loaded = (self.memory_after_importing("headless", before + more) for more in ([], ["nacl.secret"]))
        return loaded - without


def _native_mib(name):
    return size(*native_paths(name))["size_mib"]


def _bytes_written(installation, server, token, count=200):
    """What the server hands to write calls, checkpoints included. One at a time, so that no commits are shared."""
    with closing(load.Api(server.address, token)) as api, closing(SqliteStore(installation.data)) as store:
        start = proc(server.pid, "io", "wchar")
        for _ in range(count):
            run_id = json.loads(api.ask(f"{load.PROJECT}/tasks/plain/runs", "POST"))["runId"]
            # Asking the API would add audit records to the count.
            succeeded = "SELECT 1 FROM runs WHERE id = ? AND status = 'succeeded'"
            wait_for(lambda run_id=run_id, sql=succeeded: store.row(sql, [run_id]), "a plain run")
        after_runs = proc(server.pid, "io", "wchar")
        for _ in range(count * 5):
            api.ask(f"{load.PROJECT}/runs")
        after_reads = proc(server.pid, "io", "wchar")
    return {
        "written_per_run_kib": (after_runs - start) / count / KIB,
        "written_per_read_kib": (after_reads - after_runs) / (count * 5) / KIB,
    }
