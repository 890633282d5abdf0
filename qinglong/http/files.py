"""The console's static files."""

import os
from binascii import crc32
from collections.abc import Callable
from functools import partial

from falcon import Request, Response

Responder = Callable[[Request, Response], None]

FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "console")
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    # These hold nothing about any project, so a browser may keep them if it asks before each use.
    "Cache-Control": "no-cache",
}


def _serve(path: str, request: Request, response: Response) -> None:
    with open(path, "rb") as file:
        content = file.read()
    response.set_headers(_HEADERS)
    response.etag = etag = f"{len(content):x}-{crc32(content):x}"
    if etag in (request.if_none_match or ()):
        response.status = 304
    else:
        response.content_type, response.data = _TYPES[os.path.splitext(path)[1]], content


def console_routes() -> dict[str, Responder]:
    """A route for each file, so that no part of a request ever becomes part of a path."""
    names = os.listdir(FOLDER) if os.path.isdir(FOLDER) else []
    return {
        "/" if name == "index.html" else f"/console/{name}": partial(_serve, os.path.join(FOLDER, name))
        for name in names
        if os.path.splitext(name)[1] in _TYPES and not name.startswith(".")
    }
