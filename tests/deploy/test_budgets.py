"""The gates can fail."""

import pytest

from tests.bench.budgets import check, read_budgets
from tests.bench.budgets_measure import Bench


def test_a_bloated_bundle_fails_its_real_gates(tmp_path, capsys):
    bench = Bench(tmp_path, ["headless"])
    lib = bench.bundles["headless"] / "lib"
    for number in range(150):
        (lib / f"ballast{number}").write_bytes(bytes(8192))
    start = lib / "start.py"
    bloat = "import asyncio, threading, time\nkept = b'x' * (32 << 20)\n"
    bloat += "for _ in range(8): threading.Thread(target=time.sleep, args=[600], daemon=True).start()\n"
    start.write_text(bloat + start.read_text())

    figures, _ = bench.server("headless", "headless", workflows=1)

    assert check({"headless": read_budgets()["headless"]}, [("headless", figures)]) == 1
    rows = {line.split()[1]: line for line in capsys.readouterr().out.splitlines()}
    for gate in ("size_mib", "idle_rss_mib", "peak_rss_mib", "threads"):
        assert rows[gate].endswith("OVER")
    assert "LOADS asyncio" in rows["never_loads"]


@pytest.mark.parametrize(
    ("measured", "status"),
    [
        ({"edge": {"mib": 34.0, "never": ["secretsmanager", "qinglong.secrets"]}}, 0),
        ({"edge": {"mib": 34.001, "never": []}}, 1),
        ({"edge": {"mib": 1, "never": ["secrets.inner"]}}, 1),
        ({"edge": {"never": []}}, 1),
        ({"edge": {"mib": 1, "never": [], "ungated": 1}}, 1),
        ({}, 1),
    ],
)
def test_any_excess_or_gap_fails(measured, status):
    assert check({"edge": {"mib": 34, "never": ["secrets"]}}, measured.items()) == status
