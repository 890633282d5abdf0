"""An agent's host reduced to its pipes, so that a test can send any line at all."""

import json
import subprocess

from tests.support.site import QINGLONG

COMMAND = [*QINGLONG, "mcp"]
STATELESS = "2026-07-28"


def request(method, params=None, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method} | ({} if params is None else {"params": params})


def envelope(revision=STATELESS):
    prefix = "io.modelcontextprotocol/"
    return {"_meta": {f"{prefix}protocolVersion": revision, f"{prefix}clientCapabilities": {}}}


class Host:
    def __init__(self, env, command=COMMAND, cwd=None):
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        self.process = subprocess.Popen(command, env=env, cwd=cwd, **pipes)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        rest, _ = self.process.communicate()
        assert failure or (rest, self.process.returncode) == (b"", 0)

    def send(self, message):
        self.process.stdin.write((message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n")
        self.process.stdin.flush()

    def exchange(self, message):
        self.send(message)
        return json.loads(self.process.stdout.readline())

    def result(self, method, params=None):
        reply = self.exchange(request(method, params))
        assert "result" in reply, reply
        return reply["result"]

    def initialize(self, revision):
        client = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        result = self.result("initialize", {"protocolVersion": revision, **client})
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return result

    def call(self, tool, **arguments):
        """The facts, or for a tool error its code and message."""
        result = self.result("tools/call", {"name": f"qinglong.{tool}", "arguments": arguments})
        (content,) = result["content"]
        facts = json.loads(content["text"])
        assert result.get("structuredContent") == (None if result.get("isError") else facts)
        return facts

    def memory_kib(self, field):
        with open(f"/proc/{self.process.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith(field))


def host_of(site, token, **variables):
    return Host(site.env | {"QINGLONG_TOKEN": token} | variables)


def without_nulls(value):
    return json.loads(json.dumps(value), object_hook=lambda each: {k: v for k, v in each.items() if v is not None})
