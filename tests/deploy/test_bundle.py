import http.server
import json
import shutil
import subprocess
import sys
import threading

import pytest

from deploy.bundle import ARTIFACTS, PYTHON
from qinglong.cli.manual import COMMANDS
from tests.bench.bundle_site import Installation, bare_python
from tests.support.waiting import wait_for

_IMPORT_EVERYTHING = """
import pkgutil, sys
sys.path.insert(0, sys.argv[1])
import qinglong
from qinglong.model.errors import InputError
for module in pkgutil.walk_packages(qinglong.__path__, "qinglong."):
    try:
        module.name == "qinglong.__main__" or __import__(module.name)
    except InputError:
        print(module.name)
"""


@pytest.mark.parametrize(
    ("artifact", "left_out"),
    [
        ("headless", ["cli.commands.console", "cli.commands.demo", "http", "sleep", "store.postgres"]),
        ("edge", ["store.postgres"]),
        ("cluster", []),
    ],
)
def test_a_bundle_holds_all_that_its_modules_import(bundle, python_bin, artifact, left_out):
    command = [python_bin / "python3", "-I", "-c", _IMPORT_EVERYTHING, bundle(artifact) / "lib"]
    assert subprocess.check_output(command, text=True).split() == [f"qinglong.{name}" for name in left_out]


@pytest.mark.parametrize("artifact", ARTIFACTS)
def test_a_bundle_has_nothing_to_compile_and_nothing_native(bundle, artifact):
    files = [file for file in bundle(artifact).rglob("*") if file.is_file()]
    assert [file.name for file in files if file.suffix == ".py"] == ["start.py"]
    assert not [file for file in files if file.read_bytes().startswith(b"\x7fELF")]


def test_no_help_is_lost_with_the_docstrings(bundle, python_bin):
    script = f"from qinglong.cli.main import main\nfor name in {[*COMMANDS]}: main(['help', name])"
    from_source = subprocess.check_output([sys.executable, "-c", script])
    assert (
        subprocess.check_output([python_bin / "python3", "-E", "-c", script], cwd=bundle("edge") / "lib") == from_source
    )


def test_the_launcher_refuses_another_python(bundle, python_bin, tmp_path):
    copy = shutil.copytree(bundle("headless"), tmp_path / "a folder with spaces")
    start = copy / "lib/start.py"
    start.write_text(start.read_text().replace(f'"{PYTHON}"', '"3.99"'))
    done = Installation(copy, tmp_path, python_bin).attempt("--version")
    assert done.returncode == 1
    assert "bytecode for Python 3.99" in done.stderr
    assert f"make bundle PYTHON=python{PYTHON}" in done.stderr


def test_a_smaller_bundle_names_the_one_that_has_what_it_lacks(install):
    headless = install("headless")
    for arguments, wanted in (
        (["serve", "--listen", "127.0.0.1:0"], "edge bundle"),
        (["console"], "edge bundle"),
        (["demo"], "edge bundle"),
        (["tasks", "--database", f"postgresql:///none?host={headless.folder}"], "cluster bundle"),
    ):
        done = headless.attempt(*arguments)
        assert (done.returncode, wanted in done.stderr) == (2, True), done.stderr


def test_mcp_config_names_the_launcher(install):
    headless = install("headless")
    (entry,) = json.loads(headless.output("mcp", "config"))["mcpServers"].values()
    assert entry["command"] == str(headless.command[0])


def test_the_headless_bundle_applies_a_file_and_sends_alerts_from_its_children(install, tmp_path):
    received = []

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(204)
            self.end_headers()

    headless = install("headless")
    (tmp_path / "broken.toml").write_text('[tasks.broken]\nrun = "false"\nnotify = ["HOOK"]\n')
    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as hook:
        threading.Thread(target=hook.handle_request, daemon=True).start()
        headless.output("secret", "set", "HOOK", stdin=f"http://127.0.0.1:{hook.server_port}/")
        with headless.serving("--apply", tmp_path / "broken.toml") as server:
            assert server.is_headless
            assert headless.attempt("run", "broken").returncode == 1
            assert b"broken" in wait_for(lambda: received, "the alert")[0]
            server.stop_cleanly()


def test_without_pynacl_only_secrets_fail_and_say_why(bundle, tmp_path):
    nacl = bare_python(tmp_path / "python") / "nacl"
    headless = Installation(bundle("headless"), tmp_path, tmp_path / "python/bin")
    headless.output("secret", "set", "COOKIE", stdin="0123456789")
    nacl.unlink()
    headless.apply('[tasks.plain]\nrun = "true"\n[tasks.secret]\nrun = "true"\nsecrets = ["COOKIE"]')
    assert "python3-nacl" in headless.attempt("secret", "set", "OTHER", stdin="0123456789").stderr
    with headless.serving() as server:
        assert headless.attempt("run", "secret").returncode == 1
        assert "python3-nacl" in headless.output("logs", "secret")
        headless.output("run", "plain")
        server.stop_cleanly()
