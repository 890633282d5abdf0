"""`make arm64`: run the edge bundle on Debian's arm64 Python under qemu, with workflows, secrets, HTTP and MCP."""

import subprocess
import sys
import tempfile
from pathlib import Path

from deploy.bundle import PYTHON, build
from tests.bench import bundle_load as load
from tests.bench.bundle_site import Installation

_SUITES = {"3.11": "bookworm", "3.13": "trixie"}


def fetch_python(root):
    if not (root / "usr/bin/python3").exists():
        root.parent.mkdir(parents=True, exist_ok=True)
        options = ["--variant=extract", "--architectures=arm64", "--include=python3,python3-nacl", "--quiet"]
        subprocess.run(["mmdebstrap", *options, _SUITES[PYTHON], root], check=True)


def main(cache):
    if PYTHON not in _SUITES:
        sys.exit(f"Debian has no release with Python {PYTHON}. Use one of {', '.join(_SUITES)}.")
    root = Path(cache, _SUITES[PYTHON]).resolve()
    fetch_python(root)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        python = folder / "python3"
        python.write_text(f'#!/bin/sh\nexec qemu-aarch64-static -L "{root}" "{root}/usr/bin/python3" "$@"\n')
        python.chmod(0o755)
        describe = "import platform; print(platform.machine(), platform.python_version())"
        machine = subprocess.check_output([python, "-c", describe], text=True).strip()
        assert machine.startswith("aarch64"), machine

        installation = Installation(build("edge", folder / "bundle"), folder, folder, listen="127.0.0.1:0")
        token = load.furnish(installation)
        with installation.serving() as server:
            load.bear_everything(installation, server, token, workflows=1, clients=4, requests=100)
            installation.output("health")
            server.stop_cleanly()
    print(f"The edge bundle ran its workflows and answered HTTP and MCP on {machine}.")


if __name__ == "__main__":
    main(sys.argv[1])
