"""Tell, from what a failed job printed, that its sandbox refused it something."""

import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from qinglong.process.mounts import is_within

_REFUSED = r"(?i)permission denied|operation not permitted|read-only file system|\bE(?:ACCES|PERM|ROFS)\b"
_MISSING = r"(?i)no such file|not found|directory nonexistent|\bENOENT\b"
_OFFLINE = r"(?i)(?:not|to) resolve|resolving|name resolution|getaddrinfo|EAI_AGAIN|connect|socket|network|bad address"
_SOCKET_CALL = r"(?i)\b(?:connect|socket|listen)\b"
_NOT_PERMITTED = r"(?i)operation not permitted|\bEPERM\b"
_MODE_OR_TIMES = r"(?i)chmod|utime|copy(?:file|mode|stat)|(?:chang|preserv|sett)ing (?:permissions|times)"
_WRITING = r"(?i)\b(?:create|mkdir|touch)\b"
_PYENV = r"pyenv:\scannot\srehash"
# A path with a slash in it, but not the tail of a URL, nor the program that starts a line such as "/bin/sh: 1: ...".
_PATH = r"""(?<=[\s'"`‘(=])[\w.~-]*/[^\s'"`’:,()]+"""
_NO_SHARED_MEMORY = (
    "Its sandbox refused Python's multiprocessing its shared memory. "
    'The owner can allow that with sandbox = { write = ["/dev/shm"] }.'
)


class View(NamedTuple):
    """What the job could use."""

    workdir: str
    readable: Sequence[str]
    #: Where the sandbox is not what stood in its way.
    usable: Sequence[str]
    #: What no grant may include.
    store: Sequence[str]
    #: Whether the owner could name that path, to read it or to write there.
    may_grant: Callable[[str, bool], bool]
    #: It is not the service's user, so it can write to files that it does not own.
    has_other_user: bool
    #: What it may not use seems not to exist.
    hides_files: bool
    has_network: bool
    closed_ports: Sequence[int]


def explain(output: str, view: View) -> str | None:
    # No grant can help here: the shims run outside the sandbox too.
    if re.search(_PYENV, output[-300:]):
        return "pip succeeded, but its sandbox does not let pyenv renew its shims. Write 'python3 -mpip' for pip."
    # Python names no path for this one.
    if "SemLock(" in output and "/dev/shm" not in view.usable:
        return _NO_SHARED_MEMORY
    for line in reversed(output.splitlines()):
        if re.search(_REFUSED, line) or (view.hides_files and re.search(_MISSING, line)):
            paths = re.findall(_PATH, line) or re.findall(r"^/[^\s:]+(?=: \D+$)", line)
            if paths and (said := _about_path(os.path.normpath(os.path.join(view.workdir, paths[-1])), line, view)):
                return said
    if view.has_other_user and re.search(_NOT_PERMITTED, output) and re.search(_MODE_OR_TIMES, output):
        return "It can change the mode and times only of its own files, so have it remove the file and write a new one."
    if not view.has_network and re.search(f"{_OFFLINE}|Errno 13", output):
        return "Its sandbox has no network. To allow that, remove network = false from its sandbox."
    if not re.search(_REFUSED, output):
        return None
    if re.search("(?i)connect|socket", output) and any(str(port) in output for port in view.closed_ports):
        return "Its sandbox refused it the port of the Cluster's database. That needs a task with no sandbox."
    if re.search(_SOCKET_CALL, output):
        if view.closed_ports:
            return "Its sandbox may have refused it a unix socket or the database. That needs a task with no sandbox."
        return "Its sandbox may have refused it a unix socket or a low port. That needs a task with no sandbox."
    return None


def _about_path(path: str, line: str, view: View) -> str | None:
    is_refused = bool(re.search(_REFUSED, line))
    if re.search(r"\.sock(?:et)?$|\.s\.PGSQL|/bus$", path):
        return f"Its sandbox refused it the unix socket {path}. That needs a task with no sandbox."
    if any(is_within(path, folder) for folder in view.usable):
        return None
    if any(is_within(path, each) for each in view.store):
        return f"Its sandbox refused it {path}, which belongs to the service. No sandbox can allow that."
    if any(is_within(path, folder) for folder in view.readable):
        return (
            f"Its sandbox lets it only read {path}. {_how_to_allow(path, view, is_write=True)}" if is_refused else None
        )
    own_files = " For temporary files, use $TMPDIR." if is_within(path, "/tmp") else ""
    advice = _how_to_allow(path, view, is_write=bool(re.search(_WRITING, re.sub(_PATH, "", line))))
    return f"Its sandbox {'refused it' if is_refused else 'does not show'} {path}.{own_files} {advice}"


def _how_to_allow(path: str, view: View, is_write: bool) -> str:
    """Only with grants that a start would accept."""
    read = f'read = ["{path}"]' if not is_write and view.may_grant(path, False) else None
    write = next((f'write = ["{each}"]' for each in (os.path.dirname(path), path) if view.may_grant(each, True)), None)
    if read and write:
        return f"The owner can allow reading with sandbox = {{ {read} }}, or writing with {write}."
    if read or write:
        return f"The owner can allow that with sandbox = {{ {read or write} }}."
    return "No sandbox can allow that."
