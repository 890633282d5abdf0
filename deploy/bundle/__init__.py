"""Builds the bundles: qinglong and its pure-Python dependencies, as bytecode for the Python that runs the build."""

import shutil
import subprocess
import sys
import tarfile
from importlib import metadata, util
from pathlib import Path
from typing import NamedTuple

from qinglong import __version__

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PYTHON = "{}.{}".format(*sys.version_info)


class Part(NamedTuple):
    """What one bundle has and a smaller one lacks."""

    paths: tuple[str, ...]
    libraries: tuple[str, ...]
    #: The modules through which the rest of qinglong reaches it, and what to tell someone who tries without it.
    entries: tuple[str, ...]
    refusal: str


HTTP = Part(
    ("qinglong/http/*", "qinglong/console/*", "qinglong/cli/commands/demo*"),
    ("falcon", "waitress"),
    ("qinglong/http.py", "qinglong/cli/commands/console.py", "qinglong/cli/commands/demo.py"),
    "This is the headless bundle, which has no HTTP API, console or demo. Install the edge bundle in its place "
    "(in a container, build the target edge). It uses the same store.",
)
POSTGRES = Part(
    ("qinglong/store/postgres/*", "qinglong/store/logs/chunks.py"),
    ("psycopg",) if sys.version_info >= (3, 13) else ("psycopg", "typing_extensions"),
    ("qinglong/store/postgres.py",),
    "This bundle has no PostgreSQL support. Install the cluster bundle in its place "
    "(in a container, build the target cluster), or leave out --database.",
)
ARTIFACTS = {"headless": (), "edge": (HTTP,), "cluster": (HTTP, POSTGRES)}
_ALWAYS = ("cronsim", "shtab", "tomli_w")
# Parts of our libraries that a WSGI server never imports.
_UNUSED = (
    "cronsim/explain.py",
    *(f"falcon/{name}" for name in ("asgi", "bench", "cmd", "cyutil", "inspect.py", "media/validators", "testing")),
    "waitress/__main__.py",
    "waitress/runner.py",
)


def build(artifact: str, folder: Path) -> Path:
    """Fill a new folder with bin/qinglong and lib/. It works from wherever it is moved."""
    parts = ARTIFACTS[artifact]
    libraries = [*_ALWAYS, *(name for part in parts for name in part.libraries)]
    lib = folder / "lib"
    _copy_package(lib, [part for part in ARTIFACTS["cluster"] if part not in parts])
    for name in libraries:
        _copy_library(name, lib)
    subprocess.run([sys.executable, "-X", "no_debug_ranges", HERE / "bytecode.py", lib], check=True)
    _fill_in(HERE / "start.py", lib / "start.py", 0o644)
    _fill_in(HERE / "qinglong.sh", folder / "bin/qinglong", 0o755)
    (folder / "LICENSES").write_text(_licences(libraries))
    return folder


def pack(artifact: str, built: Path, destination: Path) -> Path:
    """The archive of a built bundle. Those for Local carry the files for OpenWrt."""
    name = f"qinglong-{__version__}-{artifact}-py{PYTHON}"
    path = destination / f"{name}.tar.gz"
    with tarfile.open(path, "w:gz", format=tarfile.GNU_FORMAT) as archive:
        archive.add(built, name, filter=_owned_by_root)
        if POSTGRES not in ARTIFACTS[artifact]:
            archive.add(ROOT / "deploy/openwrt", f"{name}/openwrt", filter=_owned_by_root)
    return path


def _copy_package(lib: Path, left_out: list[Part]) -> None:
    skipped = {path for part in left_out for pattern in part.paths for path in ROOT.glob(pattern)}
    for path in (ROOT / "qinglong").rglob("*"):
        if path.is_file() and path.suffix not in (".pyc", ".typed") and skipped.isdisjoint((path, *path.parents)):
            _copy(path, lib / path.relative_to(ROOT))
    for part in left_out:
        source = f"from qinglong.model.errors import InputError\nraise InputError({part.refusal!r})\n"
        for entry in part.entries:
            (lib / entry).write_text(source)


def _copy_library(name: str, lib: Path) -> None:
    """Only the source: Falcon's compiled speed-ups would tie the bundle to one CPU."""
    origin = Path(util.find_spec(name).origin)
    is_package = origin.name == "__init__.py"
    for path in origin.parent.rglob("*.py") if is_package else [origin]:
        relative = path.relative_to(origin.parents[is_package])
        if not str(relative).startswith(_UNUSED):
            _copy(path, lib / relative)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def _fill_in(template: Path, target: Path, mode: int) -> None:
    target.parent.mkdir(exist_ok=True)
    target.write_text(template.read_text().replace("@PYTHON@", PYTHON))
    target.chmod(mode)


def _licences(libraries: list[str]) -> str:
    texts = {f"qinglong {__version__}": (ROOT / "LICENSE").read_text()}
    for name in libraries:
        library = metadata.distribution(name)
        files = [file for file in library.files if file.name.startswith(("LICENSE", "LICENCE"))]
        texts[f"{name} {library.version}"] = "\n".join(file.read_text() for file in files)
    return "\n".join(f"==== {title} ====\n\n{text}" for title, text in texts.items())


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "root", "root"
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member
