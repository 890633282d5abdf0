"""Importing again over what release 0.1.0 imported. released/make.py says what is there."""

import copy
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.sources.released.make import CRONTAB, FIXTURES
from tests.support.importing import definitions, enabled, import_panel, output, secret, task_file
from tests.support.panel import SAMPLE_TABLES, make_folder

IDS = {"tea", "tea-conc", "weather", "clean", "slow", "then", "takes-a-second-or-two"}


@pytest.fixture
def old(site):
    """The data folder has moved since, so the tasks still name the scripts' old place."""
    shutil.copytree(FIXTURES / "data", site.data)
    site.folder.create(database=False)
    with closing(sqlite3.connect(site.folder.database)) as database:
        database.executescript(f"{(FIXTURES / 'qinglong.sql').read_text()} PRAGMA journal_mode = WAL;")
    assert definitions(site).keys() == IDS
    return site


def test_a_panels_ledger_is_taken_over_whole(old, tmp_path):
    tables = copy.deepcopy(SAMPLE_TABLES)
    tables["Envs"][0]["value"] = "id=uno"
    for _ in range(2):
        import_panel(old, make_folder(tmp_path, tables), "--enable")
        now = definitions(old)
        assert (now.keys(), enabled(old)) == (IDS, {"tea-conc", "clean"})
        assert (now["tea"]["schedule"], secret(old, "CITY")) == ("31 8 * * *", "mine")
        assert "id=uno" in secret(old, "TEA_CK")
        assert ("sandbox" in now["clean"], now["clean"]["secrets"]) == (False, ["*"])
    assert not (old.data / "imported/qinglong2.json").exists()
    assert output(old, "clean") == "keep=14 mode=deep\n"


@pytest.mark.parametrize("has_ledger", [True, False])
def test_a_crontabs_tasks_keep_their_ids(old, has_ledger):
    if not has_ledger:
        shutil.rmtree(old.data / "imported")
    old.cli("import", "crontab", "-", input=CRONTAB)
    assert definitions(old).keys() == IDS
    assert secret(old, "KEY_2") is None


def test_a_backup_without_the_ledger_gets_its_scripts_and_no_duplicates(old, tmp_path):
    shutil.rmtree(old.data / "imported")
    import_panel(old, make_folder(tmp_path))
    assert (definitions(old).keys(), definitions(old)["tea"]["schedule"]) == (IDS | {"tea-desi"}, "31 8 * * *")
    assert output(old, "clean") == "keep=14 mode=deep\n"


def test_the_owner_can_move_them_into_the_sandbox(old, tmp_path):
    import_panel(old, make_folder(tmp_path), "--sandbox")
    now = definitions(old)
    assert (now.keys(), now["clean"]["sandbox"], now["clean"]["secrets"]) == (IDS, True, ["qinglong2:*"])
    assert output(old, "clean") == "keep=14 mode=deep\n"


@pytest.mark.parametrize("content", ["{", "[]", '{"home": null, "origin": "", "tasks": {"a": [1]}, "secrets": {}}'])
def test_a_damaged_ledger_file_is_named(old, content):
    task_file(old, "crontab").parent.with_suffix(".json").write_text(content)
    assert "crontab.json, is damaged" in old.cli("import", "crontab", "-", input=CRONTAB, code=2).stderr
