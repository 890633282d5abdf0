import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qinglong.model.definition import encode, normalise_task
from qinglong.model.errors import InputError
from qinglong.model.limits import TASK_FILE_BYTES
from qinglong.model.taskfile import parse_task_file, render_task_file

FILE = """# 备份
[tasks.backup]
name = "每晚备份"
run = '''
tar czf x.tgz \\
  /etc
'''
"""


def parsed(content, folder="/srv"):
    return parse_task_file(content, folder, "UTC")


@pytest.mark.parametrize(
    "saved",
    [FILE, "\ufeff" + FILE, FILE.replace("\n", "\r\n"), FILE.replace("[tasks", "  [Tasks").replace("name", "Name ")],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    expected = {"name": "每晚备份", "run": "tar czf x.tgz \\\n  /etc\n", "workdir": "/srv"}
    assert parsed(saved.encode()) == {"backup": expected}


REFUSALS = [
    (FILE.encode("gbk"), "line 1 is not UTF-8"),
    (FILE.encode("utf-16"), "Save the file as UTF-8"),
    (b"\xef\xbb\xbf\n\n\xff", "line 3 is not UTF-8"),
    (FILE.replace("\n", "\r").encode(), "LF or CRLF"),
    (f"```toml\n{FILE}```".encode(), "Remove the ```"),
    (FILE.replace("name = ", "name =\u00a0").encode(), "NO-BREAK SPACE"),
    (FILE.replace('"每晚备份"', "“backup”").encode(), "LEFT DOUBLE QUOTATION MARK"),
    (b"[tasks.a]\nrun = echo hi", "Text needs quotes"),
    (b'[tasks.a]\nrun = "grep \\d x"', "single quotes"),
    (b'[tasks.a]\nrun = "x"\n[tasks.a]\n', "line 3"),
    (b'[task.a]\nrun = "x"', "Did you mean 'tasks'?"),
    (b'[[tasks]]\nrun = "x"', "like [tasks.backup]"),
    (b'[tasks]\nrun = "x"', "tasks.run: must be a table"),
    (b"a = " + b"[" * 100_000, "not valid TOML"),
    (b"#" * (TASK_FILE_BYTES + 1), "8 MiB"),
    ("".join(f"[tasks.t{n}]\n" for n in range(10_001)).encode(), "10,000 tasks"),
]


@pytest.mark.parametrize(("content", "words"), REFUSALS, ids=range(len(REFUSALS)))
def test_a_refusal_names_the_cause(content, words):
    with pytest.raises(InputError) as refusal:
        parsed(content)
    assert words in refusal.value.message


_AWKWARD = st.sampled_from(["\r\n", "\r", "\n", '"""', "'''", "\\", "\\r", "\t", "\x1b", "\x7f", " ", "\ufeff", '"'])
_TEXT = st.lists(_AWKWARD | st.characters(codec="utf-8", exclude_characters="\0"), max_size=6).map("".join)
# A here-document may hold any character.
_COMMAND = _TEXT.map("x <<{}".format) | st.lists(_TEXT, max_size=3).map(lambda rest: ["x", *rest])
_NAME = st.sampled_from(["A", "b_2", "secret", "output"])
_SECRET = st.fixed_dictionaries({"secret": _NAME, "split": _TEXT.filter(bool)}, optional={"pick": st.just("1-max")})
_STEP_KEYS = {
    "env": st.dictionaries(_NAME, _TEXT | st.integers() | _SECRET),
    "for_each": st.lists(_TEXT, max_size=3) | _SECRET,
    "timeout": st.integers(1, 10**6),
    "required": st.booleans(),
    "workdir": st.sampled_from(["sub", "~", "/opt"]),
}
_STEP = st.fixed_dictionaries({"run": _COMMAND}, optional=_STEP_KEYS)
_STEPS = st.dictionaries(st.sampled_from(["z", "a-1", "9", "run"]), _STEP, min_size=1).map(lambda s: {"steps": s})
_TASK_KEYS = {
    "name": _TEXT,
    "enabled": st.booleans(),
    "schedule": st.lists(st.sampled_from(["@Daily", "5/20 22-2 ? * mon", "@reboot"]), max_size=3),
    "params": st.dictionaries(_NAME, _TEXT | st.booleans()),
}
_TASK = st.builds(dict.__or__, _STEP | _STEPS, st.fixed_dictionaries({}, optional=_TASK_KEYS))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(["a", "b.c", "1"]), _TASK))
def test_what_is_exported_applies_as_unchanged_from_any_folder(written):
    stored = {task_id: normalise_task(task_id, raw, "/srv", "Asia/Shanghai") for task_id, raw in written.items()}
    # As text, since a revision is the same only if its steps keep their order.
    assert encode(parsed(render_task_file(stored).encode(), "/elsewhere")) == encode(stored)
