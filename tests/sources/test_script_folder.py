"""Where a panel's scripts go, and what their jobs can and cannot do there."""

import os

import pytest

from qinglong.sources.staging import Moves
from tests.support.importing import definitions, import_panel, output, scripts, task_file
from tests.support.panel import make_folder


def test_scripts_go_to_the_project_and_the_task_file_does_not(site, tmp_path):
    import_panel(site, make_folder(tmp_path))
    now = definitions(site)
    assert (now["tea"]["workdir"], now["weather"]["workdir"]) == ("@project", "@project/club_tools")
    assert all(task["sandbox"] is True for task in now.values())
    assert (scripts(site) / "club_tools/weather.js").is_file()
    assert os.listdir(task_file(site).parent) == ["tasks.toml"]


def test_a_job_owns_the_scripts_of_every_import(site, tmp_path):
    source = make_folder(tmp_path)
    site.apply("tasks.own = { run = 'touch -d 2001-01-01 . *.py */*.js', workdir = '@project', sandbox = true }")
    import_panel(site, source)
    site.cli("run", "own")
    next(source.rglob("tea.py")).with_name("later.py").write_text("")
    import_panel(site, source)
    site.cli("run", "own")
    assert (scripts(site) / "later.py").stat().st_mtime < 10**9


def test_a_private_script_stays_private(site, tmp_path):
    source = make_folder(tmp_path)
    next(source.rglob("tea.py")).chmod(0o700)
    import_panel(site, source, "--into", "shared")
    assert (site.root / "shared/data/scripts/tea.py").stat().st_mode & 0o777 == 0o700


def test_no_sandbox_is_remembered_and_stays_out_of_the_project(site, tmp_path):
    source = make_folder(tmp_path)
    import_panel(site, source, "--no-sandbox")
    import_panel(site, source)
    assert not any("sandbox" in task for task in definitions(site).values())
    assert (task_file(site).parent / "data/scripts/tea.py").is_file()
    assert not scripts(site).exists()


def test_nothing_that_the_owner_trusts_goes_where_a_job_can_write(site, tmp_path):
    source = make_folder(tmp_path)
    import_panel(site, source, "--into", "shared")
    for words, flags in [
        ("jobs can write", ["--into", scripts(site) / "sub"]),
        ("jobs can write", ["--into", "shared/data/scripts"]),
        ("must not share", ["--no-sandbox"]),
    ]:
        assert words in site.cli("import", "qinglong2", source, *flags, code=2).stderr


def test_links_in_the_script_folder_are_not_followed(site, tmp_path):
    source, outside = make_folder(tmp_path), tmp_path / "outside"
    outside.mkdir()
    scripts(site).mkdir(parents=True)
    (scripts(site) / "club_tools").symlink_to(outside)
    (scripts(site) / "tea.py").symlink_to(source / "scripts/tea.py")
    os.mkfifo(scripts(site) / "slow.py")
    report = import_panel(site, source)
    assert [report[f"scripts/{name}"]["outcome"] for name in ("club_tools", "tea.py", "slow.py")] == ["kept"] * 3
    assert not os.listdir(outside)


def test_a_folder_that_becomes_a_link_after_the_comparison_is_not_entered(tmp_path):
    for folder in ("staged/sub/new", "target/sub", "outside"):
        (tmp_path / folder).mkdir(parents=True)
    moves = Moves(str(tmp_path / "staged"), str(tmp_path / "target"))
    (tmp_path / "target/sub").rmdir()
    (tmp_path / "target/sub").symlink_to(tmp_path / "outside")
    with pytest.raises(NotADirectoryError):
        moves.make()
    assert not os.listdir(tmp_path / "outside")


@pytest.mark.parametrize(
    ("flags", "reach"), [([], "refused"), (["--into", "shared"], "refused"), (["--no-sandbox"], "allowed")]
)
def test_a_script_works_in_its_tree_and_reaches_nothing_else(site, tmp_path, flags, reach):
    home = site.root / "shared" if "--into" in flags else task_file(site).parent
    script = f"""
        . ../helper.sh
        echo saved >> state && cat "$QL_DIR/data/scripts/sub/state"
        try 'cat {site.keys.path}'
        try 'echo >> {home}/tasks.toml'
    """
    helper = 'try() { sh -c "$1" > /dev/null 2>&1 && echo allowed || echo refused; }'
    files = {"scripts/sub/job.sh": script, "scripts/helper.sh": helper}
    source = make_folder(tmp_path, {"Crontabs": [{"command": "task sub/job.sh"}]}, files)
    import_panel(site, source, *flags)
    assert output(site, "job").split() == ["saved", reach, reach]
    import_panel(site, source)
    assert output(site, "job").split() == ["saved", "saved", reach, reach]
