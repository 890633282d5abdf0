"""An alert as text that fits a service, and in which nothing is taken for markup."""

import re

from qinglong.model.shapes import Json

# Invisible, but enough to keep a service from seeing a tag or a fence.
_BREAK = "\u200b"


def clip(text: str, most: int, from_end: bool = False) -> str:
    """To `most` bytes of UTF-8, which is also within a limit of that many characters."""
    data, room = text.encode(), max(0, most - len("…".encode()))
    if len(data) <= most:
        return text
    if from_end:
        return "…" + data[len(data) - room :].decode(errors="ignore")
    return data[:room].decode(errors="ignore") + "…"


def body(alert: Json, most: int, titled: bool = False) -> str:
    """In at most `most` bytes. The host always fits, and it is the start of the output that gives way first."""
    host = f"\nHost: {alert['host']}"
    text = f"{alert['title']}\n{alert['message']}" if titled else alert["message"]
    text = clip(text, most - len(host.encode())) + host
    heading = "\n\nEnd of the log:\n"
    room = most - len(text.encode()) - len(heading)
    return text + heading + clip(alert["output"], room, from_end=True) if alert.get("output") and room > 20 else text


def _broken(alert: Json, pattern: str) -> Json:
    """With a break after each match, in every field that users write."""
    fields = [name for name in ("title", "message", "host", "output") if name in alert]
    return alert | {name: re.sub(pattern, rf"\g<0>{_BREAK}", alert[name]) for name in fields}


def untagged(alert: Json, most: int) -> str:
    """For plain text in which a service still obeys <at>, <@user>, <a> or [text](link)."""
    return body(_broken(alert, r"<(?=[@/A-Za-z])|\](?=\()"), most, titled=True)


def fenced(alert: Json, most: int) -> str:
    """For Markdown: a block of code."""
    return "```\n" + body(_broken(alert, "`(?=`)"), most - 8, titled=True) + "\n```"
