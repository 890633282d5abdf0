"""The installer, init script and sysupgrade hook, under BusyBox, in a root with stand-ins for procd, uci and opkg."""

import json
import re
import shutil
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import pytest

from deploy.bundle import pack
from tests.bench.bundle_site import bare_python
from tests.deploy.sandbox import python_files, read_only
from tests.support.site import ROOT
from tests.support.waiting import wait_for

HERE = Path(__file__).parent
TASKS = """
[tasks.ddns]
schedule = "30 3 * * *"
secrets = ["DNS_TOKEN"]
run = 'test "$DNS_TOKEN" = hunter2hunter2 && echo 已更新'

[tasks.slow]
run = "touch /tmp/started; sleep 1.5"

[tasks.stubborn]
run = "trap '' TERM; touch /tmp/stubborn; sleep 600"
"""


class Router:
    """A freshly flashed one, with a shell that lasts until it is turned off."""

    def __init__(self, root, busybox, python_bin):
        self.root = root
        shutil.copytree(HERE / "router", root)
        for folder in ("etc/config", "etc/init.d", "etc/rc.d", "usr/bin", "root", "tmp"):
            (root / folder).mkdir(parents=True)
        for applet in subprocess.check_output([busybox, "--list"], text=True).split():
            (root / "bin" / applet).symlink_to("busybox")
        self.write("/usr/bin/python3", f'#!/bin/sh\nexec {python_bin}/python3 "$@"\n').chmod(0o755)
        self.write("/etc/config/system", "config system\n\toption zonename 'America/New York'\n")
        self.write("/etc/packages", "")
        self.write("/etc/shadow", "root:the-password")
        libraries = [f"{lib}/{sysconfig.get_config_var('MULTIARCH')}" for lib in ("/lib", "/usr/lib")]
        command = [
            *("bwrap", "--unshare-all", "--uid", "0", "--die-with-parent", "--bind", root, "/"),
            *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/mnt", "--ro-bind", busybox, "/bin/busybox"),
            *read_only(*libraries, *Path("/lib").glob("ld-*"), "/lib64", "/usr/share/zoneinfo"),
            *python_files(python_bin),
            *("--chdir", "/root", "/bin/sh"),
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._shell = subprocess.Popen(command, env={"PATH": "/usr/bin:/bin", "HOME": "/root"}, text=True, **pipes)

    def path(self, path):
        return self.root / path.lstrip("/")

    def write(self, path, text):
        self.path(path).write_text(text)
        return self.path(path)

    def attempt(self, command):
        print(f"({command}) </dev/null >/tmp/said 2>&1; echo $?", file=self._shell.stdin, flush=True)
        return int(self._shell.stdout.readline()), self.path("/tmp/said").read_text()

    def run(self, command):
        status, said = self.attempt(command)
        assert status == 0, said
        return said.strip()

    def install(self, archive):
        self.run_installer(archive)
        self.wait_until_serving()

    def run_installer(self, archive):
        """With the manual's own command."""
        shutil.copy(archive, self.path("/tmp/bundle.tar.gz"))
        command = re.search("ssh root@router '(.+)'", (ROOT / "docs/deployment.md").read_text())[1]
        said = self.run(f"({command}) </tmp/bundle.tar.gz")
        assert "Installed." in said
        return said

    def restart(self):
        said = self.run("/etc/init.d/qinglong restart")
        self.wait_until_serving()
        return said

    def unpack_from(self, other):
        """What `kept_by` left on the other."""
        shutil.copy(other.path("/tmp/kept.tar.gz"), self.path("/tmp"))
        self.run("tar xzf /tmp/kept.tar.gz -C /")

    def wait_until_serving(self):
        log = self.path("/tmp/log")
        wait_for(
            lambda: "ready\n" in log.read_text() or self.attempt("kill -0 $(cat /tmp/procd.pid)")[0], "the service"
        )
        assert self.attempt("qinglong health")[0] == 0, log.read_text()

    def add_tasks(self):
        self.write("/etc/qinglong/tasks.toml", TASKS)
        self.run("echo hunter2hunter2 | qinglong secret set DNS_TOKEN && qinglong apply /etc/qinglong/tasks.toml")

    def configure(self, **options):
        lines = "".join(f"\toption {name} '{value}'\n" for name, value in options.items())
        self.write("/etc/config/qinglong", f"config qinglong 'main'\n{lines}")

    def kept_by(self, command):
        """The names in the archive that a sysupgrade leaves in /tmp/kept.tar.gz, in their order."""
        self.run(f"{command} >/tmp/kept.tar.gz")
        return self.run("tar tzf /tmp/kept.tar.gz").splitlines()

    def turn_off(self):
        self._shell.communicate()


@pytest.fixture
def flash(tmp_path, program):
    program("bwrap")
    packages = bare_python(tmp_path / "python")
    shutil.copy(HERE / "split_library.py", packages)
    (packages / "split_library.pth").write_text("import split_library\n")
    routers = []

    def flashed():
        routers.append(Router(tmp_path / f"root{len(routers)}", program("busybox"), tmp_path / "python/bin"))
        return routers[-1]

    yield flashed
    for router in routers:
        router.turn_off()


@pytest.fixture
def archive(bundle, tmp_path):
    return lambda artifact: pack(artifact, bundle(artifact), tmp_path)


def test_a_store_lives_through_a_restart_and_a_sysupgrade(flash, archive):
    router = flash()
    router.install(archive("headless"))
    assert "zoneinfo-america" in router.path("/etc/packages").read_text().split()
    assert "term_timeout 30" in router.path("/tmp/procd.params").read_text()
    router.add_tasks()
    assert "已更新" in router.run("qinglong run ddns")
    assert "America/New_York" in router.run("qinglong export ddns")
    router.run("qinglong doctor && qinglong why ddns && qinglong tasks && qinglong mcp config")

    router.run("qinglong run slow --detach")
    wait_for(router.path("/tmp/started").exists, "the job to start")
    router.restart()
    runs = json.loads(router.run("qinglong runs --json"))["runs"]
    assert [(run["taskId"], run["status"]) for run in runs] == [("slow", "succeeded"), ("ddns", "succeeded")]
    router.run("mkdir -p /srv/qinglong/imported/qinglong2 && echo mine >/srv/qinglong/imported/qinglong2/a.py")
    router.run("sysupgrade -c >/tmp/kept.tar.gz && cp /srv/qinglong/mcp-* /tmp/token")

    upgraded = flash()
    upgraded.unpack_from(router)
    # The new firmware has no Python packages yet.
    said = upgraded.run(": >/etc/packages && /etc/rc.d/S99qinglong start")
    assert "Not started: the store is still in /etc/qinglong/sysupgrade.tar.gz" in said
    upgraded.run("/usr/lib/qinglong/openwrt/install.sh")
    upgraded.wait_until_serving()
    assert json.loads(upgraded.run("qinglong runs --json"))["runs"] == []
    upgraded.run("qinglong mcp config")
    assert upgraded.run("cat /srv/qinglong/mcp-*") == router.run("cat /tmp/token")
    assert "已更新" in upgraded.run("qinglong run ddns")
    assert "mine" in upgraded.run("qinglong doctor && cat /srv/qinglong/imported/qinglong2/a.py")

    # A backup's snapshot must not revive a store that is deleted later.
    upgraded.run("sysupgrade >/dev/null && /etc/init.d/qinglong stop && rm -r /srv/qinglong")
    upgraded.run("/etc/init.d/qinglong start")
    upgraded.wait_until_serving()
    assert "ddns" not in upgraded.run("qinglong tasks")


def test_uci_settings_reach_the_service_and_the_shell(flash, archive):
    router, data = flash(), '/mnt/my "usb"\\disk'
    router.install(archive("headless"))
    router.configure(data=data, listen="127.0.0.1:5701", max_jobs=2, http_idle="1h")
    router.write("/etc/config/system", "config system\n\toption zonename 'Mars/Olympus'\n")
    said = router.run("/etc/init.d/qinglong restart")
    assert "there is no folder /mnt/my" in said
    assert "no data for the zone Mars/Olympus" in said
    # A store that was made now would hide the one on the disk.
    for command in ("health", "token create --role observer"):
        assert router.attempt(f"qinglong {command}") == (
            1,
            f"qinglong: There is no folder {data}. Mount its disk, or create it.\n",
        )
    router.run("qinglong token create --role observer --data /tmp/another")

    # The disk comes, and nothing tells procd.
    router.configure(data=data)
    router.write("/etc/config/system", "config system\n\toption zonename 'Etc/GMT-8'\n")
    router.run(f"/etc/init.d/qinglong restart && mkdir '{data}'")
    router.wait_until_serving()
    assert "T03:00:00+08:00" in router.run("qinglong next '0 3 * * *'")

    router.configure(data=data, listen="127.0.0.1:5701", max_jobs=2, http_idle="1h")
    router.install(archive("edge"))
    settings = tomllib.loads(router.path("/etc/qinglong/settings.toml").read_text())
    assert settings == {
        "data": data,
        "data_must_exist": True,
        "timezone": "Etc/GMT-8",
        "listen": "127.0.0.1:5701",
        "max_jobs": "2",
        "http_idle": "1h",
    }
    router.add_tasks()
    header = '--header "Authorization: Bearer $(qinglong token create --role observer)"'
    assert "ddns" in router.run(f"wget -qO- {header} http://127.0.0.1:5701/api/v3/projects/default/overview")
    assert "<html" in router.run("wget -qO- http://127.0.0.1:5701/")
    router.run("echo '0 4 * * * true' | qinglong import crontab - && qinglong demo")
    assert "etc/qinglong/sysupgrade.tar.gz" not in router.kept_by("sysupgrade")


def test_a_reboot_stores_the_end_of_a_stubborn_job_within_procds_15_seconds(flash, archive):
    router = flash()
    router.install(archive("headless"))
    router.add_tasks()
    router.run("qinglong run stubborn --detach")
    wait_for(router.path("/tmp/stubborn").exists, "the job to start")
    # The stand-in's seconds are short, and a busy machine may need a few more of them.
    assert 12 < int(router.run("/etc/rc.d/K10qinglong shutdown")) <= 30
    assert "Stopped." in router.path("/tmp/log").read_text()
    (run,) = json.loads(router.run("qinglong runs --json"))["runs"]
    assert run["status"] == "failed"


def test_a_store_in_a_folder_of_the_users_choice_comes_back(flash, archive):
    router, upgraded = flash(), flash()
    router.configure(data="/root/my store/")
    router.run("mkdir '/root/my store'")
    router.install(archive("headless"))
    router.add_tasks()
    router.kept_by("sysupgrade")
    shutil.copy(router.path("/etc/packages"), upgraded.path("/etc/packages"))
    upgraded.unpack_from(router)
    upgraded.run("/etc/rc.d/S99qinglong start")
    upgraded.wait_until_serving()
    assert "已更新" in upgraded.run("qinglong run ddns")


def test_a_refused_sysupgrade_keeps_a_snapshot_that_is_the_only_copy(flash, archive):
    router, upgraded = flash(), flash()
    router.install(archive("headless"))
    router.add_tasks()
    router.kept_by("sysupgrade")
    upgraded.unpack_from(router)
    upgraded.configure(sysupgrade_kib=1)
    assert upgraded.attempt("sysupgrade >/dev/null")[0] == 1
    upgraded.run("/usr/lib/qinglong/openwrt/install.sh")
    upgraded.wait_until_serving()
    assert "已更新" in upgraded.run("qinglong run ddns")


def test_a_configuration_backup_fills_only_an_empty_store_and_holds_no_program(flash, archive):
    router, new_router = flash(), flash()
    router.install(archive("headless"))
    router.add_tasks()
    kept = {name for name in router.kept_by("sysupgrade -b") if "qinglong" in name}
    assert {name.rpartition("/")[0] for name in kept} == {"etc/config", "etc/qinglong", "srv/qinglong"}
    assert not router.path("/etc/qinglong/sysupgrade.tar.gz").exists()

    new_router.install(archive("headless"))
    new_router.unpack_from(router)
    assert "waits for the next start" in new_router.run("/etc/init.d/qinglong start")
    status, said = new_router.attempt("sysupgrade -b >/dev/null")
    assert (status, "has not been restored yet" in said) == (1, True)
    new_router.restart()
    assert "已更新" in new_router.run("qinglong run ddns")

    new_router.run("qinglong delete ddns")
    new_router.unpack_from(router)
    advice = re.search("run: (.+)", new_router.restart())[1]
    assert "ddns" not in new_router.run("qinglong tasks")
    assert "ddns" in new_router.run(f"/etc/init.d/qinglong stop && {advice} && qinglong tasks")


def test_a_store_that_stays_behind_is_named_and_can_be_brought_along(flash, archive):
    router = flash()
    router.install(archive("headless"))
    router.add_tasks()
    router.run("sysupgrade -b >/dev/null && qinglong delete slow && mkdir /mnt/store")
    router.configure(data="/mnt/store")
    advice = re.search("/srv/qinglong do not run.*run: (.+)", router.restart())[1]
    router.run(f"/etc/init.d/qinglong stop && {advice}")
    assert router.restart() == ""
    assert [task["taskId"] for task in json.loads(router.run("qinglong tasks --json"))["tasks"]] == ["ddns", "stubborn"]


def test_a_link_to_the_stores_disk_is_kept(flash, archive):
    router, upgraded = flash(), flash()
    router.run("mkdir /srv /mnt/store && ln -s /mnt/store /srv/qinglong")
    router.install(archive("headless"))
    assert "etc/qinglong/sysupgrade.tar.gz" not in router.kept_by("sysupgrade")
    upgraded.unpack_from(router)
    assert upgraded.run("readlink /srv/qinglong") == "/mnt/store"


def test_the_installer_fetches_the_settings_zone_and_leaves_a_disabled_service_off(flash, archive):
    router = flash()
    router.install(archive("headless"))
    router.configure(timezone="Asia/Shanghai")
    router.run("/etc/init.d/qinglong disable")
    assert "stays off" in router.run_installer(archive("headless"))
    assert {"zoneinfo-america", "zoneinfo-asia"} <= set(router.path("/etc/packages").read_text().split())
    assert router.run("ls /etc/rc.d") == ""
    assert router.attempt("qinglong health")[0] == 1


def test_sysupgrade_never_endangers_the_routers_own_settings(flash, archive):
    router = flash()
    router.install(archive("edge"))
    router.run("head -c 4000000 /dev/urandom >/etc/qinglong/backup.tar.gz")
    for command in ("sysupgrade", "sysupgrade -o"):
        kept = router.kept_by(command)
        assert len(set(kept)) == len(kept)
        assert kept.index("etc/shadow") < min(kept.index("etc/init.d/qinglong"), kept.index("usr/bin/qinglong"))
        assert kept.index("etc/shadow") < kept.index("etc/qinglong/sysupgrade.tar.gz")
        assert {"etc/qinglong/backup.tar.gz", "srv/qinglong/qinglong.db", "srv/qinglong/reserve"}.isdisjoint(kept)

    router.run("mv /etc/qinglong/backup.tar.gz /srv/qinglong/large")
    assert router.attempt("sysupgrade -o >/dev/null")[0] == 1
    router.run("mkdir /srv/qinglong/imported && mv /srv/qinglong/large /srv/qinglong/imported/")
    status, said = router.attempt("sysupgrade >/tmp/kept.tar.gz")
    assert (status, router.path("/tmp/kept.tar.gz").read_bytes()) == (1, b"")
    assert "more than 3072 could cost the router its own settings" in said
    assert not router.path("/etc/qinglong/sysupgrade.tar.gz").exists()
    assert "etc/qinglong/sysupgrade.tar.gz" in router.kept_by("sysupgrade -b")
    router.configure(sysupgrade_kib=8192)
    assert "etc/qinglong/sysupgrade.tar.gz" in router.kept_by("sysupgrade")

    router.run("/etc/init.d/qinglong stop && yes | head -c 4096 >/srv/qinglong/qinglong.db")
    status, said = router.attempt("sysupgrade >/tmp/kept.tar.gz")
    assert status == 1
    assert "the store in /srv/qinglong would be lost" in said
