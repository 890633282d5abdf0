"""Write, rename and delete scripts. Many servers never do, so what the handlers need loads on first use."""

from binascii import a2b_base64
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from qinglong.model.errors import ConflictError, InputError, QinglongError
from qinglong.model.script_path import FILE_BYTES, SCRIPT_KEY, SCRIPT_PATH, key_of, path_of
from qinglong.model.shapes import BOOLEAN, Choice, Json, Record, Text
from qinglong.operations.operation import Call, Operation
from qinglong.operations.reads.scripts import ETAG, SCRIPT, WHOSE, tree_of
from qinglong.store.writes import access

if TYPE_CHECKING:
    from qinglong.scripts.files import ScriptEditor


@contextmanager
def _editing(call: Call, path: str) -> Iterator["ScriptEditor"]:
    from qinglong.scripts import files

    folder, is_clustered = call.installation.folder, call.tx.store.clustered
    if is_clustered and "subscription" in call.args:
        raise ConflictError(
            "In a Cluster each node has its own copy of a subscription, so an edit would reach only one. "
            "Change the repository or a fork of it, or copy the script to the project's own.",
            "subscription_read_only",
        )
    access.lock_project(call.tx, call.project)
    with files.explained():
        tree = tree_of(call)
        editor = (
            files.ClusterEditor(folder, tree, call.tx, call.project)
            if is_clustered
            else files.ScriptEditor(folder, tree)
        )
        _check_precondition(call, editor, path)
        yield editor
    _touch(call, path)


def _touch(call: Call, path: str) -> None:
    # The audit separates what was touched by spaces.
    call.touch("script", path.replace(" ", "\N{OPEN BOX}"))
    if "subscription" in call.args:
        call.touch("subscription", call.args["subscription"])


def _check_precondition(call: Call, editor: "ScriptEditor", path: str) -> None:
    from qinglong.scripts import files

    def matches(header: str) -> bool:
        listed = {tag.strip() for tag in call.args[header].split(",")}
        return editor.tree.status(path) is not None and ("*" in listed or files.read(editor.tree, path).etag in listed)

    if "If-Match" in call.args and not matches("If-Match"):
        raise QinglongError("The script has changed since it was read. Read it again.", "precondition_failed", 412)
    if "If-None-Match" in call.args and matches("If-None-Match"):
        raise QinglongError("A script with this path already exists.", "precondition_failed", 412)


def _content(body: Json) -> bytes:
    if ("text" in body) == ("base64" in body):
        raise InputError("The body needs exactly one of text and base64.")
    try:
        return str(body["text"]).encode() if "text" in body else a2b_base64(body["base64"], strict_mode=True)
    except ValueError:
        raise InputError("base64 must be padded, and hold no spaces or line ends.") from None


def _put(call: Call) -> Json:
    path, content = path_of(call.args["scriptKey"]), _content(call.body)
    with _editing(call, path) as editor:
        status = "updated" if editor.tree.status(path) else "created"
        call.etag = editor.write(path, content, call.body.get("append", False), call.body.get("executable"))
    return {"status": status, "path": path, "key": key_of(path), "etag": call.etag}


def _rename(call: Call) -> Json:
    path, new_path = path_of(call.args["scriptKey"]), call.body["path"]
    reply = {"status": "renamed", "path": new_path, "key": key_of(new_path)}
    with _editing(call, path) as editor:
        editor.rename(path, new_path, call.body.get("replace", False))
    _touch(call, new_path)
    return reply


def _delete(call: Call) -> Json:
    path = path_of(call.args["scriptKey"])
    with _editing(call, path) as editor:
        editor.delete(path)
    return {"status": "deleted", "path": path, "key": key_of(path)}


def _reply(*statuses: str) -> Record:
    return Record({"status": Choice(*statuses), "path": SCRIPT_PATH, "key": SCRIPT_KEY})


PUT = Operation(
    name="script.put",
    summary="Create or replace a script, or add to its end. If-Match guards against a stale write, "
    "If-None-Match: * against any.",
    permission="task.write",
    handler=_put,
    changes=True,
    creates_store=True,
    method="PUT",
    path=SCRIPT,
    route="script",
    output=Record({**_reply("created", "updated").declared, "etag": ETAG}),
    query=WHOSE,
    body=Record(
        {"text?": Text(FILE_BYTES), "base64?": Text(2 * FILE_BYTES), "append?": BOOLEAN, "executable?": BOOLEAN}
    ),
    versioned=True,
    statuses=(409, 412),
)
RENAME = Operation(
    name="script.rename",
    summary="Give a script another path. With replace, it takes the place of the file that is there.",
    permission="task.write",
    handler=_rename,
    changes=True,
    method="POST",
    path=f"{SCRIPT}/rename",
    route="script_rename",
    output=_reply("renamed"),
    query=WHOSE,
    body=Record({"path": SCRIPT_PATH, "replace?": BOOLEAN}),
    statuses=(409,),
)
DELETE = Operation(
    name="script.delete",
    summary="Delete a script, a link or an empty folder.",
    permission="task.write",
    handler=_delete,
    changes=True,
    method="DELETE",
    path=SCRIPT,
    route="script",
    output=_reply("deleted"),
    query=WHOSE,
    versioned=True,
    statuses=(409, 412),
)
