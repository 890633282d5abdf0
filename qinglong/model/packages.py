"""The Python and Node packages that some scripts need."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from qinglong.model.errors import InputError
from qinglong.model.shapes import Json

#: For each of pip and npm, besides what requirements.txt and package.json list.
MOST_SPECS = 200
SPEC_LENGTH = 200

#: The id of the task that installs the packages of a project's own scripts, and the first word of its `run`.
INSTALL_TASK, INSTALL_COMMAND = "packages", "@packages"
#: Within the project's script folder.
PROJECT_PACKAGES = ".packages"


class PackageList(NamedTuple):
    #: As `pip install` and `npm install` take them.
    pip: Sequence[str] = ()
    npm: Sequence[str] = ()
    #: The lines of requirements.txt, and of the files that it names, without comments.
    requirements: Sequence[str] = ()
    #: Those of package.json, each as its name and its version.
    dependencies: Sequence[Sequence[str]] = ()

    @property
    def needs_pip(self) -> bool:
        return bool(self.pip or self.requirements)

    @property
    def needs_npm(self) -> bool:
        return bool(self.npm or self.dependencies)

    @property
    def key(self) -> str:
        """Names the folder that they are installed in. Empty if there is nothing to install."""
        from hashlib import sha256

        lists = json.dumps([sorted(each) for each in self])
        return sha256(lists.encode()).hexdigest()[:16] if any(self) else ""


def local_path(spec: str) -> str | None:
    """The file or folder of this machine that a package or a mirror setting names in full, if it does."""
    match = re.fullmatch(r"(?:[@\w./-]+?\s*@\s*)??(?:file:(?://)?)?(/.*)", spec)
    return match[1] if match else None


def check_specs(specs: Sequence[str], by_owner: bool) -> None:
    if len(specs) > MOST_SPECS:
        raise InputError(f"That passes the limit of {MOST_SPECS} packages. List them in a file beside the scripts.")
    for spec in specs:
        if not spec.strip() or spec.lstrip().startswith("-") or not spec.isprintable() or len(spec) > SPEC_LENGTH:
            raise InputError(f"{spec[:40]!r} is no package. Write it like requests, requests==2.32.3 or axios@1.")
        if re.search(r"://[^/\s]*:[^/\s]*@", spec):
            raise InputError("A package's address must hold no password: the list of packages is not secret.")
        # The installer's sandbox is opened for such a path.
        if local_path(spec) and not by_owner:
            raise InputError("Only the owner may install a package from a path outside the scripts' folder.")


def package_name(spec: str) -> str:
    """Without its version, and spelled one way. A path or an address is its own name."""
    match = re.match(r"(@?[\w][\w.-]*(?:/[\w.-]+)?)\s*(?:$|[@\[<>=!~;])", spec)
    return re.sub("[-_.]+", "-", match[1]).lower() if match else spec


def changed(specs: Iterable[str], added: Iterable[str], removed: Iterable[str]) -> list[str]:
    """A package that is added replaces another version of itself."""
    by_name = {package_name(spec): spec for spec in (*specs, *added)}
    for spec in removed:
        if by_name.pop(package_name(spec), None) is None:
            raise InputError(f"{spec[:60]!r} is not in the list of packages.")
    return list(by_name.values())


def install_table(kept: PackageList, added: PackageList | None = None) -> Json:
    """The install task. Its `run` holds the lists, so that an export carries them. A "+" marks what is being added."""
    lists = {"pip": kept.pip, "npm": kept.npm} | ({"+pip": added.pip, "+npm": added.npm} if added else {})
    words = [INSTALL_COMMAND, *(f"{kind}={spec}" for kind, specs in lists.items() for spec in specs)]
    return {"name": "Install packages", "run": words, "timeout": "1h", "workdir": "/"}


def is_install(run: object, sandbox: object) -> bool:
    """Only the owner can store such a step, as it has no sandbox."""
    return isinstance(run, list) and run[:1] == [INSTALL_COMMAND] and not sandbox


def with_packages(variables: Mapping[str, str], folder: str) -> dict[str, str]:
    """A job's variables, with the packages in `folder` after any paths that its task names."""
    paths = {"PYTHONPATH": f"{folder}/python", "NODE_PATH": f"{folder}/node_modules"}
    return {**variables, **{name: os.pathsep.join(filter(None, (variables.get(name), paths[name]))) for name in paths}}


def from_install_words(words: Sequence[str], with_added: bool = True) -> PackageList:
    lists: dict[str, list[str]] = {"pip": [], "npm": [], "+pip": [], "+npm": []}
    for word in words[1:]:
        kind, _, spec = word.partition("=")
        if kind not in lists:
            raise InputError(f"After {INSTALL_COMMAND}, write words like pip=requests and npm=axios.")
        lists[kind].append(spec)
    pip, npm = (changed(lists[kind], lists[f"+{kind}"] if with_added else (), ()) for kind in ("pip", "npm"))
    return PackageList(pip=pip, npm=npm)
