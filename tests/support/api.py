"""The application under webtest. Every reply is held to the OpenAPI document and to what all replies must carry."""

import json
import re
from functools import cache

import jsonschema
import webtest

from qinglong.admission.gate import Gate
from qinglong.http.app import create_app
from qinglong.http.openapi import document
from qinglong.model.limits import REPLY_BYTES

P = "/api/v3/projects/default"
_DOCUMENT = json.loads(document())


class Api:
    def __init__(self, site):
        self.site, self.reports = site, []
        self.token = site.token()
        self.gate = Gate(site.store, site.keys)
        site.installation.timezone = "Asia/Shanghai"
        self.app = webtest.TestApp(create_app(site.installation, self.gate, self.reports.append), lint=False)

    def request(self, method, path, body=None, status=200, code=None, token=True, headers=None):
        """A path with no leading slash is under the default project. `token` defaults to an admin's."""
        target = path if path.startswith("/") else f"{P}/{path}"
        token = self.token if token is True else token
        request = webtest.TestRequest.blank(target, {"REQUEST_URI": target}, method=method)
        request.headers.update(({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {}))
        if body is not None:
            request.body = body if isinstance(body, bytes) else json.dumps(body).encode()
        reply = self.app.do_request(request, expect_errors=True)
        assert status in (None, reply.status_int), (reply.status_int, reply.text, self.reports)
        assert code is None or reply.json["code"] == code, reply.text
        _check(method, target.partition("?")[0], reply)
        return reply

    def get(self, path, status=200, code=None, **more):
        return self.request("GET", path, None, status, code, **more)

    def post(self, path, body=None, status=202, code=None, **more):
        return self.request("POST", path, body, status, code, **more)

    def put(self, path, body, status=200, code=None, **more):
        return self.request("PUT", path, body, status, code, **more)

    def delete(self, path, status=200, code=None, **more):
        return self.request("DELETE", path, None, status, code, **more)

    def pages(self, path, cursor):
        """`cursor` maps query names to the fields of `next`."""
        pages = [self.get(path).json]
        while pages[-1]["hasMore"]:
            query = "&".join(f"{name}={pages[-1]['next'][field]}" for name, field in cursor.items())
            pages.append(self.get(f"{path}{'&' if '?' in path else '?'}{query}").json)
        return pages

    def audit(self):
        """What came through the gate, oldest first, and read without adding to it."""
        columns = "project_id, request_id, operation_id, subject, outcome, reasons, target"
        rows = self.site.store.rows(f"SELECT {columns} FROM audit WHERE reasons <> 'store_owner' ORDER BY seq")
        return [dict(zip(columns.split(", "), row, strict=True)) for row in rows]


def _check(method, path, reply):
    assert reply.headers["X-Content-Type-Options"] == "nosniff"
    assert re.fullmatch("[0-9a-f]{16}", reply.headers["X-Request-Id"])
    if "Content-Security-Policy" in reply.headers or method == "HEAD":
        return
    assert reply.headers["Cache-Control"] == "no-store"
    assert len(reply.body) <= REPLY_BYTES or path.endswith("openapi.json")
    templates = [each for each in _DOCUMENT["paths"] if re.fullmatch(re.sub(r"\{\w+}", "[^/]+", each), path)]
    if templates and method.lower() in _DOCUMENT["paths"][templates[0]]:
        headers, validator = _expected(templates[0], method.lower(), str(reply.status_int), reply.content_type)
        assert all(name in reply.headers for name in headers)
        validator.validate(reply.json if reply.content_type == "application/json" else reply.text)
    elif reply.status_int >= 400:
        assert set(reply.json) == {"code", "message"}


@cache
def _expected(template, method, status, content_type):
    response = _resolved(_DOCUMENT["paths"][template][method]["responses"][status])
    schema = response["content"][content_type]["schema"] | {"components": _DOCUMENT["components"]}
    return response["headers"], jsonschema.Draft202012Validator(schema)


def _resolved(node):
    if "$ref" not in node:
        return node
    kind, name = node["$ref"].split("/")[-2:]
    return _DOCUMENT["components"][kind][name]
