"""The flags --since and --until."""

import argparse

from qinglong.cli.context import Context
from qinglong.model.errors import InputError
from qinglong.model.moments import parse_moment
from qinglong.model.shapes import Json

TIME_HELP = "such as 2h, 03:30 or 2027-01-04T03:30"


def add_period(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--since", metavar="T", help=f"only runs created since then, {TIME_HELP}")
    parser.add_argument("--until", metavar="T", help="only runs created by then")


def read_moment(context: Context, flag: str, written: str | None) -> str | None:
    """As a fixed time, so that "2h" means the same for every page."""
    if written is None:
        return None
    try:
        return f"{parse_moment(written, context.now() if context.has_store() else 0):012}"
    except InputError as error:
        raise InputError(f"{flag}: {error.message}") from None


def read_period(context: Context) -> Json:
    return {name: read_moment(context, f"--{name}", getattr(context.args, name)) for name in ("since", "until")}
