"""digest: what happened lately, what needs a person, and what runs next."""

import argparse

from qinglong.cli.arguments import whole_number
from qinglong.cli.context import Context
from qinglong.cli.output.digest import print_digest
from qinglong.cli.output.notes import note_if_unserved
from qinglong.cli.output.terminal import print_json
from qinglong.cli.period import TIME_HELP
from qinglong.model.limits import LARGEST_PAGE
from qinglong.operations.reads import status


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--since", metavar="T", help=f"from when, {TIME_HELP} (default: 24h)")
    parser.add_argument("--ahead", metavar="TIME", help="how far to look for firings (default: 1h)")
    parser.add_argument(
        "--limit", type=whole_number(1, LARGEST_PAGE), metavar="N", help="how many tasks in each list (default: 20)"
    )


def run(context: Context) -> int:
    args = context.args
    digest = context.perform(status.READ_DIGEST, since=args.since, ahead=args.ahead, limit=args.limit)
    if args.json:
        print_json(digest)
    else:
        print_digest(digest, context.project())
        if "stalled" not in digest:
            note_if_unserved(context)
    return 0
