"""The built-in kinds of receiver: how each is known, what it is sent, and how it says that it took an alert.

This loads urllib, so a server must not import it.
"""

import hmac
import html
import json
import re
import time
from base64 import b64encode
from collections.abc import Callable
from importlib.util import find_spec
from typing import NamedTuple
from urllib.parse import SplitResult, parse_qsl, unquote, urlencode, urlsplit

from qinglong.alerts.events import NEUTRAL, Event
from qinglong.alerts.wording import body, clip, fenced, untagged
from qinglong.model.shapes import Json

#: The two that are not services: any other http(s) URL, and any other scheme.
JSON, APPRISE = "json", "apprise"

#: Where to post, and JSON or plain text.
Post = tuple[SplitResult, Json | str]


class ReceiverKind(NamedTuple):
    #: A pattern for the start of the URL that the service hands out, after its scheme.
    place: str | None
    post: Callable[[SplitResult, Json], Post]
    #: Whether a reply with a 2xx status is really a yes. None where it always is.
    accepted: Callable[[str], bool] | None = None


def _query(url: SplitResult) -> dict[str, str]:
    return dict(parse_qsl(url.query))


def _with_query(url: SplitResult, **changes: str | None) -> SplitResult:
    """None removes a name. The sample text in a URL that a service hands out would otherwise replace ours."""
    merged = {**_query(url), **changes}
    return url._replace(query=urlencode({name: value for name, value in merged.items() if value is not None}))


def _ending_in(url: SplitResult, last: str) -> SplitResult:
    return url._replace(path=url.path.rstrip("/").removesuffix(last) + last)


def _signature(key: str, text: str) -> str:
    return b64encode(hmac.digest(key.encode(), text.encode(), "sha256")).decode()


def _slack(url: SplitResult, alert: Json) -> Post:
    return url, {"text": html.escape(body(alert, 4000, titled=True), quote=False), "mrkdwn": False}


def _discord(url: SplitResult, alert: Json) -> Post:
    # Without `wait`, Discord reports no error for a message that it could not save.
    return _with_query(url, wait="true"), {"content": fenced(alert, 2000), "allowed_mentions": {"parse": []}}


def _telegram(url: SplitResult, alert: Json) -> Post:
    text = body(alert, 4096, titled=True)
    # Telegram finds mentions even in plain text, but not in code. It counts in UTF-16 units.
    mentions = [
        {"type": "code", "offset": len(text[: found.start()].encode("utf-16-le")) // 2, "length": len(found[0])}
        for found in re.finditer(r"(?<!\w)@\w+", text, re.ASCII)
    ]
    url = _with_query(_ending_in(url, "/sendMessage"), text=None, parse_mode=None)
    return url, {**_query(url), "text": text, "entities": mentions, "link_preview_options": {"is_disabled": True}}


def _dingtalk(url: SplitResult, alert: Json) -> Post:
    if secret := _query(url).get("secret"):
        now = str(round(time.time() * 1000))
        url = _with_query(url, secret=None, timestamp=now, sign=_signature(secret, f"{now}\n{secret}"))
    # The limit is 20,000 bytes for the whole request, and JSON may double a character.
    return url, {"msgtype": "text", "text": {"content": body(alert, 9000, titled=True)}}


def _wecom(url: SplitResult, alert: Json) -> Post:
    return url, {"msgtype": "text", "text": {"content": untagged(alert, 2048)}}


def _feishu(url: SplitResult, alert: Json) -> Post:
    # The limit is 20 KB for the whole request.
    content: Json = {"msg_type": "text", "content": {"text": untagged(alert, 9000)}}
    if secret := _query(url).get("secret"):
        now = str(round(time.time()))
        content |= {"timestamp": now, "sign": _signature(f"{now}\n{secret}", "")}
    return _with_query(url, secret=None), content


def _bark(url: SplitResult, alert: Json) -> Post:
    # The app hands out its URL with a sample text after the key, and text in the path wins over ours.
    # A key that it made has 22 characters; any other must come first in the path.
    to_key = re.match(r".*?/[A-Za-z0-9]{22}(?=/|$)|/[^/]*", url.path)
    url = _with_query(url._replace(path=to_key[0] if to_key else ""), title=None, body=None)
    # Apple allows 4,096 bytes for a whole notification, as JSON.
    return url, {"title": alert["title"], "body": body(alert, 1800)}


def _ntfy(url: SplitResult, alert: Json) -> Post:
    # A longer text would become an attachment.
    return _with_query(url, title=alert["title"]), body(alert, 4095)


def _gotify(url: SplitResult, alert: Json) -> Post:
    # Below priority 4, Gotify's app makes no sound.
    priority = int(_query(url).get("priority", 5))
    return _ending_in(url, "/message"), {"title": alert["title"], "message": body(alert, 9000), "priority": priority}


def _serverchan(url: SplitResult, alert: Json) -> Post:
    title = alert["title"] if len(alert["title"]) <= 32 else alert["title"][:20] + "…" + alert["title"][-11:]
    content = {"title": title, "short": clip(alert["message"], 64), "desp": fenced(alert, 9000)}
    return _with_query(url, title=None, desp=None), content


def _pushplus(url: SplitResult, alert: Json) -> Post:
    url = _with_query(url, title=None, content=None, template=None)
    # Its default template is HTML.
    return url, {**_query(url), "title": alert["title"][:100], "content": body(alert, 9000), "template": "txt"}


def _healthchecks(url: SplitResult, alert: Json) -> Post:
    # A ping with no suffix is a success, and one to /log changes nothing.
    suffix = "" if alert["event"] == Event.RUN_RECOVERED else "/log" if alert["event"] in NEUTRAL else "/fail"
    check = re.sub(r"/(fail|start|log|[0-9]{1,3})$", "", url.path.rstrip("/"))
    return url._replace(path=check + suffix), body(alert, 9000, titled=True)


def fields_of(reply: str) -> Json:
    try:
        fields = json.loads(reply)
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) else {}


def _says(name: str, value: int) -> Callable[[str], bool]:
    return lambda reply: fields_of(reply).get(name) == value


KINDS = {
    # A Slack workflow takes any JSON, so it gets ours.
    "slack": ReceiverKind(r"hooks\.slack(-gov)?\.com/(?!workflows/|triggers/)", _slack),
    "discord": ReceiverKind(r"(canary\.|ptb\.)?discord(app)?\.com/", _discord),
    "telegram": ReceiverKind(r"api\.telegram\.org/", _telegram, _says("ok", True)),
    "dingtalk": ReceiverKind(r"oapi\.dingtalk\.com/", _dingtalk, _says("errcode", 0)),
    "wecom": ReceiverKind(r"qyapi\.weixin\.qq\.com/", _wecom, _says("errcode", 0)),
    "feishu": ReceiverKind(r"open\.(feishu\.cn|larksuite\.com)/", _feishu, _says("code", 0)),
    "bark": ReceiverKind(r"api\.day\.app/", _bark, _says("code", 200)),
    "ntfy": ReceiverKind(r"ntfy\.sh/", _ntfy),
    "gotify": ReceiverKind(None, _gotify),
    "serverchan": ReceiverKind(r"(sctapi\.ftqq|[^./]+\.(push|max)\.ft07)\.com/", _serverchan, _says("code", 0)),
    "pushplus": ReceiverKind(r"(www\.)?pushplus\.plus/", _pushplus, _says("code", 200)),
    # It refuses with 200 and "OK (not found)" or "OK (rate limited)".
    "healthchecks": ReceiverKind(r"hc-ping\.com/", _healthchecks, lambda reply: not reply.startswith("OK (")),
    JSON: ReceiverKind(None, lambda url, alert: (url, alert)),
}


def recognise(url: str) -> tuple[str, str]:
    """The kind, and the URL without a KIND+ in front. Raises ValueError for a malformed host."""
    url = url.strip()
    match = re.match(r"(?i)(?:([a-z]+)\+)?(https?://.*)", url, re.DOTALL)
    if match is None:
        return APPRISE, url
    if match[1]:
        return (match[1].lower(), match[2]) if match[1].lower() in KINDS else (APPRISE, url)
    parts = urlsplit(url)
    place = f"{parts.hostname}{parts.path or '/'}"
    return next((name for name, kind in KINDS.items() if kind.place and re.match(kind.place, place)), JSON), url


def url_problem(url: str) -> str | None:
    """What is wrong with a URL, as far as can be told without sending to it. Never quotes it."""
    if not re.match(r"\s*[A-Za-z][A-Za-z0-9+.-]*://", url):
        return "It is not a URL. Paste the whole address, from https:// on."
    try:
        kind, url = recognise(url)
        if kind != APPRISE and not (urlsplit(url).hostname and urlsplit(url).port != 0):
            return "The URL has no host."
    except ValueError:
        return "The URL's host or port is not valid."
    if kind != APPRISE:
        return "It has several lines. Give each URL a secret of its own." if "\n" in url else None
    if re.match(r"(?i)[a-z]+\+https?://", url):
        return f"The kind before the + is not known. The kinds are: {', '.join(KINDS)}."
    # Apprise would post that file's content, and an admin who may store a URL may not read our files.
    options = (option.partition("=") for option in re.split("[?&;]", url)[1:])
    if any("template" in unquote(name).lower() and not re.fullmatch(r"[\w-]*", value) for name, _, value in options):
        return "Its template option names a file, which is not allowed. Remove the option."
    if not find_spec("apprise"):
        return 'This kind of URL needs the notify extra. In a clone of qinglong, run: pip install ".[notify]"'
    return None
