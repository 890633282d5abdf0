import tomllib
import tracemalloc

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from qinglong.model.errors import InputError
from qinglong.model.toml import parse_toml

DOTS = "a." * 10_000 + "a"
COSTLY = {
    "key": f"{DOTS} = 1",
    "heading": f"[{DOTS}]",
    "list heading": f"[[{DOTS}]]",
    "inline": f"x = {{ {DOTS} = 1 }}",
    "quoted parts": "\"=\" . ','\t." * 5000 + "a = 1",
    "number": "x = 0x" + "f" * 20_000,
}


@pytest.mark.parametrize("kind", COSTLY)
def test_costly_text_is_refused_before_it_is_parsed(kind):
    content = f"ok = '''\n'''\n{COSTLY[kind]}".encode()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"line 3 has .* the limit of"):
            parse_toml(content)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_tables_can_be_limited():
    content = "".join(f"k{n}.b.c = '...[[[' # ...\n" for n in range(50)).encode()
    assert len(parse_toml(content, most_tables=100)) == 50
    with pytest.raises(InputError, match="limit of 99 tables"):
        parse_toml(content, most_tables=99)


PIECES = st.lists(st.sampled_from(['"', "'", '"""', "'''", "\\", '\\"', "\n", "#", " ", "a." * 20]), max_size=6)


@settings(max_examples=500)
@given(PIECES.map("".join), st.sampled_from(['"', "'", '"""', "'''"]))
def test_dots_count_outside_strings_and_comments_and_only_there(text, quote):
    document = f"x = {quote}{text}{quote}\n"
    try:
        expected = tomllib.loads(document)
    except tomllib.TOMLDecodeError:
        document = tomli_w.dumps(expected := {"x": text}, multiline_strings=len(quote) == 3)
    assert parse_toml(document.encode()) == expected
    with pytest.raises(InputError, match="dotted key"):
        parse_toml(f"{document}{'b.' * 20}b = 1".encode())
