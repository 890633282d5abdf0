"""keys: rotate the ring that seals secrets and tokens."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.output.notes import answer
from qinglong.model.text import counted
from qinglong.operations.writes import keys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="rotate|reseal")
    actions.add_parser("rotate", help="add a key, and move the secrets to it")
    actions.add_parser("reseal", help="finish a rotation: move the secrets to the newest key")


def run(context: Context) -> int:
    context.installation.require_store()
    reply = context.perform(keys.ROTATE if context.args.action == "rotate" else keys.RESEAL)
    key_id, lacking, lost = reply["keyId"], ", ".join(reply["nodesLacking"]), ", ".join(reply["lostKeyIds"])
    if lacking:
        sentence = (
            f"Added key {key_id}. The secrets stay under their old keys while these nodes lack it: {lacking}.\n"
            f"Copy {context.settings.keys} to every node, then finish with 'qinglong keys reseal'."
        )
    else:
        moved = counted(reply["resealed"], "secret")
        sentence = f"The newest key is {key_id}; {moved} moved to it. Tokens last until revoked."
    if lost:
        sentence += f"\nThe ring lacks key {lost}: set its secrets and create its tokens again."
    return answer(context, reply, sentence)
