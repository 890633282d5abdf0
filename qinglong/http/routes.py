"""The operations by path and method."""

from functools import reduce

from qinglong.model.shapes import Json
from qinglong.operations.reads import READS
from qinglong.operations.table import PATH_SHAPES, Operation
from qinglong.operations.writes import WRITES


def _unparsed(operation: Operation) -> Operation:
    text = operation.text
    return operation._replace(handler=lambda call: {"text": text(call)}) if text else operation


class _Node:
    """Paths as a tree of their segments. Falcon's own router compiles to Python source, and keeps 2 MiB for that."""

    __slots__ = ("below", "methods", "name", "value")

    def __init__(self) -> None:
        self.below: dict[str, _Node] = {}
        #: Where the next segment is a value: its name, and what lies below it.
        self.name = ""
        self.value: _Node | None = None
        self.methods: dict[str, Operation] = {}

    def add(self, segment: str) -> "_Node":
        if not segment.startswith("{"):
            return self.below.setdefault(segment, _Node())
        self.name, self.value = segment[1:-1], self.value or _Node()
        return self.value


def find_route(path: str) -> tuple[dict[str, Operation], Json]:
    """The operations at a path by method, none if it has no route, and the path's values."""
    node, values = _root, {}
    for segment in path.split("/"):
        if segment in node.below:
            node = node.below[segment]
        elif node.value and PATH_SHAPES[node.name].accepts(segment):
            values[node.name], node = segment, node.value
        else:
            return {}, {}
    return node.methods, values


ROUTES: dict[str, dict[str, Operation]] = {}
_root = _Node()
for _operation in (*READS.values(), *WRITES.values()):
    _methods = ROUTES[_operation.path] = reduce(_Node.add, _operation.path.split("/"), _root).methods
    _methods[_operation.method] = _unparsed(_operation)
