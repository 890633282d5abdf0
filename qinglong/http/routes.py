"""The operations by path and method."""

from qinglong.operations.reads import READS
from qinglong.operations.table import Operation
from qinglong.operations.writes import WRITES


def _unparsed(operation: Operation) -> Operation:
    text = operation.text
    return operation._replace(handler=lambda call: {"text": text(call)}) if text else operation


ROUTES: dict[str, dict[str, Operation]] = {}
for _operation in (*READS.values(), *WRITES.values()):
    ROUTES.setdefault(_operation.path, {})[_operation.method] = _unparsed(_operation)
