"""The operations that have a route, by path and then by method."""

from qinglong.operations.reads import READS
from qinglong.operations.table import Operation
from qinglong.operations.writes import WRITES

ROUTES: dict[str, dict[str, Operation]] = {}
for _operation in (*READS.values(), *WRITES.values()):
    if _operation.path:
        ROUTES.setdefault(_operation.path, {})[_operation.method] = _operation
