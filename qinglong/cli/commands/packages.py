"""packages: list, add, remove and install the Python and Node packages of the project's own scripts."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.launching import DETACH_HELP, launch
from qinglong.cli.output.notes import has_store_or_note
from qinglong.cli.output.table import table
from qinglong.cli.output.terminal import DIM, note, print_json
from qinglong.model.errors import InputError
from qinglong.model.shapes import Json
from qinglong.model.text import command, counted
from qinglong.operations.reads import packages as package_reads
from qinglong.operations.writes import packages


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="add|remove|install")
    add = actions.add_parser("add", help="install more packages, or another version of one")
    remove = actions.add_parser("remove", help="remove packages")
    install = actions.add_parser("install", help="install again after a change to requirements.txt or package.json")
    actions.add_parser("list", help="the same as with no action")
    for action in (add, remove):
        action.add_argument("--pip", action="append", default=[], metavar="PACKAGE", help="such as requests==2.32.3")
        action.add_argument("--npm", action="append", default=[], metavar="PACKAGE", help="such as axios@1")
    for action in (add, remove, install):
        action.add_argument("--detach", action="store_true", help=DETACH_HELP)


def run(context: Context) -> int:
    args = context.args
    if args.action in (None, "list"):
        return _list(context)
    if args.action == "install":
        return launch(context, packages.INSTALL, {})
    if not (args.pip or args.npm):
        raise InputError("Name a package with --pip or --npm.")
    return launch(context, packages.INSTALL, {f"{args.action}Pip": args.pip, f"{args.action}Npm": args.npm})


def _list(context: Context) -> int:
    installed: Json = {"pip": [], "npm": [], "fromRequirementsTxt": 0, "fromPackageJson": 0}
    reply = context.perform(package_reads.LIST) if has_store_or_note(context) else installed
    if context.args.json:
        print_json(reply)
        return 0
    rows = [(kind, spec) for kind in ("pip", "npm") for spec in reply[kind]]
    if count := reply["fromRequirementsTxt"]:
        rows.append(("pip", f"{counted(count, 'line')} of requirements.txt"))
    if count := reply["fromPackageJson"]:
        rows.append(("npm", f"{counted(count, 'package')} of package.json"))
    table(("WITH", "PACKAGE"), rows)
    if not rows:
        note(f"None is installed. '{command('packages add --pip requests', context.project())}' adds one.", DIM)
    return 0
