"""sync: update a subscription now, or pin it to a commit."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.launching import DETACH_HELP, launch
from qinglong.model.subscription import COMMIT
from qinglong.operations.writes import subscriptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("--to", metavar="COMMIT", help="go to this commit, and stay there until a sync without --to")
    parser.add_argument("--detach", action="store_true", help=DETACH_HELP)


def run(context: Context) -> int:
    body = {} if context.args.to is None else {"to": context.args.to.strip().lower()}
    for commit in body.values():
        COMMIT.check(commit, "--to")
    context.installation.require_store()
    return launch(context, subscriptions.SYNC, body, subscription=context.args.name)
