"""Installed outside the checkout, the demo works. The dependencies come from our environment, so none is fetched."""

import shutil
import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import pytest

from deploy.bundle import ROOT
from tests.bench.bundle_site import bare_python


def run(*command, **options):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_wheel(source):
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source)
    (wheel,) = source.glob("dist/*.whl")
    return wheel


def from_git(source):
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "All", cwd=source)
    return f"git+{source.as_uri()}"


def files_under(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if path.suffix != ".pyc"}


@pytest.mark.parametrize("offer", [from_wheel, from_git])
def test_demo(offer, tmp_path):
    source, environment = tmp_path / "source", tmp_path / "environment"
    shutil.copytree(ROOT / "qinglong", source / "qinglong", ignore=shutil.ignore_patterns("__pycache__"))
    for name in (".gitignore", "LICENSE", "README.md", "pyproject.toml", "setup.cfg"):
        shutil.copy(ROOT / name, source)
    expected = files_under(source / "qinglong")
    pip = [sys.executable, "-m", "pip"]
    run(*pip, "wheel", "--no-deps", "--no-index", "--no-build-isolation", "-w", tmp_path, offer(source))
    shutil.rmtree(source)

    packages = bare_python(environment)
    for name in ("cronsim", "falcon", "tomli_w", "waitress"):
        assert any(requirement.replace("-", "_").startswith(name) for requirement in metadata.requires("qinglong"))
        (packages / name).symlink_to(Path(sysconfig.get_path("purelib"), name))
    run(*pip, "--python", environment / "bin/python", "install", "--no-deps", "--no-index", *tmp_path.glob("*.whl"))

    assert files_under(packages / "qinglong") == expected
    variables = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
    assert "succeeded" in run(environment / "bin/qinglong", "demo", cwd=tmp_path, env=variables)
