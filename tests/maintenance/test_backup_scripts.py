"""The scripts that we manage go into a backup, and run after a restore elsewhere."""

import io
import os
import shutil
import tarfile

import pytest

from qinglong.model.script_path import key_of
from tests.support.site import ROOT

SCRIPTS = "projects/default/scripts"


def put(site, path, text):
    site.perform("script.put", {"text": text}, scriptKey=key_of(path))


def back_up(site, *flags):
    path = site.root / "backup.tar.gz"
    return path, site.cli("backup", path, *flags)


def names_in(backup):
    with tarfile.open(backup) as archive:
        return set(archive.getnames())


def test_a_job_owns_its_projects_files_after_a_restore_and_after_a_put(site):
    command = "touch state new && cp -p new state && chmod +x * && tar cf $TMPDIR/a . && tar xf $TMPDIR/a"
    site.apply(f"tasks.own = {{ run = '{command}', workdir = '@project', sandbox = true }}")
    site.cli("run", "own")
    backup, _ = back_up(site)
    site.let_go()
    site.cli("restore", "--replace", backup)
    site.cli("run", "own")
    site.cli("script", "put", "tools/a.sh", "-", input="true")
    site.cli("run", "own")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("theirs", ["theirs", "."])
def test_a_job_is_given_nothing_that_is_another_users(site, theirs):
    site.apply("tasks.own = { run = 'true', workdir = '@project', sandbox = true }")
    scripts = site.write(f"data/{SCRIPTS}/theirs", "").parent
    os.chown(scripts / theirs, 1000, 1000)
    site.cli("run", "own")
    assert (scripts / theirs).stat().st_uid == 1000


def test_tasks_run_after_a_restore_into_another_data_folder(site, make_site):
    put(site, "工具/a.sh", "#!/bin/sh\ncat ../state")
    put(site, "state", "kept")
    old = site.write("data/imported/qinglong2/data/scripts/old.sh", 'echo "old $QL_DIR"').parent
    toml = f"""
        [tasks.own]
        run = "./a.sh"
        workdir = "@project/工具"
        sandbox = true
        [tasks.old]
        run = "sh old.sh"
        workdir = "{old}"
        env = {{ QL_DIR = "{site.data}/imported/qinglong2", OTHER = "/srv{site.data}/imported" }}
    """
    site.cli("apply", site.write("data/imported/qinglong2/tasks.toml", toml))
    backup, _ = back_up(site)
    site.let_go()
    shutil.rmtree(site.data)
    new = make_site()
    new.cli("restore", backup)
    assert new.log(new.execute("own")) == "kept"
    assert new.log(new.execute("old")) == f"old {new.data}/imported/qinglong2\n"
    assert f"/srv{site.data}/imported" in new.cli("export").stdout
    changes = new.cli_json("apply", new.data / "imported/qinglong2/tasks.toml")["changes"]
    assert {change["status"] for change in changes} == {"unchanged"}


def test_no_link_is_followed_and_what_is_left_out_is_named(site, make_site):
    put(site, "a.py", "")
    folder = site.data / SCRIPTS
    site.write("outside/key", "private")
    (folder / "absolute").symlink_to(site.root / "outside")
    (folder / "relative").symlink_to("../../../keys.json")
    (folder / "inside").symlink_to("a.py")
    os.mkfifo(folder / "pipe")
    with open(folder / "sparse", "wb") as file:
        file.truncate(2**36)
    for remade in (".packages/1/python/x.py", "__pycache__/a.pyc", "../subscriptions/tea/packages/1/x.js"):
        site.write(f"data/{SCRIPTS}/{remade}", "")
    backup, done = back_up(site)
    assert {name for name in names_in(backup) if name.startswith(f"{SCRIPTS}/")} == {
        f"{SCRIPTS}/a.py",
        f"{SCRIPTS}/inside",
    }
    assert not [name for name in names_in(backup) if "packages" in name]
    assert all(word in done.stderr for word in ("3 paths", "absolute", "relative", "sparse"))
    new = make_site()
    new.cli("restore", backup)
    assert os.readlink(new.data / SCRIPTS / "inside") == "a.py"


def test_the_scripts_that_a_restore_replaces_are_kept_aside(site, make_site):
    put(site, "a.sh", "backed up")
    backup, _ = back_up(site)
    new = make_site()
    put(new, "a.sh", "newer")
    new.let_go()
    new.cli("restore", backup)
    assert (new.data / SCRIPTS / "a.sh").read_text() == "backed up"
    assert [path.read_text() for path in new.data.glob(f"replaced-*/{SCRIPTS}/a.sh")] == ["newer"]


def test_a_backup_of_the_first_release_leaves_the_scripts_that_are_there(site):
    script = site.write("data/imported/qinglong2/data/scripts/a.sh", "copied by hand")
    site.cli("restore", ROOT / "tests/store/format1/local/backup.tar.gz")
    assert script.read_text() == "copied by hand"


@pytest.mark.parametrize(
    ("name", "link"),
    [
        ("projects/../../escaped", None),
        (f"{SCRIPTS}/link", "/tmp"),
        (f"{SCRIPTS}/link", "../../../.."),
        ("homes/x", None),
    ],
)
def test_a_member_that_leads_out_is_refused(site, make_site, name, link):
    put(site, "a.sh", "")
    backup, _ = back_up(site)
    bad, member = site.root / "bad.tar.gz", tarfile.TarInfo(name)
    if link:
        member.type, member.linkname = tarfile.SYMTYPE, link
    with tarfile.open(backup) as source, tarfile.open(bad, "w:gz") as target:
        for each in source:
            if each.name == "qinglong.db":
                target.addfile(member, io.BytesIO())
            target.addfile(each, source.extractfile(each))
    new = make_site()
    assert "no part of a store" in new.cli("restore", bad, code=2).stderr
    assert not new.data.exists()


def test_a_restore_into_a_cluster_gives_every_node_the_scripts(site, cluster_site, make_site):
    put(site, "lib/a.sh", "shared")
    site.write("data/subscriptions/default/tea/id", "")
    cluster_site.write(f"data/{SCRIPTS}/old.sh", "")
    said = cluster_site.cli("restore", back_up(site)[0]).stdout
    assert "The old scripts are in" in said and "subscriptions' files" in said
    assert make_site(cluster_site.database).cli("script", "get", "lib/a.sh").stdout == "shared"


def test_without_history_it_keeps_tasks_and_own_scripts(site, make_site):
    put(site, "a.sh", "echo fine")
    site.apply('[tasks.a]\nrun = "sh a.sh"\nworkdir = "@project"\nsandbox = true')
    site.execute("a")
    site.write("data/projects/default/subscriptions/tea/1/tea.js", "")
    site.write("data/subscriptions/default/tea/id", "")
    backup, done = back_up(site, "--without-history")
    assert not [name for name in names_in(backup) if name.startswith("logs/") or "tea" in name]
    assert "subscriptions/default/tea (it is fetched again" in done.stderr
    new = make_site()
    new.cli("restore", backup)
    assert new.runs() == []
    assert new.log(new.execute("a")) == "fine\n"


def test_a_private_folder_stays_private(site, make_site):
    put(site, "private/key", "")
    (site.data / SCRIPTS / "private").chmod(0o700)
    new = make_site()
    new.cli("restore", back_up(site)[0])
    assert (new.data / SCRIPTS / "private").stat().st_mode & 0o777 == 0o700
