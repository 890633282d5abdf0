"""Each deploy file passes its own checker."""

import re
import subprocess

import yaml

from deploy.bundle import ROOT

DEPLOY = ROOT / "deploy"


def check(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


def test_shell_scripts(program):
    services = [DEPLOY / "openwrt" / folder / "qinglong" for folder in ("files/etc/init.d", "procd")]
    scripts = [*DEPLOY.rglob("*.sh"), *services, *(ROOT / ".ci").iterdir()]
    check(program("shellcheck"), *scripts)


def test_systemd_unit(program, bundle, tmp_path):
    # The checker wants the program to exist.
    unit = tmp_path / "qinglong.service"
    unit.write_text((DEPLOY / "systemd" / unit.name).read_text().replace("/opt/qinglong", str(bundle("headless"))))
    check(program("systemd-analyze"), "verify", "--recursive-errors=no", unit)
    check(program("systemd-analyze"), "security", "--offline=true", "--threshold=25", unit)


def test_systemd_unit_sets_what_the_launcher_does_as_pip_installs_none():
    exported = re.findall(r"(?m)^export (\S+)$", (DEPLOY / "bundle/qinglong.sh").read_text())
    assert exported
    assert re.findall(r"(?m)^Environment=(\S+)$", (DEPLOY / "systemd/qinglong.service").read_text()) == exported


def test_compose_file_asks_for_the_limits_that_the_confinement_test_proves(program):
    resolved = check(program("docker-compose"), "-f", DEPLOY / "container/compose.yaml", "config")
    service = yaml.safe_load(resolved)["services"]["qinglong"]
    assert str(service["mem_limit"]) in ("128m", str(128 << 20))
    assert (service["pids_limit"], service["read_only"]) == (64, True)
    assert (service["network_mode"], service["cap_drop"]) == ("none", ["ALL"])
    assert f"AS {service['build']['target']}\n" in (DEPLOY / "container/Containerfile").read_text()
