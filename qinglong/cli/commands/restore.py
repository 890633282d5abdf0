"""restore: bring back a backup."""

import argparse
from collections.abc import Iterator

from qinglong.cli.commands.backup import clean_up_when_terminated
from qinglong.cli.context import Context
from qinglong.cli.output.terminal import say
from qinglong.maintenance.restore import Restored, restore
from qinglong.model.text import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a file that 'qinglong backup' wrote")
    parser.add_argument("--replace", action="store_true", help="replace a Local store, keeping the old one aside")


def run(context: Context) -> int:
    clean_up_when_terminated()
    restored = restore(context.installation, context.args.file, context.args.replace)
    say("\n".join(_describe(restored, context.settings.keys)))
    return 0


def _describe(restored: Restored, key_file: str) -> Iterator[str]:
    yield f"Restored {', '.join(counted(count, noun) for noun, count in restored.contents.items())}."
    if restored.kept_in:
        what = "store is" if restored.kept_database else "scripts are"
        yield f"The old {what} in {restored.kept_in}. Delete that folder when you no longer need it."
    if restored.still_revoked:
        yield f"Kept {counted(restored.still_revoked, 'token')} revoked, as in the old store."
    if restored.still_revoked is None and restored.contents["token"]:
        yield (
            "The old store could not be read, so tokens revoked since the backup work again. "
            "Check 'qinglong token list' in each project."
        )
    if restored.added_keys:
        yield f"Every node needs the keys that are now in {key_file}."
    if restored.boot_tasks:
        yield f"@boot never fires in a Cluster. Remove it from: {', '.join(restored.boot_tasks)}."
    if restored.unshared_files:
        yield (
            f"Every node gets the projects' scripts, but for {counted(restored.unshared_files, 'file')} past the "
            "limits. Copy those from this machine's data folder."
        )
    if restored.has_own_checkouts:
        yield (
            "Your edits to subscriptions' files, and what their scripts wrote, are on this machine alone. Other nodes "
            "run the repository's files, so move any edit to a fork of it."
        )
    if restored.lacks_keys:
        yield f"The backup holds no keys for its secrets and tokens. Copy its key file to {key_file}."
