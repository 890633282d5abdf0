"""Limit the calling thread, and all that it starts, to the granted files. See landlock(7)."""

import os
import struct
from collections.abc import Iterable

from qinglong.process.sandbox.grants import Grant
from qinglong.process.sandbox.kernel import bound_syscall, syscall

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_BLOCK = 1 << 6, 1 << 11
_TRUNCATE, _IOCTL_DEV = 1 << 14, 1 << 15
_READING = _EXECUTE | _READ_FILE | _READ_DIR
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV
# How many rights each version knows.
_RIGHTS = {1: 13, 2: 14, 3: 15, 4: 15, 5: 16}
_SCOPE_ABSTRACT_SOCKETS, _SCOPE_SIGNALS = 1, 2
_ASK_FOR_VERSION = 1
_PATH_BENEATH = 1


def version() -> int:
    try:
        return syscall("landlock_create_ruleset", None, 0, _ASK_FOR_VERSION)
    except OSError:
        return 0


def restrict(abi: int, system: Iterable[Grant], opened: Iterable[tuple[Grant, int]]) -> None:
    """Each of the `opened` grants comes with a descriptor of its path."""
    handled = (1 << _RIGHTS[min(abi, 5)]) - 1
    writing = handled & ~(_MAKE_CHAR | _MAKE_BLOCK)
    attributes = struct.pack("=QQQ", handled, 0, _SCOPE_ABSTRACT_SOCKETS | _SCOPE_SIGNALS if abi >= 6 else 0)
    ruleset = syscall("landlock_create_ruleset", attributes, len(attributes), 0)
    add_rule = bound_syscall("landlock_add_rule", ruleset, _PATH_BENEATH)

    def allow(grant: Grant, descriptor: int) -> None:
        rights = writing if grant.is_writable else _READING
        add_rule(struct.pack("=Qi", rights if grant.is_folder else rights & _FOR_FILES, descriptor))

    try:
        for grant in system:
            if (descriptor := grant.open()) is not None:
                try:
                    allow(grant, descriptor)
                finally:
                    os.close(descriptor)
        for grant, descriptor in opened:
            allow(grant, descriptor)
        syscall("landlock_restrict_self", ruleset, 0)
    finally:
        os.close(ruleset)
