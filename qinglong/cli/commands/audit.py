"""audit: who did what."""

import argparse

from qinglong.cli.arguments import add_limit
from qinglong.cli.context import Context
from qinglong.cli.lookup import Listing
from qinglong.cli.output.terminal import local_time, status_cell, table
from qinglong.model.limits import DEFAULT_PAGE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_limit(parser, DEFAULT_PAGE)


def run(context: Context) -> int:
    listing = Listing(context, "audit.list", "records", context.args.limit)
    if context.args.json:
        listing.print_json()
        return 0
    rows = (
        (
            local_time(record["occurredAtMs"]),
            record["subject"] or "-",
            record["operationId"],
            status_cell(record["outcome"]),
            record.get("target", ""),
            "" if record["outcome"] == "allowed" else " ".join(record["reasons"]),
        )
        for record in listing
    )
    headings = ("TIME", "SUBJECT", "OPERATION", "OUTCOME", "TARGET", "REASONS")
    table(headings, rows, shrink=("TARGET", "REASONS"), spare=("REASONS", "TARGET"))
    listing.note_ends("No records.")
    return 0
