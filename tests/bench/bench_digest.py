"""The digest, task search, log search and metrics, on a small store and on the largest."""

import time

from qinglong.model.limits import MIB
from tests.bench.pages_data import fill
from tests.bench.report import figure, heading, median_ms, scratch_site
from tests.support.troubles import plant

# Every task has its full 32 results. One in ten is failing, with all 64 causes kept; as many are flaky, and slow.
_NUMBERED = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})"
_TRENDS = (
    f"""INSERT INTO task_results {_NUMBERED.format(count=32)}
    SELECT project_id, id, n % 32, n, n, 'run-' || n, 'succeeded', {{now}}, 900, 0, 5, 1000000 FROM tasks, numbers
    WHERE id LIKE 'task-%'""",
    f"""INSERT INTO task_failures {_NUMBERED.format(count=64)}
    SELECT project_id, id, n, 'main', 'run-' || n, {{now}}, 'exit_nonzero', 1, 1 FROM tasks, numbers
    WHERE id LIKE 'task-%0'""",
    """INSERT INTO task_troubles (project_id, task_id, failed_at_ms, failures_in_row)
    SELECT project_id, id, {now}, 64 FROM tasks WHERE id LIKE 'task-%0'""",
    "UPDATE tasks SET last_success_seq = 2, last_failure_seq = 11 WHERE id LIKE 'task-%0'",
    """INSERT INTO task_troubles (project_id, task_id, is_flaky, flaky_at_ms, flaky_run_id, flips)
    SELECT project_id, id, 1, {now}, 'run-24', 3 FROM tasks WHERE id LIKE 'task-%1'""",
    """INSERT INTO task_troubles (project_id, task_id, is_slow, slow_at_ms, slow_run_id, slow_ms, usual_ms)
    SELECT project_id, id, 1, {now}, 'run-24', 9000, 900 FROM tasks WHERE id LIKE 'task-%2'""",
)


def cost(site, operation, **args):
    return median_ms(lambda: site.read(operation, **args), 9)


def main():
    now = int(time.time() * 1000)
    heading("With 50 tasks")
    with scratch_site() as site:
        history = plant(site, now)
        small = cost(site, "digest")
        figure("digest", small, "ms")
        history.run("index", log=b"\x1b[32mok\x1b[0m one more line of output\n" * (4 * MIB // 33))
        figure("search of a 4 MiB log, one call", cost(site, "log.search", text="absent"), "ms", at_most=250)
    heading("With 10,000 tasks, 3,000 of them troubled, and 1,000,000 runs")
    with scratch_site() as site:
        fill(site, 9_999, 1_000_000, 16)
        for sql in _TRENDS:
            site.change(lambda tx, sql=sql: tx.execute(sql.format(now=now)))
        figure("digest", cost(site, "digest"), "ms", at_most=max(50, 5 * small))
        figure("overview with counts", cost(site, "overview", state="all"), "ms")
        figure("overview with a search", cost(site, "overview", search="77 task"), "ms")
        figure("history of a minute", cost(site, "run.history", since="1700000400000", until="1700000460000"), "ms")
        figure("metrics", cost(site, "metrics.read"), "ms")


if __name__ == "__main__":
    main()
