"""Deliver one alert, and exit. A process of its own, so that the service never carries what this imports.

Its last line of output is JSON: the `kind` that the URL was taken for, and the `failure`, if there was one.
"""

import json
import os
import re
import sys
from base64 import b64encode
from contextlib import suppress
from http.client import HTTPResponse
from urllib.parse import SplitResult, quote, quote_plus, unquote, unquote_plus, urlsplit
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request

from qinglong.alerts import kinds, wording
from qinglong.alerts.events import NEUTRAL, Event
from qinglong.model.limits import KIB
from qinglong.model.shapes import Json
from qinglong.model.text import one_line

_REPLY_BYTES = 64 * KIB
# The service keeps only the last KiB of our output, and JSON may double a character.
_FAILURE_BYTES = 390
# What may stand in a path or query as it is. With the %, what is already encoded stays so.
_URL_SIGNS = "%/?:@!$&'()*+,;=[]"
# Where the services put their code and their reason.
_REASON_FIELDS = ("errcode", "code", "errmsg", "msg", "message", "description", "error", "errorDescription")
# Parts of the services' own paths. They are no secret, and a reason needs them as words.
_COMMON_WORDS = ("message", "webhook", "webhooks", "services")


def _credentials(url: SplitResult) -> str:
    """For Basic authentication. Empty if the URL has none."""
    pair = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
    return "" if pair == ":" else b64encode(pair.encode()).decode()


def _request(url: SplitResult, content: Json | str) -> Request:
    headers = {"Content-Type": "text/plain; charset=utf-8", "User-Agent": "qinglong"}
    if not isinstance(content, str):
        headers["Content-Type"], content = "application/json", json.dumps(content, ensure_ascii=False)
    if credentials := _credentials(url):
        headers["Authorization"] = f"Basic {credentials}"
    host = url.netloc.rpartition("@")[2]
    if not host.isascii():
        name, colon, port = host.partition(":")
        host = name.encode("idna").decode() + colon + port
    url = url._replace(netloc=host, path=quote(url.path, _URL_SIGNS), query=quote(url.query, _URL_SIGNS), fragment="")
    return Request(url.geturl(), content.encode(), headers)


def _post(kind: kinds.ReceiverKind, url: str, alert: Json) -> str | None:
    # No redirect handler: it would turn the POST into a GET, drop the alert, and report success.
    opener = OpenerDirector()
    for handler in (ProxyHandler, HTTPHandler, HTTPSHandler):
        opener.add_handler(handler())
    response: HTTPResponse
    with opener.open(_request(*kind.post(urlsplit(url), alert)), timeout=10) as response:
        is_2xx = 200 <= response.status < 300
        if is_2xx and kind.accepted is None:
            return None
        reply = response.read(_REPLY_BYTES).decode(errors="replace")
    if is_2xx and kind.accepted and kind.accepted(reply):
        return None
    fields = kinds.fields_of(reply)
    reason = " ".join(str(fields[name]) for name in _REASON_FIELDS if name in fields) or reply
    if is_2xx:
        return f"The service refused it: {reason or 'its reply was empty'}"
    is_page = reason.lstrip().startswith("<")
    return f"{response.status} {response.reason}" + (f": {reason}" if reason and not is_page else "")


def _notify(url: str, alert: Json) -> str | None:
    import apprise

    sender = apprise.Apprise()
    if not sender.add(url):
        return "Apprise does not understand this URL."
    mood = apprise.NotifyType.INFO if alert["event"] in NEUTRAL else apprise.NotifyType.FAILURE
    sent = sender.notify(
        title=alert["title"],
        body=wording.body(alert, 9000),
        notify_type=apprise.NotifyType.SUCCESS if alert["event"] == Event.RUN_RECOVERED else mood,
        body_format=apprise.NotifyFormat.TEXT,
    )
    return None if sent else "The service could not be reached, or refused it."


def without_url(text: str, url: str) -> str:
    """A service may quote the request in its reason. The URL is a secret, and so may any part of it be."""
    rest = url.strip().partition("://")[2]
    parts = {rest, *re.findall(r"/[^?]+", rest), *re.split(r"[/?&=:@#]", rest), *re.split(r"[/?&=:@#.]", rest)}
    parts -= {*re.findall(r"[?&]([^=&]*)=", rest), *_COMMON_WORDS}
    # Apprise takes URLs that urlsplit refuses.
    with suppress(ValueError):
        parts.add(_credentials(urlsplit(url)))
    # A kind that changes the query encodes all of it anew.
    forms = {
        form
        for part in parts
        for form in (part, unquote(part), quote(part, _URL_SIGNS), quote_plus(unquote_plus(part)))
        if len(part) >= 6
    }
    for form in sorted(forms, key=len, reverse=True):
        text = re.sub(re.escape(form), "***", text, flags=re.IGNORECASE)
    return text


def deliver(url: str, alert: Json) -> Json:
    if problem := kinds.url_problem(url):
        return {"failure": problem}
    kind, url = kinds.recognise(url)
    try:
        failure = _notify(url, alert) if kind == kinds.APPRISE else _post(kinds.KINDS[kind], url, alert)
    except OSError as error:
        failure = f"It could not be reached: {getattr(error, 'reason', error)}"
    except Exception as error:
        # The text of such an error often quotes the URL.
        failure = f"The URL or the reply is not valid ({type(error).__name__})."
    if failure is None:
        return {"kind": kind}
    failure = wording.clip(one_line(without_url(failure, url), _FAILURE_BYTES), _FAILURE_BYTES)
    return {"kind": kind, "failure": failure.rstrip(".") + "."}


if __name__ == "__main__":
    report = deliver(os.environ["QINGLONG_ALERT_URL"], json.loads(os.environ["QINGLONG_ALERT"]))
    sys.stdout.buffer.write(b"\n" + json.dumps(report, ensure_ascii=False).encode())
