import os
import subprocess
import sys
import zoneinfo

import pytest

from qinglong.cli import manual
from qinglong.cli.arguments import take_settings
from qinglong.model.errors import InputError
from qinglong.model.limits import GIB, MIB
from qinglong.settings import SETTINGS, resolve
from tests.support.site import ROOT


def settings(line=""):
    return resolve(take_settings(line.split())[0])


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("QINGLONG_SETTINGS", str(path := tmp_path / "settings.toml"))
    return path


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", ("edge", "127.0.0.1:5701", 4, 12, 4, 4 * MIB, 64 * MIB)),
        ("--profile Standalone", ("standalone", "127.0.0.1:5701", 32, 96, 16, 64 * MIB, 4 * GIB)),
        ("--database postgresql:///q", ("cluster", "127.0.0.1:5800", 32, 96, 16, 64 * MIB, 32 * GIB)),
    ],
)
def test_profiles(line, expected):
    s = settings(line)
    assert (s.profile, s.listen, s.threads, s.waiting, s.max_jobs, s.log_cap, s.max_storage) == expected


def test_a_flag_beats_a_variable_which_beats_the_file(file, monkeypatch):
    file.write_bytes(b'\xef\xbb\xbfMax-Jobs = 1\r\ngrace = "1m"\r\nlease = 5\r\ndata = "store"\r\nheadless = true\r\n')
    monkeypatch.setenv("QINGLONG_MAX_JOBS", "2")
    monkeypatch.setenv("QINGLONG_GRACE", " 2m ")
    monkeypatch.setenv("QINGLONG_LEASE", "")
    s = settings("--max-jobs=3 serve --label a --label b,c --headless=no")
    assert (s.max_jobs, s.grace_ms, s.lease_ms, s.labels, s.headless) == (3, 120_000, 5000, ["a", "b", "c"], False)
    assert (s.data, s.keys) == (f"{file.parent}/store", f"{file.parent}/store/keys.json")


def test_pass_env_is_a_list_as_a_flag_a_variable_or_a_key(file, monkeypatch):
    file.write_text("")
    assert settings().pass_env == []
    file.write_text('pass-env = ["TZ", "http_proxy"]')
    assert settings().pass_env == ["TZ", "http_proxy"]
    monkeypatch.setenv("QINGLONG_PASS_ENV", "A, B")
    assert settings().pass_env == ["A", "B"]
    assert settings("--pass-env C serve --pass-env=D,C").pass_env == ["C", "D"]


def test_the_help_states_the_defaults_that_apply():
    s = settings()
    assert (s.project, s.no_worker, s.grace_ms, s.lease_ms, s.wait_alert_ms) == (
        "default",
        False,
        10_000,
        30_000,
        300_000,
    )
    lines = {line.split()[0]: line for line in manual.settings_help().splitlines() if line.startswith("  --")}
    assert lines["--grace"].endswith("(10s)") and lines["--log-cap"].endswith("(4MiB on edge)")


def test_the_default_folder_follows_xdg(monkeypatch):
    monkeypatch.setenv("HOME", "/home/pi")
    monkeypatch.setenv("XDG_DATA_HOME", "relative")
    assert settings().data == "/home/pi/.local/share/qinglong"
    monkeypatch.setenv("XDG_DATA_HOME", "/xdg")
    assert settings().data == "/xdg/qinglong"


def test_words_after_two_dashes_are_no_settings():
    assert take_settings(["apply", "--json", "--", "--data"]) == ({"json": True}, ["apply", "--", "--data"])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "Cannot read the settings"),
        ("max_job = 1", "Did you mean 'max_jobs'?"),
        ("max_jobs = 1\nmax-jobs = 2", "given twice"),
        ("max_jobs = 0", "max_jobs: must be a whole number"),
        ('listen = "5701"', "HOST:PORT"),
        ('listen = ":5701"', "HOST:PORT"),
        ("max_storage = 64", "at least 64 KiB"),
        ('profile = "cluster"', "needs a database"),
        ('pass_env = "TOKEN=hunter2"', "give no values"),
        ('data = ""', "not empty"),
        ('database = "mysql://me:hunter2@db"', "postgresql://"),
        ("database = postgresql://me:hunter2@db", "needs quotes"),
    ],
)
def test_a_bad_setting_is_named_and_no_password_is(file, content, words):
    if content is not None:
        file.write_text(content)
    with pytest.raises(InputError) as refusal:
        settings()
    assert words in refusal.value.message and "hunter2" not in refusal.value.message


def test_every_setting_is_in_the_help_and_the_docs():
    docs = (ROOT / "docs/cli.md").read_text()
    for flag in (setting.flag for setting in SETTINGS.values()):
        assert f"\n  {flag} " in manual.settings_help() and f"| `{flag}" in docs


@pytest.mark.parametrize(
    ("variable", "link", "written", "expected"),
    [
        ("Asia/Shanghai", None, None, "Asia/Shanghai"),
        (":Europe/Berlin", "Asia/Tokyo", None, "Europe/Berlin"),
        ("UTC0", None, None, "UTC"),
        ("CST-8", "Asia/Shanghai", None, "Asia/Shanghai"),
        ("CST-8", None, "Asia/Shanghai\n", "Asia/Shanghai"),
        ("CST-8", "Etc/UTC", "Etc/UTC\n", ""),
        ("GMT0BST,M3.5.0/1,M10.5.0", None, None, ""),
    ],
)
def test_the_hosts_zone_is_named_only_if_the_clock_agrees(site, variable, link, written, expected):
    if link:
        os.symlink(f"{zoneinfo.TZPATH[0]}/{link}", site.root / "second")
        os.symlink("second", site.root / "localtime")
    if written:
        site.write("timezone", written)
    script = f"from qinglong.host_zone import host_zone; print(host_zone({str(site.root)!r}))"
    output = subprocess.check_output([sys.executable, "-c", script], env=site.env | {"TZ": variable}, text=True)
    assert output == f"{expected}\n"
