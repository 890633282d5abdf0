"""One server for each kind of host that we ship to, shared by the tests of this folder."""

import itertools
import json
import os
import shutil
import sys
import tempfile
import textwrap
from typing import NamedTuple

import pytest

from qinglong.process.sandbox.host import this_host
from tests.support import hosts
from tests.support.site import Site


class Ran(NamedTuple):
    code: str | None
    log: str
    detail: str | None
    run_id: str


class Sandboxed:
    def __init__(self, site, kind):
        self.site, self.kind = site, kind
        self._names = (f"t{number}" for number in itertools.count())
        self.home = self.folder("home")
        self.scripts = site.data / "projects/default/scripts"

    def folder(self, name):
        """A new one that belongs to the service's user, and that nobody else may enter."""
        (path := self.site.root / name).mkdir(mode=0o700)
        if self.kind == "container":
            os.chown(path, hosts.NOBODY, hosts.NOBODY)
        return path

    def start(self, command, project="default", workdir="@project", sandbox="true", more=""):
        name = next(self._names)
        keys = f"run = {json.dumps(command)}\nworkdir = '{workdir}'\nsandbox = {sandbox}\n{more}"
        self.site.apply(f"[tasks.{name}]\n{keys}", project)
        return self.site.start(name, project)

    def run(self, command, project="default", **keys):
        run_id = self.site.wait(self.start(command, project, **keys), project=project)["id"]
        attempt = self.site.attempts(run_id, project)[-1]
        return Ran(attempt.get("resultCode"), self.site.log(run_id, project=project), attempt.get("detail"), run_id)

    def output(self, command, **keys):
        ran = self.run(command, **keys)
        assert ran.code is None, ran
        return ran.log

    def allowed(self, attempts, **keys):
        """Which of these Python statements a sandboxed job can carry out."""
        program = f"""
            import fcntl, os, resource, signal, socket
            for statement in {list(attempts)!r}:
                try:
                    exec(statement)
                    print(statement)
                except OSError:
                    pass
        """
        return self.output(["python3", "-c", textwrap.dedent(program)], **keys).splitlines()


@pytest.fixture(scope="package", params=list(hosts.KINDS))
def host(request):
    kind = request.param
    if this_host().obstacle or (kind != "plain" and not (os.geteuid() == 0 and shutil.which("bwrap"))):
        pytest.skip("needs Landlock, and for the other kinds of host root and bwrap")
    with tempfile.TemporaryDirectory(prefix="ql-", ignore_cleanup_errors=True) as root:
        sandboxed = Sandboxed(Site(os.path.join(root, "site")), kind)
        site = sandboxed.site
        sandboxed.folder("data")
        site.secret("CK", "a-cookie-of-the-default-project")
        settings = site.write("settings.toml", "")
        path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
        variables = {"HOME": str(sandboxed.home), "PATH": path, "QINGLONG_SETTINGS": str(settings), "OWN": "own-value"}
        site.serve("--headless", "--pass-env", "OWN", prefix=hosts.KINDS[kind](site), env=variables)
        yield sandboxed
        site.close()
