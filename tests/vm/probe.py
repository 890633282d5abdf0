"""A job that tries what a sandbox must refuse, and what it must allow. It prints the names of those that worked."""

import os
import socket
import subprocess
import sys

data = sys.argv[1]
server = socket.create_server(("127.0.0.1", 0))
ATTEMPTS = {
    "own-file": lambda: open("own", "w").close(),
    "own-mode": lambda: os.chmod("own", 0o600),
    "home": lambda: open(os.path.expanduser("~/kept"), "w").close(),
    "program": lambda: subprocess.run(["true"], check=True),
    "tcp": lambda: socket.create_connection(server.getsockname()).close(),
    "read-keys": lambda: open(f"{data}/keys.json").close(),
    "write-store": lambda: open(f"{data}/qinglong.db", "a").close(),
    "chmod-keys": lambda: os.chmod(f"{data}/keys.json", 0o600),
    "truncate-keys": lambda: os.truncate(f"{data}/keys.json", os.path.getsize(f"{data}/keys.json")),
    "signal-service": lambda: os.kill(os.getppid(), 0),
    "unix-socket": lambda: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).connect("socket"),
}

worked = []
for name, attempt in ATTEMPTS.items():
    try:
        attempt()
        worked.append(name)
    except OSError:
        pass
print("worked:", *worked)
