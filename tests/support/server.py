"""A real `qinglong serve`, and a client for it."""

import http.client
import json
import os
import re
import signal
import subprocess
from typing import NamedTuple

from tests.support.waiting import wait_for


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Server:
    def __init__(self, command, env, log_path, wait=True):
        self.log_path = log_path
        with open(log_path, "wb") as log:
            self.process = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        self.pid = self.process.pid
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self):
        wait_for(lambda: " ready\n" in self.log or self.process.poll() is not None, lambda: f"ready: {self.log}")
        assert " ready\n" in self.log, self.log
        return self

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def address(self):
        return re.search(r"listening on (?:http://)?(\S+)", self.log)[1]

    @property
    def url(self):
        return f"http://{self.address}"

    def request(self, method, path, token=None, body=None, headers=None):
        """A path with no leading slash is under the default project. A body that is not bytes is sent as JSON."""
        path = path if path.startswith("/") else f"/api/v3/projects/default/{path}"
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        if body is not None and not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json", **headers}
        connection = http.client.HTTPConnection(self.address, timeout=60)
        try:
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())
        finally:
            connection.close()

    def get(self, path, token=None):
        return self.request("GET", path, token)

    def post(self, path, token=None, body=None):
        return self.request("POST", path, token, body)

    def stop(self, number=signal.SIGTERM):
        """Returns the exit code."""
        self.process.send_signal(number)
        return self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)

    def close(self):
        """Two signals cut the grace period short, and end the jobs too."""
        if self.process.poll() is not None:
            return
        for number in (signal.SIGCONT, signal.SIGTERM, signal.SIGINT):
            # To the group, as bwrap passes no signal on to the server within it.
            os.killpg(self.pid, number)
        try:
            self.process.wait(15)
        except subprocess.TimeoutExpired:
            self.kill()
