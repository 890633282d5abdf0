"""Runs inside the virtual machine. Each line that it reads names one of its functions, with the arguments."""

import fcntl
import glob
import importlib
import itertools
import json
import os
import socket
import sqlite3
import subprocess
import sys
import time
import traceback

DATABASE = "/mnt/store/data/qinglong.db"
# A chip of 64 MiB with pages of 2 KiB, of which the first 256 erase blocks are used.
_CHIP = "id_bytes=0x20,0xa2,0x00,0x15 parts=256 cache_file=/mnt/chip/pages"
_PAGE, _SPARE, _PAGES_A_BLOCK, _BLOCKS = 2048, 64, 64, 256
_RESEED = 0x5207
_server = None


def say(*words):
    os.write(1, f"{' '.join(map(str, words))}\n".encode())


def shell(command):
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, text=True, **output)
    return done.returncode, done.stdout


def _run(command):
    status, said = shell(command)
    assert status == 0, f"{command}: {said}"


def load_modules(group):
    for path in sorted(glob.glob(f"/opt/modules/{group}/*")):
        status, said = shell(f"busybox insmod {path} {_CHIP if 'nandsim' in path else ''}")
        assert status == 0 or "File exists" in said, said


def listen(path):
    """A unix socket that anyone may use, for as long as the machine runs."""
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    listener.bind(path)
    os.chmod(path, 0o777)
    listener.detach()


def make_chip():
    """nandsim keeps its pages in a file, but which of them are erased only in a bitmap in memory.

    So we program each page with ones, which changes no bit and makes nandsim trust the file from then on. Returns the
    addresses at which the bitmap may be.
    """
    _run("busybox mount -t ext4 -o noatime,lazytime /dev/vdc /mnt/chip && echo 1 >/proc/sys/kernel/kptr_restrict")
    before = _allocations()
    load_modules("flash")
    with open("/dev/mtd0", "wb", buffering=0) as chip:
        for _ in range(_BLOCKS):
            chip.write(b"\xff" * _PAGE * _PAGES_A_BLOCK)
    # A page is on the host's disk when nandsim says that it is programmed, as it would be in a real chip.
    _run("sync && busybox mount -o remount,sync /mnt/chip")
    return sorted(_allocations() - before)


def _allocations():
    with open("/proc/vmallocinfo") as file:
        return {int(line.partition("-")[0], 16) for line in file if "pages=1 " in line}


def preload():
    """Importing takes an emulated CPU longer than all else in a boot, so it is done before the state is saved."""
    _run("sync && echo 3 >/proc/sys/vm/drop_caches")
    sys.path.insert(0, "/opt/qinglong/lib")
    importlib.import_module("qinglong.footprint").leave_out_openssl()
    for name in ("cli.main", "cli.commands.serve", "http.server", "engine.engine", "store.sqlite.store"):
        importlib.import_module(f"qinglong.{name}")


def wake(seconds, seed):
    """Machines that go on from one saved state must share neither their random numbers nor their boot id."""
    time.clock_settime(time.CLOCK_REALTIME, seconds)
    with open("/dev/urandom", "wb", buffering=0) as pool:
        pool.write(seed.encode())
        fcntl.ioctl(pool, _RESEED)
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read()


def mount_ext4():
    _run("busybox mount -t ext4 /dev/vdb /mnt/store")


def mount_ubifs(erased, is_new):
    """`erased` lists the runs of pages, each as its first and its length, that the last machine left erased."""
    with open("/mnt/chip/pages", "r+b") as pages:
        for first, count in erased:
            pages.seek(first * (_PAGE + _SPARE))
            pages.write(b"\xff" * (_PAGE + _SPARE) * count)
    volume = "ubimkvol /dev/ubi0 -N store -m &&" if is_new else ""
    _run(f"ubiattach -m 0 && {volume} busybox mount -t ubifs ubi0:store /mnt/store")


def serve(is_synced=True):
    global _server
    if _server := os.fork():
        return
    from qinglong.cli.main import main

    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if not is_synced:
        _ignore_fsync()
    sys.argv = ["/opt/qinglong/bin/qinglong", "serve"]
    os._exit(main())


def _ignore_fsync():
    """From here on, fsync and fdatasync do nothing and report success."""
    from qinglong.process.sandbox import bpf, kernel

    calls = {"fsync": 74, "fdatasync": 75}
    architecture = kernel.architecture()._replace(numbers=calls)
    rules = [bpf.Rule(call, bpf.fail_with(0)) for call in calls]
    bpf.install(bpf.opening(architecture, bpf.ALLOW) + bpf.assemble(architecture, rules))


def _connect():
    while True:
        assert os.waitpid(_server, os.WNOHANG) == (0, 0), "The server has ended."
        try:
            return socket.create_connection(("127.0.0.1", 5701))
        except ConnectionRefusedError:
            time.sleep(0.1)


def load(token, prefix):
    """Starts runs until the power goes. http.client would load OpenSSL, for which there is no memory to spare."""
    for number in itertools.count():
        body = json.dumps({"mutationId": f"{prefix}-{number}"})
        head = (
            f"POST /api/v3/projects/default/tasks/{'flow' if number % 4 == 2 else 'plain'}/runs HTTP/1.0",
            f"Authorization: Bearer {token}",
            "Content-Type: application/json",
            f"Content-Length: {len(body)}",
        )
        with _connect() as connection, connection.makefile() as replies:
            connection.sendall("\r\n".join((*head, "", body)).encode())
            reply = replies.read()
        assert reply.split()[1] == "202", reply
        say("accepted", json.loads(reply.partition("\n\n")[2])["runId"])
        # Leave the jobs time to keep up, so that cuts also meet their starts and their results.
        time.sleep(0.1)


def _rows(sql):
    database = sqlite3.connect(DATABASE, timeout=60)
    try:
        return database.execute(sql).fetchall()
    finally:
        database.close()


def finish():
    """Lets the server end all that was started over HTTP, and stops it. Returns its exit status."""
    _connect().close()
    while _rows("SELECT 1 FROM runs WHERE finished_at_ms IS NULL AND task_id != 'tick' LIMIT 1"):
        time.sleep(1)
    os.kill(_server, 15)
    return os.waitstatus_to_exitcode(os.waitpid(_server, 0)[1])


def read_store():
    attempts = "SELECT runs.id, step_key, attempt, attempts.status FROM attempts JOIN runs ON runs.seq = run_seq"
    return {
        "integrity": [verdict for (verdict,) in _rows("PRAGMA integrity_check")],
        "runs": _rows("SELECT id, task_id, status, slot_ms FROM runs"),
        "attempts": _rows(attempts),
    }


def main():
    say("booted")
    for line in sys.stdin:
        function, *arguments = json.loads(line)
        try:
            say("returned", json.dumps(globals()[function](*arguments)))
        except Exception:
            say(traceback.format_exc() + "failed")


if __name__ == "__main__":
    main()
