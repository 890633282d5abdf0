"""`make cpus`: the edge bundle on Debian's Python for other CPUs, under qemu-user. No part of CI."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from deploy.bundle import build
from tests.bench import bundle_load as load
from tests.bench.bundle_site import Installation
from tests.support.waiting import wait_for
from tests.vm import debian

#: Debian's name for each, and QEMU's.
_CPUS = {"arm64": "aarch64", "armhf": "arm", "mipsel": "mipsel"}
_DESCRIBE = """
import platform, time
try:
    bits = time.gmtime(2**31) and 64
except OverflowError:
    bits = 32
print(platform.machine(), platform.python_version(), bits)
"""
_TASKS = """
[tasks.tick]
schedule = "* * * * * *"
secrets = ["COOKIE"]
run = 'test "$COOKIE" = session=0123456789abcdef && echo "$COOKIE"'

[tasks.confined]
sandbox = true
workdir = "{folder}"
run = "touch ran"
"""
_YEAR_2040 = 2_208_988_800


def write_python(folder, cpu, root, days_ahead=0):
    """The clock is moved for QEMU, not for the Python in it, which therefore hears of 2040 as from a kernel."""
    folder.mkdir()
    clock = ""
    if days_ahead:
        # The faketime program would stay as a parent, and pass no signal on.
        library = subprocess.check_output(["faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD"], text=True).strip()
        clock = f"env FAKETIME=+{days_ahead}d FAKETIME_DONT_FAKE_MONOTONIC=1 LD_PRELOAD='{library}'"
    python = folder / "python3"
    # QEMU's -L would redirect some calls on every path and not others, so we run the loader ourselves.
    (loader,) = root.glob("lib/ld*.so.*")
    libraries = ":".join(str(path) for parent in ("lib", "usr/lib") for path in root.glob(f"{parent}/*-linux-gnu*"))
    qemu = f"qemu-{_CPUS[cpu]} -U LD_PRELOAD '{loader}' --library-path '{libraries}'"
    python.write_text(f"#!/bin/sh\nexec {clock} {qemu} '{root}/usr/bin/python3' \"$@\"\n")
    python.chmod(0o755)
    return python


def bear_load(installation):
    token = load.furnish(installation)
    with installation.serving() as server:
        load.bear_everything(installation, server, token, workflows=1, clients=4, requests=100)
        installation.output("health")
        server.stop_cleanly()


def fire_and_confine(installation):
    """Returns when a scheduled run was made, by the service's clock."""
    (work := installation.folder / "work").mkdir()
    installation.output("secret", "set", "COOKIE", stdin="session=0123456789abcdef")
    installation.apply(_TASKS.format(folder=work))

    def successes():
        return [run for run in installation.json("runs")["runs"] if run["status"] == "succeeded"]

    with installation.serving() as server:
        run = wait_for(successes, lambda: f"a scheduled run: {server.log}")[0]
        assert installation.output("logs", run["id"]) == "***"
        # qemu-user offers neither seccomp nor Landlock.
        assert installation.attempt("run", "confined").returncode == 1
        (cause,) = installation.json("why", "confined")["causes"]
        assert (cause["resultCode"], list(work.iterdir())) == ("sandbox_unavailable", []), cause
        server.stop_cleanly()
    return run["createdAtMs"] // 1000


def look_past_2038(installation):
    firings = installation.output("next", "0 3 1 * *", "--after", "2037-12-15T00:00", "--count", "3").split()
    assert firings == [f"2038-0{month}-01T03:00:00+08:00" for month in (1, 2, 3)], firings
    installation.output("token", "create", "--role", "observer", "--expires", "7300d")
    installation.output("token", "list")


def prove(cpu, root, bundle, folder):
    def install(name, days_ahead=0):
        python = write_python(folder / name, cpu, root, days_ahead)
        return Installation(bundle, python.parent, python.parent, listen="127.0.0.1:0")

    today = install("today")
    machine, version, bits = subprocess.check_output([today.folder / "python3", "-c", _DESCRIBE], text=True).split()
    yield f"{machine}, Python {version}, with {bits} bits for the time."
    fire_and_confine(today)
    yield "A schedule fired, with a masked secret. A job that could not be confined did not run."
    look_past_2038(today)
    yield "Firings and a token's end past 2038 were worked out."
    bear_load(install("load"))
    yield "Workflows ran under load from HTTP and MCP."
    if bits == "64":
        later = install("later", days_ahead=int(_YEAR_2040 - time.time()) // 86400 + 2)
        assert fire_and_confine(later) > _YEAR_2040
        yield "The schedule, the secret and the refusal worked with the clock in 2040 too."
    else:
        yield "Not run with the clock past 2038: this Python cannot read it."


def main():
    cpus = [cpu for cpu in _CPUS if debian.has(cpu)]
    parser = argparse.ArgumentParser(prog="python -m tests.vm.cpus", description=__doc__)
    parser.add_argument("cache", type=Path, help="the folder that keeps Debian's packages")
    parser.add_argument("--only", choices=cpus)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bundle = build("edge", Path(scratch, "bundle"))
        for cpu in [args.only] if args.only else cpus:
            root = debian.unpack(
                args.cache.resolve() / debian.suite() / f"python-{cpu}", cpu, ("python3", "python3-nacl")
            )
            (folder := Path(scratch, cpu)).mkdir()
            for finding in prove(cpu, root, bundle, folder):
                print(f"{cpu}: {finding}", flush=True)


if __name__ == "__main__":
    main()
