"""The crash test at length: python -m tests.bench.bench_crashes [KILLS [SEED]]. Any broken promise raises."""

import sys

from tests.bench.report import figure, heading, scratch_site
from tests.support.crashes import crash_and_check

_NAMES = {
    "runs": "runs, all ended and readable",
    "accepted": "starts accepted over HTTP, none lost",
    "slots": "schedule slots fired, none twice",
    "attempts": "attempts, none started twice or after a success",
    "lost": "of those, lost to a kill and recovered",
}


def main(kills=500, seed=1) -> None:
    heading(f"{kills} kills at random moments under load (seed {seed})")
    with scratch_site() as site:
        for name, count in crash_and_check(site, kills, seed).items():
            figure(_NAMES[name], count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
