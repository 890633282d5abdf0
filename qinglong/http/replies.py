"""What every reply carries, whether the application or the server gives it, and the log of faults."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from qinglong.model.errors import QinglongError, describe_fault
from qinglong.model.limits import MESSAGE_LENGTH
from qinglong.model.shapes import Json
from qinglong.model.text import one_line
from qinglong.projection.pages import encode

JSON = "application/json"
PROMETHEUS = "text/plain; version=0.0.4; charset=utf-8"
STATUS_HEADERS = {401: ("WWW-Authenticate", "Bearer"), 429: ("Retry-After", "60"), 503: ("Retry-After", "1")}
#: The key of a request's id in its WSGI environment.
REQUEST_ID = "qinglong.request_id"
DRAINING = QinglongError("The server is shutting down. Try again shortly.", "server_draining")
_QUIET_SECONDS = 60
_FAULT_LENGTH = 4000
_request_ids: list[str] = []


def common_headers(request_id: str) -> list[tuple[str, str]]:
    return [("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff"), ("X-Request-Id", request_id)]


def new_request_id() -> str:
    """Drawn in bulk: each system call gives up the GIL, and getting it back under load costs more than the call."""
    while True:
        try:
            return _request_ids.pop()
        except IndexError:
            _request_ids.extend(os.urandom(8 * 64).hex(" ", 8).split())


def json_bytes(value: Json) -> bytes:
    return encode(value).encode(errors="replace")


def error_body(error: QinglongError) -> bytes:
    return json_bytes({"code": error.code, "message": one_line(error.message, MESSAGE_LENGTH)})


def route_not_found() -> QinglongError:
    return QinglongError("There is no such route. /api/v3/openapi.json lists them.", "route_not_found", 404)


class FaultLog:
    """One line a minute for each kind of fault, so that a broken store under load cannot flood the service's log."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._quiet_until: dict[tuple[str, type], float] = {}

    @contextmanager
    def noting(self, code: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.note(code, error)

    def note(self, code: str, cause: BaseException) -> None:
        kind = (code, type(cause))
        if (now := monotonic()) < self._quiet_until.get(kind, 0):
            return
        self._quiet_until[kind] = now + _QUIET_SECONDS
        self._report(f"http: {code}: {one_line(describe_fault(cause), _FAULT_LENGTH)}")
