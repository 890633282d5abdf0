import tomllib

from hypothesis import given, settings
from hypothesis import strategies as st

from qinglong.model import toml_edit

AWKWARD = st.text("a中 '\"\\#=[]{}.,\n\r\t", max_size=8)
VALUES = st.recursive(
    AWKWARD | st.integers(0, 9) | st.booleans(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(AWKWARD, inner, max_size=2),
    max_leaves=4,
)
TYPED = """# one
run = '''
[ -d /tmp ]
timeout=5 # no comment
''' # two
"secrets" = [ # three
  "A", "]", # four
]
env.A = "x=y"
env . 'B' = { secret = "B" } # five

[params] # six
timeout = "1s"
# seven"""
COMMENTS = sorted(f"# {word}" for word in ("one", "two", "three", "four", "five", "six", "seven"))


@settings(max_examples=150)
@given(
    st.sampled_from([TYPED, TYPED.replace("\n", "\r\n")]),
    st.dictionaries(st.sampled_from(["run", "secrets", "env", "params", "timeout"]), st.none() | VALUES),
)
def test_an_edit_changes_its_key_alone_and_keeps_every_comment(text, changes):
    wanted = {key: value for key, value in (tomllib.loads(text) | changes).items() if value is not None}
    for key, value in changes.items():
        text = toml_edit.with_key(text, (), key, value)
    assert tomllib.loads(text) == wanted
    assert sorted(toml_edit.comments(text).splitlines()) == COMMENTS


def test_a_key_is_found_on_its_line_whatever_the_strings_hold():
    lines = {("run",): 2, ("secrets",): 6, ("env",): 9, ("env", "B", "secret"): 10, ("params", "timeout"): 13}
    assert {path: toml_edit.line_of(TYPED, path) for path in lines} == lines
    assert toml_edit.line_of(TYPED, ("timeout",)) is None
    assert toml_edit.line_of("[steps.a]\nrun = 1\n[steps.A]\nRun = 1", ("steps", "A", "Run")) == 4
