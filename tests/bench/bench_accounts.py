"""What a child of a fan-out over a secret costs, as the number of accounts grows."""

import os
import statistics
from pathlib import Path

from tests.bench.report import figure, heading, scratch_site

ROUNDS, CHILDREN = 3, 1000
TASKS = """
tasks.read = { run = ["/bin/true"], secrets = ["*"], for_each = { secret = "CK" }, parallel = 4 }
[tasks.renew]
run = 'echo "CK=pt_key=$QINGLONG_RUN_ID$QINGLONG_STEP;" >> "$QINGLONG_SECRETS"'
for_each = { secret = "CK" }
writes = ["CK"]
parallel = 4
"""


def prepare(site, accounts):
    site.apply(TASKS)
    site.secret("CK", "&".join(f"pt_key={os.urandom(40).hex()};pt_pin=user{number};" for number in range(accounts)))
    site.serve("--headless")


def cpu_ms(site):
    """The server's own, without its jobs'."""
    fields = Path(f"/proc/{site.servers[0].process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) * 1000 / os.sysconf("SC_CLK_TCK")


def child_costs(site, task_id, accounts):
    """Time and CPU, in milliseconds, over the same number of children whatever the size of one fan-out."""
    before = cpu_ms(site)
    runs = [site.run(site.execute(task_id)) for _ in range(CHILDREN // accounts)]
    assert {run["status"] for run in runs} == {"succeeded"}
    return sum(run["finishedAtMs"] - run["startedAtMs"] for run in runs) / CHILDREN, (cpu_ms(site) - before) / CHILDREN


if __name__ == "__main__":
    heading("A child of a fan-out over 1,000 accounts, against one of 100")
    with scratch_site() as small, scratch_site() as large:
        prepare(small, 100)
        prepare(large, 1000)
        for task_id, what in (("read", "reads its account"), ("renew", "renews its account")):
            # In turns, so that a change in the machine's load falls on both.
            rounds = [(child_costs(small, task_id, 100), child_costs(large, task_id, 1000)) for _ in range(ROUNDS)]
            for index, measure in enumerate(("time", "the server's CPU")):
                few, many = (statistics.median(costs[index] for costs in size) for size in zip(*rounds, strict=True))
                figure(f"{what}: {measure}", many / few, "x", at_most=1.5, note=f"{many:.2f} against {few:.2f} ms")
