"""mcp: serve an agent's host on stdio. Starting opens nothing, since some hosts start a server just to probe it."""

import argparse
import sys

from qinglong.cli.context import Context
from qinglong.cli.mcp_hosts import HOSTS
from qinglong.cli.output.terminal import note
from qinglong.footprint import leave_out_openssl
from qinglong.mcp import stdio
from qinglong.mcp.protocol import Session
from qinglong.mcp.reader import StoreReader
from qinglong.model.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action", nargs="?", choices=["config"], help="make a token, and print the entry that an agent's host needs"
    )
    parser.add_argument(
        "--tool-names",
        type=str.lower,
        choices=["dotted", "portable"],
        help="portable lists them with underscores (default: dotted; in config's entry, portable)",
    )
    parser.add_argument("--host", type=str.lower, choices=list(HOSTS), help="with config: print it in this host's form")
    parser.add_argument("--logs", action="store_true", help="with config: let the agent read output and exit codes")
    parser.add_argument(
        "--via", metavar="COMMAND", help='with config: how the host gets here, like "ssh router" or "docker exec -i ql"'
    )


def run(context: Context) -> int:
    args = context.args
    if args.action == "config":
        from qinglong.cli.mcp_config import print_config

        return print_config(context)
    if args.logs or args.host or args.via is not None:
        raise InputError(
            "--host, --logs and --via belong to 'qinglong mcp config'. The token decides what an agent may read."
        )
    if sys.stdin.isatty():
        note("This speaks MCP on stdin and stdout. To set up an agent, press Ctrl-D and run 'qinglong mcp config'.")

    if not context.settings.database:
        leave_out_openssl()
    reader = StoreReader(context.installation)
    stdio.serve(Session(reader, args.tool_names == "portable"), sys.stdin.fileno(), sys.stdout.buffer)
    return 0
