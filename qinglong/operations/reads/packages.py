"""The packages of the project's own scripts."""

from qinglong.model.packages import MOST_SPECS, SPEC_LENGTH
from qinglong.model.shapes import COUNT, Json, ListOf, Record, Text
from qinglong.operations.operation import PROJECT, Call, Operation
from qinglong.store.reads import scripts

SPECS = ListOf(Text(SPEC_LENGTH), MOST_SPECS)


def _list(call: Call) -> Json:
    installed = scripts.installed(call.db, call.project)
    return {
        "pip": list(installed.pip),
        "npm": list(installed.npm),
        "fromRequirementsTxt": len(installed.requirements),
        "fromPackageJson": len(installed.dependencies),
    }


LIST = Operation(
    name="packages.list",
    summary="List the packages of the last good install for the project's own scripts.",
    permission="task.write",
    handler=_list,
    path=f"{PROJECT}/packages",
    route="package_list",
    output=Record({"pip": SPECS, "npm": SPECS, "fromRequirementsTxt": COUNT, "fromPackageJson": COUNT}),
)
