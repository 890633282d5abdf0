"""What a child of a fan-out over a secret costs, as the number of accounts grows."""

import os
import statistics

from tests.bench.report import figure, heading, scratch_site

ROUNDS = 3
TASKS = """
tasks.read = { run = ["/bin/true"], secrets = ["*"], for_each = { secret = "CK" }, parallel = 4 }
[tasks.renew]
run = 'echo "CK=pt_key=$QINGLONG_RUN_ID$QINGLONG_STEP;" >> "$QINGLONG_SECRETS"'
for_each = { secret = "CK" }
writes = ["CK"]
parallel = 4
"""


def child_ms(accounts):
    """By task."""
    with scratch_site() as site:
        site.apply(TASKS)
        site.secret("CK", "&".join(f"pt_key={os.urandom(40).hex()};pt_pin=user{number};" for number in range(accounts)))
        costs = {}
        for task_id in ("read", "renew"):
            runs = [site.run(site.execute(task_id)) for _ in range(ROUNDS)]
            assert {run["status"] for run in runs} == {"succeeded"}
            costs[task_id] = statistics.median(run["finishedAtMs"] - run["startedAtMs"] for run in runs) / accounts
        return costs


if __name__ == "__main__":
    heading("A child of a fan-out over a secret")
    few, many = child_ms(100), child_ms(1000)
    for task_id, what in (("read", "reads its account"), ("renew", "renews its account")):
        figure(f"{what}, one of 100", few[task_id], "ms")
        figure(f"{what}, one of 1,000", many[task_id], "ms")
        figure("the second against the first", many[task_id] / few[task_id], "x", at_most=1.5)
