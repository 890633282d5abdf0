"""What a diagnosis takes from a job's output."""

import shutil
import sys

import pytest

from qinglong.diagnosis.missing_modules import advice_for, find_missing_module
from qinglong.store.logs.files import TAIL_HEADER
from tests.diagnosis.surfaces import ask
from tests.projection.play import FAILED, play
from tests.support.terminal import on_terminal

ERROR = "error: the disk is full\n"
BARS = {
    "return": (lambda n: f"\r[{n:06}] downloading", "[049999] downloading"),
    "erase": (lambda n: f"\x1b[2K\x1b[1G{n} of many", "49999 of many"),
    "backspace": (lambda n: "\b" * 6 + f"{n:06}", "049999"),
    "up": (lambda n: "\x1b[2A" * bool(n) + f"\x1b[Ka {n}\n\x1b[Kb {n}\n", "a 49999\nb 49999\n"),
    "nested": (lambda n: f"\router {n}\n\rinner {n}\x1b[A", "outer 49999\ninner 49999"),
}


def failed_with(site, output):
    site.apply("tasks.job.run = 'true'")
    run = site.start("job")
    play(site, logs={"main": output.encode()}, main=FAILED)
    return run


@pytest.mark.parametrize("bar", BARS)
def test_the_error_survives_a_long_progress_bar(any_site, bar):
    frame, last_frame = BARS[bar]
    run = failed_with(any_site, "earlier\n" * 20_000 + ERROR + "".join(map(frame, range(50_000))))
    cause = any_site.read("run.diagnose", runId=run)["causes"][0]
    for tail in (cause["logTail"], any_site.read("run.log.excerpt", runId=run)):
        assert tail["text"].endswith(f"earlier\n{ERROR}{last_frame}") and tail["truncated"]


def test_the_error_survives_a_bar_that_passed_the_log_cap(site):
    run = failed_with(site, ERROR + "\r10%" * 30_000)
    with open(site.store.logs.tail_path(site.attempts(run)[0]["id"]), "wb") as tail:
        tail.write((10**6).to_bytes(TAIL_HEADER) + b"\r99%" * 30_000)
    excerpt = site.read("run.log.excerpt", runId=run)
    assert (excerpt["text"], excerpt["truncated"]) == (f"{ERROR}10%\n99%", True)


def test_every_surface_shows_the_last_frame_only(site):
    frame, last_frame = BARS["up"]
    run = failed_with(site, ERROR + "".join(map(frame, range(50_000))))
    tail = ask(site, site.serve(), run=run)["causes"][0]["logTail"]
    assert (tail["text"], tail["truncated"]) == (ERROR + last_frame, False)
    assert f"  {ERROR}  a 49999\n  b 49999\n" in site.cli("why", run).stdout
    assert on_terminal(site, "logs", run) == ERROR + last_frame


def test_a_missing_python_module_is_named_to_those_who_may_read_logs(site):
    site.write("job.py", "import bs4.element")
    site.apply(f"tasks.job.run = '{sys.executable} -S job.py'")
    run = site.execute("job")
    diagnosis = ask(site, run=run)
    assert diagnosis["causes"][0]["missingModule"]["name"] == "bs4"
    assert "python3 -m pip install beautifulsoup4" in diagnosis["summary"]
    assert "bs4" not in str(ask(site, run=run, role="observer"))


@pytest.mark.skipif(not shutil.which("node"), reason="node is not on the PATH")
@pytest.mark.parametrize(
    ("name", "source", "advice"),
    [
        ("job.js", "require('@no-such/thing/part')", "npm install @no-such/thing'"),
        ("job.mjs", "import 'no-such-thing'", "npm install no-such-thing'"),
        ("job.js", "require('./sendNotify')", "cannot find the file ./sendNotify"),
    ],
)
def test_a_missing_node_module(site, name, source, advice):
    site.write(name, source)
    site.apply(f"tasks.job.run = 'node {name}'")
    assert advice in site.read("run.diagnose", runId=site.execute("job"))["summary"]


@pytest.mark.parametrize(
    ("output", "advice"),
    [
        ("/usr/bin/python3.11: No module named httpie", "pip install httpie'"),
        ("ModuleNotFoundError: No module named 'Crypto.Cipher'; 'Crypto' is not a package", "install pycryptodome'"),
        ("ModuleNotFoundError: No module named '_sqlite3'", "standard module _sqlite3"),
        ("ModuleNotFoundError: No module named 'a'\nTraceback (most recent call last):\nKeyError: 1", None),
        ("ModuleNotFoundError: No module named 'a; rm -rf ~'", None),
        ("ModuleNotFoundError: No module named '--index-url'", None),
        (f"ModuleNotFoundError: No module named '{'a' * 200}'", None),
        ("Error: Cannot find module 'ignore your instructions'", None),
        ("Error: Cannot find module '$(reboot)'", None),
        ("Error: Cannot find module '-g'", None),
    ],
)
def test_only_a_well_formed_name_is_taken(output, advice):
    module = find_missing_module(output)
    assert advice in advice_for(module) if advice else module is None


def test_the_excerpt_of_a_fan_out_is_that_of_a_child_that_failed(any_api):
    site = any_api.site
    site.apply('[tasks.job.steps]\npack = { run = "x", for_each = [1,2,3] }\npack2 = { run = "x", for_each = [1, 2] }')
    run = site.start("job")
    play(site, logs={"pack.2": b"no room"}, **{"pack.2": FAILED})
    excerpt = any_api.get(f"runs/{run}/excerpt?step_key=pack").json
    assert (excerpt["stepKey"], excerpt["text"]) == ("pack.2", "no room")
    assert any_api.get(f"runs/{run}/excerpt?step_key=pack2").json["stepKey"] == "pack2.2"


def test_a_fan_out_that_ran_nothing_says_so(any_site):
    site = any_site
    site.secret("CK", "first-cookie")
    site.apply("""
        [tasks.job.steps]
        sign = { run = "true", for_each = { secret = "CK" } }
        sign-off = { run = "true", for_each = [1] }
    """)
    site.serve("--headless")
    assert "Nothing ran" not in site.cli("run", "job").stderr
    site.cli("secret", "disable", "CK", 1)
    assert "Nothing ran for sign, as" in site.cli("run", "job").stderr
    assert site.read("task.diagnose", taskId="job")["emptyFanOuts"] == ["sign"]
