"""How long one task's start takes while another has a backlog."""

import statistics
import time

from qinglong.control import runs
from qinglong.model.limits import WAITING_RUNS
from tests.bench.report import figure, heading, scratch_site


def start_delay_ms(backlog, lock=""):
    with scratch_site() as site:
        site.apply(f'tasks.other.run = "true"\n[tasks.hog]\nrun = "exec sleep 600"\noverlap = "allow"\n{lock}')
        with site.store.transaction() as tx:
            for _ in range(backlog):
                runs.start(tx, "default", "hog", {})
        site.serve("--headless", "--profile", "edge")
        # An extra slot opens once the newest job is a second old.
        time.sleep(1.5)
        ended = [site.wait(site.start("other")) for _ in range(20)]
        return statistics.median(run["startedAtMs"] - run["createdAtMs"] for run in ended)


def main():
    heading("From a run's creation to its start")
    figure("on an idle server", start_delay_ms(0), "ms")
    figure(f"behind {WAITING_RUNS:,} slow runs of another task", start_delay_ms(WAITING_RUNS), "ms", at_most=10)
    locked_out = start_delay_ms(WAITING_RUNS, lock='lock = "db"')
    figure(f"behind {WAITING_RUNS:,} runs that wait for a lock", locked_out, "ms", at_most=10)


if __name__ == "__main__":
    main()
