"""`make budgets`: print each gate of budgets.toml beside what we measure, and fail on any excess."""

import sys
import tempfile
import tomllib
from pathlib import Path

from deploy.bundle import ROOT
from tests.bench.budgets_measure import Bench

_ROW = "{:16}{:24}{:>10}{:>10}  {}"


def read_budgets():
    return tomllib.loads((ROOT / "budgets.toml").read_text())


def judge(budget, measured):
    """The two as text, and the fault if there is one. A gate with no figure is a fault, and so is the reverse."""
    if budget is None or measured is None:
        return "", "", "NO BUDGET" if budget is None else "NOT MEASURED"
    if isinstance(budget, list):
        loaded = [name for name in budget if any(f"{module}.".startswith(f"{name}.") for module in measured)]
        return f"0 of {len(budget)}", len(loaded), f"LOADS {', '.join(loaded)}" if loaded else ""
    return budget, measured if isinstance(measured, int) else f"{measured:.2f}", "OVER" if measured > budget else ""


def check(budgets, measurements):
    """Prints the table as the figures come, and returns the exit status."""
    print(_ROW.format("artifact", "gate", "budget", "measured", ""))
    waiting, faults = dict(budgets), 0
    for artifact, figures in measurements:
        faults += _report(artifact, waiting.pop(artifact, {}), figures)
    faults += sum(_report(artifact, gates, {}) for artifact, gates in waiting.items())
    print(f"Gates that failed: {faults}." if faults else "Every gate holds.")
    return 1 if faults else 0


def _report(artifact, gates, figures):
    rows = {gate: judge(gates.get(gate), figures.get(gate)) for gate in gates | figures}
    for gate, row in rows.items():
        print(_ROW.format(artifact, gate, *row).rstrip(), flush=True)
    return sum(bool(fault) for _, _, fault in rows.values())


def main():
    with tempfile.TemporaryDirectory() as folder:
        return check(read_budgets(), Bench(Path(folder)).everything())


if __name__ == "__main__":
    sys.exit(main())
