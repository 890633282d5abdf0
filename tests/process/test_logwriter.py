import tempfile

from hypothesis import given
from hypothesis import strategies as st

from qinglong.process.logwriter import LogWriter
from qinglong.store.folder import DataFolder
from qinglong.store.logs.files import LogFiles

CAP = 64


@given(st.lists(st.tuples(st.binary(max_size=50), st.booleans()), max_size=12), st.integers(1, 40))
def test_whatever_is_read_stands_at_its_own_offset_and_only_the_middle_is_cut(writes, length):
    with tempfile.TemporaryDirectory() as path:
        files = LogFiles(path)
        writer, printed = LogWriter(DataFolder(path), files, "a", CAP), b""
        for data, save in writes:
            writer.write(data)
            printed += data
            if save:
                writer.save_tail()
        writer.close()
        kept, offset = b"", 0
        while (part := files.read("a", offset, length)).content:
            assert part.content == printed[part.start :][: len(part.content)]
            kept, offset = kept + part.content, part.start + len(part.content)
        assert kept == (printed if len(printed) <= CAP else printed[: CAP // 2] + printed[-CAP // 2 :])
        assert (part.total, part.omitted) == (len(printed), len(printed) - len(kept))


def test_a_slow_job_past_its_cap_mostly_appends(tmp_path):
    files = LogFiles(str(tmp_path))
    writer, rewrites, start = LogWriter(DataFolder(str(tmp_path)), files, "a", 2000), 0, 0
    for _ in range(1000):
        writer.write(b"123456789\n")
        writer.save_tail()
        part = files.read("a", -10, 10)
        assert (part.content, part.total) == (b"123456789\n", writer.total)
        rewrites, start = rewrites + (part.omitted != start), part.omitted
    writer.close()
    assert rewrites <= 10_000 / 500
