"""What differs between hosts: whether there is a sandbox at all, where Python and Node live, and the database."""

import ctypes.util
import json
import os
import shutil
import socket
import sys

import pytest

from qinglong.process.sandbox import kernel
from qinglong.process.sandbox.host import this_host
from tests.support import hosts
from tests.support.waiting import is_running, wait_for

pytestmark = pytest.mark.skipif(bool(this_host().obstacle), reason="needs a host that can confine jobs")
BOXED = 'workdir = "@project"\nsandbox = true'


def test_where_no_job_can_be_confined_none_runs_unconfined(site):
    site.apply(f'[tasks.t]\nrun = "touch {site.root}/ran"\n{BOXED}\n[tasks.own]\nrun = "true"')
    prefix = [*(hosts.WITHOUT_CAPABILITIES if os.geteuid() == 0 else []), *hosts.WITHOUT_LANDLOCK]
    site.serve("--headless", prefix=prefix)
    (attempt,) = site.attempts(site.execute("t"))
    assert (attempt["resultCode"], "Landlock" in attempt["detail"]) == ("sandbox_unavailable", True)
    assert not (site.root / "ran").exists()
    assert site.run(site.execute("own"))["status"] == "succeeded"


def test_it_works_under_the_system_call_filter_of_our_systemd_unit(site):
    if not (systemd_analyze := shutil.which("systemd-analyze")):
        pytest.skip("needs systemd-analyze")
    site.apply(f'[tasks.t]\nrun = "touch f && chmod 700 f && ! cat {site.data}/keys.json"\n{BOXED}')
    unprivileged = hosts.WITHOUT_CAPABILITIES if os.geteuid() == 0 else []
    site.serve("--headless", prefix=[*unprivileged, *hosts.unit_filter(systemd_analyze)])
    run_id = site.execute("t")
    assert site.run(run_id)["status"] == "succeeded", site.log(run_id)


def test_the_services_own_python_is_usable_though_it_is_not_on_the_path(site):
    site.apply(f"[tasks.t]\nrun = {json.dumps([sys.executable, '-c', 'import cronsim, ssl'])}\n{BOXED}")
    site.serve("--headless", env={"PATH": "/usr/bin:/bin"})
    assert site.run(site.execute("t"))["status"] == "succeeded"


def test_version_managers_work_but_the_rest_of_the_home_stays_closed(site):
    home = site.root / "home"
    programs = {
        ".pyenv/shims/python3": f'exec {home}/.pyenv/libexec/pyenv "$@"',
        ".pyenv/libexec/pyenv": f"cat {home}/.pyenv/version",
        ".nvm/versions/node/v1/bin/node": f"cat {home}/.nvm/versions/node/v1/lib/name",
        "bin/private": "echo private",
    }
    for name, command in programs.items():
        site.write(f"home/{name}", f"#!/bin/sh\n{command}\n").chmod(0o755)
    site.write("home/.pyenv/version", "pyenv\n")
    site.write("home/.nvm/versions/node/v1/lib/name", "nvm\n")
    path = f"{home}/bin:{home}/.pyenv/shims:{home}/.nvm/versions/node/v1/bin:/usr/bin:/bin"
    site.apply(f'[tasks.t]\nrun = "python3; node; private 2>/dev/null"\n{BOXED}')
    site.serve("--headless", env={"HOME": str(home), "PATH": path})
    assert site.log(site.execute("t")) == "pyenv\nnvm\n"


def test_a_store_inside_a_folder_of_programs_is_left_out_of_it(site):
    site.write("tool", f"#!/bin/sh\necho tool; cat {site.data}/keys.json 2>/dev/null\n").chmod(0o755)
    site.apply(f'[tasks.t]\nrun = "tool"\n{BOXED}')
    site.serve("--headless", env={"PATH": f"{site.root}:/usr/bin:/bin"})
    assert site.log(site.execute("t")) == "tool\n"


def test_after_a_crash_its_processes_and_files_are_cleared_away(site):
    site.apply(f'[tasks.t]\nrun = "touch $TMPDIR/f; echo $$ $TMPDIR; exec sleep 600"\n{BOXED}')
    server = site.serve("--headless")
    run_id = site.start("t")
    wait_for(lambda: site.attempts(run_id) and site.log(run_id))
    pid, folder = site.log(run_id).split()
    server.kill()
    # As an install of packages would leave them.
    site.write("data/run/install-0123456789abcdef.jobs", "")
    site.write("data/run/install-0123456789abcdef.tmp/tmp/a.whl", "")
    site.serve("--headless")
    site.wait(run_id)
    assert not is_running(int(pid))
    wait_for(lambda: not os.path.exists(folder) and not list(site.data.glob("run/install-*")))


@pytest.mark.parametrize("kind", ["plain", "router"])
def test_the_clusters_database_is_out_of_reach_though_it_asks_for_no_password(cluster_site, postgres, kind):
    if kind == "router" and os.geteuid() != 0:
        pytest.skip("needs root")
    site = cluster_site
    with socket.create_server(("127.0.0.1", 0)) as other:
        program = f"""if True:
            import errno, select, socket
            for port in ({postgres.port}, {other.getsockname()[1]}):
                print(errno.errorcode.get(socket.socket().connect_ex(("127.0.0.1", port)), "connected"))
            # This way needs no call of connect. The other port's handshake shows that enough time has passed.
            sockets = {{port: socket.socket() for port in ({postgres.port}, {other.getsockname()[1]})}}
            for port, each in sockets.items():
                each.setblocking(False)
                try:
                    each.sendto(b"", socket.MSG_FASTOPEN, ("127.0.0.1", port))
                except BlockingIOError:
                    pass
            select.select([], [each], [], 30)
            print([port for port, each in sockets.items() if select.select([], [each], [], 0.1)[1]])
        """
        site.apply(f"[tasks.t]\nrun = {json.dumps(['python3', '-c', program])}\n{BOXED}")
        site.serve("--headless", prefix=hosts.KINDS[kind](site))
        assert site.log(site.execute("t")).split() == ["EACCES", "connected", f"[{other.getsockname()[1]}]"]


@pytest.mark.parametrize(
    ("name", "machine", "is_64_bit", "is_little_endian"),
    [
        ("x86_64", 62, True, True),
        ("aarch64", 183, True, True),
        ("riscv64", 243, True, True),
        ("arm", 40, False, True),
        ("x86", 3, False, True),
        ("mips", 8, False, False),
        ("mipsel", 8, False, True),
    ],
)
def test_system_call_numbers_agree_with_libseccomp(name, machine, is_64_bit, is_little_endian):
    if not (path := ctypes.util.find_library("seccomp")):
        pytest.skip("needs libseccomp")
    library, ours = ctypes.CDLL(path), kernel.architecture_of(machine, is_64_bit, is_little_endian)
    library.seccomp_syscall_resolve_num_arch.restype = ctypes.c_char_p
    audit_value = ctypes.c_uint32(library.seccomp_arch_resolve_name(name.encode()))
    assert audit_value.value == ours.audit_value
    for call, number in ours.numbers.items():
        theirs = library.seccomp_syscall_resolve_num_arch(audit_value, number)
        # An older library does not know the newest calls. Only 32-bit CPUs with 16-bit ids have a "32" in the name.
        assert (theirs is None and call.endswith("xattrat")) or theirs.decode() in (call, call.removesuffix("32"))
    for call in kernel._NUMBERS.keys() - ours.numbers.keys():
        assert library.seccomp_syscall_resolve_name_arch(audit_value, call.encode()) < 0
