"""What has changed since a cursor. This answers at once: to wait is to ask again, which is HTTP's part."""

from typing import cast

from qinglong.model.shapes import COUNT, Choice, Integer, Json, ListOf, Record
from qinglong.operations.operation import PROJECT, Call, Operation
from qinglong.store import changes
from qinglong.store.base import Store
from qinglong.store.changes import Changed

LONGEST_WAIT_SECONDS = 300
# On Local a log is a file, and grows without a commit. So a cursor is the project's version times this, plus a number
# that follows the size of those files. That number is 0 while there are none.
_VERSION_STEP = 1_000_000
# A prime, so that no round amount of output gives the same number again.
_LOG_SIZES = 999_983


def follows_files(cursor: int) -> bool:
    """Whether this cursor can move without any commit, and so without a wake-up."""
    return cursor % _VERSION_STEP > 0


def _changes(call: Call) -> Json:
    store = cast(Store, call.db)
    with_logs = call.may("artifact.read") and call.args.get("ignore") != Changed.LOGS
    kinds = [kind for kind in Changed if with_logs or kind != Changed.LOGS]
    versions = changes.versions(store, call.project, kinds)
    size = changes.bytes_being_logged(store, call.project) if with_logs and not store.logs.ships else None
    files = 0 if size is None else 1 + size % _LOG_SIZES
    cursor = versions.of_project * _VERSION_STEP + files
    seen_version, seen_files = divmod(call.args.get("after", cursor), _VERSION_STEP)
    # A cursor from the future is of another store, or of this one before a backup was restored.
    is_foreign = seen_version > versions.of_project
    changed = [
        kind
        for kind in kinds
        if is_foreign or versions.of_kinds[kind] > seen_version or (kind == Changed.LOGS and files != seen_files)
    ]
    return {"cursor": cursor, "changed": changed}


CHANGES = Operation(
    name="changes.read",
    summary="Say which kinds of thing have changed since the cursor `after`. If none has, first wait for one to, "
    "for at most `wait` seconds. Without `after`, give the present cursor at once.",
    permission="run.read",
    handler=_changes,
    path=f"{PROJECT}/changes",
    route="changes",
    output=Record({"cursor": COUNT, "changed": ListOf(Choice(*Changed), len(Changed))}),
    query=Record({"after?": COUNT, "wait?": Integer(0, LONGEST_WAIT_SECONDS), "ignore?": Choice(Changed.LOGS)}),
)
