"""Which files a sandboxed job may use, and which no grant may ever include."""

import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import qinglong
from qinglong.process.launch import StartError
from qinglong.process.mounts import follow, is_within

# Not all of /usr and /etc: they hold other programs' passwords, and those of the service.
_PROGRAMS = "bin sbin lib lib32 lib64 libexec share include"
_ETC = """
    alternatives bash.bashrc ca-certificates crypto-policies debian_version fonts gai.conf gitattributes gitconfig
    gnutls group host.conf hostname hosts ld.so.cache ld.so.conf ld.so.conf.d ld.so.preload locale.alias locale.conf
    localtime magic mime.types netconfig networks npmrc nsswitch.conf passwd perl php php.ini pip.conf pki/ca-trust
    pki/tls/cert.pem pki/tls/certs pki/tls/openssl.cnf profile profile.d protocols resolv.conf services shells
    ssh/ssh_config ssh/ssh_config.d ssh/ssh_known_hosts ssl/cert.pem ssl/certs ssl/openssl.cnf terminfo timezone TZ
    wgetrc xdg/pip
"""
_ETC_PATTERN = r"(?:java|ld-musl|php[0-9]|python).*|.*[-_]release"
_OTHERS = "/proc /sys/devices/system/cpu /sys/fs/cgroup /run/systemd/resolve /run/resolvconf /nix/store"
_DEVICES = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom"
_VERSION_MANAGERS = ".pyenv .nvm/versions .local/share/uv/python"


class Grant(NamedTuple):
    #: As a job would write it.
    path: str
    real_path: str
    is_folder: bool
    is_writable: bool

    def open(self) -> int | None:
        """For a path that no job can change. None if it has gone."""
        try:
            return os.open(self.real_path, os.O_PATH | os.O_NOFOLLOW)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def covers(self, other: "Grant") -> bool:
        return is_within(other.real_path, self.real_path) and (self.is_writable or not other.is_writable)


def unavailable(detail: str) -> StartError:
    return StartError("sandbox_unavailable", detail)


class Protected:
    """What belongs to the service, by real path."""

    def __init__(self, store_paths: Sequence[str], home: str, search_path: Sequence[str]) -> None:
        self.store = [os.path.realpath(path) for path in store_paths]
        self.home = os.path.realpath(home)
        package = os.path.dirname(qinglong.__file__)
        self._libraries = [os.path.realpath(path) for path in (package, *sys.path) if path == package or "/lib" in path]
        code = (package, sys.executable, *sys.path, *search_path, "/etc/passwd")
        self._code = [os.path.realpath(path) for path in code]

    def exposed_by(self, path: str, is_writable: bool) -> str | None:
        if any(is_within(path, each) or is_within(each, path) for each in self.store):
            return "the service's store, keys or settings"
        if is_writable and is_within(self.home, path):
            return "the home of the service's user"
        if is_writable and (
            any(is_within(each, path) for each in self._code) or any(is_within(path, each) for each in self._libraries)
        ):
            return "programs that run outside the sandbox"
        return None

    def check(self, grant: Grant) -> None:
        if what := self.exposed_by(grant.real_path, grant.is_writable):
            raise unavailable(
                f"Its sandbox cannot include {grant.path}, which would expose {what}. Use another folder."
            )


def outermost(grants: Iterable[Grant]) -> list[Grant]:
    """Those that no other covers, with each folder before what lies in it."""
    kept: list[Grant] = []
    for grant in sorted(grants, key=lambda each: (each.real_path, not each.is_writable)):
        if not any(earlier.covers(grant) for earlier in kept):
            kept.append(grant)
    return kept


def system_grants(protected: Protected, search_path: Sequence[str]) -> list[Grant]:
    """What every job may use: programs, their libraries and the public part of their settings."""
    paths = [f"{prefix}/{name}" for prefix in ("", "/usr", "/usr/local") for name in _PROGRAMS.split()]
    paths += [f"/etc/{name}" for name in _ETC.split()]
    paths += [f"/etc/{name}" for name in os.listdir("/etc") if re.fullmatch(_ETC_PATTERN, name)]
    # A job of root's gets past file modes, so it is here that they must be respected.
    paths = [path for path in (*paths, *_OTHERS.split()) if _mode(path) & stat.S_IROTH]
    paths += _runtimes(protected.home, [*search_path, os.path.dirname(sys.executable)])
    grants = [grant for path in dict.fromkeys(paths) for grant in _around(path, protected.store)]
    return grants + [Grant(path, path, False, True) for path in _DEVICES.split() if _mode(path)]


def _mode(path: str) -> int:
    try:
        return os.stat(path).st_mode
    except OSError:
        return 0


def _runtimes(home: str, search_path: Sequence[str]) -> Iterator[str]:
    """Our own Python, and what the service's PATH finds. A task's PATH does not count: an admin chooses that."""
    found = [os.path.join(home, name) for name in _VERSION_MANAGERS.split()]
    for folder in search_path:
        parent = os.path.dirname(folder)
        if os.path.basename(folder) == "shims":
            found.append(parent)
        elif os.path.exists(f"{parent}/pyvenv.cfg"):
            found += (f"{parent}/{name}" for name in ("pyvenv.cfg", "bin", "lib", "lib64"))
        elif not is_within(os.path.realpath(folder), home) or home == "/":
            found.append(folder)
        for program in (f"{folder}/python3", f"{folder}/node"):
            if os.path.exists(program):
                prefix = os.path.dirname(os.path.dirname(os.path.realpath(program)))
                found += (program, f"{prefix}/bin", f"{prefix}/lib", f"{prefix}/include")
    return (path for path in found if home == "/" or not is_within(home, os.path.realpath(path)))


def _around(path: str, hidden: Sequence[str]) -> Iterator[Grant]:
    """Grants that cover `path` but for what is hidden in it. A grant of a folder would cover all beneath."""
    real_path = os.path.realpath(path)
    if any(is_within(real_path, each) for each in hidden) or not (mode := _mode(real_path)):
        return
    if not any(is_within(each, real_path) for each in hidden):
        yield Grant(path=path, real_path=real_path, is_folder=stat.S_ISDIR(mode), is_writable=False)
        return
    for entry in os.listdir(real_path):
        if not os.path.islink(os.path.join(real_path, entry)):
            yield from _around(os.path.join(path, entry), hidden)


def open_grant(path: str, is_writable: bool, may_be_planted: Callable[[int], bool]) -> tuple[Grant, int]:
    """For a path that a task names. All is decided on the open descriptor, so a later swap changes nothing.

    `may_be_planted` says whether a link with that owner could be the work of a job.
    """
    descriptor = os.open(path, os.O_PATH)
    try:
        real_path = os.readlink(f"/proc/self/fd/{descriptor}")
        if real_path != path and _resolve(path, may_be_planted) != real_path:
            raise unavailable(
                f"{path} leads through a link that a job could have made. If {real_path} is meant, name that."
            )
        is_folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
    except BaseException:
        os.close(descriptor)
        raise
    return Grant(path=path, real_path=real_path, is_folder=is_folder, is_writable=is_writable), descriptor


def _resolve(path: str, may_be_planted: Callable[[int], bool]) -> str | None:
    reached = None
    with suppress(OSError):
        for reached in follow(path):
            status = os.lstat(reached)
            if stat.S_ISLNK(status.st_mode) and may_be_planted(status.st_uid):
                return None
        return reached
    return None
