"""Keeps a long-lived process small."""

import gc
import os
import re
import sys
from collections.abc import Collection
from importlib.util import find_spec

#: Set in a server that has started again in place, to give back memory. See process/restart.py.
HANDOVER_VARIABLE = "QINGLONG_HANDOVER"


def leave_out_openssl() -> None:
    """Run as a Python that was built without OpenSSL does, which saves 4 MiB. Call it before Falcon or hmac is loaded.

    A Local server or MCP process speaks no TLS, and Python's own SHA-256 is enough for tokens and signatures. Whatever
    needs TLS runs in a child, which starts afresh.
    """
    # Some distributions build Python without its own SHA-256, which was renamed in 3.12.
    has_own_hash = find_spec("_sha2") or find_spec("_sha256")
    for name in ("ssl", "_hashlib") if has_own_hash else ("ssl",):
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]


def forget_build_settings() -> None:
    """zoneinfo would keep all of Python's build settings for the sake of one. A restart in place inherits it, too."""
    from sysconfig import get_config_var

    os.environ.setdefault("PYTHONTZPATH", get_config_var("TZPATH") or "")
    unload([name for name in sys.modules if name == "sysconfig" or name.startswith("_sysconfigdata")])


def unload(packages: Collection[str]) -> None:
    """The system gets little of their memory back, but whatever is loaded next takes its place."""
    for name in sorted(sys.modules, reverse=True):
        if any(f"{name}.".startswith(f"{package}.") for package in packages):
            del sys.modules[name]
            if "." in name:
                parent, _, child = name.rpartition(".")
                delattr(sys.modules[parent], child)
    re.purge()
    gc.collect()
