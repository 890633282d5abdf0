"""health: a check for containers and watchdogs. It needs no HTTP, and writes nothing."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.output.terminal import print_json, say
from qinglong.model.errors import QinglongError
from qinglong.store.reads import owners


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has no flags of its own."""


def run(context: Context) -> int:
    store = context.open_store("open")
    store.check_ready()
    node = context.settings.node_name
    # Another node's being alive says nothing about this one.
    if not any(not store.clustered or server.name == node for server in owners.servers(store)):
        who = f"No node named {node}" if store.clustered else "No server"
        raise QinglongError(f"{who} is serving the store at {store.location}. Start one with 'qinglong serve'.")
    if context.args.json:
        print_json({"status": "ready"})
    else:
        say("ready")
    return 0
