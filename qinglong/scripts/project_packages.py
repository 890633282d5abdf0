"""The packages of a project's own scripts on this machine. For the main thread of a short-lived process."""

import fcntl
import os

from qinglong.installation import Installation
from qinglong.model.packages import PROJECT_PACKAGES, PackageList
from qinglong.scripts import packages, replica
from qinglong.scripts.tree import Tree
from qinglong.store.places import script_folder
from qinglong.store.reads import scripts as script_reads
from qinglong.store.writes import scripts as script_writes

_NODE_MODULES = "node_modules"


def install(installation: Installation, project: str, listed: PackageList) -> None:
    """The run of the install task. The store learns of the new list only once all of it is installed."""
    store, tree = installation.require_store(), _current_tree(installation, project)
    wanted = packages.read_list(tree, listed.pip, listed.npm)
    _install_here(installation, project, tree, wanted)
    if wanted.key == script_reads.state(store, project).packages_key:
        print("The lists have not changed, and all is installed.")
    else:
        with store.transaction() as tx:
            script_writes.record_install(tx, project, wanted)
        print("The project's scripts now have these packages.")
    _switch_to(installation, project, tree, wanted)


def prepare_node(installation: Installation, project: str) -> None:
    """Before a job, on a machine that lacks the recorded edits or packages: in a Cluster, or after a restore."""
    tree, wanted = _current_tree(installation, project), script_reads.installed(installation.require_store(), project)
    _install_here(installation, project, tree, wanted)
    _switch_to(installation, project, tree, wanted)


def _current_tree(installation: Installation, project: str) -> Tree:
    replica.catch_up(installation.require_store(), installation.folder, project)
    return Tree(installation.folder, script_folder(installation.folder, project))


def _install_here(installation: Installation, project: str, tree: Tree, wanted: PackageList) -> None:
    packages.install(installation, project, tree.root, f"{tree.root}/{PROJECT_PACKAGES}", wanted, sandbox=True)


def _switch_to(installation: Installation, project: str, tree: Tree, wanted: PackageList) -> None:
    if not (wanted.key or tree.status(PROJECT_PACKAGES)):
        replica.note_packages(installation.folder, project, "")
        return
    with tree.folder(PROJECT_PACKAGES) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        _link_node_modules(tree, wanted)
        old_key = replica.state_here(installation.folder, project).packages_key
        if old_key != wanted.key:
            replica.note_packages(installation.folder, project, wanted.key)
            # Jobs that are running still use the old ones.
            for name in set(os.listdir(descriptor)) - {wanted.key, old_key}:
                packages.discard(descriptor, name)


def _link_node_modules(tree: Tree, wanted: PackageList) -> None:
    """An ES module does not look in NODE_PATH, but does look in each folder above it."""
    is_our_link = (tree.link_target(_NODE_MODULES) or "").startswith(f"{PROJECT_PACKAGES}/")
    if wanted.needs_npm and (is_our_link or not tree.status(_NODE_MODULES)):
        tree.link(_NODE_MODULES, f"{PROJECT_PACKAGES}/{wanted.key}/{_NODE_MODULES}")
    elif is_our_link:
        tree.remove(_NODE_MODULES)
