"""Our notify.py and sendNotify.js, under the real Python and Node."""

import os
import subprocess
import sys

import pytest

from qinglong.scripts.notifiers import add_notifiers

PYTHON = "from notify import send\nsend('签到', 'one\\ntwo', BARK_GROUP='x')\nsend('muted', 'x')"
NODE = "(async () => { await n.sendNotify('签到', 'one\\ntwo', {}, 'by me'); await n.sendNotify('muted', 'x') })()"


def tree_of(tmp_path, files):
    for name, text in files.items():
        (path := tmp_path / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "tree"


@pytest.mark.parametrize(
    ("script", "text", "others"),
    [
        ("a.py", PYTHON, {}),
        ("sub/deep/a.py", PYTHON, {"sub/deep/notify.py": "import requests"}),
        ("sub/a.js", f"const n = require('./sendNotify');{NODE}", {}),
        ("sub/deep/a.js", f"const n = require('../sendNotify.js');{NODE}", {}),
        ("a.js", f"const n = require('./utils/sendNotify');{NODE}", {"utils/sendNotify.js": "require('got')"}),
        ("a.mjs", f"import * as n from './sendNotify.js';{NODE}", {}),
        ("sub/a.js", f"import n from './sendNotify.js';{NODE}", {"package.json": '\ufeff{"type": "module"}'}),
    ],
)
def test_a_script_reaches_the_notify_file(tmp_path, script, text, others):
    tree = tree_of(tmp_path, {script: text, **others})
    add_notifiers(str(tree))
    program = sys.executable if script.endswith(".py") else "node"
    variables = {"PATH": os.environ["PATH"], "QINGLONG_NOTIFY": str(tmp_path / "sent"), "SKIP_PUSH_TITLE": "muted"}
    subprocess.run([program, tree / script], env=variables, check=True)
    assert (tmp_path / "sent").read_text() == "签到\none\ntwo\n\n"


def test_it_spares_packages_links_and_the_files_that_are_asked_for(tmp_path):
    tree = tree_of(tmp_path, {"node_modules/x/index.js": "", "notify.py": "own", "../outside": "private"})
    (tree / "sendNotify.js").symlink_to(tmp_path / "outside")
    add_notifiers(str(tree), keep=lambda path: path == "notify.py")
    assert ((tree / "notify.py").read_text(), (tmp_path / "outside").read_text()) == ("own", "private")
    assert list(tree.rglob("sendNotify.js")) == [tree / "sendNotify.js"]
