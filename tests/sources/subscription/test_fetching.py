"""Private repositories, proxies, archives and single scripts, against a server of our own."""

import io
import shutil
import tarfile
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from qinglong.model.errors import QinglongError
from qinglong.model.subscription import Kind, SubscriptionSettings
from qinglong.sources.subscription.download import Download
from qinglong.sources.subscription.unpacking import Unpacker
from tests.support.upstream import script

PASSWORD = "pass-7f3a91c2"


def tar_of(files, mode="w:gz"):
    """A Path is a link's target."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, Path):
                member.type, member.linkname, content = tarfile.SYMTYPE, str(content), ""
            member.size = len(content.encode())
            archive.addfile(member, io.BytesIO(content.encode()))
    return packed.getvalue()


def zip_of(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def test_a_login_reaches_no_command_line_log_file_or_job(tea, forge):
    command_lines = []

    def note_command_lines():
        waiting = [str(tea.site.servers[0].pid)]
        for pid in waiting:
            with suppress(OSError):
                command_lines.append(Path(f"/proc/{pid}/cmdline").read_text())
                waiting += Path(f"/proc/{pid}/task/{pid}/children").read_text().split()

    forge.login, forge.on_request, url = f"me:{PASSWORD}", note_command_lines, f"{forge.url}/someone/tea"
    assert "--credential" in tea.subscribe({"a.sh": script("A", "env")}, url=url, code="fetch_failed")
    tea.subscribe(url=url.replace("//", f"//me:{PASSWORD}@"), secrets=["*"])
    tea.site.apply('[tasks.own]\nrun = "env"\nsecrets = ["*"]')
    assert "LOGIN" not in tea.output("tea.a") + tea.output("own")
    assert any("remote-http" in line for line in command_lines) and PASSWORD not in "".join(command_lines)
    assert [
        path for path in tea.site.data.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()
    ] == []

    forge.login = "me:changed"
    assert "Check the secret SUBSCRIPTION_TEA_LOGIN" in tea.sync(code="fetch_failed")
    tea.site.perform("subscription.delete", subscription="tea")
    assert tea.site.read("secret.list")["secrets"] == []


def test_a_login_never_replaces_that_of_a_subscription_with_a_like_name(site, forge):
    site.cli("subscribe", forge.url.replace("//", "//me:one@") + "/me/tea", "--name", "a-b", "--detach")
    other = forge.url.replace("//", "//me:two@") + "/me/coffee"
    assert "a-b follows another URL" in site.cli("subscribe", other, "--name", "a__b", "--detach", code=1).stderr
    site.cli("subscribe", other, "--name", "a-b", "--detach")


@pytest.mark.parametrize(("written", "password"), [("pass/7f3a", "pass/7f3a"), ("p%C3%A4ss%40", "päss@")])
def test_any_password_is_taken_out_of_the_url(tea, forge, written, password):
    # The user's name is an address on loopback, in case it is ever taken for the host.
    forge.login, url = f"127.0.0.1:{password}", f"{forge.url}/someone/tea"
    tea.subscribe({"a.sh": script("A")}, url=url.replace("//", f"//127.0.0.1:{written}@"))
    assert tea.get()["url"] == url


def test_a_branch_is_followed_past_a_tag_of_its_name(tea):
    tagged = tea.upstream.commit({"a.sh": script("A")})
    tea.upstream.git("tag", "main")
    tea.upstream.git("tag", "v1")
    latest = tea.upstream.commit({"b.sh": script("B")})
    tea.subscribe(branch="main")
    assert tea.get()["commit"] == latest and "no news" in tea.sync()
    tea.subscribe(branch="v1")
    assert tea.get()["commit"] == tagged and "no news" in tea.sync()


def test_git_goes_through_the_proxy(tea, forge):
    tea.site.env = {name: value for name, value in tea.site.env.items() if name.lower() != "no_proxy"}
    tea.subscribe({"a.sh": script("A")}, url=f"{forge.url}/someone/tea", proxy=forge.url)
    assert forge.requests and all(path.startswith("http://") for path in forge.requests)


def test_an_archive_and_a_single_script_need_no_git(tea, forge):
    programs = tea.site.root / "bin"
    programs.mkdir()
    (programs / "bash").symlink_to(shutil.which("bash"))
    tea.site.env["PATH"] = str(programs)
    assert "git is not installed" in tea.site.cli("subscribe", tea.upstream.path, code=1).stderr
    assert tea.site.read("subscription.list")["subscriptions"] == []

    forge.files = {"tea.zip": zip_of({"tea-main/a.sh": script("A", "echo zip")}), "签到.sh": b"echo single"}
    tea.subscribe(url=f"{forge.url}/tea.zip")
    assert tea.output("tea.a") == "zip\n" and "no news" in tea.sync()
    tea.subscribe(url=f"ql raw {forge.url}/签到.sh")
    (task_id,) = tea.ids()
    forge.files["签到.sh"] = b""
    assert "empty file" in tea.sync(code="fetch_failed")
    assert tea.output(task_id) == "single\n"


def download(forge, folder, name, content):
    forge.files[name] = content
    settings = SubscriptionSettings(url=f"{forge.url}/{name}", kind=Kind.SCRIPT if name[-3:] == ".sh" else Kind.ARCHIVE)
    unpacker = Unpacker(f"{folder}/scratch/files")
    Download(settings, "", f"{folder}/scratch").fetch(None, unpacker, f"{folder}/tree")
    return unpacker


def test_no_path_or_link_of_an_archive_leads_out(forge, tmp_path):
    files = {
        "top/a": "a",
        "../up": "x",
        f"{tmp_path}/full": "x",
        "top/out": tmp_path,
        "top/out/in": "x",
        "top/b": Path("a"),
    }
    assert len(download(forge, tmp_path, "a.tgz", tar_of(files)).left_out) == 3
    found = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file())
    assert found == ["tree/a", "tree/b", "tree/out/in"]


WHOLE = {"a.sh": "echo a", "b.sh": "echo b"}


@pytest.mark.parametrize(
    ("name", "content", "claimed", "words"),
    [
        ("a.sh", b"echo", 100, "cut short"),
        ("a.sh", b"echo", 2**30, "more than 512 MiB"),
        ("a.sh", b"\n<!DOCTYPE html><p>Sign in", None, "a web page"),
        ("a.tar", tar_of(WHOLE, "w")[:1024], None, "cut short"),
        ("a.tgz", tar_of(WHOLE)[:-40], None, "cannot be read"),
        ("a.zip", zip_of(WHOLE)[:-40], None, "cannot be read"),
    ],
    ids=range(6),
)
def test_a_bad_download_is_named(forge, tmp_path, name, content, claimed, words):
    forge.claimed_length = claimed
    with pytest.raises(QinglongError, match=words):
        download(forge, tmp_path, name, content)


def test_a_zip_keeps_names_that_it_does_not_mark_as_utf8(tea, forge):
    archive = zip_of({"a.sh": script("A", "cat 数据 茶"), "XXXXXX": "unmarked ", "茶": "marked"})
    forge.files["tea.zip"] = archive.replace(b"XXXXXX", "数据".encode())
    tea.subscribe(url=f"{forge.url}/tea.zip")
    assert tea.output("tea.a").strip() == "unmarked marked"
