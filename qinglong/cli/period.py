"""The flags --since and --until."""

import argparse
import time

from qinglong.cli.context import Context
from qinglong.model.moments import parse_period
from qinglong.model.shapes import Json

TIME_HELP = "such as 2h, 03:30 or 2027-01-04T03:30"


def add_period(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--since", metavar="T", help=f"only runs created since then, {TIME_HELP}")
    parser.add_argument("--until", metavar="T", help="only runs created by then")


def read_period(context: Context) -> Json:
    """As fixed times, so that "2h" means the same for every page."""
    since, until = context.args.since, context.args.until
    if since is None and until is None:
        return {}
    since_ms, until_ms = parse_period(since, until, context.now() if context.has_store() else time.time_ns() // 10**6)
    # With fewer digits, a number is not read as milliseconds.
    return {"since": f"{since_ms:012}"} | ({} if until is None else {"until": f"{until_ms:012}"})
