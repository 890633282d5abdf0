"""Install packages for the project's own scripts. Many servers never do, so what that needs loads on first use."""

from qinglong.model.packages import INSTALL_TASK, PackageList, changed, check_specs
from qinglong.model.shapes import Json, Record
from qinglong.operations.operation import PROJECT, Call, Operation, status_reply
from qinglong.operations.reads.packages import SPECS
from qinglong.store.writes import access


def _check(call: Call) -> PackageList:
    """Returns what is to be added."""
    from qinglong.scripts.programs import require_programs

    added = PackageList(pip=call.body.get("addPip", []), npm=call.body.get("addNpm", []))
    for specs in (added.pip, added.npm):
        check_specs(specs, by_owner=call.may("task.unconfine"))
    # In a Cluster, another machine may be the one to install them.
    if not call.installation.settings.database:
        require_programs(added)
    return added


def _install(call: Call) -> Json:
    from qinglong.control import packages, runs

    body, project, added = call.body, call.project, call.prepared
    access.lock_project(call.tx, project)
    before = packages.listed(call.db, project)
    kept = PackageList(
        pip=changed(before.pip, (), body.get("removePip", ())), npm=changed(before.npm, (), body.get("removeNpm", ()))
    )
    for specs in (changed(kept.pip, added.pip, ()), changed(kept.npm, added.npm, ())):
        check_specs(specs, by_owner=True)
    packages.save(call.tx, project, kept, added, call.installation.timezone)
    reply = runs.start(call.tx, project, INSTALL_TASK, params={}, owner_id=call.foreground_executor())
    call.touch("task", INSTALL_TASK)
    call.touch("run", reply["runId"])
    return reply


INSTALL = Operation(
    name="packages.install",
    summary="Change the lists of packages, and start a run that installs them, with requirements.txt and package.json.",
    permission="task.write",
    prepare=_check,
    handler=_install,
    changes=True,
    creates_store=True,
    method="POST",
    path=f"{PROJECT}/packages/installs",
    route="package_install",
    output=status_reply("runId", "accepted"),
    body=Record({"addPip?": SPECS, "addNpm?": SPECS, "removePip?": SPECS, "removeNpm?": SPECS}),
    body_optional=True,
    statuses=(202, 409),
)
