"""Tell, from what a failed job printed, that its sandbox refused it something."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from qinglong.process.mounts import is_within

_REFUSED = r"(?i)permission denied|operation not permitted|read-only file system|\bE(?:ACCES|PERM|ROFS)\b"
_MISSING = r"(?i)no such file|not found|directory nonexistent|\bENOENT\b"
_OFFLINE = r"(?i)resolv|getaddrinfo|EAI_AGAIN|connect|socket|network|bad address"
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
        is_refused = bool(re.search(_REFUSED, line))
        if is_refused or (view.hides_files and re.search(_MISSING, line)):
            paths = re.findall(_PATH, line) or re.findall(r"^/[^\s:]+(?=: \D+$)", line)
            if paths and (
                said := _about_path(os.path.normpath(os.path.join(view.workdir, paths[-1])), is_refused, view)
            ):
                return said
    if not view.has_network and re.search(f"{_OFFLINE}|Errno 13", output):
        return "Its sandbox has no network. To allow that, remove network = false from its sandbox."
    if re.search(_REFUSED, output) and re.search("(?i)connect|socket|listen", output):
        if any(str(port) in output for port in view.closed_ports):
            return "Its sandbox refused it the port of the Cluster's database. That needs a task with no sandbox."
        if view.closed_ports:
            return "Its sandbox may have refused it a unix socket or the database. That needs a task with no sandbox."
        return "Its sandbox may have refused it a unix socket or a low port. That needs a task with no sandbox."
    return None


def _about_path(path: str, is_refused: bool, view: View) -> str | None:
    if re.search(r"\.sock(?:et)?$|\.s\.PGSQL|/bus$", path):
        return f"Its sandbox refused it the unix socket {path}. That needs a task with no sandbox."
    if any(is_within(path, folder) for folder in view.usable):
        return None
    if any(is_within(path, each) for each in view.store):
        return f"Its sandbox refused it {path}, which belongs to the service. No sandbox can allow that."
    if any(is_within(path, folder) for folder in view.readable):
        advice = f'The owner can allow that with sandbox = {{ write = ["{os.path.dirname(path)}"] }}.'
        return f"Its sandbox lets it only read {path}. {advice}" if is_refused else None
    own_files = " For temporary files, use $TMPDIR." if is_within(path, "/tmp") else ""
    advice = (
        f'The owner can allow reading with sandbox = {{ read = ["{path}"] }}, '
        f'or writing with write = ["{os.path.dirname(path)}"].'
    )
    return f"Its sandbox {'refused it' if is_refused else 'does not show'} {path}.{own_files} {advice}"
