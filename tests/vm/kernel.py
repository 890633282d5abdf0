"""What only a real kernel can show: the sandbox with and without Landlock, cgroup v2, a full memory, and FAT."""

import json
import shlex

from tests.vm.machine import Machine

_AS_NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
_OWN = ["own-file", "own-mode", "home", "program", "tcp"]
_OTHERS = ["read-keys", "write-store", "chmod-keys", "truncate-keys", "signal-service", "unix-socket"]
_PROBES = """
[tasks.confined]
sandbox = true
workdir = "{folder}/work"
secrets = ["COOKIE"]
run = ["python3", "probe.py", "{folder}/data"]

[tasks.free]
workdir = "{folder}/free"
run = ["python3", "probe.py", "{folder}/data"]
"""
_GREEDY = """
[tasks.memory]
run = ["python3", "-c", "from mmap import *; [mmap(-1, 2**25, MAP_PRIVATE | MAP_POPULATE) for _ in range(16)]"]

[tasks.pids]
run = "trap 'kill $pids' EXIT; for n in $(seq 100); do sleep 600 & pids=\\"$pids $!\\"; done"

[tasks.killed]
run = "kill -9 $$"
"""


class Shell:
    """The command line of one user, on a store of its own."""

    def __init__(self, machine, name, tasks, prefix=""):
        self._machine, self.folder = machine, f"/mnt/store/{name}"
        self._command = f"cd {self.folder} && {prefix} env HOME={self.folder}/home qinglong --data data"
        machine.run(f"mkdir -m 777 {self.folder} && cd {self.folder} && {prefix} mkdir home work free")
        machine.run(f"printf %s {shlex.quote(tasks.format(folder=self.folder))} >{self.folder}/tasks.toml")
        self.run("apply tasks.toml")

    def run(self, arguments):
        return self._machine.run(f"{self._command} {arguments}")

    def attempt(self, arguments):
        return self._machine.call("shell", f"{self._command} {arguments}")[1]

    def result_of(self, task):
        self.attempt(f"run {task}")
        return [cause["resultCode"] for cause in json.loads(self.attempt(f"why {task} --json"))["causes"]]


def _with_probes(machine, name, prefix=""):
    shell = Shell(machine, name, _PROBES, prefix)
    machine.run(f"echo 0123456789abcdef >{shell.folder}/cookie")
    for workdir in (f"{shell.folder}/work", f"{shell.folder}/free"):
        machine.run(f"cp /opt/probe.py {workdir}")
        machine.call("listen", f"{workdir}/socket")
    shell.run("secret set COOKIE <cookie")
    return shell


def _worked(shell, task):
    said = shell.run(f"run {task}")
    return said.partition("worked:")[2].splitlines()[0].split()


def _check_sandbox(shell, means):
    said = shell.attempt("doctor")
    assert means in said, said
    worked = {task: _worked(shell, task) for task in ("confined", "free")}
    assert worked == {"confined": _OWN, "free": _OWN + _OTHERS}, worked


def _check_shortages(shell, **codes):
    for task, code in codes.items():
        assert shell.result_of(task) == [code], shell.attempt(f"why {task}")


def _with_landlock(machine):
    machine.call("mount_ext4")
    _check_sandbox(_with_probes(machine, "root"), "Landlock")
    _check_sandbox(_with_probes(machine, "nobody", _AS_NOBODY), "Landlock")
    yield f"With Landlock, as root and as nobody, the sandbox refused: {', '.join(_OTHERS)}."

    group = "/sys/fs/cgroup/service"
    machine.run(f"echo +memory +pids >/sys/fs/cgroup/cgroup.subtree_control && mkdir {group}")
    machine.run(f"echo 48M >{group}/memory.max && echo 32 >{group}/pids.max")
    limited = Shell(machine, "limited", _GREEDY, f"sh -c 'echo $$ >{group}/cgroup.procs && exec \"$@\"' sh")
    _check_shortages(limited, memory="out_of_memory", killed="killed", pids="out_of_pids")
    yield "Under cgroup v2, jobs failed with out_of_memory and out_of_pids, and their supervisor lived."


def _like_a_router(machine):
    machine.call("mount_ext4")
    _check_sandbox(_with_probes(machine, "root"), "mount namespace")
    nobody = _with_probes(machine, "nobody", _AS_NOBODY)
    _check_shortages(nobody, confined="sandbox_unavailable")
    machine.run(f"test ! -e {nobody.folder}/work/own")
    yield "With Landlock off, root's sandbox refused the same. Nobody's job did not run: sandbox_unavailable."

    # OpenWrt's kernel counts no kills, and procd turns on no memory controller.
    machine.run("busybox mount --bind /dev/null /proc/vmstat")
    _check_shortages(Shell(machine, "router", _GREEDY), memory="out_of_memory", killed="killed")
    yield "With no counter of kills, a job that filled the machine's memory failed with out_of_memory."


def _on_fat(machine, images, kind):
    images.format_disk(kind)
    machine.run(f"busybox mount -t {kind} /dev/vdb /mnt/store && echo 'tasks.a.run = \"true\"' >/tmp/tasks.toml")
    for command in ("apply /tmp/tasks.toml", "serve", "doctor"):
        status, said = machine.call("shell", f"qinglong {command}")
        assert status and f"({kind}) cannot hold the named pipes" in said, said
    machine.run("test ! -e /mnt/store/data/qinglong.db && busybox umount /mnt/store")
    return f"On {kind}, apply, serve and doctor named the file system, and no store was made."


def prove(images):
    images.format_disk("ext4")
    with Machine(images) as machine:
        yield from _with_landlock(machine)
    images.format_disk("ext4")
    with Machine(images, "lsm=yama") as machine:
        yield from _like_a_router(machine)


def prove_fat(images):
    with Machine(images) as machine:
        machine.call("load_modules", "fat")
        for kind in ("vfat", "exfat"):
            yield _on_fat(machine, images, kind)
