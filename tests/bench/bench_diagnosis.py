"""What a diagnosis costs when the error lies behind a progress bar that fills the log."""

import time

from qinglong.model.limits import MIB
from tests.bench.report import figure, heading, scratch_site
from tests.projection.play import FAILED, play

FRAMES = {
    "ordinary lines": b"one more line of output\n",
    "a bar on one line": b"\r[  42%] downloading",
    "a bar on two lines": b"\x1b[2A\x1b[Kfirst 42%\n\x1b[Ksecond 17%\n",
}


def main():
    heading("One diagnosis of a failed run with a 4 MiB log (best of 3)")
    for name, frame in FRAMES.items():
        with scratch_site() as site:
            site.apply("tasks.job.run = 'true'")
            run = site.start("job")
            play(site, logs={"main": b"error\n\n\n" + frame * (4 * MIB // len(frame))}, main=FAILED)
            times = []
            for _ in range(3):
                start = time.perf_counter()
                site.read("run.diagnose", runId=run)
                times.append(time.perf_counter() - start)
        figure(name, min(times) * 1000, "ms", at_most=200)


if __name__ == "__main__":
    main()
