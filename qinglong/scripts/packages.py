"""Install packages with the system's pip and npm. For the main thread of a short-lived process, never a server's."""

import fcntl
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import IO

from qinglong.installation import Installation
from qinglong.model.errors import InputError, QinglongError
from qinglong.model.limits import MIB
from qinglong.model.packages import PackageList, check_specs, local_path
from qinglong.process.launch import Confinement
from qinglong.scripts import mirrors
from qinglong.scripts.installer import Installer
from qinglong.scripts.programs import require_programs
from qinglong.scripts.tree import Tree

_LIST_BYTES = MIB
_MOST_LISTS = 16
_PARTIAL = "partial"

#: Opens a file by its path from the scripts' folder.
Opener = Callable[[str], IO[bytes]]


def read_list(tree: str | Tree, pip: Sequence[str], npm: Sequence[str]) -> PackageList:
    """A path is for a folder that no job can reach yet."""
    for specs in (pip, npm):
        check_specs(specs, by_owner=True)

    def open_file(path: str) -> IO[bytes]:
        return tree.open(path) if isinstance(tree, Tree) else open(os.path.join(tree, path), "rb")

    return PackageList(
        pip=list(pip), npm=list(npm), requirements=list(_requirements(open_file)), dependencies=_dependencies(open_file)
    )


def _read(open_file: Opener, path: str) -> bytes:
    try:
        with open_file(path) as file:
            content = file.read(_LIST_BYTES + 1)
    except FileNotFoundError:
        return b""
    except OSError:
        raise InputError(f"{path} is not a plain file that can be read.", "install_failed") from None
    if len(content) > _LIST_BYTES:
        raise InputError(f"{path} is larger than the limit of 1 MiB.", "install_failed")
    return content


def _requirements(open_file: Opener) -> Iterator[str]:
    """Only to tell whether they have changed. pip reads the files itself."""
    paths = ["requirements.txt"]
    for path in paths:
        content = _read(open_file, path)
        # PowerShell writes the output of `pip freeze` as UTF-16.
        text = content.decode(json.detect_encoding(content), "replace")
        for line in filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines())):
            yield line
            if match := re.match(r"(?:-[rc]|--requirement|--constraint)[ =]*(\S+)", line):
                named = os.path.normpath(os.path.join(os.path.dirname(path), match[1]))
                if named not in paths and not named.startswith(("/", "..")) and len(paths) < _MOST_LISTS:
                    paths.append(named)


def _dependencies(open_file: Opener) -> list[list[str]]:
    try:
        manifest = json.loads(_read(open_file, "package.json").strip() or b"{}")
    except (ValueError, RecursionError) as error:
        raise InputError(f"package.json is not JSON: {error}.", "install_failed") from None
    listed = manifest.get("dependencies", {}) if isinstance(manifest, dict) else None
    if not isinstance(listed, dict) or not all(isinstance(version, str) for version in listed.values()):
        raise InputError("package.json must give its dependencies as an object of versions.", "install_failed")
    return [[name, version] for name, version in listed.items()]


def install(
    installation: Installation, project: str, tree: str, packages_folder: str, wanted: PackageList, sandbox: bool
) -> None:
    """Makes `packages_folder`/KEY appear whole, or not at all. The installers work in `tree`, and print to stdout.

    Jobs may write in the folder that holds `packages_folder`, but cannot replace it.
    """
    if not wanted.key:
        return
    area, name = os.path.split(packages_folder)
    packages = Tree(installation.folder, area, name)
    try:
        with packages.folder("", create=True) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if packages.status(wanted.key):
                return
            require_programs(wanted)
            _discard_partial(descriptor)
            try:
                _fill(installation, project if sandbox else None, tree, packages, packages_folder, wanted)
                packages.rename(_PARTIAL, wanted.key)
            finally:
                _discard_partial(descriptor)
    except OSError as error:
        raise QinglongError(f"Cannot install into {packages_folder}: {error.strerror}.", "install_failed") from None


def discard(packages: int, name: str) -> None:
    """Call it with the folder's lock. With the rename, a kill leaves no half that would pass for installed."""
    _discard_partial(packages)
    with suppress(FileNotFoundError):
        os.rename(name, _PARTIAL, src_dir_fd=packages, dst_dir_fd=packages)
    _discard_partial(packages)


def _discard_partial(packages: int) -> None:
    shutil.rmtree(_PARTIAL, ignore_errors=True, dir_fd=packages)
    with suppress(FileNotFoundError):
        os.unlink(_PARTIAL, dir_fd=packages)


def _fill(
    installation: Installation, project: str | None, tree: str, packages: Tree, folder: str, wanted: PackageList
) -> None:
    """With no `project`, there is no sandbox."""
    partial = os.path.join(folder, _PARTIAL)
    variables = mirrors.variables(pip=wanted.needs_pip, npm=wanted.needs_npm)
    named = [*wanted.pip, *wanted.npm, *(word for value in variables.values() for word in value.split())]
    readable = [path for path in map(local_path, named) if path and os.path.exists(path)]
    confinement = Confinement(project=project, read=readable) if project else None
    installer = Installer(installation, tree, variables, confinement)
    # Its own manifest, so that none of the scripts that the repository's declares is run.
    dependencies = {name: _from_folder(tree, version) for name, version in wanted.dependencies}
    packages.write(f"{_PARTIAL}/package.json", [json.dumps({"dependencies": dependencies}).encode()], 0o644)
    if wanted.needs_pip:
        listed = ["--requirement", "requirements.txt"] if wanted.requirements else []
        quiet = ["--no-input", "--disable-pip-version-check", "--no-warn-script-location", "--no-warn-conflicts"]
        target = ["--no-cache-dir", "--no-user", "--target", f"{partial}/python"]
        # As one word: pyenv watches for "-m pip", and then fails in the sandbox as it tries to rewrite its shims.
        installer.run("pip", ["python3", "-I", "-mpip", "install", *quiet, *target, *listed, "--", *wanted.pip])
    if wanted.needs_npm:
        quiet = ["--no-audit", "--no-fund", "--no-update-notifier"]
        # With --install-links, a package from a folder is copied. A link to it would not outlast its version.
        target = ["--prefix", partial, "--cache", f"{partial}/cache", "--install-links", "--no-package-lock"]
        specs = [_from_folder(tree, spec) for spec in wanted.npm]
        installer.run("npm", ["npm", "install", *quiet, *target, "--", *specs])
        with packages.folder(_PARTIAL) as descriptor:
            shutil.rmtree("cache", ignore_errors=True, dir_fd=descriptor)
    # After a power cut, a folder of empty files would pass for installed.
    with suppress(QinglongError):
        installer.run("sync", ["sync", "-f", partial], is_silent=True)


def _from_folder(tree: str, spec: str) -> str:
    """npm would look for a relative path beside our manifest."""
    if spec.startswith(("file:", "./", "../")) and not local_path(spec):
        return "file:" + os.path.join(tree, spec.removeprefix("file:"))
    return spec
