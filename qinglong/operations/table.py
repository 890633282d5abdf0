"""The operations that have a route, by name."""

from types import ModuleType

from qinglong.operations.operation import Operation
from qinglong.operations.reads import access as access_reads
from qinglong.operations.reads import runs as run_reads
from qinglong.operations.reads import secrets as secret_reads
from qinglong.operations.reads import status as status_reads
from qinglong.operations.reads import tasks as task_reads
from qinglong.operations.writes import runs, secrets, tasks


def _routed(*modules: ModuleType) -> dict[str, Operation]:
    found = (value for module in modules for value in vars(module).values())
    return {each.name: each for each in found if isinstance(each, Operation) and each.path}


READS = _routed(run_reads, status_reads, task_reads, secret_reads, access_reads)
WRITES = _routed(runs, tasks, secrets)
