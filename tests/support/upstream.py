"""Repositories for subscriptions to follow, and a server on loopback for them and for plain files."""

import base64
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

_GIT_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{role}_NAME": "Upstream" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "upstream@example.invalid" for role in ("AUTHOR", "COMMITTER")},
}


class Upstream:
    def __init__(self, path):
        self.path = Path(path)
        self.path.mkdir(parents=True)
        self.git("init", "--quiet", "--initial-branch=main")

    def git(self, *words, input=""):
        done = subprocess.run(
            ["git", *words], cwd=self.path, env=os.environ | _GIT_VARIABLES, input=input.encode(), capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip()

    def commit(self, files, *flags):
        """Text or bytes by path. None deletes a file, and a Path makes a link. Returns the hash."""
        for name, content in files.items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                path.unlink()
            elif isinstance(content, Path):
                path.symlink_to(content)
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=Change", *flags)
        return self.git("rev-parse", "HEAD")


def script(name, body="", cron="0 8 * * *"):
    """For bash."""
    return f"# cron: {cron}\n# new Env('{name}')\n{body}\n"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.requests.append(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if server.on_request:
            server.on_request()
        if (
            server.login
            and self.headers["Authorization"] != f"Basic {base64.b64encode(server.login.encode()).decode()}"
        ):
            self._answer(401, b"", {"WWW-Authenticate": 'Basic realm="git"'})
        elif (name := unquote(url.path[1:])) in server.files:
            content = server.files[name]
            self._answer(200, content, {"Content-Length": server.claimed_length or len(content)})
        else:
            self._serve_git(url, body)

    do_POST = do_GET

    def _serve_git(self, url, body):
        variables = {
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        done = subprocess.run(["git", "http-backend"], input=body, env=os.environ | variables, capture_output=True)
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self._answer(int(headers.pop("Status", "200")[:3]), content, headers)

    def _answer(self, status, content, headers):
        self.send_response(status)
        for name, value in ({"Content-Length": len(content)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)


@contextmanager
def serving(root):
    """Serves the repositories under `root`, and what is put in its `files`. It also answers as a proxy for them."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.root, server.files, server.requests = root, {}, []
    server.login = server.claimed_length = server.on_request = None
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
