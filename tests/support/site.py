"""One installation for a test: a folder, a store on either database, and the product's processes on it."""

import base64
import json
import os
import pkgutil
import subprocess
import sys
import textwrap
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path

from qinglong import operations, settings
from qinglong.installation import Installation
from qinglong.model.states import ENDED_RUN
from qinglong.model.taskfile import parse_task_file
from qinglong.operations.callers import OwnerCaller
from qinglong.operations.operation import Call, Operation
from qinglong.operations.perform import perform
from tests.support.server import Server
from tests.support.waiting import wait_for

QINGLONG = [sys.executable, "-m", "qinglong"]
ROOT = Path(__file__).parents[2]


@cache
def all_operations():
    """By name, with or without a route."""
    modules = [
        import_module(found.name) for found in pkgutil.walk_packages(operations.__path__, "qinglong.operations.")
    ]
    found = [value for module in modules for value in vars(module).values() if isinstance(value, Operation)]
    return {operation.name: operation for operation in sorted(found, key=lambda operation: bool(operation.path))}


class Site:
    """`cli` and `serve` start real processes. The other methods work in this process, which is far quicker.

    Nothing is created in the data folder until one of them needs it. Jobs start in `root`.
    """

    def __init__(self, root, database=None):
        self.root, self.database = Path(root), database
        self.root.mkdir(parents=True, exist_ok=True)
        self.data = self.root / "data"
        given = {"data": str(self.data), "database": database, "timezone": "UTC"}
        self.installation = Installation(settings.with_defaults(given))
        self.folder, self.keys = self.installation.folder, self.installation.keys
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
        return self.installation.open_store("create")

    def let_go(self):
        """Closes this process's connection. The next use of the site opens another."""
        vars(self).pop("store", None)
        self.installation.close()

    def perform(self, operation, body=None, /, project="default", **args):
        """The operation of that name, as the owner."""
        self.store  # noqa: B018
        return perform(OwnerCaller(self.installation, project), all_operations()[operation], args, lambda: body).body

    def change(self, function, *args, **kwargs):
        """For what no operation does: calls a function of control or store.writes in a transaction of its own."""
        with self.store.transaction() as tx:
            return function(tx, *args, **kwargs)

    def project(self, project):
        if project != "default" and project not in [
            each["projectId"] for each in self.perform("project.list")["projects"]
        ]:
            self.perform("project.create", name=project)
        return project

    def apply(self, toml, project="default"):
        """Returns the changes."""
        definitions = parse_task_file(textwrap.dedent(toml).encode(), str(self.root), "UTC")
        tasks = {task_id: (definition, "tasks.toml") for task_id, definition in definitions.items()}
        return self.perform("task.apply", project=self.project(project), tasks=tasks, prune=[], dryRun=False)["changes"]

    def token(self, role="admin", project="default", name=None, lifetime_ms=None):
        created = self.perform(
            "token.create", project=self.project(project), role=role, name=name, lifetimeMs=lifetime_ms
        )
        return created["token"]

    def secret(self, name, value, project="default"):
        self.perform("secret.put", {"value": value}, project=project, name=name)

    def switch(self, task_id, enabled, project="default"):
        return self.perform("task.switch", {"enabled": enabled}, project=project, taskId=task_id)

    def delete(self, task_id, project="default"):
        self.perform("task.definition.delete", project=project, taskId=task_id)

    def start(self, task_id, project="default", **params):
        """Queues a run and returns its id. A server must be up for it to go anywhere."""
        return self.perform("run.start", {"params": params}, project=project, taskId=task_id)["runId"]

    def retry(self, run_id, project="default"):
        return self.perform("run.retry", project=project, runId=run_id)["runId"]

    def cancel(self, run_id, project="default"):
        return self.perform("run.cancel", project=project, runId=run_id)["status"]

    def decide(self, run_id, step_key, approved, project="default"):
        body = {"decision": "approve" if approved else "reject"}
        return self.perform("approval.decide", body, project=project, runId=run_id, stepKey=step_key)

    def read(self, operation, project="default", role="admin", **args):
        """What a caller of that role would get, without leaving an audit record."""
        return all_operations()[operation].handler(Call(self.store, self.installation, project, role, args))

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
        self.let_go()
