"""How late firings are, and what an idle scheduler costs."""

import statistics
import time
from pathlib import Path

from tests.bench.report import STAMP, figure, heading, proc_field, scratch_site
from tests.support.waiting import wait_for

FIRINGS, IDLE_SECONDS = 20, 30


def distant_tasks(count):
    """Their next firing is at least two hours away."""
    hour = (time.gmtime().tm_hour + 3) % 24
    return "\n".join(f'tasks.t{n} = {{ run = "true", schedule = "{n % 60} {hour} * * *" }}' for n in range(count))


def lateness_ms(stored):
    with scratch_site() as site:
        site.apply(distant_tasks(stored - 1))
        site.serve("--headless")
        site.apply(f'tasks.tick = {{ run = "{STAMP} >> stamps", schedule = "* * * * * *" }}')
        stamps = site.write("stamps", "")
        wait_for(lambda: stamps.read_text().count("\n") >= FIRINGS)
        slots = [row[0] for row in site.store.rows("SELECT slot_ms FROM runs ORDER BY seq")]
        return statistics.median(
            int(stamp) / 1e6 - slot for stamp, slot in zip(stamps.read_text().split(), slots, strict=False)
        )


def activity(pid):
    threads = [f"{pid}/task/{path.name}" for path in Path(f"/proc/{pid}/task").iterdir()]
    kinds = ("voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")
    return sum(proc_field(thread, "status", kind) for thread in threads for kind in kinds), proc_field(
        pid, "io", "wchar"
    )


def main():
    heading(f"From a slot to the job's first instruction (median of {FIRINGS})")
    few, many = lateness_ms(10), lateness_ms(10_000)
    figure("10 tasks stored", few, "ms", at_most=10)
    figure("10,000 tasks stored", many, "ms", at_most=10)
    figure("10,000 / 10", many / few, "x", at_most=2)

    heading(f"Idle for {IDLE_SECONDS} s with 300 scheduled tasks, serving HTTP")
    with scratch_site() as site:
        site.apply(distant_tasks(300))
        pid = site.serve().pid
        time.sleep(1)
        before = activity(pid)
        time.sleep(IDLE_SECONDS)
        switches, written = (after - start for after, start in zip(activity(pid), before, strict=True))
    figure("context switches", switches, at_most=10)
    figure("bytes written", written, at_most=0)


if __name__ == "__main__":
    main()
