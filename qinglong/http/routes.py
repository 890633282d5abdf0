"""The operations that have a route, by path and then by method."""

from qinglong.operations.operation import Operation
from qinglong.operations.table import READS, WRITES

ROUTES: dict[str, dict[str, Operation]] = {}
for _operation in (*READS.values(), *WRITES.values()):
    ROUTES.setdefault(_operation.path, {})[_operation.method] = _operation
