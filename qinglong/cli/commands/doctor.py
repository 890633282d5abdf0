"""doctor: what would stop tasks from running, or lose data."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.output.terminal import GREEN, RED, YELLOW, paint, print_json, say
from qinglong.maintenance.doctor.examination import examine
from qinglong.maintenance.doctor.findings import Severity
from qinglong.model.text import counted

_COLOURS = {Severity.PROBLEM: RED, Severity.WARNING: YELLOW, Severity.OK: GREEN}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has no flags of its own."""


def run(context: Context) -> int:
    findings = list(examine(context.installation))
    problems = sum(finding.status == Severity.PROBLEM for finding in findings)
    if context.args.json:
        found = [{name: value for name, value in finding._asdict().items() if value} for finding in findings]
        print_json({"healthy": not problems, "findings": found})
    else:
        for check, status, message, fix in findings:
            print(paint(f"{status:8}", _COLOURS[status]), end=" ")
            say(f"{check:12} {message}" + (f"\n{'':22}{fix}" if fix else ""))
        say(f"\nFound {counted(problems, 'problem')}." if problems else "\nFound no problems.")
    return 1 if problems else 0
