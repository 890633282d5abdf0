"""What can be told from the console's files alone."""

import json
import re
from pathlib import Path
from posixpath import normpath

import qinglong
from qinglong.diagnosis import words
from qinglong.diagnosis.reply import WAITING
from qinglong.model import reasons

_FOLDER = Path(qinglong.__file__).parent / "console"
FILES = {str(path.relative_to(_FOLDER)): path.read_text() for path in _FOLDER.rglob("*.*")}
MODULES = {name: text for name, text in FILES.items() if name.endswith(".js")}
_STRING = r'"(?:[^"\\]|\\.)*"'


def _entries(section):
    """The pairs of every table: 0 for those before the line "# Sentences", and 2 for those after it."""
    tables = (text.partition("# Sentences\n")[section] for name, text in FILES.items() if name.endswith(".tsv"))
    return [line.split("\t") for table in tables for line in table.splitlines() if line and line[0] != "#"]


CHINESE, SENTENCES = dict(_entries(0)), dict(_entries(2))
ENGLISH = {
    json.loads(call) for text in MODULES.values() for call in re.findall(rf"(?<!function )\bt\(({_STRING}|.)", text)
}
CODED = {key for key in CHINESE if re.fullmatch(r"[a-z]+\.\w+", key)}


def test_the_console_is_under_200_kib():
    assert sum(len(text.encode()) for text in FILES.values()) < 200 * 1024


def _key_of(english):
    """A long text's key is its first words and an ellipsis."""
    short = [key for key in CHINESE if key.endswith("…") and english.startswith(key[:-1])]
    assert english in CHINESE or len(short) == 1, english
    return english if english in CHINESE else short[0]


def test_every_english_text_has_its_own_chinese_and_none_is_left_over():
    assert sorted(map(_key_of, ENGLISH)) == sorted(set(CHINESE) - CODED)
    assert (len(_entries(0)), len(_entries(2))) == (len(CHINESE), len(SENTENCES))


def test_both_languages_fill_in_the_same_values():
    for english in ENGLISH:
        chinese = CHINESE[_key_of(english)]
        assert sorted(re.findall(r"\{\d\}", english)) == sorted(re.findall(r"\{\d\}", chinese)), english


def test_every_code_that_the_server_words_has_its_chinese():
    codes = {
        "cause": reasons.CAUSES,
        "advice": words.ADVICE,
        "signal": words._SIGNALS,
        "exit": words._EXIT_CODES,
        "cancel": words._CANCELLATIONS,
        "unfired": reasons._NOT_RUN,
        "waiting": set(WAITING.shapes["reason"].schema()["enum"]) - {"approval"},
    }
    assert {f"{kind}.{code}" for kind, each in codes.items() for code in each} - CODED == set()


def test_nothing_parses_text_as_markup():
    sinks = r"innerHTML|outerHTML|insertAdjacentHTML|setHTML|srcdoc|DOMParser|document\.write|createContextualFragment"
    assert [name for name, text in MODULES.items() if re.search(sinks, text)] == []


def _imported(name):
    paths = re.findall(r'from "(\..+?)"', MODULES[name])
    return {name}.union(*(_imported(normpath(f"{name}/../{path}")) for path in paths))


def test_no_page_asks_for_more_files_at_once_than_the_edge_profile_admits():
    """Behind an HTTP/2 proxy, a browser does not stop at six connections."""
    frame = _imported("main.js")
    assert max(len(frame) + 4, *(len(_imported(name) - frame) for name in MODULES)) <= 4 + 12
