"""Debian's packages for any CPU, unpacked into a folder and never installed."""

import compileall
import py_compile
import subprocess
import sys

from deploy.bundle import PYTHON

_SUITES = {"3.11": "bookworm", "3.13": "trixie"}
_DROPPED = {"trixie": ["mipsel"]}


def suite():
    """The release whose Python can run the bundles that we build."""
    if PYTHON not in _SUITES:
        sys.exit(f"Debian has no release with Python {PYTHON}. Use one of {', '.join(_SUITES)}.")
    return _SUITES[PYTHON]


def has(architecture):
    return architecture not in _DROPPED.get(suite(), ())


def unpack(root, architecture, packages):
    """Returns `root`, which is kept for the next time."""
    if root.exists():
        return root
    partial = root.with_name(f"{root.name}.partial")
    root.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["rm", "-rf", partial], check=True)
    options = ["--variant=extract", f"--architectures={architecture}", f"--include={','.join(packages)}", "--quiet"]
    subprocess.run(["mmdebstrap", *options, suite(), partial], check=True)
    # Installing would have made these links, and compiled Python's library, which an emulated CPU is slow to do.
    for name in ("bin", "sbin", "lib", "lib64"):
        if not (partial / name).exists():
            (partial / name).symlink_to(f"usr/{name}")
    if (library := partial / f"usr/lib/python{PYTHON}").exists():
        compileall.compile_dir(library, quiet=2, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    return partial.rename(root)
