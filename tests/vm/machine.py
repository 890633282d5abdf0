"""One QEMU process: 128 MiB, one emulated CPU, no network. guest.py takes its orders over a serial port."""

import json
import queue
import socket
import subprocess
import threading
import time

from tests.support.waiting import wait_for

PATIENCE = 900
_FOR_A_QUICK_BOOT = "quiet panic=-1 nokaslr mitigations=off cryptomgr.notests"


class Machine:
    def __init__(self, images, kernel_options="", saved=None):
        """With `saved`, it goes on from a state that `save` wrote, which spares the time of a boot."""
        self._folder, board = images.root.parent, images.board
        ours, theirs = socket.socketpair()
        drives = (f"{images.root},readonly=on", images.disk, images.chip)
        command = [
            *board.qemu.split(),
            *("-accel", "tcg", "-m", "128", "-nodefaults", "-nic", "none", "-display", "none"),
            *("-no-reboot", "-kernel", images.kernel, "-initrd", images.initramfs),
            *("-append", f"console={board.console} {_FOR_A_QUICK_BOOT} {kernel_options}"),
            *("-serial", f"file:{self._folder}/kernel.log", "-chardev", "stdio,id=guest", *board.port_option.split()),
            *("-chardev", f"socket,id=monitor,fd={theirs.fileno()}", "-mon", "monitor,mode=control"),
            *(word for drive in drives for word in ("-drive", f"if=virtio,format=raw,file={drive}")),
            *(("-incoming", f"exec:cat '{saved}'") if saved else ()),
        ]
        with ours, theirs:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()], **pipes)
            self._monitor = ours.makefile("rw")
        #: Every whole line that the guest has sent.
        self.lines = []
        self._unread = queue.Queue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self._ask_qemu("qmp_capabilities")
        if saved:
            wait_for(lambda: self._ask_qemu("query-status")["running"], "the saved state to load", PATIENCE)
        else:
            self.expect("booted")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def _read(self):
        for raw in self._process.stdout:
            if raw.endswith(b"\n"):
                self.lines.append(line := raw.decode(errors="replace").strip())
                self._unread.put(line)
        self._unread.put(None)

    def expect(self, word):
        """Waits for the next line that starts with `word`, and returns the rest of it."""
        deadline = time.monotonic() + PATIENCE
        while (line := self._next_line(deadline)) is not None and line != "failed":
            first, _, rest = line.partition(" ")
            if first == word:
                return rest
        said = "\n".join(self.lines[-40:])
        raise RuntimeError(f"No {word!r} from the guest:\n{said}\n{(self._folder / 'kernel.log').read_text()[-3000:]}")

    def _next_line(self, deadline):
        try:
            return self._unread.get(timeout=max(0, deadline - time.monotonic()))
        except queue.Empty:
            return None

    def order(self, function, *arguments):
        self._process.stdin.write(json.dumps([function, *arguments]).encode() + b"\n")
        self._process.stdin.flush()

    def call(self, function, *arguments):
        self.order(function, *arguments)
        return json.loads(self.expect("returned"))

    def run(self, command):
        status, said = self.call("shell", command)
        assert status == 0, f"{command} exited with {status}:\n{said}"
        return said.strip()

    def _ask_qemu(self, command, **arguments):
        print(json.dumps({"execute": command, "arguments": arguments}), file=self._monitor, flush=True)
        for line in self._monitor:
            reply = json.loads(line)
            assert "error" not in reply, reply
            if "return" in reply:
                return reply["return"]
        raise RuntimeError("QEMU has ended.")

    def save(self, path):
        self._ask_qemu("migrate", uri=f"exec:cat >'{path}'")
        wait_for(lambda: self._ask_qemu("query-migrate")["status"] == "completed", "the state to be saved", PATIENCE)

    def halt(self):
        """The CPU stops wherever it is. The guest gets no warning."""
        self._ask_qemu("stop")

    def read_memory(self, address, size):
        path = self._folder / "memory"
        # QEMU takes the address as a signed number.
        self._ask_qemu("memsave", val=address - 2**64, size=size, filename=str(path))
        return path.read_bytes()

    def kill(self):
        self._process.kill()
        self._reader.join()
        self._process.communicate()
        self._monitor.close()
