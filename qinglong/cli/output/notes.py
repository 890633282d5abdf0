"""What many commands say: the answer to a change, and that there is no store or no server."""

from qinglong.cli.context import Context
from qinglong.cli.lookup import live_servers
from qinglong.cli.output.terminal import explain, print_json, say
from qinglong.model.shapes import Json


def answer(context: Context, body: Json, sentence: str) -> int:
    """A change's reply: the route's body for a program, or a sentence for a person."""
    if context.args.json:
        print_json(body)
    else:
        say(sentence)
    return 0


def has_store_or_note(context: Context) -> bool:
    """For lists, which are simply empty while there is no store."""
    context.project()
    if not context.has_store():
        explain(context.installation.no_store().message)
    return context.has_store()


def note_if_unserved(context: Context) -> None:
    if context.has_store() and not live_servers(context):
        location = context.installation.require_store().location
        explain(f"No server is serving {location}, so no schedule fires. Start one with 'qinglong serve'.")
