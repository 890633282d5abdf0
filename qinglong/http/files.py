"""The console's static files."""

import os
from binascii import crc32
from collections.abc import Mapping

from falcon import Request, Response

from qinglong.http.resources import Resource

FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "console")
_PAGE = "index.html"
_FOLDERS = ("", "pages", "parts", "styles", "chinese")
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".tsv": "text/tab-separated-values; charset=utf-8",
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


def _serve(name: str, request: Request, response: Response) -> None:
    with open(os.path.join(FOLDER, name), "rb") as file:
        content = file.read()
    response.set_headers(_HEADERS)
    response.etag = etag = f"{len(content):x}-{crc32(content):x}"
    if etag in (request.if_none_match or ()):
        response.status = 304
    else:
        response.content_type, response.data = _TYPES[os.path.splitext(name)[1]], content


def _listed(folder: str) -> list[str]:
    path = os.path.join(FOLDER, folder)
    names = os.listdir(path) if os.path.isdir(path) else []
    served = (name for name in names if os.path.splitext(name)[1] in _TYPES and not name.startswith("."))
    return [os.path.join(folder, name) for name in served]


class ConsolePage(Resource):
    def accepts(self, path_values: Mapping[str, str]) -> bool:
        return os.path.isfile(os.path.join(FOLDER, _PAGE))

    def on_get(self, req: Request, resp: Response) -> None:
        _serve(_PAGE, req, resp)

    on_head = on_get


class ConsoleFiles(Resource):
    """Only names that were listed at the start are served, so that a request can reach no other file."""

    def __init__(self) -> None:
        self._names = {name for folder in _FOLDERS for name in _listed(folder)} - {_PAGE}

    def accepts(self, path_values: Mapping[str, str]) -> bool:
        return path_values["name"] in self._names

    def on_get(self, req: Request, resp: Response, name: str) -> None:
        _serve(name, req, resp)

    on_head = on_get
