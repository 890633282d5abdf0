import re

from qinglong.model.access import PERMISSIONS
from qinglong.operations.operation import PROJECT
from qinglong.operations.table import READS, WRITES
from tests.support.site import ROOT

PAGE = (ROOT / "docs/http.md").read_text()


def test_the_manual_lists_every_route_with_the_least_role_that_may_use_it():
    listed = set(re.findall(r"^\| `([A-Z]+) (\S+)` \| (?!none)(\w+) \|", PAGE, re.MULTILINE))
    assert listed == {
        (
            operation.method,
            operation.path.removeprefix(PROJECT),
            next(role for role, held in PERMISSIONS.items() if operation.permission in held),
        )
        for operation in (READS | WRITES).values()
    }


def test_the_manual_names_every_query_parameter():
    assert [name for operation in READS.values() for name in operation.query.shapes if f"`{name}`" not in PAGE] == []
