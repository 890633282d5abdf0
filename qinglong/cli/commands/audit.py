"""audit: who did what."""

import argparse
import os

from qinglong.cli.arguments import add_limit
from qinglong.cli.context import Context
from qinglong.cli.output.listing import Listing
from qinglong.cli.output.table import Cell, status_cell, table
from qinglong.cli.output.terminal import local_time
from qinglong.model.limits import DEFAULT_PAGE
from qinglong.model.shapes import Json
from qinglong.operations.reads import access


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--changes", action="store_true", help="leave out reads and refused callers")
    parser.add_argument("--task", metavar="TASK", help="only records about this task")
    parser.add_argument("--subject", metavar="SUBJECT", help="only those of a token's name, or of owner:UID")
    add_limit(parser, DEFAULT_PAGE)


def run(context: Context) -> int:
    args = context.args
    query = {
        "changes": "true" if args.changes else None,
        "task_id": args.task,
        "subject": args.subject and _subject(args.subject.strip()),
    }
    access.AUDIT.check_query({name: value for name, value in query.items() if value is not None})
    listing = Listing(context, access.AUDIT, "records", args.limit, **query)
    if args.json:
        listing.print_json()
        return 0
    headings = ("TIME", "SUBJECT", "OPERATION", "OUTCOME", "TARGET", "RESULT", "TOUCHED")
    table(headings, map(_row, listing), shrink=("TOUCHED", "TARGET", "RESULT"), spare=("TOUCHED", "TARGET", "RESULT"))
    listing.note_ends("No records.")
    return 0


def _subject(word: str) -> str:
    if word == "owner":
        return f"owner:{os.getuid()}"
    return word if ":" in word else f"token:{word}"


def _row(record: Json) -> tuple[Cell, ...]:
    omitted = [f"and {record['touchedOmitted']:,} more"] if "touchedOmitted" in record else []
    return (
        local_time(record["occurredAtMs"]),
        record["subject"] or "-",
        record["operationId"],
        status_cell(record["outcome"]),
        record.get("target", ""),
        record.get("result", "") if record["outcome"] == "allowed" else " ".join(record["reasons"]),
        " ".join([*record.get("touched", ()), *omitted]),
    )
