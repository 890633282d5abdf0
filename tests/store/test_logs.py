"""Whatever a job printed, a read gives the bytes at that offset, from files or from chunks."""

import os
import random

import pytest

from qinglong.control import attempts, runs
from qinglong.model.states import Outcome
from qinglong.process.logwriter import LogWriter
from qinglong.store.folder import DataFolder
from qinglong.store.logs.base import LogSlice
from qinglong.store.logs.chunks import CHUNK
from qinglong.store.logs.files import LogFiles
from qinglong.store.writes import queue
from tests.store import scenario


class Attempt:
    def __init__(self, store, tmp_path, cap):
        with store.transaction() as tx:
            queue.register(tx, scenario.OWNER)
            scenario.apply(tx, '[tasks.t]\nrun = "true"\noverlap = "allow"')
            runs.start(tx, "default", "t", {})
        folder = DataFolder(str(tmp_path / "data"))
        folder.create(database=False)
        self.store, self.claim, self.printed = store, scenario.claim(store, None), b""
        self.id, self.files = self.claim.id, LogFiles(folder.logs)
        self.writer = LogWriter(folder, self.files, self.id, cap)

    def print(self, data):
        self.printed += data
        self.writer.write(data)
        self.writer.save_tail()
        self.store.logs.ship(self.files, self.id, ended=False)

    def end(self):
        self.writer.close()
        self.store.logs.ship(self.files, self.id, ended=True)

    def chunks(self):
        return self.store.rows("SELECT count(*) FROM log_chunks WHERE attempt_id = ?", (self.id,))[0][0]


def expected(printed, cap, tail_size, offset, length):
    total = len(printed)
    head_end, tail_start = (cap - cap // 2, total - tail_size) if total > cap else (total, total)
    if offset < 0:
        offset = max(total + offset, tail_start if tail_start > head_end else 0)
    start = tail_start if head_end <= offset < tail_start else min(offset, total)
    end = min(start + length, head_end if start < head_end < tail_start else total)
    return start, printed[start:end], total, tail_start - head_end


@pytest.mark.parametrize("seed", range(2))
def test_reads_match_what_was_printed(store, tmp_path, seed):
    chance = random.Random(seed)
    for cap in (1024, CHUNK + 7, 2 * CHUNK, 5 * CHUNK + 1, 10**9):
        attempt = Attempt(store, tmp_path, cap)
        for step in range(15):
            attempt.print(chance.randbytes(chance.choice([1, 90, 700, CHUNK // 3, CHUNK, 3 * CHUNK])))
            if step == 14:
                attempt.end()
            total = len(attempt.printed)
            # To spare the flash, the saved tail of a running job may be as short as half of its room.
            tail_size = total - (cap - cap // 2) - store.logs.read(attempt.id, 0, 1).omitted
            assert total <= cap or (cap // 2 if step == 14 else cap // 4) <= tail_size <= cap // 2
            for offset in (0, cap // 2 - 1, cap // 2 + 1, total, total + 9, -1, -total, chance.randrange(total)):
                length = chance.choice([1, 500, 32768])
                found = store.logs.read(attempt.id, offset, length)
                assert (*found[:3], found.omitted) == expected(attempt.printed, cap, tail_size, offset, length)
                assert not found.omitted or found.omitted_at == cap - cap // 2
        kept = min(cap, len(attempt.printed))
        assert kept <= store.logs.size(attempt.id) <= kept * 1.05 + 2 * CHUNK
        assert attempt.chunks() <= kept // CHUNK + 5


@pytest.mark.parametrize(("cap", "printed"), [(10**9, 9 * CHUNK + 5), (5 * CHUNK, 9 * CHUNK + 5), (10**9, CHUNK + 5)])
def test_a_shortened_log_keeps_both_ends_at_their_offsets(store, tmp_path, cap, printed):
    attempt, keep = Attempt(store, tmp_path, cap), CHUNK + 1
    attempt.print(random.Random(0).randbytes(printed))
    attempt.end()
    for _ in range(2):
        assert store.logs.shorten(attempt.id, keep) == store.logs.size(attempt.id) < 3 * keep
        for offset in (0, keep - 1, keep, printed - keep, -1):
            found = store.logs.read(attempt.id, offset, 32768)
            assert (*found[:3], found.omitted) == expected(attempt.printed, 2 * keep, keep, offset, 32768)


def test_silence_and_retirement_leave_nothing(store, tmp_path):
    silent, retired, kept = (Attempt(store, tmp_path, 1024) for _ in range(3))
    for attempt in (retired, kept):
        attempt.print(b"x" * 5000)
    for attempt in (silent, retired, kept):
        attempt.end()
    store.logs.retire([retired.id])
    for attempt in (silent, retired):
        assert (store.logs.read(attempt.id, 0, 9), store.logs.size(attempt.id)) == (LogSlice(0, b"", 0, 0, 0), 0)
    assert store.logs.read(kept.id, -2, 9).content == b"xx"


def test_a_log_whose_tail_was_lost_still_tells_its_length(store, tmp_path):
    attempt = Attempt(store, tmp_path, 1024)
    attempt.print(b"x" * 5000)
    with open(attempt.files.tail_path(attempt.id), "wb") as tail:
        tail.write((90_000).to_bytes(8))
    attempt.end()
    assert store.logs.read(attempt.id, 0, 9999) == LogSlice(0, b"x" * 512, 90_000, 512, 90_000 - 512)
    assert store.logs.read(attempt.id, -3, 3).total == 90_000


@pytest.mark.parametrize("kind", ["postgres"])
class TestChunks:
    def test_many_small_shipments_make_few_chunks_and_the_files_go(self, store, tmp_path):
        attempt = Attempt(store, tmp_path, 10**9)
        for _ in range(200):
            attempt.print(b"line\n" * 20)
        attempt.end()
        store.logs.ship(attempt.files, attempt.id, ended=True)
        assert (attempt.chunks(), os.listdir(attempt.files.folder)) == (2, [])
        assert store.logs.read(attempt.id, 0, 32768).content == attempt.printed

    def test_a_log_of_several_commits_arrives_whole(self, store, tmp_path):
        attempt = Attempt(store, tmp_path, 10**9)
        attempt.print(random.Random(0).randbytes(150 * CHUNK + 5))
        pieces = [store.logs.read(attempt.id, offset, 32768) for offset in range(0, len(attempt.printed), 32768)]
        assert b"".join(piece.content for piece in pieces) == attempt.printed

    def test_what_is_shipped_after_an_attempt_was_declared_lost_is_rejected(self, store, tmp_path):
        attempt = Attempt(store, tmp_path, 1024)
        attempt.print(b"in time")
        with store.transaction() as tx:
            lost = attempts.Result(attempt.claim.place, attempt.claim.number, Outcome("lost", "lost"))
            attempts.finish(tx, None, lost, store.logs.size(attempt.id))
        attempt.print(b", and late")
        attempt.end()
        assert (store.logs.read(attempt.id, 0, 99).content, os.listdir(attempt.files.folder)) == (b"in time", [])
