"""import: a crontab or a QingLong 2 panel becomes a task file, tasks and secrets."""

import argparse
import shlex
import sys
import time
from collections import Counter

from qinglong.cli.context import Context
from qinglong.cli.output.notes import note_if_unserved
from qinglong.cli.output.terminal import BOLD, note, print_json, say
from qinglong.model.errors import InputError
from qinglong.model.limits import TASK_FILE_BYTES
from qinglong.model.shapes import Json
from qinglong.model.task import PANEL
from qinglong.model.text import command, counted
from qinglong.model.units import rough_size
from qinglong.operations.callers import OwnerCaller
from qinglong.operations.operation import Operation
from qinglong.operations.perform import perform
from qinglong.operations.writes import imports
from qinglong.sources.crontab.dialects import Dialect
from qinglong.sources.importing import CRONTAB, Destination, ReadSource, read_crontab_source, read_panel_source
from qinglong.sources.plan import EntryKind, EntryOutcome

_HEADINGS = {
    EntryOutcome.CARRIED: "Carried",
    EntryOutcome.DIFFERENT: "Carried with a difference",
    EntryOutcome.KEPT: "Already here",
    EntryOutcome.NOT_CARRIED: "Not carried",
}
# A command with more ids than this is hard to copy on a phone.
_MOST_IDS_TO_COPY = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True, metavar="crontab|qinglong2")
    crontab = kinds.add_parser(CRONTAB, help="import a crontab")
    crontab.add_argument("source", metavar="FILE", help="the crontab, or - for standard input")
    crontab.add_argument(
        "--dialect",
        type=str.lower,
        choices=[dialect.value for dialect in Dialect],
        metavar="NAME",
        help="debian, system (with a user column), busybox, supercronic or anacron; asked for when it matters",
    )
    panel = kinds.add_parser(PANEL, help="import a QingLong 2 panel")
    panel.add_argument("source", metavar="SOURCE", help="its data folder, or its backup data.tgz")
    panel.add_argument(
        "--sandbox",
        action=argparse.BooleanOptionalAction,
        help="whether to confine the tasks (default: as in the last import, and at first yes)",
    )
    for kind in (crontab, panel):
        kind.add_argument("--dry-run", action="store_true", help="print the report, and change nothing")
        kind.add_argument("--enable", action="store_true", help="turn on the tasks that were on")
        kind.add_argument("--into", metavar="DIR", help="for the task file and scripts (default: in the data folder)")


def run(context: Context) -> int:
    args = context.args
    destination = Destination(context.installation, context.project(), args.kind)
    if args.kind == CRONTAB:
        destination.choose(args.into)
        path = None if args.source == "-" else args.source
        source = read_crontab_source(context.installation, destination, _content(path), path, args.dialect)
        reply = _perform(context, imports.CRONTAB, source)
    else:
        destination.choose(args.into, args.sandbox)
        with read_panel_source(destination, args.source, args.dry_run, _ProgressNotes().show) as source:
            reply = _perform(context, imports.QINGLONG2, source)
    if args.json:
        print_json(reply)
    else:
        _print_report(reply)
        say("Dry run: nothing was changed." if args.dry_run else _next_step(context, reply))
    if reply["turnedOn"]:
        note_if_unserved(context)
    return 0


def _content(path: str | None) -> bytes:
    if path is None:
        if sys.stdin.isatty():
            raise InputError("Pipe the crontab in: crontab -l | qinglong import crontab -")
        return sys.stdin.buffer.read(TASK_FILE_BYTES + 1)
    try:
        with open(path, "rb") as file:
            return file.read(TASK_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Name one crontab file, or -.") from None


class _ProgressNotes:
    def __init__(self) -> None:
        self._due = time.monotonic() + 1

    def show(self, done: int, total: int | None) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + 2
            note(f"Read {rough_size(done)}" + (f" of {rough_size(total)}" if total else ""))


def _perform(context: Context, operation: Operation, source: ReadSource) -> Json:
    args = context.args
    given = {"target": args.source, "source": source, "dryRun": args.dry_run, "enable": args.enable}
    if args.dry_run and not context.has_store():
        with context.installation.rehearsal() as scratch:
            return perform(OwnerCaller(scratch, context.project()), operation, given).body
    return context.perform(operation, **given)


def _print_report(reply: Json) -> None:
    entries = reply["entries"]
    for outcome, heading in _HEADINGS.items():
        if section := [entry for entry in entries if entry["outcome"] == outcome]:
            say(f"{heading} ({len(section):,})", BOLD)
            for entry in section:
                say("\n      ".join([f"  {entry['source']}{_arrow(entry)}", *entry["notes"]]))
            say("")
    for kind in (EntryKind.TASK, EntryKind.VARIABLE):
        outcomes = Counter(entry["outcome"] for entry in entries if entry["kind"] == kind)
        parts = [f"{outcomes[outcome]:,} {words.lower()}" for outcome, words in _HEADINGS.items() if outcomes[outcome]]
        if parts:
            say(f"{counted(outcomes.total(), kind)}: {', '.join(parts)}.")
    for text in reply["advice"]:
        say(text, BOLD)


def _arrow(entry: Json) -> str:
    if "target" not in entry:
        return ""
    return f" -> {entry['target']}" if entry["kind"] == EntryKind.TASK else f" -> secret {entry['target']}"


def _next_step(context: Context, reply: Json) -> str:
    args, project, waiting = context.args, context.project(), reply["waiting"]
    lines = [f"Task file: {reply['taskFile']}"]
    if args.enable:
        lines.append(
            f"Turned on {counted(reply['turnedOn'], 'task')}. Stop the old scheduler, or they will fire twice."
        )
    elif waiting:
        # A crontab may be gone by then, so only a panel is imported again.
        if args.kind == PANEL and len(waiting) > _MOST_IDS_TO_COPY:
            lines.append(f"Waiting to be turned on: {', '.join(waiting)}.")
            words = f"import {PANEL} {shlex.quote(args.source)} --enable"
        else:
            words = f"enable {' '.join(waiting)}"
        lines += [
            f"New tasks arrive disabled. Try one with '{command('run TASK', project)}'.",
            f"Once the old scheduler is stopped, this turns on the {counted(len(waiting), 'task')} that it ran:",
            f"  {command(words, project)}",
        ]
    return "\n".join(lines)
