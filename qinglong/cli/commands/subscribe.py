"""subscribe: follow a repository, an archive or a single script, or change how one is followed."""

import argparse
import os
import re
import shlex

from qinglong.cli.context import Context
from qinglong.cli.launching import DETACH_HELP, launch
from qinglong.cli.output.notes import note_if_unserved
from qinglong.cli.output.terminal import DIM, explain, print_json, say
from qinglong.model.shapes import Json
from qinglong.operations.callers import OwnerCaller
from qinglong.operations.perform import perform
from qinglong.operations.reads.subscriptions import NAME, SETTINGS
from qinglong.operations.writes import subscriptions
from qinglong.sources.subscription import report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, switch = parser.add_argument, argparse.BooleanOptionalAction
    add(
        "source",
        metavar="URL",
        nargs="+",
        help="or a path, a 'ql repo' or 'ql raw' line in quotes, or a subscription's name",
    )
    add("--name", metavar="N", help="starts the ids of its tasks (the repository's name)")
    add("--branch", metavar="B", help="a branch or tag (the repository's default)")
    add("--include", metavar="RE", help="make tasks of the scripts whose path matches, and of no others")
    add("--exclude", metavar="RE", help="make no task of these")
    add("--helpers", metavar="RE", help="nor of these; a notify.py or sendNotify.js among them is not replaced")
    add("--extensions", metavar="js,py", action="append", help="which files are scripts (js, mjs, cjs, py, sh)")
    add("--secrets", metavar="A,B_*", action="append", help="the secrets that its scripts get; +A adds to the list")
    add("--pip", metavar="P", action="append", help="a Python package to install; repeatable; +P adds to the list")
    add("--npm", metavar="P", action="append", help="a Node package to install; repeatable; +P adds to the list")
    add(
        "--package-files",
        dest="packageFiles",
        action=switch,
        help="install what requirements.txt and package.json list",
    )
    add("--schedule", metavar="EXPR", help="when to sync (daily); '' for only by hand")
    add("--credential", metavar="SECRET", help="the secret with a token, user:password or an ssh key for the URL")
    add("--proxy", metavar="URL", help="fetch through this proxy")
    add("--auto-add", dest="autoAdd", action=switch, help="make tasks of new scripts (yes)")
    add("--auto-delete", dest="autoDelete", action=switch, help="delete the tasks of scripts that are gone (yes)")
    add("--sandbox", action=switch, help="confine its scripts and installs (yes)")
    add("--dry-run", action="store_true", help="fetch and report, but store and run nothing")
    add("--detach", action="store_true", help=DETACH_HELP)


def run(context: Context) -> int:
    body = _body(context)
    if context.args.dry_run:
        return _preview(context, body)
    # After Ctrl-C, a server goes on with the sync.
    if (code := launch(context, subscriptions.SUBSCRIBE, body)) == 1:
        explain("The settings are stored, and the sync has changed nothing. See 'qinglong subscriptions'.", DIM)
    elif not (code or context.args.detach):
        note_if_unserved(context)
    return code


def _body(context: Context) -> Json:
    args = vars(context.args)
    body = {key: args[key] for key in ("name", "schedule", *SETTINGS) if args[key] is not None}
    for key in body.keys() & {"secrets", "extensions", "pip", "npm"}:
        # A comma in a range of versions, as in "a>=1,<2", stays.
        separator = r",(?!\s*[<>=!~])(?![^\[]*\])" if key in ("pip", "npm") else r"[,\s\uff0c]"
        body[key] = [item for given in body[key] for item in re.split(separator, given) if item.strip()]
    # A ql line that was pasted with no quotes around it.
    source = shlex.join(args["source"]) if len(args["source"]) > 1 else args["source"][0].strip()
    if (
        "name" not in body
        and NAME.accepts(source)
        and (_is_subscription(context, source) or not os.path.exists(source))
    ):
        return body | {"name": source}
    return body | {"url": os.path.abspath(source) if os.path.exists(source) else source}


def _is_subscription(context: Context, name: str) -> bool:
    from qinglong.cli.output.listing import Listing
    from qinglong.operations.reads.subscriptions import LIST

    return context.has_store() and any(each["name"] == name for each in Listing(context, LIST, "subscriptions"))


def _preview(context: Context, body: Json) -> int:
    if context.has_store():
        told = context.perform(subscriptions.PREVIEW, body, whole=True)
    else:
        with context.installation.rehearsal() as scratch:
            caller = OwnerCaller(scratch, context.project())
            told = perform(caller, subscriptions.PREVIEW, {"whole": True}, lambda: body).body
    if context.args.json:
        print_json(told)
        return 0
    for line in report.lines(told, context.project(), is_dry_run=True):
        say(line)
    explain("This was a dry run. Nothing was stored.", DIM)
    return 0
