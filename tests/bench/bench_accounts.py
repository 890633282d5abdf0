"""What a child of a fan-out over a secret costs, as the number of accounts grows."""

import os
import statistics

from tests.bench.report import figure, heading, scratch_site

ROUNDS = 5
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


def run_ms(site, task_id):
    run = site.run(site.execute(task_id))
    assert run["status"] == "succeeded"
    return run["finishedAtMs"] - run["startedAtMs"]


if __name__ == "__main__":
    heading("A child of a fan-out over a secret")
    with scratch_site() as small, scratch_site() as large:
        prepare(small, 100)
        prepare(large, 1000)
        for task_id, what in (("read", "reads its account"), ("renew", "renews its account")):
            # In turns, so that a change in the machine's load falls on both.
            rounds = [(run_ms(small, task_id) / 100, run_ms(large, task_id) / 1000) for _ in range(ROUNDS)]
            few, many = map(statistics.median, zip(*rounds, strict=True))
            figure(f"{what}, one of 100", few, "ms")
            figure(f"{what}, one of 1,000", many, "ms")
            figure("the second against the first", many / few, "x", at_most=1.5)
