"""Deliver one alert, and exit. A process of its own, so that the service never carries what this imports."""

import json
import os
import sys
from base64 import b64encode
from urllib.parse import unquote, urlsplit
from urllib.request import (
    HTTPDefaultErrorHandler,
    HTTPErrorProcessor,
    HTTPHandler,
    HTTPSHandler,
    OpenerDirector,
    ProxyHandler,
    Request,
)


def post(url: str, payload: str) -> str | None:
    parts = urlsplit(url)
    headers = {"Content-Type": "application/json", "User-Agent": "qinglong"}
    if parts.username:
        pair = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
    # No redirect handler: it would turn the POST into a GET, drop the alert, and report success.
    opener = OpenerDirector()
    for handler in (ProxyHandler, HTTPHandler, HTTPSHandler, HTTPDefaultErrorHandler, HTTPErrorProcessor):
        opener.add_handler(handler())
    request = Request(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(), payload.encode(), headers)
    opener.open(request, timeout=10).close()
    return None


def notify(url: str, payload: str) -> str | None:
    try:
        import apprise
    except ImportError:
        return 'This kind of URL needs the notify extra. In a clone of qinglong, run: pip install ".[notify]"'
    alert, sender = json.loads(payload), apprise.Apprise()
    if not sender.add(url):
        return "Apprise does not understand this URL."
    kind = apprise.NotifyType.SUCCESS if alert["event"] == "run_recovered" else apprise.NotifyType.FAILURE
    sent = sender.notify(
        title=alert["title"], body=alert["message"], notify_type=kind, body_format=apprise.NotifyFormat.TEXT
    )
    return None if sent else "The service could not be reached, or refused it."


def main() -> str | None:
    """What went wrong, if anything. Never the URL, which is a secret."""
    url = os.environ["QINGLONG_ALERT_URL"].strip()
    try:
        return (post if url.lower().startswith(("http://", "https://")) else notify)(url, os.environ["QINGLONG_ALERT"])
    except OSError as error:
        return f"{getattr(error, 'code', '')} {getattr(error, 'reason', error)}."
    except Exception as error:
        return f"The URL or the reply is not valid ({type(error).__name__})."


if __name__ == "__main__":
    sys.exit(main())
