"""A place on this machine for alerts to go to."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.waiting import wait_for


class Posted(NamedTuple):
    path: str
    query: dict
    headers: dict
    content: bytes

    @property
    def json(self):
        return json.loads(self.content)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        url, content = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"]))
        posted = Posted(unquote(url.path), dict(parse_qsl(url.query)), dict(self.headers), content)
        status, reply = self.server.answer(posted)
        (self.server.taken if status < 300 else self.server.refused).append(posted)
        self.server.may_answer.wait(60)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False)).encode())

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """It answers with `status`, unless a test gives it another `answer`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.taken, self.refused, self.status, self.may_answer = [], [], 200, threading.Event()
        self.may_answer.set()
        self.host = f"127.0.0.1:{self.server_port}"
        self.place = f"{self.host}/hook-token"
        self.url = f"http://{self.place}"

    def answer(self, posted):
        return self.status, ""

    @property
    def received(self):
        return [posted.json for posted in self.taken]

    def events(self, count):
        wait_for(lambda: len(self.taken) >= count, f"{count} alerts")
        return [alert.get("event") for alert in self.received]


@contextmanager
def receiving():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.may_answer.set()
            server.shutdown()
