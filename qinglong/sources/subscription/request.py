"""From what a user pasted and chose to a subscription's settings, and who may choose what."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from qinglong.model import packages
from qinglong.model.errors import InputError
from qinglong.model.fields import OwnerOnlyError
from qinglong.model.shapes import VARIABLE, Json, Word
from qinglong.model.subscription import Kind, SubscriptionSettings
from qinglong.model.variables import changes_loading, check_text, is_pattern

_PANEL_EXTENSIONS = ("js", "mjs", "py", "pyc")
_PANEL_ARGUMENTS = {
    "repo": ("url", "include", "exclude", "helpers", "branch", "extensions", "proxy", "auto_add", "auto_delete"),
    "raw": ("url", "proxy", "auto_add", "auto_delete"),
}
#: By the request's field.
_FIELDS = {"packageFiles": "package_files", "autoAdd": "auto_add", "autoDelete": "auto_delete"} | {
    key: key for key in ("branch", "include", "exclude", "helpers", "proxy", "credential", "sandbox")
}
_LISTS = ("secrets", "pip", "npm", "extensions")
# Whoever changes one of these decides where a fetch goes, and with what.
_DESTINATION = ("url", "kind", "proxy", "credential")
_SECRET_PATTERN = Word(
    "(?:[a-z0-9]+:(?=.*[*]))?[A-Za-z_*][A-Za-z0-9_*]{0,127}", "a secret's name, or a pattern like JD_*"
)
_SSH = r"ssh://(?:\w[\w.-]*@)?\w[\w.-]*(?::[0-9]+)?/.+|(?:\w[\w.-]*@)?\w[\w.-]*:(?![:-]|//).+"
_POSIX_CLASSES = {
    "alnum": "A-Za-z0-9",
    "alpha": "A-Za-z",
    "digit": "0-9",
    "lower": "a-z",
    "upper": "A-Z",
    "space": r"\s",
}


class Pasted(NamedTuple):
    #: The settings that it states, by their names in SubscriptionSettings.
    fields: Json
    #: The "user:password" that stood in its URL.
    login: str


def is_panel_line(text: str) -> bool:
    return bool(re.match(r"\W*ql\s+(repo|raw)\s", text))


def read_source(text: str) -> Pasted:
    """A URL, or a line for QingLong 2's `ql`."""
    text = text.replace("\ufeff", "").replace("\u200b", "").strip()
    fields = _panel_fields(text) if is_panel_line(text) else {"url": text}
    url, login = fields["url"], ""
    # What follows the first colon is a password unless it is a port, and a password may hold a slash.
    if match := re.fullmatch(r"(?i)(https?)://(?:([^/]*|[^/:@\[]*:(?![0-9]*/)[^@]*)@)?(.*)", url):
        url, login = f"{match[1].lower()}://{match[3]}", match[2] or ""
    if "%" in login:
        login = re.sub("(?:%[0-9A-Fa-f]{2})+", _unescaped, login)
    return Pasted(fields={"kind": _kind_of(url)} | fields | {"url": url}, login=login)


def _unescaped(escapes: re.Match[str]) -> str:
    return bytes.fromhex(escapes[0].replace("%", "")).decode(errors="replace")


def _kind_of(url: str) -> Kind:
    path = re.split("[?#]", url)[0].lower()
    if not _is_http(url):
        return Kind.GIT
    if re.search(r"\.(zip|tgz|tar|tar\.(gz|bz2|xz))$", path):
        return Kind.ARCHIVE
    return Kind.SCRIPT if re.search(r"\.([cm]?js|py|sh)$", path) else Kind.GIT


def _is_http(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def _host_of(url: str) -> str:
    """With its scheme and port."""
    return "/".join(url.split("/")[:3]) if "://" in url else url.partition(":")[0]


def _panel_fields(line: str) -> Json:
    import shlex

    # Chat programs and web pages turn quotes and spaces into others.
    line = re.sub("[“”]", '"', re.sub("[‘’]", "'", re.sub(r"\\\r?\n|[\xa0\u3000]", " ", line)))
    try:
        _, action, *words = shlex.split(line[line.index("ql") :].rstrip("`"))
    except ValueError:
        raise InputError("The ql line has a quote that is not closed.") from None
    keys = _PANEL_ARGUMENTS[action]
    if not words or len(words) > len(keys) or re.search(r"\n\s*ql\s", line.strip()):
        raise InputError(f"Give one line, like: ql {action} URL, with at most {len(keys) - 1} arguments after it.")
    fields: Json = dict.fromkeys(keys, "") | dict(zip(keys, map(str.strip, words), strict=False))
    for key in ("auto_add", "auto_delete"):
        if fields[key].lower() not in ("", "true", "false"):
            raise InputError("The last two arguments of a ql line must be true, false or empty.")
        fields[key] = fields[key].lower() != "false"
    if action == "raw":
        return fields | {"kind": Kind.SCRIPT}
    fields["extensions"] = tuple(re.findall(r"[^\s|.]+", fields["extensions"].lower())) or _PANEL_EXTENSIONS
    return fields | {"kind": Kind.GIT}


def settings_for(
    body: Json, pasted: Pasted | None, earlier: SubscriptionSettings | None, by_owner: bool
) -> SubscriptionSettings:
    """What the request leaves out stays as it was."""
    settings = (earlier or SubscriptionSettings(url=""))._replace(**(pasted.fields if pasted else {}))
    if earlier and _host_of(earlier.url) != _host_of(settings.url):
        # One host's token must not go to another unasked.
        settings = settings._replace(credential="")
    settings = settings._replace(**{key: body[field] for field, key in _FIELDS.items() if field in body})
    lists: Json = {key: _changed(getattr(settings, key), body[key]) for key in _LISTS if key in body}
    settings = settings._replace(**lists)
    settings = settings._replace(pip=_latest_of_each(settings.pip), npm=_latest_of_each(settings.npm))
    check(settings)
    for key in ("pip", "npm"):
        known = getattr(earlier, key) if earlier else ()
        packages.check_specs([spec for spec in getattr(settings, key) if spec not in known], by_owner)
    if not by_owner and not (settings.sandbox and (earlier is None or earlier.sandbox)):
        raise OwnerOnlyError((), "Only the owner may store or change a subscription that has no sandbox.")
    is_redirected = earlier is None or any(getattr(earlier, key) != getattr(settings, key) for key in _DESTINATION)
    if by_owner:
        return settings._replace(by_owner=True) if pasted else settings
    if not is_redirected:
        return settings
    if not (_is_http(settings.url) or (re.fullmatch(_SSH, settings.url) and settings.credential)):
        raise OwnerOnlyError(
            (),
            "Only the owner may subscribe to that. An admin may give an http(s) URL, or an ssh one with a credential.",
        )
    return settings._replace(by_owner=False)


def _changed(earlier: Sequence[str], given: Sequence[str]) -> tuple[str, ...]:
    """The given items replace the list, unless one of them starts with "+"."""
    items = [item.strip() for item in given]
    kept = earlier if any(item.startswith("+") for item in items) else ()
    return tuple(dict.fromkeys([*kept, *filter(None, (item.removeprefix("+") for item in items))]))


def _latest_of_each(specs: Sequence[str]) -> tuple[str, ...]:
    return tuple(packages.changed((), added=specs, removed=()))


def check(settings: SubscriptionSettings) -> None:
    url = settings.url
    for text in (url, settings.branch, settings.include, settings.exclude, settings.helpers, settings.proxy):
        check_text(text, "Each setting")
    is_path = url.startswith(("/", "file:///"))
    is_remote = re.fullmatch(rf"(?:https?|git)://[^\s/@-][^\s/@]*(?:/.*)?|{_SSH}", url)
    if not url.isprintable() or not (is_path or is_remote) or settings.kind not in list(Kind):
        raise InputError(
            "Give an http(s), ssh or git URL, the full path of a repository, or a 'ql repo' line in quotes."
        )
    if settings.kind != Kind.GIT and (settings.branch or not _is_http(url)):
        raise InputError("An archive or a single script needs an http(s) URL, and has no branch.")
    if re.search(r"^[-+/]|[\x00-\x20\x7f~^:?*\[\\]|\.\.", settings.branch):
        raise InputError(f"{settings.branch[:60]!r} is not the name of a branch.")
    if settings.proxy and not re.fullmatch(r"(?:(?:https?|socks[45][ah]?)://)?[\w.:\[\]-]+/?", settings.proxy):
        raise InputError(
            "Write the proxy like http://HOST:PORT. One with a password goes in the service's HTTPS_PROXY variable."
        )
    for key in ("include", "exclude", "helpers"):
        try:
            expression(getattr(settings, key))
        except (re.error, RecursionError, OverflowError) as error:
            raise InputError(f"The {key} pattern is not a regular expression: {error}.") from None
    if settings.credential:
        VARIABLE.check(settings.credential, "The credential, which is the name of a secret,")
    for name in settings.secrets:
        _SECRET_PATTERN.check(name, f"{name[:40]!r}")
        if name == settings.credential:
            raise InputError(f"{name} is the repository's credential, which no script may get.")
        if not is_pattern(name) and changes_loading(name):
            raise InputError(f"{name} changes how programs load. Name it in the secrets of the task that needs it.")
    if not settings.extensions or not all(re.fullmatch(r"\w{1,16}", each) for each in settings.extensions):
        raise InputError("Write the extensions like js,py,sh.")


def expression(pattern: str) -> re.Pattern[str]:
    """An extended regular expression as grep reads it."""
    return re.compile(re.sub(r"\[:(\w+):\]", lambda found: _POSIX_CLASSES.get(found[1], found[0]), pattern))
