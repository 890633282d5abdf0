"""For root on a kernel with no Landlock: give this process a root folder that holds only the granted files."""

import os
from collections.abc import Iterable
from contextlib import suppress

from qinglong.process.sandbox.grants import Grant, outermost
from qinglong.process.sandbox.kernel import call

_CLONE_NEWNS = 0x20000
_READ_ONLY, _NO_SETUID, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1, 2, 32, 4096, 1 << 14, 1 << 18
_DEVICE_LINKS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}


def unshare() -> None:
    """Comes before the grants are opened: a descriptor from the old namespace cannot be mounted."""
    call("unshare", _CLONE_NEWNS)
    _mount(None, "/", _RECURSIVE | _PRIVATE)


def restrict(system: Iterable[Grant], opened: Iterable[tuple[Grant, int]], data_folder: str) -> None:
    """For a forked child: it leaves descriptors for exec to close."""
    descriptors = {grant: descriptor for grant in system if (descriptor := grant.open()) is not None} | dict(opened)
    # Any folder would do for the new root. This one is sure to exist.
    _mount("tmpfs", data_folder, _NO_SETUID, "tmpfs", "mode=755")
    os.mkdir(f"{data_folder}/proc")
    _mount("/proc", f"{data_folder}/proc", _BIND)
    os.chroot(data_folder)
    os.chdir("/")
    _mount(None, "/proc", _REMOUNT | _BIND | _READ_ONLY)
    for grant in outermost(descriptors):
        if grant.real_path != "/proc":
            _show(grant, descriptors[grant])
    links = {grant.path: grant.real_path for grant in descriptors if grant.path != grant.real_path}
    links |= {f"/dev/{name}": f"/proc/self/fd{number}" for name, number in _DEVICE_LINKS.items()}
    for path, target in sorted(links.items()):
        # It is there already if it lies in a granted folder.
        with suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(target, path)
    _mount(None, "/", _REMOUNT | _BIND | _READ_ONLY | _NO_SETUID)


def _show(grant: Grant, descriptor: int) -> None:
    path = grant.real_path
    if not os.path.exists(path):
        os.makedirs(path if grant.is_folder else os.path.dirname(path), exist_ok=True)
        if not grant.is_folder:
            os.close(os.open(path, os.O_CREAT, 0o600))
    # Not recursive: a mount further down could not be made read-only with it.
    _mount(f"/proc/self/fd/{descriptor}", path, _BIND)
    if not grant.is_writable:
        _mount(None, path, _REMOUNT | _BIND | _READ_ONLY | _NO_SETUID)


def _mount(source: str | None, target: str, flags: int, kind: str | None = None, options: str | None = None) -> None:
    def encoded(text: str | None) -> bytes | None:
        return None if text is None else os.fsencode(text)

    call("mount", encoded(source), encoded(target), encoded(kind), flags, encoded(options))
