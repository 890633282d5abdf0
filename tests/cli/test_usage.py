"""The ways in which people really type commands and read their output."""

import json
import re
import shlex
import subprocess

import pytest

from qinglong.cli.arguments import command_parser
from qinglong.cli.manual import COMMANDS
from qinglong.cli.output.terminal import width
from qinglong.model.errors import InputError
from qinglong.settings import SETTINGS
from tests.support.site import QINGLONG
from tests.support.terminal import on_terminal, without_colour

TASKS = """
[tasks.backup]
name = "The nightly backup of everything"
schedule = "*/5 1,2,3,4 * * MON-FRI"
params = { WHO = "world" }
steps.pack.run = 'printf "no end, $WHO"; exit 3'
steps.upload = { needs = ["pack"], run = "true" }
"""


@pytest.fixture
def site(site):
    site.apply(TASKS)
    return site


def test_a_commands_own_flags_may_come_before_its_name(site):
    assert site.cli("-p", "WHO=run", "run", "backup", code=1).stdout == "no end, run"
    queued = site.cli("--detach", "run", "backup").stdout.strip()
    for line in ("--task backup --status queued runs", "--limit=1 runs", "--limit 1 runs --task backup"):
        assert [run["id"] for run in json.loads(site.cli("--json", *line.split()).stdout)["runs"]] == [queued]
    site.cli("--role", "viewer", "token", "--name", "list", "create")
    assert [
        (each["name"], each["role"]) for each in json.loads(site.cli("token", "list", "--json").stdout)["tokens"]
    ] == [("list", "viewer")]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--stauts failed runs", "Did you mean '--status'?"),
        ("--limit 2 rnus", "Did you mean 'runs'?"),
        ("token --rol admin create", "Did you mean '--role'?"),
        ("token create --role boss", "--role: 'boss' is not one of"),
        ("--verison", "Did you mean '--version'?"),
    ],
)
def test_a_slip_before_the_name_is_named(site, line, words):
    assert words in site.cli(*line.split(), code=2).stderr


def refusal(line):
    name, *words = line.split()
    with pytest.raises(InputError) as refused:
        command_parser(name).parse(words)
    return refused.value.message


@pytest.mark.parametrize(
    ("line", "start", "owner"),
    [
        ("token revoke a --role admin", "'token revoke' has no flag '--role'", "'token create'"),
        ("token --expires=1d list", "'token list' has no flag '--expires'", "'token create'"),
        ("import qinglong2 x --dialect debian", "'import qinglong2' has no flag '--dialect'", "'import crontab'"),
        ("tasks --follow", "'tasks' has no flag '--follow'", "'logs'"),
        ("show a -f", "'show' has no flag '-f'", "'logs'"),
        ("delete a --detach", "'delete' has no flag '--detach'", "'run'"),
    ],
)
def test_a_flag_of_another_command_is_named_as_such(line, start, owner):
    message = refusal(line)
    assert message.startswith(f"{start}, which belongs to ") and owner in message and "Did you mean" not in message


@pytest.mark.parametrize(
    ("line", "guess"),
    [
        *((f"tasks {flag}", None) for flag in ("--sine", "--verbose", "--sort", "--last", "--yes", "-x", "--stauts")),
        ("tasks --jsno", "--json"),
        ("tasks -limit 3", "--limit"),
        ("tasks --LIMIT=3", "--limit"),
        ("apply x --dry", "--dry-run"),
        ("serve --max_jobs 2", "--max-jobs"),
        ("token create --role admin --expiers 1d", "--expires"),
        ("token list --expiers 1d", None),
    ],
)
def test_only_a_near_flag_that_would_work_is_suggested(line, guess):
    assert re.findall("Did you mean '(.*?)'", refusal(line)) == ([guess] if guess else [])


@pytest.mark.parametrize("command", COMMANDS)
def test_a_parser_knows_each_of_its_flags_and_none_is_taken_for_a_setting(command):
    for parser in command_parser(command).family():
        assert set(re.findall(r"^  (?:-\w[^-\n]*)?(--[\w-]+)", parser.format_help(), re.M)) <= parser.flags().keys()
        shared = parser.flags().keys() & {setting.flag for setting in SETTINGS.values()}
        assert shared == ({"--label"} if parser.prog == "qinglong secret add" else set())


def test_help_reaches_a_sub_command(site):
    assert "--expires" in site.cli("help", "token", "create").stdout


def test_tables_fit_a_narrow_terminal_and_lose_nothing_in_a_pipe(site):
    site.cli("run", "backup", code=1)
    for line, last in (("tasks", "RECENT"), ("runs", "ORIGIN"), ("show backup", "NOTE")):
        shown = without_colour(on_terminal(site, *line.split(), columns=44)).splitlines()
        rows = [row for row in shown if "  failed" in row or "  skipped" in row]
        assert rows and max(map(width, rows)) <= 44, shown
        assert last in site.cli(*line.split()).stdout


def test_the_result_does_not_run_on_from_a_jobs_last_line(site):
    both = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    merged = subprocess.run([*QINGLONG, "run", "backup"], env=site.env, text=True, **both).stdout
    assert "no end, world\nbackup failed" in merged


def test_advice_can_be_copied_and_acts_on_its_own_project(site):
    site.cli("project", "create", "lab")
    site.write("lab.toml", TASKS + '[tasks.only]\nrun = "true"')
    site.cli("apply", str(site.root / "lab.toml"), "--project", "lab")
    failed = site.cli("run", "backup", "--project", "lab", code=1).stderr
    site.cli("disable", "backup", "--project", "lab")
    advice = re.findall(r"qinglong ([^'\n]+)", failed + site.cli("why", "backup", "--project", "lab").stdout)
    assert [line.split()[0] for line in advice] == ["why", "retry", "enable", "logs", "retry"]
    assert "Exit code 3" in site.cli(*shlex.split(advice[0])).stdout
    assert site.cli(*shlex.split(advice[2])).stdout == "Task backup is enabled.\n"
    assert site.cli(*shlex.split(advice[3])).stdout == "no end, world"
    for word in ("only", advice[0].split()[1]):
        assert "add --project lab" in site.cli("show", word, code=2).stderr


def test_a_list_of_many_pages_is_one_body_and_says_where_it_ends(site):
    site.apply("".join(f'[tasks.t{number:03}]\nrun = "true"\n' for number in range(130)))
    body = json.loads(site.cli("tasks", "--json").stdout)
    assert [task["taskId"] for task in body.pop("tasks")] == ["backup", *(f"t{number:03}" for number in range(130))]
    assert body == {"hasMore": False}
    assert len(site.cli("tasks").stdout.splitlines()) == 132
    first = json.loads(site.cli("tasks", "--json", "--limit", "65").stdout)
    assert (len(first.pop("tasks")), first) == (65, {"hasMore": True, "next": {"taskId": "t063"}})
    assert site.cli("secret", "list").stderr == "No secrets.\n"
    for verb in ("disable", "enable"):
        site.cli(verb, "backup")
    assert "raise --limit" in site.cli("audit", "--limit", "1").stderr


def test_cancelling_a_task_names_the_run_that_is_left(site):
    first, second = (site.cli("run", "backup", "--detach").stdout.strip() for _ in range(2))
    done = site.cli("cancel", "backup")
    assert second in done.stdout and f"'qinglong cancel {first}'" in done.stderr
    assert site.cli("cancel", first).stderr == ""


def test_a_file_named_as_the_data_folder_is_bad_input(site):
    for words in (["tasks"], ["project", "create", "lab"]):
        assert "is not a folder" in site.cli(*words, "--data", site.write("file", ""), code=2).stderr


def test_a_plain_tasks_fan_out_heads_every_childs_output(site):
    site.apply('[tasks.t]\nrun = "echo $QINGLONG_ITEM"\nfor_each = ["a", "b"]\nparallel = 1')
    assert re.findall("==> (.*)", site.cli("run", "t").stderr) == ["main.1", "main.2"]


def test_advice_to_set_a_secret_names_its_project(site):
    site.apply('[tasks.t]\nrun = "true"\nsecrets = ["S"]', project="lab")
    assert "qinglong secret set S --project lab" in site.cli("run", "t", "--project", "lab", code=1).stderr
