"""What a user asks of a subscription, and what its last good sync recorded."""

import re
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from qinglong.model.errors import InputError
from qinglong.model.limits import MIB
from qinglong.model.shapes import Json, Word

COMMIT = Word("[0-9a-f]{7,64}", "a commit's hash, or at least its first 7 characters")
#: Asked of a sync in place of a commit: drop the pin.
LATEST = "latest"

MOST_BYTES = 512 * MIB
MOST_FILES = 20_000
MOST_TASKS = 2_000


class Kind(StrEnum):
    GIT = "git"
    ARCHIVE = "archive"
    SCRIPT = "script"


class SubscriptionSettings(NamedTuple):
    url: str
    kind: str = Kind.GIT
    #: Empty for the repository's default.
    branch: str = ""
    #: These three are regular expressions, searched for in a file's path.
    include: str = ""
    exclude: str = ""
    helpers: str = ""
    extensions: tuple[str, ...] = ("js", "mjs", "cjs", "py", "sh")
    #: The names and patterns of the secrets that its scripts get.
    secrets: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    npm: tuple[str, ...] = ()
    #: Whether what requirements.txt and package.json list is installed.
    package_files: bool = True
    proxy: str = ""
    #: The name of a secret that holds "user:password", a token or a private key.
    credential: str = ""
    auto_add: bool = True
    auto_delete: bool = True
    sandbox: bool = True
    #: Whether the owner chose the URL. Only then may git use the service user's own settings and keys.
    by_owner: bool = True


class Release(NamedTuple):
    """All that a node needs to make the same folder as the sync did, whatever the settings have become since."""

    #: Names that folder.
    version: str
    #: For an archive or a single script, its SHA-256.
    commit: str
    #: The key of its list of packages. Empty if it has none.
    packages: str
    settings: SubscriptionSettings

    @property
    def folder(self) -> str:
        return folder_name(self.settings)

    @property
    def sandbox(self) -> bool:
        return self.settings.sandbox


def as_words(settings: SubscriptionSettings) -> list[str]:
    """As the sync's task holds them: "key=value" for each that is not the default, and for each item of a list."""
    words = []
    for key, value in settings._asdict().items():
        if value == SubscriptionSettings._field_defaults.get(key):
            continue
        if isinstance(value, bool):
            value = str(value).lower()
        words += [f"{key}={item}" for item in (value if isinstance(value, tuple) else [value])]
    return words


def from_words(words: Sequence[str]) -> SubscriptionSettings:
    given: Json = {}
    for word in words:
        key, equals, value = word.partition("=")
        default = SubscriptionSettings._field_defaults.get(key)
        is_switch = isinstance(default, bool)
        if not equals or key not in SubscriptionSettings._fields or (is_switch and value not in ("true", "false")):
            raise InputError(f"{key[:40]!r} is not a valid setting of a subscription. Subscribe again to repair it.")
        if isinstance(default, tuple):
            given[key] = (*given.get(key, ()), value)
        else:
            given[key] = value == "true" if is_switch else value
    if "url" not in given:
        raise InputError("The subscription has no URL. Subscribe again to repair it.")
    return SubscriptionSettings(**given)


def shown_url(url: str) -> str:
    """Without its query, which may hold a token."""
    return url.partition("?")[0] if "://" in url else url


def _last_parts(url: str) -> tuple[str, str]:
    """The repository's owner, and its name without an ending such as ".git"."""
    parts = ["", "", *filter(None, re.split("[/:]", shown_url(url).removesuffix("/.git")))]
    return parts[-2], re.sub(r"(?i)\.(git|zip|tgz|tar(\.\w+)?|[cm]?js|py|sh)$", "", parts[-1])


def folder_name(settings: SubscriptionSettings) -> str:
    """As QingLong 2 names it, since scripts hard-code that."""
    owner, name = _last_parts(settings.url)
    whole = "_".join(filter(None, (owner.rpartition(".")[2], name, settings.branch)))
    return re.sub(r"[^A-Za-z0-9._-]", "_", whole).lstrip(".")[:200] or "scripts"


def default_name(settings: SubscriptionSettings) -> str:
    """Empty if the URL has nothing that a name can be made of."""
    name = _last_parts(settings.url)[1]
    # A forge names an archive for its branch, which says nothing of the repository.
    if settings.kind == Kind.ARCHIVE and (repository := re.search("/([^/]+)(?:/-)?/archive/", settings.url)):
        name = repository[1]
    name = re.sub("%[0-9A-Fa-f]{2}", "-", name)
    return "-".join(re.findall("[a-z0-9_]+", name.lower()))[:48].strip("-_")


def own_credential(name: str) -> str:
    """The secret that we keep a login in, if the subscription's URL came with one."""
    return f"SUBSCRIPTION_{name.upper().replace('-', '__')}_LOGIN"
