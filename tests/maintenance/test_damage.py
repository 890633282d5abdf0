import random
import shutil

import pytest

from qinglong.cli.main import main
from tests.support.filled import damage, files, let_go
from tests.support.waiting import wait_for


@pytest.mark.parametrize(("kept", "rubbish"), [(0, 999), (5000, 0), (0, 0)], ids=["overwritten", "cut", "emptied"])
def test_a_ruined_database_is_named_and_left_as_it_is(site, kept, rubbish):
    site.apply("tasks.t.run = 'true'")
    let_go(site)
    database = site.data / "qinglong.db"
    database.write_bytes(database.read_bytes()[:kept] + b"rubbish" * rubbish)
    site.write("data/logs/0123-a4.log", "from an earlier run")
    before = files(site.data)
    for words in (("runs",), ("run", "t"), ("serve", "--headless"), ("token", "create", "--role", "admin")):
        refusal = site.cli(*words, code=1).stderr
        assert "is damaged" in refusal
        assert "qinglong restore" in refusal
    assert files(site.data) == before


def test_one_bad_page_fails_only_what_needs_it(filled):
    site = filled.site
    site.apply("tasks.quick.run = 'true'")
    flow = site.runs(task_id="flow")[0]["id"]
    damage(site, "outputs")
    server = site.serve()
    assert server.get(f"runs/{flow}/steps", filled.token).status == 200
    site.start("flow")
    wait_for(lambda: "is damaged" in server.log, lambda: server.log, 10)
    assert site.wait(site.start("quick"))["status"] == "succeeded"
    assert server.stop() == 0


def test_damage_anywhere_gives_an_answer_or_a_message(filled, capsys, tmp_path):
    let_go(filled.site)
    whole, dice, refusals = (filled.site.data / "qinglong.db").read_bytes(), random.Random(1), 0
    for page in range(0, len(whole), 1024):
        data = shutil.copytree(filled.site.data, tmp_path / str(page))
        at = page + dice.choice((0, 8, 900))
        (data / "qinglong.db").write_bytes(whole[:at] + dice.randbytes(100) + whole[at + 100 :])
        for words in (["tasks"], ["why", "flow"], ["show", "flow"], ["doctor"]):
            refusals += main([*words, "--data", str(data)]) != 0
            said = capsys.readouterr()
            assert "Unexpected" not in said.err, (page, words)
    assert refusals > 20
