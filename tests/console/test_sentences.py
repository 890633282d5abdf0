"""What the server can say in the console has its Chinese. The messages are read from the server's source."""

import ast
import re
from fnmatch import fnmatch
from pathlib import Path

import pytest

import qinglong
from tests.console import worded_in
from tests.console.test_files import CHINESE, SENTENCES

PACKAGE = Path(qinglong.__file__).parent
# Stands for each value that a message is given.
VALUE = "X"
# Their words go to the service's log, or to nobody.
_UNSEEN_CALLS = {"StoreError", "untrusted", "ValueError", "TypeError", "RuntimeError", "Operation", "report", "command"}
_WORD = re.compile(r"(?<!\S)[A-Z]?[a-z]+(?=[ .,:]|$)")
_SQL = re.compile(r"\s*(SELECT|INSERT|UPDATE|DELETE) ")

SHOWN = (
    # Refusals of what the console can ask for.
    "admission/gate.py",
    "control/runs.py",
    "http/transport.py",
    "operations/callers.py:TokenCaller",
    # Why a task does not run.
    "diagnosis/obstacles.py:find_obstacle",
    "diagnosis/readiness.py",
    # The detail and the advice of a failed step.
    "control/attempts.py",
    "control/inputs.py",
    "diagnosis/missing_modules.py:advice_for",
    "engine/executor.py",
    "engine/membership.py",
    "model/environment.py",
    "model/workflow.py",
    "process/*",
    "scripts/advice.py",
    *worded_in.SHOWN,
)
NOT_SHOWN = (
    # The console asks again by itself, or has words of its own for these.
    "admission/gate.py:Gate:*token",
    "admission/gate.py:Gate:X is required",
    "admission/gate.py:Gate:Too many failed*",
    "admission/gate.py:Gate:Wait a minute",
    "admission/gate.py:_DENIALS",
    "control/runs.py:_check_room_to_wait",
    "control/runs.py:_repeated",
    "http/transport.py:_MALFORMED",
    # The console sends no such request.
    "control/runs.py:decide:*no such step",
    "control/runs.py:start:*param*",
    "http/transport.py:*:*headers*",
    # For a webhook's caller, /readyz, doctor and the service's log.
    "admission/gate.py:Gate:Proof*",
    "diagnosis/readiness.py:_STORE_FAULTS",
    "diagnosis/readiness.py:check_ready",
    "engine/executor.py:Executor",
    "process/child.py:_forgotten",
    "process/sandbox/host.py:describe",
    "process/supervisor.py",
    # Lists of names, and pieces of sentences that are translated whole.
    "control/inputs.py:*:outputs of X",
    "control/runs.py:_one_copy",
    "diagnosis/obstacles.py:find_obstacle:* firing is",
    "diagnosis/obstacles.py:find_obstacle:* firings are",
    "diagnosis/obstacles.py:find_obstacle:it is not kept alive",
    "diagnosis/obstacles.py:find_obstacle:no schedule fires",
    "diagnosis/obstacles.py:find_obstacle:*started no run*",
    "process/mounts.py",
    "process/program.py:Program:* ha[sv]*",
    "process/program.py:_raise_unless_missing",
    "process/sandbox/grants.py:Protected:[pt]*",
    "process/sandbox/grants.py:_*",
    "process/sandbox/refusal.py:_[A-Z]*",
    "process/sandbox/refusal.py:_about_path:Its sandbox X X",
    "scripts/advice.py:*:packages add*",
    *worded_in.NOT_SHOWN,
)
# For sentences that the server puts together from pieces.
COMPOSED = ("Its sandbox does not show {0}",)


def _text(node):
    if isinstance(node, ast.JoinedStr):
        return "".join(part.value if isinstance(part, ast.Constant) else VALUE for part in node.values)
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _is_passed_over(node):
    if isinstance(node, ast.Expr) and _text(node.value) is not None:
        return True
    if not isinstance(node, ast.Call):
        return False
    has_chinese_by_code = any(f"error.{_text(argument)}" in CHINESE for argument in node.args)
    called = node.func.attr if isinstance(node.func, ast.Attribute) else getattr(node.func, "id", "")
    return has_chinese_by_code or called in _UNSEEN_CALLS


def _messages(node, place):
    """Each text of several words, with the module and the top-level name that it is in."""
    if _is_passed_over(node):
        return
    if (text := _text(node)) is not None:
        if len(_WORD.findall(text)) > 1 and not _SQL.match(text):
            yield place, text
        return
    for child in ast.iter_child_nodes(node):
        name = getattr(child, "name", None) or (isinstance(child, ast.Assign) and ast.unparse(child.targets[0]))
        yield from _messages(child, f"{place}:{name or ''}" if isinstance(node, ast.Module) else place)


def _is_among(place, patterns):
    return any(fnmatch(place, pattern) or fnmatch(place, f"{pattern}:*") for pattern in patterns)


def _sentences(message):
    # A value after a sentence's end is another sentence, such as a suggestion.
    message = re.sub(rf"(?<=[.?]){VALUE}+\b", "", message).strip()
    parts = (re.sub(r"[.?]$", "", part) for part in re.split(r"(?<=[.?]) (?=[A-Z']|git says)", message))
    return [part for part in parts if part != VALUE]


@pytest.fixture(scope="module")
def said():
    """Every sentence in the source, with its place."""
    modules = {str(path.relative_to(PACKAGE)): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}
    messages = (each for name, tree in modules.items() for each in _messages(tree, name))
    return {(place, sentence) for place, message in messages for sentence in _sentences(message)}


def _pattern(english):
    return re.compile(re.sub(r"\\\{\d\\\}|…", ".*?", re.escape(english)), re.S)


def test_every_sentence_that_the_console_can_show_has_its_chinese(said):
    patterns = [_pattern(english) for english in SENTENCES]
    shown = (each for each in said if _is_among(each[0], SHOWN) and not _is_among(":".join(each), NOT_SHOWN))
    missing = [f"{place}: {text}" for place, text in shown if not any(each.fullmatch(text) for each in patterns)]
    assert not missing, "\n".join(sorted(missing))


def test_no_pattern_and_no_place_is_left_over(said):
    texts, places = {text for _, text in said}, {":".join(each) for each in said}
    unused = [english for english in SENTENCES if not any(map(_pattern(english).fullmatch, texts))]
    assert sorted(set(unused) - {*COMPOSED, *worded_in.BY_LIBRARIES}) == []
    assert [each for each in (*SHOWN, *NOT_SHOWN) if not any(_is_among(place, [each]) for place in places)] == []


def test_a_translation_uses_only_the_values_of_its_pattern():
    for english, chinese in SENTENCES.items():
        values = re.findall(r"\{(\d)\}", english)
        assert values == [str(number) for number in range(len(values))], english
        assert set(re.findall(r"\{(\d)!?\}", chinese)) <= set(values), english
