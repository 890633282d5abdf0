"""Prefixes that run a server as it would run on each kind of host that we ship to."""

import re
import subprocess
import sys
from pathlib import Path

from tests.deploy.sandbox import NOBODY, read_only

ROOT = Path(__file__).parents[2]
_REFUSE_CALLS = """
import errno, os, sys
from qinglong.process.sandbox import bpf, kernel, privileges
rules = [bpf.Rule(call, bpf.fail_with(errno.ENOSYS)) for call in sys.argv[1].split()]
privileges.forbid_new_privileges()
bpf.install(bpf.opening(kernel.architecture(), bpf.ALLOW) + bpf.assemble(kernel.architecture(), rules))
os.execvp(sys.argv[2], sys.argv[2:])
"""
# The kernel enforces only the rights that a ruleset names, so this is what an older one would do.
_OLD_LANDLOCK = """
import sys
from qinglong.cli.main import main
from qinglong.process.sandbox import landlock
landlock.version = lambda: 2
sys.argv = sys.argv[3:]
sys.exit(main())
"""
_ALLOW_ONLY_CALLS = """
import ctypes, errno, os, sys
library = ctypes.CDLL("libseccomp.so.2")
library.seccomp_init.restype = ctypes.c_void_p
allowed = ctypes.c_void_p(library.seccomp_init(0x50000 | errno.EPERM))
for name in sys.argv[1].split():
    library.seccomp_rule_add(allowed, 0x7FFF0000, library.seccomp_syscall_resolve_name(name.encode()), 0)
assert library.seccomp_load(allowed) == 0
os.execvp(sys.argv[2], sys.argv[2:])
"""
WITHOUT_LANDLOCK = [sys.executable, "-c", _REFUSE_CALLS, "landlock_create_ruleset"]
WITHOUT_CAPABILITIES = ["setpriv", "--inh-caps=-all", "--bounding-set=-all", "--no-new-privs"]


def container(site):
    """Not root, with no capabilities and a read-only root, as PID 1."""
    return [
        *("bwrap", "--unshare-pid", "--as-pid-1", "--die-with-parent"),
        *read_only("/usr", "/bin", "/lib", "/lib64", "/etc", ROOT, sys.prefix, sys.base_prefix),
        *("--dir", site.root.parent, "--bind", site.root, site.root, "--proc", "/proc", "--dev", "/dev"),
        *("--remount-ro", "/", "--chdir", "/"),
        *(*WITHOUT_CAPABILITIES, f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--pdeathsig=KILL"),
    ]


def unit_filter(systemd_analyze):
    """The system calls that our systemd unit allows, and no others."""

    def expanded(name):
        if not name.startswith("@"):
            return [name]
        listing = subprocess.run([systemd_analyze, "syscall-filter", name], capture_output=True, text=True, check=True)
        return [call for each in re.findall(r"(?m)^ +([@\w-]+)$", listing.stdout) for call in expanded(each)]

    lines = re.findall(r"(?m)^SystemCallFilter=(.*)$", (ROOT / "deploy/systemd/qinglong.service").read_text())
    calls = [call for name in " ".join(lines).split() for call in expanded(name)]
    return [sys.executable, "-c", _ALLOW_ONLY_CALLS, " ".join(calls)]


KINDS = {
    "plain": lambda _: [],
    "container": container,
    "router": lambda _: WITHOUT_LANDLOCK,
    # Debian 12's kernel, and a service that cannot change user.
    "old-kernel": lambda _: [*WITHOUT_CAPABILITIES, sys.executable, "-c", _OLD_LANDLOCK],
}
