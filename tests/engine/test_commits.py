"""On Local, a firing or a start that finds a free slot is claimed in the same commit."""

import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.waiting import pids_in, wait_for

WAL_HEADER, FRAME_HEADER = 32, 24


def commits(site):
    """Since the last checkpoint. Each is one fsync."""
    log = Path(f"{site.folder.database}-wal").read_bytes()
    (page_size,) = struct.unpack_from(">I", log, 8)
    frames = range(WAL_HEADER, len(log), FRAME_HEADER + page_size)
    # Only the last frame of a commit holds the database's size.
    return sum(log[frame + 4 : frame + 8] != bytes(4) for frame in frames)


def test_a_run_over_http_takes_three_commits(site):
    site.apply('[tasks.t]\nrun = "true"')
    token, server = site.token(), site.serve()

    def commits_of_a_run():
        site.store.rows("PRAGMA wal_checkpoint(TRUNCATE)")
        site.wait(server.post("tasks/t/runs", token).json["runId"])
        return commits(site)

    # A start that finds the engine at work is left to it, and takes one more.
    assert 3 in (commits_of_a_run() for _ in range(10))


def test_a_scheduled_run_takes_two_commits(site):
    site.apply('[tasks.t]\nrun = "true"\nschedule = "* * * * * *"')
    site.serve("--headless")

    def commits_of_a_run():
        site.store.rows("PRAGMA wal_checkpoint(TRUNCATE)")
        ended = len(site.runs(status="succeeded"))
        wait_for(lambda: len(site.runs(status="succeeded")) > ended)
        return commits(site)

    wait_for(lambda: site.runs(status="succeeded"))
    assert 2 in (commits_of_a_run() for _ in range(5))


def test_starts_from_many_threads_keep_to_the_slots_and_all_run(site):
    site.apply('[tasks.t]\noverlap = "allow"\nrun = "mkdir busy && echo $$ >> ran && rmdir busy"')
    token, server = site.token(), site.serve("--max-jobs", 1)
    with ThreadPoolExecutor(4) as pool:
        started = list(pool.map(lambda _: server.post("tasks/t/runs", token).json["runId"], range(60)))
    assert {site.wait(run_id)["status"] for run_id in started} == {"succeeded"}
    assert len(pids_in(site.root / "ran")) == 60
