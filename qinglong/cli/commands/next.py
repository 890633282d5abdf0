"""next: when a schedule fires."""

import argparse
import time

from qinglong.cli.arguments import whole_number
from qinglong.cli.context import Context
from qinglong.cli.output.terminal import (
    print_json,
)
from qinglong.model.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("expression", metavar="EXPR", help="a schedule, in quotes; --timezone names its zone")
    parser.add_argument("--after", metavar="ISO", help="like 2030-01-31T09:00 or 2030-01-31T01:00Z (default: now)")
    parser.add_argument("--count", type=whole_number(1, 10_000), default=5, metavar="N", help="how many (default: 5)")


def run(context: Context) -> int:
    from qinglong.model import schedule
    from qinglong.model.definition import default_zone

    args, zone = context.args, default_zone(context.installation.timezone)
    if (expression := schedule.normalise(args.expression)) == schedule.BOOT:
        raise InputError("@boot has no times: it fires once for each start of the host.")
    after = time.time_ns() // 1_000_000 if args.after is None else _instant(args.after, zone)
    firings = schedule.firings([expression], zone, after, args.count)
    if args.json:
        print_json({"timezone": zone, "firings": firings})
    else:
        for firing in firings:
            print(schedule.iso_time(firing, zone))
    return 0


def _instant(text: str, zone: str) -> int:
    """A time without an offset is on the schedule's own clock."""
    from datetime import datetime

    from qinglong.model.zones import load_zone

    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        moment = datetime.min
    if not 1970 <= moment.year < 9000:
        raise InputError(f"--after: {text[:40]!r} is not a time from 1970 to 8999. Write it like 2030-01-31T09:00.")
    return int(moment.replace(tzinfo=moment.tzinfo or load_zone(zone)).timestamp() * 1000)
