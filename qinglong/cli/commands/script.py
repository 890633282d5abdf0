"""script: list, read, write, rename and delete the scripts of the project or of a subscription."""

import argparse
import sys
from binascii import a2b_base64, b2a_base64
from collections.abc import Iterator

from qinglong.cli.context import Context
from qinglong.cli.output.listing import Listing
from qinglong.cli.output.notes import answer
from qinglong.cli.output.table import Cell, table
from qinglong.cli.output.terminal import DIM, local_time, note, print_json, say
from qinglong.model.errors import ConflictError, InputError
from qinglong.model.script_path import FILE_BYTES, key_of
from qinglong.model.shapes import Json
from qinglong.model.text import command
from qinglong.model.units import rough_size
from qinglong.operations.reads import scripts as script_reads
from qinglong.operations.writes import scripts

_ENTRIES_AT_ONCE = 8192


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(path="", subscription=None)
    actions = parser.add_subparsers(dest="action", metavar="list|get|put|rename|delete")
    listing = actions.add_parser("list", help="list a folder; the same as with no action")
    listing.add_argument("path", metavar="FOLDER", nargs="?", default="")
    get = actions.add_parser("get", help="print a script")
    put = actions.add_parser("put", help="create or replace a script")
    rename = actions.add_parser("rename", help="give a script another path")
    delete = actions.add_parser("delete", help="delete a script or an empty folder")
    for action in (get, put, rename, delete):
        action.add_argument("path", metavar="PATH", help="within the script folder, such as jd/sign.py")
    put.add_argument("file", metavar="FILE", nargs="?", default="-", help="what to store (default: stdin)")
    put.add_argument("--if-match", metavar="ETAG", help="only if it is still as 'script get --json' gave it")
    rename.add_argument("new_path", metavar="NEW_PATH")
    for action in (listing, get, put, rename, delete):
        action.add_argument("--subscription", metavar="NAME", help="that subscription's files, and not the project's")


def run(context: Context) -> int:
    return {"get": _get, "put": _put, "rename": _rename, "delete": _delete}.get(context.args.action, _list)(context)


def _tidied(path: str) -> str:
    return path.removeprefix("./").removesuffix("/")


def _named(context: Context) -> Json:
    return {"scriptKey": key_of(_tidied(context.args.path)), "subscription": context.args.subscription}


def _list(context: Context) -> int:
    path = _tidied(context.args.path)
    folder = None if path in ("", ".") else key_of(path)
    wanted = {"folder": folder, "subscription": context.args.subscription}
    listing = Listing(context, script_reads.LONG_LIST, "entries", page_size=_ENTRIES_AT_ONCE, **wanted)
    if context.args.json:
        listing.print_json()
        return 0
    table(("PATH", "SIZE", "CHANGED"), map(_row, listing))
    listing.note_ends(f"There are no scripts here. '{command('script put PATH FILE', context.project())}' adds one.")
    if unlisted := listing.rest.get("unlisted"):
        note(f"{unlisted:,} more have names that are too long, or are not plain UTF-8.", DIM)
    return 0


def _row(entry: Json) -> tuple[Cell, ...]:
    size = rough_size(entry["bytes"]) if entry["kind"] == "file" else entry["kind"]
    return entry["path"] + "/" * (entry["kind"] == "folder"), size, local_time(entry["modifiedAtMs"])


def _parts(context: Context, first: Json) -> Iterator[bytes]:
    part = first
    yield a2b_base64(part["base64"])
    while "nextOffset" in part:
        part = context.perform(script_reads.READ, offset=part["nextOffset"], **_named(context))
        if part["etag"] != first["etag"]:
            raise ConflictError("The script changed while it was being read. Try again.")
        yield a2b_base64(part["base64"])


def _get(context: Context) -> int:
    first = context.perform(script_reads.READ, **_named(context))
    content = b"".join(_parts(context, first))
    if context.args.json:
        first.pop("nextOffset", None)
        print_json(first | {"base64": b2a_base64(content, newline=False).decode()})
    elif not sys.stdout.isatty():
        sys.stdout.buffer.write(content)
    elif first["isText"]:
        say(content.decode().removesuffix("\n"))
    else:
        raise InputError("That file is not text. Redirect the output to a file.")
    return 0


def _put(context: Context) -> int:
    args, named = context.args, _named(context)
    with sys.stdin.buffer if args.file == "-" else open(args.file, "rb") as file:
        content = file.read(FILE_BYTES + 1)
    if not content and args.file == "-":
        raise InputError("stdin is empty, so nothing was changed. To store an empty script, name /dev/null as FILE.")
    # A shell drops the quotes that are part of an ETag.
    named["If-Match"] = args.if_match and '"' + args.if_match.strip('"') + '"'
    reply = context.perform(scripts.PUT, {"base64": b2a_base64(content, newline=False).decode()}, **named)
    return answer(context, reply, f"{reply['path']} is {reply['status']}.")


def _rename(context: Context) -> int:
    reply = context.perform(scripts.RENAME, {"path": _tidied(context.args.new_path)}, **_named(context))
    return answer(context, reply, f"It is now {reply['path']}. Tasks that name the old path must be changed too.")


def _delete(context: Context) -> int:
    reply = context.perform(scripts.DELETE, **_named(context))
    return answer(context, reply, f"{reply['path']} is deleted.")
