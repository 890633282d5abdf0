"""The one way in: admit the caller, check the body, do the operation, and record how a change ended."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, cast

from qinglong.model.errors import QinglongError, StoreError
from qinglong.model.shapes import Json
from qinglong.operations.callers import Caller
from qinglong.operations.operation import Call, Operation
from qinglong.store.base import Rollback, Store
from qinglong.store.changes import Changed

# The store notes the other kinds by itself, where it writes them.
_CHANGED_BY_TOUCH = {"subscription": Changed.SUBSCRIPTIONS, "script": Changed.SCRIPTS, "folder": Changed.SCRIPTS}


class Reply(NamedTuple):
    body: Json
    etag: str | None


def perform(caller: Caller, operation: Operation, args: Json, read_body: Callable[[], Any] = lambda: None) -> Reply:
    """The adapter has checked the query. The body is read only once the caller is admitted."""
    call = caller.admit(operation, args)
    try:
        if operation.changes:
            return Reply(_change(caller, operation, call, read_body), call.etag)
        call.body = operation.check_body(read_body())
        return Reply(operation.handler(call), call.etag)
    except QinglongError as error:
        if error.status != 503:
            raise
        failure = caller.store_failure(operation, error)
    raise failure


def _change(caller: Caller, operation: Operation, call: Call, read_body: Callable[[], Any]) -> Json:
    store = cast(Store, call.db)
    try:
        call.body = operation.check_body(read_body())
        call.prepared = operation.prepare(call) if operation.prepare else None
        with suppress(Rollback), store.transaction() as call.db:
            reply = operation.handler(call)
            if call.is_dry_run:
                raise Rollback
            _note_changes(call)
            caller.record_ending(call.tx, operation, call, reply.get("status", "done"), call.touched)
    except Exception as error:
        # A store that has just failed is not asked again. A record with no result says that nothing was confirmed.
        if not (call.is_dry_run or isinstance(error, StoreError)):
            result = error.code if isinstance(error, QinglongError) else "internal_error"
            with suppress(StoreError), store.transaction() as tx:
                caller.record_ending(tx, operation, call, result, ())
        raise
    if operation.finish and not call.is_dry_run:
        call.db = store
        operation.finish(call)
    return reply


def _note_changes(call: Call) -> None:
    for thing in call.touched:
        if kind := _CHANGED_BY_TOUCH.get(thing.partition(":")[0]):
            call.tx.note_change(call.project, kind)
