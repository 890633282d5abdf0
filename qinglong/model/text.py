"""Users' text made safe to show."""

import re
from collections.abc import Collection

DEFAULT_PROJECT = "default"

# Escape sequences (CSI, strings such as OSC, and short ones), other controls, and marks that hide or reorder text.
_CONTROLS = (
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]"
    r"|\x00+|[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff"
    r"\U000e0000-\U000e007f]"
)


def plain(text: str) -> str:
    """Keep lines and tabs; drop whatever a terminal would obey or a reader could not see."""
    if text.isprintable():
        return text
    return re.sub(_CONTROLS, "", re.sub(r"\r+\n?", "\n", text))


def one_line(text: str, longest: int) -> str:
    line = " ".join(plain(text).split())
    return line if len(line) <= longest else line[: longest - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def some_of(names: Collection[str], shown: int = 5) -> str:
    hidden = len(names) - shown
    return ", ".join(list(names)[:shown]) + (f" and {hidden:,} more" if hidden > 0 else "")


def command(words: str, project: str) -> str:
    """A command to copy. Without its project, it could act on the default project's task of the same name."""
    return f"qinglong {words}" + ("" if project == DEFAULT_PROJECT else f" --project {project}")
