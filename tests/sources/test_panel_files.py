import gzip
import io
import os
import tarfile

import pytest

from qinglong.model.errors import InputError
from qinglong.sources.qinglong2 import files as panel_files
from qinglong.sources.qinglong2.files import PanelFiles
from tests.support.panel import make_backup, make_folder

COPIED = {"db/database.sqlite", "data/scripts/a.py"}


def read(source, staging, copy=True):
    staging.mkdir()
    files = PanelFiles(str(staging), copy)
    files.read(str(source), lambda done, total: None)
    return files


def written(staging):
    return {str(path.relative_to(staging)) for path in staging.rglob("*") if path.is_symlink() or not path.is_dir()}


def member(name, kind=tarfile.REGTYPE, link="", content=b"x"):
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.size = kind, link, len(content) * (kind == tarfile.REGTYPE)
    return info, io.BytesIO(content)


def test_archive_members_that_are_not_plain_files_inside_scripts_are_never_written(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    extra = [
        member("data/scripts/../../../outside/up"),
        member(f"{outside}/absolute"),
        member("data/scripts/link", tarfile.SYMTYPE, str(outside)),
        member("data/scripts/link/through"),
        member("data/scripts/hard", tarfile.LNKTYPE, "data/db/database.sqlite"),
        member("data/scripts/device", tarfile.CHRTYPE),
        member("data/scripts/pipe", tarfile.FIFOTYPE),
        member("data/scripts/a.py/below"),
        member("data/scripts/" + "n" * 300),
        member("data/scripts/" + "d/" * 1500 + "deep"),
        member("data/scripts/core.12", content=b"\x7fELF"),
        member("data/scripts/__pycache__/a.pyc"),
        member("data/dep_cache/big"),
    ]
    files = read(make_backup(tmp_path / "old", files={"scripts/a.py": ""}, extra=extra), tmp_path / "new")
    assert written(tmp_path / "new") == {*COPIED, "data/scripts/link/through"}
    assert not os.listdir(outside)
    assert sum(files.skipped_counts.values()) == 10
    assert files.other_folders == {"dep_cache"}


def test_folder_links_pipes_and_oversized_files_are_skipped(tmp_path):
    data = make_folder(tmp_path / "old", files={"scripts/a.py": "", "scripts/huge": "", "config/auth.json": "{}"})
    os.truncate(data / "scripts/huge", panel_files.LARGEST_FILE + 1)
    (data / "scripts/loop").symlink_to(".")
    (data / "config/config.sh").symlink_to("auth.json")
    os.mkfifo(data / "scripts/pipe")
    (data / "scripts/a.py").chmod(0o4755)
    files = read(data.parent, tmp_path / "new")
    assert written(tmp_path / "new") == COPIED
    assert (sum(files.skipped_counts.values()), files.settings) == (5, {})
    assert (tmp_path / "new/data/scripts/a.py").stat().st_mode & 0o7100 == 0o100


def test_without_copying_it_still_finds_the_scripts_that_use_the_panel(tmp_path):
    scripts = {"scripts/a.py": "x" * (256 * 1024 - 2) + "QLAPI", "scripts/b/c.js": "'/open/envs'", "scripts/d.sh": ""}
    files = read(make_backup(tmp_path / "old", files=scripts), tmp_path / "new", copy=False)
    assert files.panel_users == {"a.py", "b/c.js"}
    assert written(tmp_path / "new") == {"db/database.sqlite"}


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(panel_files, "MOST_FILES", 3)
    with pytest.raises(InputError, match="more than the limit of 3 files"):
        read(make_backup(tmp_path / "old"), tmp_path / "new")


def long_name_header():
    header = tarfile.TarInfo("name")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 2**32
    return header.tobuf(tarfile.GNU_FORMAT) + bytes(2**21)


@pytest.mark.parametrize(
    "damage",
    [
        lambda packed: b"",
        lambda packed: b"PK\x03\x04" + packed,
        lambda packed: packed[: len(packed) // 2],
        lambda packed: packed[:-8] + bytes(8),
        lambda packed: gzip.decompress(packed).rstrip(b"\0"),
        lambda packed: gzip.compress(gzip.decompress(packed).replace(b"scripts/tea.py", b"scripts/tee.py")),
        lambda packed: gzip.compress(long_name_header()),
    ],
)
def test_damaged_archive_is_refused(tmp_path, damage):
    backup = make_backup(tmp_path / "old")
    backup.write_bytes(damage(backup.read_bytes()))
    with pytest.raises(InputError, match="damaged or is not a tar archive"):
        read(backup, tmp_path / "new")


def test_archive_that_a_browser_has_unzipped_reads_the_same(tmp_path):
    backup = make_backup(tmp_path / "old", files={"scripts/a.py": ""})
    backup.write_bytes(gzip.decompress(backup.read_bytes()))
    read(backup, tmp_path / "new")
    assert written(tmp_path / "new") == COPIED
