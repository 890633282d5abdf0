"""health: a check for containers and watchdogs."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.output.terminal import print_json, say
from qinglong.maintenance.health import check_health


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has no flags of its own."""


def run(context: Context) -> int:
    check_health(context.installation.open_store("open"), context.settings.node_name)
    if context.args.json:
        print_json({"status": "ready"})
    else:
        say("ready")
    return 0
