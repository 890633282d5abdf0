"""A client that says exactly what goes over the socket, and when."""

import json
import socket
from contextlib import suppress


class Wire:
    def __init__(self, address, receive_buffer=None):
        if address.startswith("unix:"):
            family, target = socket.AF_UNIX, address[5:]
        else:
            host, _, port = address.rpartition(":")
            family, target = socket.AF_INET6 if "[" in host else socket.AF_INET, (host.strip("[]"), int(port))
        self.socket = socket.socket(family)
        self.socket.settimeout(60)
        if receive_buffer:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        self.socket.connect(target)
        self._file = self.socket.makefile("rb")

    def send(self, data):
        self.socket.sendall(data)
        return self

    def offer(self, data):
        """Sends to a server that may have dropped us."""
        with suppress(ConnectionError):
            self.socket.sendall(data)
        return self

    def get(self, path, token=None):
        return self.send(request("GET", path, token)).reply()

    def reply(self):
        """Status, headers by their lower-case names, and body."""
        status, headers = int(self._file.readline().split()[1]), {}
        while line := self._file.readline().strip():
            name, _, value = line.decode().partition(": ")
            headers[name.lower()] = value
        return status, headers, self._file.read(int(headers.get("content-length", 0)))

    def refusal(self):
        """Status and code, of a reply that must look like any other error."""
        status, headers, body = self.reply()
        assert (headers["cache-control"], headers["x-content-type-options"]) == ("no-store", "nosniff")
        assert (len(headers["x-request-id"]), headers["content-type"]) == (16, "application/json")
        assert ("retry-after" in headers) == (status == 503)
        assert list(json.loads(body)) == ["code", "message"]
        return status, json.loads(body)["code"]

    def rest(self):
        """All that comes until the server closes."""
        with suppress(ConnectionError):
            return self._file.read()
        return b""

    def close(self):
        self._file.close()
        self.socket.close()


def request(method, path, token=None, body=b"", headers=()):
    lines = [f"{method} {path} HTTP/1.1", "Host: test", *headers]
    lines += [f"Authorization: Bearer {token}"] if token else []
    lines += [f"Content-Length: {len(body)}"] if body else []
    return "\r\n".join([*lines, "", ""]).encode() + body
