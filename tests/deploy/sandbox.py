"""What a container engine would do, from bubblewrap and child cgroups."""

import os
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

from tests.support.waiting import wait_for

NOBODY = 65534


def read_only(*paths):
    """Arguments for bwrap that show these paths where they are."""
    # The folders that bwrap makes unasked are closed to other users.
    return [word for path in paths for word in ("--dir", os.path.dirname(path), "--ro-bind-try", path, path)]


def python_files(python_bin):
    """All that the Python in `python_bin` needs, but for the system's shared libraries."""
    installation = [os.path.realpath(sys.executable), sysconfig.get_path("stdlib"), sysconfig.get_path("platlib")]
    own_prefix = [] if sys.base_prefix == "/usr" else [sys.base_prefix]
    return read_only(*own_prefix, *installation, python_bin.parent)


class Cgroups:
    """Limits on memory and PIDs, in children of our own cgroups. Raises OSError where that is not allowed."""

    def __init__(self, memory, pids):
        own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
        self.is_v1 = "memory" in own
        name = f"qinglong-test-{os.urandom(4).hex()}"
        self.memory, self.pids = (
            Path("/sys/fs/cgroup" + (f"/{kind}{own[kind]}" if self.is_v1 else own[""]), name)
            for kind in ("memory", "pids")
        )
        self._folders = {self.memory, self.pids}
        try:
            for folder in self._folders:
                folder.mkdir()
            (self.pids / "pids.max").write_text(str(pids))
            (self.memory / ("memory.limit_in_bytes" if self.is_v1 else "memory.max")).write_text(str(memory))
            swap, limit = ("memory.memsw.limit_in_bytes", memory) if self.is_v1 else ("memory.swap.max", 0)
            if (self.memory / swap).exists():
                (self.memory / swap).write_text(str(limit))
        except OSError:
            self.remove()
            raise

    def prefix(self):
        joins = "".join(f"echo $$ > '{folder}/cgroup.procs' && " for folder in self._folders)
        return ["/bin/sh", "-c", joins + 'exec "$@"', "sh"]

    def oom_kills(self):
        return _counter(self.memory / ("memory.oom_control" if self.is_v1 else "memory.events"), "oom_kill")

    def refused_forks(self):
        return _counter(self.pids / "pids.events", "max")

    def remove(self):
        for folder in self._folders:
            wait_for(lambda folder=folder: _removed(folder), f"the processes in {folder} to end")


def _counter(file, name):
    return int(dict(line.split() for line in file.read_text().splitlines())[name])


def _removed(folder):
    with suppress(OSError):
        folder.rmdir()
    return not folder.exists()


def container(bundle, python_bin, folder):
    """A prefix that runs a command as PID 1 and as nobody, with no network, and nothing writable but `folder`/data."""
    data = folder / "data"
    data.mkdir()
    folder.chmod(0o755)
    os.chown(data, NOBODY, NOBODY)
    return [
        *("bwrap", "--unshare-net", "--unshare-pid", "--unshare-ipc", "--as-pid-1", "--die-with-parent"),
        *read_only("/usr", "/bin", "/lib", "/lib64", "/etc", bundle, folder),
        *python_files(python_bin),
        *("--bind", data, data, "--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev", "--remount-ro", "/"),
        *("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--pdeathsig=KILL"),
        *("--inh-caps=-all", "--bounding-set=-all", "--no-new-privs"),
    ]


def child_of(pid):
    """bwrap passes no signal on."""
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
