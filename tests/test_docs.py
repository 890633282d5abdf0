"""The manual's examples work, and its links lead somewhere."""

import re
import shlex
import shutil

import pytest

from qinglong.model.schedule import normalise
from tests.support.site import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def blocks(language, pages=PAGES):
    for page in pages:
        for number, text in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S), 1):
            yield pytest.param(text, id=f"{page.name}-{number}")


@pytest.fixture
def examples(site):
    shutil.copytree(ROOT / "docs/examples", site.root, dirs_exist_ok=True)
    site.cli("apply", *sorted(site.root.glob("*.toml")))
    return site


def test_hello(examples):
    assert "Hello, router" in examples.cli("run", "hello", "-p", "WHO=router").stdout


def test_archive(examples):
    for folder in ("home", "two words"):
        examples.write(f"notes/{folder}/todo.txt", "water the plants")
    run_id = examples.execute("archive")
    assert examples.log(run_id, "check") == "home.tgz\ntwo words.tgz\n"
    assert examples.steps(run_id)["complain"]["status"] == "skipped"


def test_accounts(examples):
    examples.cli("secret", "set", "COOKIES", input="first-cookie&second-cookie\n")
    assert examples.log(examples.execute("check-in"), "main.2") == "Checking in as main.2 with ***\n"


def test_release(examples):
    examples.serve("--headless")
    run_id = examples.wait(examples.start("release"), "waiting_approval")["id"]
    examples.cli("approve", run_id, "confirm")
    examples.wait(run_id)
    assert examples.log(run_id, "ship.main") == "Deploying 1.4.2 to router\n"


@pytest.mark.parametrize("text", [block for block in blocks("toml") if "[tasks." in block.values[0]])
def test_every_task_file_in_the_text_applies(site, text):
    assert {change["status"] for change in site.apply(text)} == {"created"}


@pytest.mark.parametrize("text", list(blocks("console", [ROOT / "docs/schedules.md"])))
def test_a_transcript_is_what_the_command_prints(site, text):
    command, _, printed = text.partition("\n")
    assert site.cli(*shlex.split(command)[2:]).stdout == printed


def test_every_schedule_in_the_table_of_the_dialect_is_accepted():
    table = (ROOT / "docs/schedules.md").read_text().partition("| Form |")[2].partition("\n\n")[0]
    expressions = re.findall(r"^\|[^|]*\| `([^`]*)` \|", table, re.M)
    assert len(expressions) > 5
    assert [normalise(expression) for expression in expressions] == expressions


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
