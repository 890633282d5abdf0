"""The busiest pages pass the gate in batches, before Falcon sees them.

With a thread for each, most of a page's time went on its own commit and on handing the GIL back and forth. So one
thread admits all that are waiting, and then answers them in turn. Each is still audited, fenced and read by itself.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from qinglong.admission.gate import Gate
from qinglong.http import inputs
from qinglong.http.replies import REQUEST_ID, new_request_id
from qinglong.http.resources import ADMITTED, OperationsResource
from qinglong.model.errors import QinglongError
from qinglong.model.shapes import Json
from qinglong.operations.callers import TokenCaller


class PageBatches:
    def __init__(self, find_route: Callable[[str], Any], gate: Gate) -> None:
        self._find_route, self._gate = find_route, gate

    def takes(self, method: str, path: str) -> bool:
        """Only the JSON that is made as text is sure to be quick, so that it cannot hold up the others."""
        # On a Cluster each waits for the database, and they had better wait side by side.
        if method != "GET" or self._gate.store.clustered or not (route := self._find_route(path)):
            return False
        resource = route[0]
        operation = resource.operations.get(method) if isinstance(resource, OperationsResource) else None
        return operation is not None and operation.text is not None and operation.output is not None

    def admit(self, environments: Iterable[Json]) -> None:
        """For requests that it `takes`. One that would be refused before the gate is left for Falcon to refuse."""
        calls = []
        for env in environments:
            with suppress(QinglongError):
                inputs.check_target(env["REQUEST_URI"], decodes=False)
                resource, _, path_values, _ = self._find_route(env["PATH_INFO"])
                if resource.accepts(path_values):
                    env[REQUEST_ID] = new_request_id()
                    env[ADMITTED] = call = resource.call_of(resource.operations["GET"], env, path_values)
                    calls.append(call)
        TokenCaller.admit_together(self._gate, calls)
