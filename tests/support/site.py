"""One installation for a test: a folder, a store on either database, and the product's processes on it."""

import base64
import json
import os
import subprocess
import sys
import textwrap
from functools import cached_property
from pathlib import Path

from qinglong.control import runs, secrets, tasks, tokens
from qinglong.keys.ring import KeyRing
from qinglong.model.states import ENDED_RUN
from qinglong.model.taskfile import parse_task_file
from qinglong.operations.reads import READS
from qinglong.operations.table import Call
from qinglong.store.folder import DataFolder
from qinglong.store.sqlite.store import SqliteStore
from qinglong.store.writes.access import create_project
from tests.support.server import Server
from tests.support.waiting import wait_for

QINGLONG = [sys.executable, "-m", "qinglong"]
ROOT = Path(__file__).parents[2]


class Site:
    """`cli` and `serve` start real processes. The other methods work in this process, which is far quicker.

    Nothing is created in the data folder until one of them needs it. Jobs start in `root`.
    """

    def __init__(self, root, database=None):
        self.root, self.database = Path(root), database
        self.root.mkdir(parents=True, exist_ok=True)
        self.data = self.root / "data"
        self.folder, self.keys = DataFolder(str(self.data)), KeyRing(str(self.data / "keys.json"))
        self.env = {**os.environ, "QINGLONG_DATA": str(self.data), "TZ": "UTC", "PYTHONPATH": str(ROOT)}
        self.env |= {"QINGLONG_DATABASE": database} if database else {}
        self.servers = []

    def cli(self, *words, code=0, input="", env=None):
        """Asserts the exit code, unless `code` is None."""
        done = subprocess.run(
            [*QINGLONG, *map(str, words)],
            env=self.env | (env or {}),
            cwd=self.root,
            input=input,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert code is None or done.returncode == code, f"exit {done.returncode}: {done.stdout}{done.stderr}"
        return done

    def cli_json(self, *words):
        return json.loads(self.cli(*words, "--json").stdout)

    def serve(self, *flags, env=None, prefix=(), wait=True):
        """On a free port. `prefix` is a command to run it under."""
        command = [*prefix, *QINGLONG, "serve", "--listen", "127.0.0.1:0", *map(str, flags)]
        log = self.root / f"server-{len(self.servers)}.log"
        self.servers.append(Server(command, self.env | (env or {}), log, wait=False))
        return self.servers[-1].wait_until_ready() if wait else self.servers[-1]

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    @cached_property
    def store(self):
        """Created on first use, with the default project and the keys."""
        self.folder.create(database=False)
        if self.database:
            from qinglong.store.postgres.store import PostgresStore

            store = PostgresStore(self.database, "create")
        else:
            store = SqliteStore(str(self.data), "create")
        with store.transaction() as tx:
            create_project(tx, "default")
        with self.folder.locked():
            if not self.keys.keys():
                self.keys.add_key()
        return store

    def change(self, function, *args, **kwargs):
        """Calls one of control's or store.writes' functions in a transaction of its own."""
        with self.store.transaction() as tx:
            return function(tx, *args, **kwargs)

    def apply(self, toml, project="default"):
        definitions = parse_task_file(textwrap.dedent(toml).encode(), str(self.root), "UTC")
        self.change(create_project, project)
        submitted = {task_id: tasks.Submitted(each, "tasks.toml") for task_id, each in definitions.items()}
        return self.change(tasks.apply, project, submitted)

    def token(self, role="admin", project="default", name=None, lifetime_ms=None):
        self.change(create_project, project)
        return self.change(tokens.create, self.keys, project, role, name or tokens.default_name(role), lifetime_ms)

    def secret(self, name, value, project="default"):
        self.change(secrets.put, self.keys, project, name, value)

    def start(self, task_id, project="default", **params):
        """Queues a run and returns its id. A server must be up for it to go anywhere."""
        return self.change(runs.start, project, task_id, params)["runId"]

    def cancel(self, run_id, project="default"):
        return self.change(runs.cancel, project, run_id)["status"]

    def read(self, operation, project="default", role="admin", **args):
        return READS[operation].handler(Call(self.store, self.keys, project, role, args))

    def run(self, run_id, project="default"):
        return self.read("run.get", project, runId=run_id)["run"]

    def wait(self, run_id, *statuses, project="default"):
        """The run, once it has one of the statuses; by default, once it has ended."""
        wait_for(
            lambda: self.run(run_id, project)["status"] in (statuses or ENDED_RUN),
            lambda: f"{statuses or 'the end'} of {self.run(run_id, project)}: {[each.log for each in self.servers]}",
        )
        return self.run(run_id, project)

    def execute(self, task_id, project="default", **params):
        """Runs a task to its end, starting a server if none is up. Returns the run's id."""
        run_id = self.start(task_id, project, **params)
        if all(server.process.poll() is not None for server in self.servers):
            self.serve("--headless")
        return self.wait(run_id, project=project)["id"]

    def _all(self, operation, name, cursor, project, **args):
        items = []
        while True:
            page = self.read(operation, project, limit=64, **args)
            items += page[name]
            if not page["hasMore"]:
                return items
            args |= {parameter: items[-1][field] for parameter, field in cursor.items()}

    def runs(self, project="default", **filters):
        """Newest first."""
        cursor = {"after_created_at_ms": "createdAtMs", "after_run_id": "id"}
        return self._all("run.history", "runs", cursor, project, **filters)

    def steps(self, run_id, project="default"):
        """By key."""
        cursor = {"after_step_key": "stepKey", "after_step_run_id": "id"}
        return {step["stepKey"]: step for step in self._all("run.steps.list", "steps", cursor, project, runId=run_id)}

    def events(self, run_id, project="default"):
        return self._all("run.events.list", "events", {"after_sequence": "sequence"}, project, runId=run_id)

    def attempts(self, run_id, project="default"):
        return self._all("run.attempts.list", "attempts", {"after_attempt_id": "id"}, project, runId=run_id)

    def log(self, run_id, step_key="main", project="default"):
        """All that is kept of the log of the step's latest attempt."""
        attempt = [each for each in self.attempts(run_id, project) if each["stepKey"] == step_key][-1]
        content, offset = b"", 0
        while True:
            part = self.read("run.log.read", project, runId=run_id, attemptId=attempt["id"], offset=offset)
            content, offset = content + base64.b64decode(part["content"]), part["range"]["endExclusive"]
            if offset >= part["range"]["totalBytes"]:
                return content.decode(errors="surrogateescape")

    def close(self):
        for server in self.servers:
            server.close()
        if "store" in vars(self):
            self.store.close()
