"""The waiting read. It answers like any other, unless it has nothing to say yet.

Then it leaves a `Wait` in the WSGI environment. The server drops that reply, keeps the request with no thread, and
gives it to the application again when something may have changed.
"""

from math import inf
from time import monotonic

from falcon import Request, Response

from qinglong.http.replies import json_bytes
from qinglong.http.resources import OperationsResource
from qinglong.operations.callers import TokenCaller
from qinglong.operations.operation import Operation
from qinglong.operations.perform import perform
from qinglong.operations.reads.changes import follows_files

#: Keys in the WSGI environment: the wait that the request comes back from, and the one that it asks for.
EARLIER_WAIT, NEXT_WAIT = "qinglong.earlier_wait", "qinglong.next_wait"
# Nothing announces that a log file has grown. A Cluster copies its logs about as often.
_FILE_CHECK_SECONDS = 0.2


class Wait:
    __slots__ = ("caller", "check_at", "ends_at")

    def __init__(self, caller: TokenCaller, seconds: int) -> None:
        self.caller = caller
        self.ends_at = monotonic() + seconds
        #: When to ask again, if no wake-up has come by then.
        self.check_at = self.ends_at


class ChangesResource(OperationsResource):
    def _respond(self, operation: Operation, req: Request, resp: Response, /, **path_values: str) -> None:
        args = self._arguments(operation, req.env, path_values)
        seconds = args.get("wait", 0) if "after" in args else 0
        wait = req.env.get(EARLIER_WAIT) or Wait(self._caller(req.env, args), seconds)
        # The audit record has the id that the request got when it came.
        resp.set_header("X-Request-Id", wait.caller.request_id)
        result = perform(wait.caller, operation, args, lambda: self._body(operation, req)).body
        resp.data = json_bytes(result)
        if not result["changed"] and (now := monotonic()) < wait.ends_at:
            wait.check_at = min(wait.ends_at, now + _FILE_CHECK_SECONDS if follows_files(result["cursor"]) else inf)
            req.env[NEXT_WAIT] = wait
