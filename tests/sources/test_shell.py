import os
import random
import subprocess

import pytest

from qinglong.sources.plan import Plan
from qinglong.sources.qinglong2.config import read_config
from qinglong.sources.shell import literal, tokens


def test_literal_words_mean_what_they_mean_to_bash(tmp_path):
    rng = random.Random(2)
    pieces = [*"ab=&;# '\"\\$*~{}`", "杭", "\n", "''", '""', "\\$"]
    candidates = ("".join(rng.choices(pieces, k=rng.randint(1, 7))) for _ in range(20_000))
    words = [w for w in candidates if list(tokens(w)) == [("word", w, 1)] and literal(w) is not None]
    assert len(words) > 1000
    script = "".join(f"printf '%s\\0' {word}\n" for word in words)
    result = subprocess.run(["bash"], input=os.fsencode(script), cwd=tmp_path, capture_output=True, check=True)
    assert dict(zip(words, os.fsdecode(result.stdout).split("\0")[:-1], strict=True)) == {w: literal(w) for w in words}


@pytest.mark.parametrize(
    ("text", "exported", "reported"),
    [
        ("  export A='x y' B=\"p\\$q\" # note\n", {"A": "x y", "B": "p$q"}, []),
        ("A=1; export A\nB=2", {"A": "1"}, []),
        ('export A="one\ntwo"\nexport A+=!\nrm x', {"A": "one\ntwo!"}, [4]),
        ("export A=a#b*\nexport B=1\nunset B", {"A": "a#b*"}, []),
        ('export A=1\nexport A="$A&2"\nexport B=$(id)\nexport C=`id`', {}, [2, 3, 4]),
        ("if true; then\n  export A=1\nfi\nexport B=2", {"B": "2"}, [1, 2, 3]),
        ("case $1 in\n a.js)\n export A=1\n ;;\nesac\nexport B=2", {"B": "2"}, [1, 2, 3, 5]),
        ("f() {\nexport A=1\n}\nfunction g {\nexport C=1\n}\nexport B=2", {"B": "2"}, [1, 2, 3, 4, 5, 6]),
        ("list=(\n a=1\n)\nexport B=2", {"B": "2"}, ["1 to 3"]),
        ("A=$((1<<2))\nexport B=2", {"B": "2"}, [1]),
        ("cat <<'END'\nexport A=1\nEND\nexport B=2", {"B": "2"}, ["1 to 3"]),
        ("false &&\n export A=1\nexport C=1 | cat\nD=1 run", {}, ["1 to 2", 3, 4]),
        ('export B=2\nexport A="unclosed\nexport C=3\n', {"B": "2"}, ["2 to 3"]),
    ],
)
def test_config_gives_literal_assignments_and_reports_the_rest(text, exported, reported):
    plan = Plan()
    config = read_config(text, plan)
    assert {name: value for name, value in config.values.items() if name in config.exported and value} == exported
    assert [item.source for item in plan.entries] == [f"config.sh line {line}" for line in reported]


def test_config_report_holds_no_value():
    plan = Plan()
    read_config('export A="hunter2$B"\ncurl https://hunter2@example.invalid\nC=hunter2 run\n', plan)
    assert len(plan.entries) == 3
    assert "hunter2" not in repr(plan.entries)
