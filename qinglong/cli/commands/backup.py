"""backup: the live store into one file."""

import argparse
import os
import signal
import sys

from qinglong.cli.context import Context
from qinglong.cli.output.terminal import explain, say
from qinglong.maintenance.backup import back_up
from qinglong.model.text import counted, one_line
from qinglong.model.units import rough_size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="where to write it, such as qinglong-backup.tar.gz")
    parser.add_argument("--without-keys", action="store_true", help="leave out the keys of secrets and tokens")
    parser.add_argument("--without-logs", action="store_true", help="leave out the output of jobs")
    parser.add_argument(
        "--without-history", action="store_true", help="leave out runs, logs, the audit and subscriptions' files"
    )


def run(context: Context) -> int:
    args, installation = context.args, context.installation
    clean_up_when_terminated()
    left_out = back_up(
        installation,
        args.file,
        with_keys=not args.without_keys,
        with_logs=not args.without_logs,
        with_history=not args.without_history,
    )
    say(f"Wrote {args.file} ({rough_size(os.path.getsize(args.file))}).")
    if args.without_keys:
        say(f"Restoring its secrets and tokens will need a copy of {installation.keys.path}.")
    else:
        say("It holds the keys to your secrets: keep it private.")
    if left_out.count:
        named = "; ".join(one_line(each, 300) for each in left_out.named)
        explain(f"It lacks {counted(left_out.count, 'path')} in {installation.folder.path}: {named}.")
    return 0


def clean_up_when_terminated() -> None:
    """Turn these signals into an exit, so that half-written files are removed."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
