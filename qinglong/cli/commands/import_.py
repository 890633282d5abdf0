"""import: a crontab or a QingLong 2 panel becomes a task file, tasks and secrets."""

import argparse
import os
import sys
import time
from collections import Counter
from collections.abc import Sequence

from qinglong.cli.context import Context
from qinglong.cli.output.notes import note_if_unserved
from qinglong.cli.output.terminal import BOLD, note, print_json, say
from qinglong.model.definition import default_zone
from qinglong.model.errors import InputError
from qinglong.model.limits import TASK_FILE_BYTES
from qinglong.model.text import DEFAULT_PROJECT, counted
from qinglong.model.units import rough_size
from qinglong.operations.writes import imports
from qinglong.projection.pages import present
from qinglong.sources.ledger import Ledger
from qinglong.sources.merge import Merge
from qinglong.sources.plan import CARRIED, DIFFERENT, KEPT, NOT_CARRIED, Item, Plan
from qinglong.sources.staging import Moves, staging_folder

_HEADINGS = {
    CARRIED: "Carried",
    DIFFERENT: "Carried with a difference",
    KEPT: "Already here",
    NOT_CARRIED: "Not carried",
}
_KINDS = ("task", "variable", "files", "other")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True, metavar="crontab|qinglong2")
    crontab = kinds.add_parser("crontab", help="import a crontab")
    crontab.add_argument("source", metavar="FILE", help="the crontab, or - for standard input")
    crontab.add_argument(
        "--dialect",
        type=str.lower,
        choices=("debian", "busybox", "system"),
        metavar="NAME",
        help="debian, busybox, or system (with a user column); asked for when it matters",
    )
    panel = kinds.add_parser("qinglong2", help="import a QingLong 2 panel")
    panel.add_argument("source", metavar="SOURCE", help="its data folder, or its backup data.tgz")
    for kind in (crontab, panel):
        kind.add_argument("--dry-run", action="store_true", help="print the report, and change nothing")
        kind.add_argument("--enable", action="store_true", help="turn on the tasks that were on")
        kind.add_argument("--into", metavar="DIR", help="for the task file and scripts (default: in the data folder)")


def run(context: Context) -> int:
    args, project = context.args, context.project()
    name = args.kind if project == DEFAULT_PROJECT else f"{args.kind}-{project}"
    default_home = os.path.join(context.installation.folder.path, "imported", name)
    ledger = Ledger(f"{default_home}.json")
    home = os.path.realpath(args.into or ledger.home or default_home)
    if os.path.exists(home) and not os.path.isdir(home):
        raise InputError(f"{home} is a file. Give --into a folder.")
    # A default is not remembered, so that it follows the data folder when that is moved.
    ledger.home = None if home == os.path.realpath(default_home) else home
    if args.kind == "crontab":
        plan = _read_crontab(args)
        # Written out, so that applying the file from another shell or host moves no firing.
        for job in plan.jobs:
            job.table["timezone"] = job.table.get("timezone") or default_zone(context.installation.timezone)
        return _import(context, plan, ledger, home, None)
    _refuse_overlap(args.source, home, context.installation.folder.path)
    with staging_folder(None if args.dry_run else home) as staging:
        plan = _read_panel(args, staging, home)
        return _import(context, plan, ledger, home, Moves(os.path.join(staging, "data"), os.path.join(home, "data")))


def _read_crontab(args: argparse.Namespace) -> Plan:
    from qinglong.sources.crontab.reader import read_crontab

    if args.source == "-":
        if sys.stdin.isatty():
            raise InputError("Pipe the crontab in: crontab -l | qinglong import crontab -")
        return read_crontab(sys.stdin.buffer.read(TASK_FILE_BYTES + 1), None, args.dialect)
    try:
        with open(args.source, "rb") as file:
            return read_crontab(file.read(TASK_FILE_BYTES + 1), args.source, args.dialect)
    except OSError as error:
        raise InputError(f"Cannot read {args.source}: {error.strerror}. Name one crontab file, or -.") from None


def _refuse_overlap(source: str, home: str, data: str) -> None:
    from qinglong.sources.qinglong2.files import data_folder

    if not os.access(source, os.R_OK):
        cause = "Permission denied" if os.path.exists(source) else "No such file or directory"
        raise InputError(f"Cannot read {source}: {cause}. Name QingLong's data folder, or its data.tgz.")
    old = os.path.realpath(data_folder(source))
    if any(os.path.commonpath((old, os.path.realpath(new))) == old for new in (os.path.join(home, "data"), data)):
        raise InputError(f"The import would write inside its source, {old}. Choose another --data or --into.")


def _read_panel(args: argparse.Namespace, staging: str, home: str) -> Plan:
    from qinglong.sources.qinglong2.files import PanelFiles
    from qinglong.sources.qinglong2.reader import read_qinglong2

    due = time.monotonic() + 1

    def progress(done: int, total: int | None) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + 2
            note(f"Read {rough_size(done)}" + (f" of {rough_size(total)}" if total else ""))

    files = PanelFiles(staging, copy=not args.dry_run)
    files.read(args.source, progress)
    return read_qinglong2(files, home)


def _import(context: Context, plan: Plan, ledger: Ledger, home: str, moves: Moves | None) -> int:
    args = context.args
    merge = Merge(
        context.installation.existing_store(),
        context.installation.keys,
        context.project(),
        ledger,
        home,
        context.installation.timezone,
    )
    items = merge.decide(plan, clustered=bool(context.settings.database)) + plan.items
    turned_on, left_off = (0, []) if args.dry_run else _commit(context, merge, ledger, moves)
    if left_off:
        plan.advice.append(f"Left off, as you have edited or disabled them here: {', '.join(left_off)}.")
    for path in moves.different if moves else ():
        items.append(Item("files", os.path.relpath(path, home), KEPT, ("it differs from the source's, and stays.",)))
    items.sort(key=lambda item: _KINDS.index(item.kind))
    if args.json:
        entries = [present(**item._asdict() | {"target": item.target or None}) for item in items]
        summary = {"dryRun": args.dry_run, "taskFile": merge.text.path, "turnedOn": turned_on, "advice": plan.advice}
        print_json(summary | {"entries": entries})
    else:
        _print_report(items, plan.advice)
        say(_next_step(args, merge.text.path, turned_on))
    if turned_on:
        note_if_unserved(context)
    return 0


def _commit(context: Context, merge: Merge, ledger: Ledger, moves: Moves | None) -> tuple[int, list[str]]:
    installation, args = context.installation, context.args
    installation.open_store("create", keys=False)
    if merge.secrets.new:
        installation.require_shared_key()
    installation.folder.create(database=False)
    if moves:
        moves.for_each_path(installation.folder.give_to_owner)
    operation = imports.CRONTAB if args.kind == "crontab" else imports.QINGLONG2
    reply = context.perform(operation, target=args.source, merge=merge, ledger=ledger, moves=moves, enable=args.enable)
    ledger.save()
    return reply["turnedOn"], reply["leftOff"]


def _print_report(items: Sequence[Item], advice: Sequence[str]) -> None:
    for outcome, heading in _HEADINGS.items():
        if section := [item for item in items if item.outcome == outcome]:
            say(f"{heading} ({len(section):,})", BOLD)
            for item in section:
                target = f" -> {'secret ' * (item.kind == 'variable')}{item.target}" if item.target else ""
                say("\n      ".join([f"  {item.source}{target}", *item.notes]))
            say("")
    for kind in ("task", "variable"):
        outcomes = Counter(item.outcome for item in items if item.kind == kind)
        parts = [f"{outcomes[outcome]:,} {words.lower()}" for outcome, words in _HEADINGS.items() if outcomes[outcome]]
        if parts:
            say(f"{counted(outcomes.total(), kind)}: {', '.join(parts)}.")
    for text in advice:
        say(text, BOLD)


def _next_step(args: argparse.Namespace, task_file: str, turned_on: int) -> str:
    if args.dry_run:
        return "Dry run: nothing was changed."
    switch = (
        f"Turned on {counted(turned_on, 'task')}. Stop the old scheduler, or they will fire twice."
        if args.enable
        else "New tasks arrive disabled. Try one with 'qinglong run TASK'. Once the old scheduler is stopped,\n"
        "'qinglong enable --all' turns on those that were on."
    )
    return f"Task file: {task_file}\n{switch}"
