"""The installer, init script and sysupgrade hook, under BusyBox, in a root with stand-ins for procd, uci and opkg."""

import json
import shutil
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import pytest

from deploy.bundle import pack
from tests.bench.bundle_site import bare_python
from tests.deploy.sandbox import python_files, read_only
from tests.support.waiting import wait_for

HERE = Path(__file__).parent
TASKS = """
[tasks.ddns]
schedule = "30 3 * * *"
secrets = ["DNS_TOKEN"]
run = 'test "$DNS_TOKEN" = hunter2hunter2 && echo 已更新'

[tasks.slow]
run = "touch /tmp/started; sleep 1.5"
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
        shutil.copy(archive, self.path("/tmp/bundle.tar.gz"))
        self.run("cd /tmp && tar xzf bundle.tar.gz && qinglong-*/openwrt/install.sh && rm -r qinglong-*")
        self.wait_until_serving()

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
    router.run("/etc/init.d/qinglong restart")
    router.wait_until_serving()
    router.run("mkdir -p /srv/qinglong/imported/qinglong2 && echo mine >/srv/qinglong/imported/qinglong2/a.py")
    router.run("sysupgrade >/tmp/kept.tar.gz")

    upgraded = flash()
    shutil.copy(router.path("/tmp/kept.tar.gz"), upgraded.path("/tmp"))
    # The new firmware has no Python packages yet.
    said = upgraded.run("tar xzf /tmp/kept.tar.gz -C / && /etc/rc.d/S99qinglong start")
    assert "Not started: the store is still in /etc/qinglong/sysupgrade.tar.gz" in said
    upgraded.run("/usr/lib/qinglong/openwrt/install.sh")
    upgraded.wait_until_serving()
    runs = json.loads(upgraded.run("qinglong runs --json"))["runs"]
    assert [(run["taskId"], run["status"]) for run in runs] == [("slow", "succeeded"), ("ddns", "succeeded")]
    assert "已更新" in upgraded.run("qinglong run ddns")
    assert "mine" in upgraded.run("qinglong doctor && cat /srv/qinglong/imported/qinglong2/a.py")

    # A backup's snapshot must not revive a store that is deleted later.
    upgraded.run("sysupgrade >/dev/null && /etc/init.d/qinglong stop && rm -r /srv/qinglong")
    upgraded.run("/etc/init.d/qinglong start")
    upgraded.wait_until_serving()
    assert json.loads(upgraded.run("qinglong runs --json"))["runs"] == []


def test_uci_settings_reach_the_service_and_the_shell(flash, archive):
    router, data = flash(), '/mnt/my "usb"\\disk'
    router.install(archive("headless"))
    router.configure(data=data, listen="127.0.0.1:5701", max_jobs=2)
    router.write("/etc/config/system", "config system\n\toption zonename 'Mars/Olympus'\n")
    said = router.run("/etc/init.d/qinglong restart")
    assert "there is no folder /mnt/my" in said
    assert "no data for the zone Mars/Olympus" in said
    assert router.attempt("qinglong health")[0] == 1

    router.run(f"mkdir '{data}'")
    router.install(archive("edge"))
    settings = tomllib.loads(router.path("/etc/qinglong/settings.toml").read_text())
    assert settings == {"data": data, "listen": "127.0.0.1:5701", "max_jobs": "2"}
    router.add_tasks()
    header = '--header "Authorization: Bearer $(qinglong token create --role observer)"'
    assert "ddns" in router.run(f"wget -qO- {header} http://127.0.0.1:5701/api/v3/projects/default/overview")
    assert "<html" in router.run("wget -qO- http://127.0.0.1:5701/")
    router.run("echo '0 4 * * * true' | qinglong import crontab - && qinglong demo")
    assert "sysupgrade.tar.gz" not in router.run("sysupgrade >/tmp/kept.tar.gz && tar tzf /tmp/kept.tar.gz")


def test_sysupgrade_stops_if_the_store_cannot_be_saved(flash, archive):
    router = flash()
    router.install(archive("headless"))
    router.run("/etc/init.d/qinglong stop && yes | head -c 4096 >/srv/qinglong/qinglong.db")
    status, said = router.attempt("sysupgrade >/tmp/kept.tar.gz")
    assert status == 1
    assert "the store in /srv/qinglong would be lost" in said
