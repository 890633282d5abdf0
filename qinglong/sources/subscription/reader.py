"""Turn a fetched tree into a plan: which scripts become tasks, and under which ids."""

import os
import re
from binascii import crc32
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from qinglong.model.limits import MIB
from qinglong.model.shapes import Json
from qinglong.model.subscription import MOST_TASKS, Kind, SubscriptionSettings
from qinglong.model.task import SUBSCRIPTION_FOLDER
from qinglong.scripts.notifiers import NODE_NAME, PYTHON_NAME
from qinglong.sources.plan import PlannedTask
from qinglong.sources.qinglong2.command import INTERPRETERS
from qinglong.sources.subscription.failures import TooLargeError
from qinglong.sources.subscription.headers import Header, mentioned_variables, read_header
from qinglong.sources.subscription.request import expression

_INTERPRETERS = INTERPRETERS | {".cjs": "node", ".lua": "lua", ".php": "php", ".pl": "perl", ".rb": "ruby"}
_NOTIFIERS = (PYTHON_NAME, NODE_NAME)
_READ_BYTES = 4 * MIB
_MOST_VARIABLES = 1000
_STEM_LENGTH = 70


class Findings(NamedTuple):
    #: The source of each is its script's path.
    tasks: list[PlannedTask]
    variables: list[str]
    notes: list[str]


def read_scripts(name: str, settings: SubscriptionSettings, tree: str, paths: Iterable[str]) -> Findings:
    """No job may be able to reach `tree`."""
    include, exclude, helpers = (
        expression(pattern) if pattern else None for pattern in (settings.include, settings.exclude, settings.helpers)
    )
    headers: dict[str, Header] = {}
    variables: set[str] = set()
    notes = []
    for path in sorted(filter(lambda path: _is_script(path, settings), paths)):
        file_name, is_helper = os.path.basename(path), bool(helpers and helpers.search(path))
        is_wanted = not (is_helper or (exclude and exclude.search(path)) or (include and not include.search(path)))
        if not os.path.isfile(os.path.join(tree, path)):
            continue
        with open(os.path.join(tree, path), "rb") as file:
            content = file.read(_READ_BYTES)
        header = read_header(file_name, content)
        is_declared = any(header)
        # A file that declares nothing may be a helper of those that run.
        if (is_wanted or is_helper or not is_declared) and len(variables) < _MOST_VARIABLES:
            variables |= mentioned_variables(file_name, content)
        if is_wanted and (is_declared or include or settings.kind == Kind.SCRIPT):
            headers[path] = header
            notes += [f"{path} gets no schedule. {header.problem}"] if header.problem else []
        if len(headers) > MOST_TASKS:
            raise TooLargeError(f"{MOST_TASKS:,} scripts to make tasks of (--include and --exclude choose among them)")
    ids = {path: f"{name}.{stem}" for path, stem in _stems(list(headers)).items()}
    tasks = [
        PlannedTask(source=path, stem=ids[path], marks=(path, ids[path]), table=_table(name, settings, path, header))
        for path, header in headers.items()
    ]
    return Findings(tasks=tasks, variables=sorted(variables)[:_MOST_VARIABLES], notes=notes)


def _is_script(path: str, settings: SubscriptionSettings) -> bool:
    parts, extension = path.split("/"), os.path.splitext(path)[1].lower()
    if settings.kind == Kind.SCRIPT and parts[-1] not in _NOTIFIERS:
        return extension in _INTERPRETERS
    is_hidden = any(part.startswith(".") or part in ("node_modules", "__pycache__") for part in parts)
    is_listed = extension in _INTERPRETERS and extension[1:] in settings.extensions
    return is_listed and not is_hidden and parts[-1] not in _NOTIFIERS


def _table(name: str, settings: SubscriptionSettings, path: str, header: Header) -> Json:
    folder, file_name = os.path.split(path)
    stem, extension = os.path.splitext(file_name)
    return {
        "name": header.name or stem[:200],
        **({"schedule": header.schedule} if header.schedule else {}),
        "run": [_INTERPRETERS[extension.lower()], f"./{file_name}" if file_name.startswith("-") else file_name],
        "timeout": "1h",
        "workdir": os.path.join(SUBSCRIPTION_FOLDER, name, folder).rstrip("/"),
        "sandbox": settings.sandbox,
        "secrets": [f"{name}:*"],
    }


def _stems(paths: list[str]) -> dict[str, str]:
    """The file's name. Where two would clash, with its folders, and then with its extension."""
    stems = {path: _as_id(os.path.splitext(os.path.basename(path))[0]) for path in paths}
    for with_extension in (False, True):
        counts = Counter(stems.values())
        for path in (path for path in paths if counts[stems[path]] > 1):
            stem, extension = os.path.splitext(path)
            stems[path] = _as_id(stem.replace("/", ".") + (f"-{extension[1:]}" if with_extension else ""))
    return stems


def _as_id(text: str) -> str:
    """What an id cannot hold, such as Chinese, is stood for by a checksum, which stays the same between syncs."""
    plain = re.sub(r"[^A-Za-z0-9._-]+", "-", text).strip("-.")
    if plain and text.isascii() and len(plain) <= _STEM_LENGTH:
        return plain
    return f"{plain[:_STEM_LENGTH]}-{crc32(os.fsencode(text)):08x}".lstrip("-")
