"""A bundle, run as its users run it: through its launcher, on a Python that has only the native libraries."""

import json
import os
import subprocess
import sysconfig
import venv
from contextlib import closing
from pathlib import Path

import tomli_w

from tests.support.server import Server

#: What no bundle can hold, because it is compiled for one CPU.
NATIVE = {"pynacl": ("nacl", "_cffi_backend*"), "psycopg_binary": ("psycopg_binary", "psycopg_binary.libs")}
PATIENCE = 120


def native_paths(name):
    return [path for pattern in NATIVE[name] for path in Path(sysconfig.get_path("platlib")).glob(pattern)]


def bare_python(folder):
    """An environment with the native libraries alone. Returns its site-packages; its programs are in `folder`/bin."""
    venv.create(folder, symlinks=True)
    folder.chmod(0o755)
    (packages,) = folder.glob("lib/python*/site-packages")
    for path in (path for name in NATIVE for path in native_paths(name)):
        (packages / path.name).symlink_to(path)
    return packages


class Installation:
    """`prefix` is a command that runs the launcher, such as a sandbox. `settings` go in a file, as a service's do."""

    def __init__(self, bundle, folder, python_bin, prefix=(), **settings):
        folder.mkdir(exist_ok=True)
        self.folder, self.data = folder, folder / "data"
        self.command = [*prefix, bundle / "bin/qinglong"]
        file = folder / "settings.toml"
        file.write_text(tomli_w.dumps({"data": str(self.data), "timezone": "Asia/Shanghai", **settings}))
        self.environment = {"PATH": f"{python_bin}:{os.defpath}", "QINGLONG_SETTINGS": str(file)}

    def start(self, *arguments, variables=None, **streams):
        environment = self.environment | (variables or {})
        return subprocess.Popen([*self.command, *arguments], env=environment, cwd=self.folder, text=True, **streams)

    def attempt(self, *arguments, stdin=""):
        process = self.start(*arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        said = process.communicate(stdin, PATIENCE)
        return subprocess.CompletedProcess(arguments, process.returncode, *said)

    def output(self, *arguments, stdin=""):
        done = self.attempt(*arguments, stdin=stdin)
        assert done.returncode == 0, f"qinglong {arguments} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def json(self, *arguments):
        return json.loads(self.output(*arguments, "--json"))

    def apply(self, text):
        (self.folder / "tasks.toml").write_text(text)
        self.output("apply", self.folder / "tasks.toml")

    def serving(self, *arguments):
        return closing(BundleServer([*self.command, "serve", *arguments], self.environment, self.folder / "serve.log"))


class BundleServer(Server):
    @property
    def is_headless(self):
        return "listening on" not in self.log

    def expect_clean_exit(self):
        assert self.process.wait(PATIENCE) == 0, self.log
        assert "Traceback" not in self.log, self.log

    def stop_cleanly(self):
        self.process.terminate()
        self.expect_clean_exit()
