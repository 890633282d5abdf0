"""Packages for a project's scripts and for subscriptions, with the real pip and npm, from local files."""

import os
import shutil

import pytest

from qinglong.model.errors import InputError
from qinglong.model.packages import changed, check_specs
from qinglong.model.script_path import key_of
from qinglong.scripts.packages import read_list
from tests.deploy.sandbox import NOBODY
from tests.support import hosts
from tests.support.packages import make_npm_package, make_wheel, use_local_packages

TASKS = """
    [tasks.py]
    run = ["python3", "-c", "import tealib; print(tealib.VERSION)"]
    workdir = "@project"
    sandbox = true
    [tasks.js]
    run = "node -p 'require(\\"tea\\")' && node sub/a.mjs"
    workdir = "@project"
    sandbox = true
"""


def put(site, path, text):
    site.perform("script.put", {"text": text}, scriptKey=key_of(path))


def output(site, task_id):
    return site.log(site.execute(task_id))


def test_a_missing_module_is_added_by_the_command_that_why_gives(site, make_site):
    wheels = use_local_packages(site, site.root / "wheels")
    make_wheel(wheels, "tealib", "1.0")
    site.apply(TASKS)
    site.execute("py")
    assert "'qinglong packages add --pip tealib'" in site.cli_json("why", "py")["causes"][0]["advice"]
    site.cli("packages", "add", "--pip", "tealib")
    assert output(site, "py") == "1.0\n"

    # A failed install keeps the last good packages, and does not spoil the next.
    assert "pip failed" in site.cli("packages", "add", "--pip", "tealib==9", code=1).stderr
    assert site.cli_json("why", "packages")["causes"][0]["resultCode"] == "install_failed"
    assert (output(site, "py"), site.cli_json("packages")["pip"]) == ("1.0\n", ["tealib"])
    make_wheel(wheels, "tealib", "2.0")
    assert "have not changed" in site.cli("packages", "install").stdout
    assert len(list(site.data.glob("projects/default/scripts/.packages/*"))) == 1

    # The backup lacks them, and the first job installs them again.
    site.cli("backup", site.root / "backup.tar.gz")
    new = make_site()
    use_local_packages(new, wheels)
    new.cli("restore", site.root / "backup.tar.gz")
    assert output(new, "py").endswith("\n2.0\n")

    site.cli("packages", "remove", "--pip", "TeaLib")
    assert "No module named 'tealib'" in output(site, "py")


def test_npm_installs_in_the_sandbox_with_no_secrets(site):
    site.env["SERVICE_TOKEN"] = "of-the-service"
    use_local_packages(site, site.root / "wheels")
    site.secret("CK", "an-account-cookie")
    site.apply(TASKS)
    spy = f"env > ../../spied; cat {site.data}/keys.json >> ../../spied; touch {site.root}/planted; true"
    put(site, "sub/a.mjs", "import tea from 'tea'; console.log('module', tea)")
    put(site, "package.json", '{"dependencies": {"tea": "file:tea-1.0.0.tgz"}, "scripts": {"install": "exit 1"}}')
    make_npm_package(site.data / "projects/default/scripts", "tea", "1.0.0", postinstall=spy)
    site.cli("packages", "install")
    assert output(site, "js") == "1.0.0\nmodule 1.0.0\n"
    (spied,) = (path.read_text() for path in site.data.glob("projects/default/scripts/.packages/*/spied"))
    assert "npm_config_offline" in spied
    assert not [word for word in ("an-account-cookie", "of-the-service", "pepper", "QINGLONG_DATA") if word in spied]
    assert not (site.root / "planted").exists()


def test_every_node_gets_the_scripts_and_the_packages_by_itself(cluster_site, make_site):
    first, second = cluster_site, make_site(cluster_site.database)
    first.apply('[tasks.a]\nrun = "python3 a.py"\nworkdir = "@project"\nsandbox = true')
    # The mirror is named in the user's own file this time, which the sandbox cannot read.
    make_wheel(wheels := first.root / "wheels", "tealib", "1.0")
    settings = first.write("config/pip/pip.conf", f"[global]\nno-index = true\nfind-links = {wheels}\n")
    for site in (first, second):
        site.env = {name: value for name, value in site.env.items() if not name.startswith("PIP_")}
        site.env |= {"XDG_CONFIG_HOME": str(settings.parents[1]), "QINGLONG_KEYS": first.keys.path}
    put(first, "requirements.txt", "tealib\n")
    put(first, "a.py", "import tealib; print('one', tealib.VERSION)")
    server = first.serve("--headless")
    assert first.wait(first.perform("packages.install")["runId"])["status"] == "succeeded"
    server.stop()
    assert output(second, "a").endswith("\none 1.0\n")
    put(first, "a.py", "print('two')")
    assert output(second, "a") == "two\n"


def test_a_missing_program_is_named_before_anything_changes(site):
    (folder := site.root / "bin").mkdir()
    (folder / "node").symlink_to(shutil.which("node"))
    done = site.cli("packages", "add", "--pip", "a", "--npm", "b", env={"PATH": str(folder)}, code=1)
    assert "need pip and npm" in " ".join(done.stderr.split())
    assert site.cli_json("tasks")["tasks"] == []


def test_an_admin_cannot_open_the_sandbox_through_a_package(api):
    for spec in ("/etc/a.whl", "file:///etc", "a @ file:///etc/a.whl", "@a/b@file:/etc", "-r /etc/passwd", " --user"):
        api.post("packages/installs", {"addPip": [spec]}, 400)
    definition = {"run": ["@packages", "pip=/etc/a.whl"]}
    api.put("tasks/packages/definition", definition | {"sandbox": False}, 403)
    api.put("tasks/packages/definition", definition)
    api.post("packages/installs", {}, 409, "name_taken")
    assert api.site.attempts(api.site.execute("packages"))[0]["resultCode"] == "command_not_found"
    assert api.get("packages").json["pip"] == []


def test_a_new_version_replaces_the_old_one_in_the_list():
    before = ["Tea_Lib==1", "@a/b@1", "c[socks]>=1", "git+https://example.invalid/d.git"]
    assert changed(before, ["tea-lib<3", "@a/b@2"], ["c"]) == ["tea-lib<3", "@a/b@2", before[3]]
    with pytest.raises(InputError, match="not in the list"):
        changed(before, [], ["tea"])
    with pytest.raises(InputError, match="password"):
        check_specs(["https://me:secret@example.invalid/a.whl"], by_owner=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_key_follows_the_lists_and_not_how_they_are_saved(tmp_path, encoding):
    def key(requirements, more, manifest, encoding="utf-8"):
        for name, text in (("requirements.txt", requirements), ("more.txt", more), ("package.json", manifest)):
            (tmp_path / name).write_bytes(text.encode(encoding))
        return read_list(str(tmp_path), [], []).key

    clean = key("a==1\n-r more.txt\n", "b\n", '{"dependencies":{"c":"1"}}')
    saved = ("# 依赖\r\n a==1  # why\r\n\r\n-r more.txt", "b", '{"version": "2", "dependencies": {"c": "1"}}\r\n')
    assert key(*saved, encoding) == clean
    assert key("a==1\n-r more.txt\n", "b==2\n", '{"dependencies":{"c":"1"}}') != clean
    assert key("# none", "", "{}", encoding) == ""


def test_an_install_that_does_not_end_well_drops_only_its_own_additions(site):
    site.apply('[tasks.packages]\nrun = ["@packages", "pip=imported==1"]\nworkdir = "/"')
    for added in ("imported==2", "other"):
        site.cancel(site.perform("packages.install", {"addPip": [added]})["runId"])
    for added in ("one", "two"):
        site.perform("packages.install", {"addPip": [added]})
    words = site.cli_json("export")["tasks"]["packages"]["run"]
    assert words == ["@packages", "pip=imported==1", "pip=one", "+pip=two"]
    assert "@packages" not in site.cli("doctor", code=None).stdout


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("bwrap"), reason="needs root and bubblewrap")
@pytest.mark.parametrize("host", ["container", "without_landlock"])
def test_other_kinds_of_host_install_too(site, host):
    site.apply(TASKS)
    package = make_npm_package(use_local_packages(site, site.root / "packages"), "tea", "1.0.0")
    put(site, "sub/a.mjs", "")
    run_id = site.perform("packages.install", {"addNpm": [str(package)]})["runId"]
    if host == "container":
        for path in (site.root, *site.root.rglob("*")):
            os.chown(path, NOBODY, NOBODY)
    site.serve("--headless", prefix=hosts.container(site) if host == "container" else hosts.WITHOUT_LANDLOCK)
    assert site.wait(run_id)["status"] == "succeeded", site.log(run_id)
    assert output(site, "js") == "1.0.0\n"
