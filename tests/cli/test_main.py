import json
import os
import shlex
import subprocess
import sys

import pytest

from qinglong import __version__
from qinglong.cli import manual
from qinglong.cli.main import exit_code_of, main
from qinglong.cli.manual import COMMANDS
from tests.support.site import QINGLONG, ROOT


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_with_examples_and_a_page_in_the_docs(command, capsys):
    assert main(["help", command]) == 0
    text = capsys.readouterr().out
    assert text.startswith(f"usage: qinglong {command}")
    assert any(shlex.split(line)[1] == command for line in text.splitlines() if line.startswith("  qinglong "))
    assert f"\n  {command} " in manual.overview()
    assert f"`{command}" in (ROOT / "docs/cli.md").read_text()


def test_version_and_overview(site):
    assert site.cli("--version").stdout == f"qinglong {__version__}\n"
    assert site.cli().stdout == manual.overview() + "\n"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("aply x", "Did you mean 'apply'?"),
        ("runs --stauts failed", "Did you mean '--status'?"),
        ("runs --projct x", "Did you mean '--project'?"),
        ("--dta x runs", "Did you mean '--data'?"),
        ("runs --status faild", "Did you mean 'failed'?"),
        ("token craete", "Did you mean 'create'?"),
        ("token create", "needs --role"),
        ("token create --role viewer --expires 90", "have a unit"),
        ("token create --role viewer --name a:b", "A token's name"),
        ("secret set A", "is empty"),
        ("secret set A=hunter2", "would show in ps"),
        ("project create a/b", "A project's id"),
        ("token create --role viewer --project lab", "project create lab"),
        ("runs --limit 0", "from 1 to"),
        ("tasks --data", "needs a value"),
        ("next 0 3 1 1 1", "Put quotes"),
        ("enable", "Name the tasks"),
        ("run backup", "There is no store"),
        ("cancel abc", "There is no store"),
        ("keys rotate", "There is no store"),
    ],
)
def test_bad_usage_gives_one_line_and_creates_nothing(site, line, words):
    done = site.cli(*line.split(), code=2)
    assert words in done.stderr and "hunter2" not in done.stderr
    assert (done.stdout, done.stderr.count("\n"), site.data.exists()) == ("", 1, False)


@pytest.mark.parametrize(
    ("line", "body"),
    [
        ("tasks", {"tasks": [], "hasMore": False}),
        ("runs --task x", {"runs": [], "hasMore": False}),
        ("audit", {"records": [], "hasMore": False}),
        ("secret list", {"secrets": [], "hasMore": False}),
        ("token list", {"tokens": []}),
        ("project list", {"projects": []}),
        ("export", {"tasks": {}}),
    ],
)
def test_a_list_without_a_store_is_empty(site, line, body):
    done = site.cli("--json", *line.split())
    assert json.loads(done.stdout) == body
    assert "There is no store" in done.stderr and not site.data.exists()


def test_a_closed_pipe_is_quiet_and_a_full_one_is_reported(site):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*QINGLONG, "next", "@daily"], env=site.env, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
    with open("/dev/full", "wb") as full:
        done = subprocess.run([*QINGLONG, "next", "@daily"], env=site.env, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"qinglong: No space left on device.\n")


def test_an_unexpected_exception_is_one_line_with_its_place(capsys):
    assert exit_code_of(lambda: 1 // 0) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("qinglong: Unexpected ZeroDivisionError") and "cli/test_main.py:" in line


def test_read_commands_load_nothing_heavy(site):
    site.apply('[tasks.a]\nrun = "true"\nschedule = "@daily"')
    site.start("a")
    # Without `site`, nothing that the environment's .pth files import can hide an import of ours.
    script = f"""
import sys
sys.path[:] = {sys.path!r}
from qinglong.cli.main import main
for line in ("tasks", "runs", "show a", "why a", "logs a", "audit", "secret list", "token list"):
    assert main(line.split()) == 0
print(*sys.modules)"""
    done = subprocess.run([sys.executable, "-S", "-c", script], env=site.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    loaded = set(done.stdout.splitlines()[-1].split())
    heavy = "shutil hmac tomllib dataclasses inspect pathlib logging tempfile cronsim nacl falcon qinglong.control"
    assert "qinglong.cli.commands.why" in loaded and loaded.isdisjoint(heavy.split())


def test_the_demo_runs_for_real_and_leaves_nothing(site):
    (temporary := site.root / "tmp").mkdir()
    output = site.cli("demo", env={"TMPDIR": str(temporary), "QINGLONG_PROFILE": "nonsense"}).stdout
    ran, _, read_back = output.partition("HTTP: GET")
    over_http, _, over_mcp = read_back.partition("MCP: ")
    assert "total 9800" in ran
    for text in (over_http, over_mcp):
        rows = {words[0]: words[1:] for line in text.splitlines() if (words := line.lstrip("├└|` ").split())}
        assert (rows["count.3"][0], rows["publish"][0], rows["announce"][0]) == ("succeeded", "failed", "skipped")
        assert "2" in rows["rates"]
    assert "Step publish failed" in over_mcp
    assert not any(temporary.iterdir()) and not site.data.exists()


def test_a_closed_log_does_not_change_the_exit_code(site):
    site.apply("tasks.t.run = 'true'")
    reader, writer = os.pipe()
    os.close(reader)
    env = {name: value for name, value in site.env.items() if name != "PYTHONUNBUFFERED"}
    assert subprocess.run([*QINGLONG, "run", "t"], env=env, stderr=writer, timeout=60).returncode == 0
    os.close(writer)
