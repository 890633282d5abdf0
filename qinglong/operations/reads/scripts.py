"""List and read scripts. Many servers never do, so what the handlers need loads on first use."""

import os
import stat
from binascii import b2a_base64
from collections.abc import Callable
from typing import TYPE_CHECKING

from qinglong.model.errors import ConflictError, QinglongError
from qinglong.model.limits import KIB
from qinglong.model.script_path import FILE_BYTES, SCRIPT_KEY, SCRIPT_PATH, key_of, path_of
from qinglong.model.shapes import BOOLEAN, COUNT, ID, TIME, Choice, Integer, Json, Record, Text
from qinglong.operations.operation import PROJECT, Call, Operation
from qinglong.projection.pages import LIMIT, cut, cut_to_fit, limit_of, page_shape, present
from qinglong.store.places import script_folder

if TYPE_CHECKING:
    from qinglong.scripts.tree import Tree

# As base64, this fits a reply.
_PART_BYTES = 45 * KIB

SCRIPT = PROJECT + "/scripts/{scriptKey}"
ETAG = Text(64)
WHOSE = Record({"subscription?": ID})
_ENTRY = {
    "path": SCRIPT_PATH,
    "key": SCRIPT_KEY,
    "kind": Choice("file", "folder", "link", "other"),
    "bytes": COUNT,
    "modifiedAtMs": TIME,
    "executable": BOOLEAN,
}


def tree_of(call: Call) -> "Tree":
    """The folder that the call is about, as this machine now has it."""
    from qinglong.scripts import replica
    from qinglong.scripts.tree import Tree

    if "subscription" in call.args:
        return _subscription_tree(call, call.args["subscription"])
    folder = call.installation.folder
    if call.installation.settings.database:
        replica.catch_up(call.db, folder, call.project)
    return Tree(folder, script_folder(folder, call.project))


def _subscription_tree(call: Call, name: str) -> "Tree":
    from qinglong.scripts.tree import Tree
    from qinglong.store.reads import subscriptions
    from qinglong.store.subscription_folders import SubscriptionFolders

    if (subscription := subscriptions.find(call.db, call.project, name)) is None:
        raise subscriptions.not_found(call.db, call.project, name)
    if release := subscription.release:
        if not (release.settings.sandbox or call.may("task.unconfine")):
            raise QinglongError("That subscription has no sandbox, so its files are the owner's.", "forbidden", 403)
        folders = SubscriptionFolders(call.installation.folder, call.project, name, release.settings.sandbox)
        if folders.current() == release.version:
            start = os.path.relpath(folders.tree(release.version, release.folder), folders.area)
            return Tree(call.installation.folder, folders.area, start)
    raise ConflictError("This machine has no copy of that subscription yet. Sync it first.", "subscription_not_here")


def _entry(path: str, status: os.stat_result) -> Json:
    kinds = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
    kind = kinds.get(stat.S_IFMT(status.st_mode), "other")
    return {
        "path": path,
        "key": key_of(path),
        "kind": kind,
        "bytes": status.st_size if kind == "file" else 0,
        "modifiedAtMs": min(max(0, status.st_mtime_ns // 1_000_000), TIME.most),
        "executable": kind == "file" and bool(status.st_mode & stat.S_IXUSR),
    }


def _list(call: Call, cut_page: Callable[[list[Json], int], tuple[list[Json], bool]] = cut_to_fit) -> Json:
    from qinglong.scripts import files

    limit = limit_of(call.args)
    folder, after = (path_of(call.args[name]) if name in call.args else "" for name in ("folder", "after_key"))
    with files.explained():
        found, unnamed = files.list_folder(tree_of(call), folder, after, limit + 1)
    items, more = cut_page([_entry(*each) for each in found], limit)
    return present(entries=items, hasMore=more, next={"key": items[-1]["key"]} if more else None, unlisted=unnamed)


def _read(call: Call) -> Json:
    from qinglong.scripts import files

    path, offset = path_of(call.args["scriptKey"]), call.args.get("offset", 0)
    with files.explained():
        content = files.read(tree_of(call), path, offset, _PART_BYTES)
    call.etag, end = content.etag, offset + len(content.part)
    return _entry(path, content.status) | present(
        etag=content.etag,
        isText=content.is_text,
        base64=b2a_base64(content.part, newline=False).decode(),
        nextOffset=end if content.part and end < content.status.st_size else None,
    )


# A script may hold a password, and jobs keep tokens beside it. So reading needs the same permission as writing.
LIST = Operation(
    name="script.list",
    summary="List one folder of the project's scripts, or of a subscription's.",
    permission="task.write",
    handler=_list,
    path=f"{PROJECT}/scripts",
    route="script_list",
    output=page_shape("entries", Record(_ENTRY), {"next?": Record({"key": SCRIPT_KEY}), "unlisted": COUNT}),
    query=Record({**WHOSE.declared, "folder?": SCRIPT_KEY, "limit?": LIMIT, "after_key?": SCRIPT_KEY}),
    statuses=(409,),
)
LONG_LIST = Operation(
    name="script.list.long",
    summary="Like script.list, with pages of any size. Each page reads all the names in the folder.",
    permission="store.manage",
    handler=lambda call: _list(call, cut),
)
READ = Operation(
    name="script.read",
    summary="Read up to 45 KiB of a script. The parts of one version have the same ETag.",
    permission="task.write",
    handler=_read,
    path=SCRIPT,
    route="script",
    output=Record({**_ENTRY, "etag": ETAG, "isText": BOOLEAN, "base64": Text(60 * KIB), "nextOffset?": COUNT}),
    query=Record({**WHOSE.declared, "offset?": Integer(0, FILE_BYTES)}),
    versioned=True,
    statuses=(409,),
)
