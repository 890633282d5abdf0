"""Scripts of one's own, and subscriptions to other people's."""

import random
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

from qinglong.store.places import script_folder
from tests.support.importing import import_panel
from tests.support.packages import make_wheel, use_local_packages
from tests.support.panel import make_folder
from tests.support.upstream import Upstream, script, serving


@pytest.fixture
def server(site):
    make_wheel(use_local_packages(site, site.root / "wheels"), "teapot", "1.0")
    return site.serve("--profile", "edge")


def test_a_script_is_written_run_and_never_saved_over_another_version(site, open_tab):
    site.secret("WHO", "somebody")
    file = Path(script_folder(site.folder, "default"), "jd", "签 到.sh")
    tab = open_tab("scripts")
    tab.button("New script").click()
    tab.page.get_by_label("Path").fill("../out.sh")
    tab.button("Edit", "dialog").click()
    tab.shows("must start within the script folder", "dialog")
    tab.page.get_by_label("Path").fill("jd/签 到.sh")
    tab.button("Edit", "dialog").click()
    source = tab.page.locator(".lines textarea")
    source.fill('echo "你好 ${#WHO}"\n')
    tab.button("Save and run").click()
    tab.page.get_by_label("Secrets").fill("WHO")
    tab.button("Start", "dialog").click()
    tab.shows("你好 8", ".log")

    tab.page.go_back()
    source.fill("echo mine\n")
    tab.page.reload()
    file.write_text("echo theirs\n")
    tab.button("Save and run").click()
    tab.shows("echo theirs", ".conflict")
    tab.button("Overwrite it").click()
    expect(tab.page.locator(".conflict")).to_have_count(0)
    tab.button("Save and run").click()
    tab.shows("mine", ".log")
    assert len(site.runs()) == 2

    tab.page.go_back()
    tab.button("Rename").click()
    tab.page.get_by_label("Path").fill("jd/sign.sh")
    tab.button("Rename", "dialog").click()
    tab.shows("sign.sh", "h1")
    tab.confirm("Delete")
    tab.shows("No scripts here.")
    assert list(file.parent.iterdir()) == []


def test_uploads_keep_every_byte_and_replace_only_when_asked(site, open_tab):
    folder = Path(script_folder(site.folder, "default"))
    files = {"big.bin": random.Random(1).randbytes(400_000), "win.py": b"\xef\xbb\xbfa = 1\r\nb = 2\r\n"}
    tab = open_tab("scripts")

    def upload(files):
        tab.button("Upload").click()
        chosen = [{"name": name, "mimeType": "text/plain", "buffer": content} for name, content in files.items()]
        tab.page.get_by_label("Files", exact=True).set_input_files(chosen)
        tab.button("Upload", "dialog").click()

    def on_disk():
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    upload(files)
    expect(tab.page.locator("dialog")).to_have_count(0)
    other = {"big.bin": files["big.bin"][::-1]}
    upload(other)
    tab.shows("were not replaced: big.bin", "dialog")
    assert on_disk() == files
    tab.page.get_by_label("Replace files").check()
    tab.button("Upload", "dialog").click()
    tab.link("big.bin").click()
    tab.shows("Only UTF-8 text")
    with tab.page.expect_download() as download:
        tab.button("Download").click()
    assert Path(download.value.path()).read_bytes() == other["big.bin"]

    tab.page.go_back()
    tab.link("win.py").click()
    tab.page.locator(".lines textarea").press("Control+End")
    tab.page.keyboard.type("c = 3\n")
    tab.button("Save").click()
    expect(tab.button("Save")).to_be_disabled()
    assert on_disk() == other | {"win.py": files["win.py"] + b"c = 3\r\n"}

    tab.page.go_back()
    tab.button("Packages").click()
    tab.page.get_by_label("pip").fill("teapot>=1,<2")
    tab.button("Install", "dialog").click()
    tab.shows("Succeeded", "h1")
    assert site.read("packages.list")["pip"] == ["teapot>=1,<2"]


def test_subscribe_from_a_pasted_line_on_a_phone_in_chinese(site, open_tab):
    upstream = Upstream(site.root / "forge" / "li" / "tea")
    body = 'import os\nprint(len(os.environ.get("TEA_COOKIE", "")), "个字符", os.environ.get("BANK"))'
    upstream.commit({"sign.py": script("喝茶签到", body), "other.py": script("别的")})
    site.secret("TEA_COOKIE", "cookie")
    site.secret("BANK", "password")
    tab = open_tab("subscriptions", locale="zh-CN", viewport={"width": 360, "height": 640})
    with serving(site.root / "forge") as forge:
        may_answer = threading.Event()
        may_answer.set()
        forge.on_request = lambda: may_answer.wait(60)
        tab.page.get_by_label("ql repo").fill(f"ql raw {forge.url}/gone.py")
        tab.button("预览").click()
        tab.shows(f"无法拉取 {forge.url}/gone.py：对方返回 HTTP 404。")
        tab.page.get_by_label("ql repo").fill(f"ql repo {forge.url}/li/tea “” “other”")
        tab.button("预览").click()
        expect(tab.page.locator(".report b")).to_have_text(["喝茶签到"])
        assert site.read("subscription.list")["subscriptions"] == []
        assert tab.page.evaluate("document.documentElement.scrollWidth") <= 360
        tab.page.get_by_label("TEA_COOKIE").check()
        tab.button("订阅").click()
        tab.shows("最近同步成功", "main > .facts")
        expect(tab.page.locator(".grants label")).to_have_text(["BANK"])

        tab.link("脚本").last.click()
        tab.shows("other.py", ".list")
        tab.go("tasks/tea.sign")
        tab.link("sign.py").click()
        tab.shows("tea/sign.py", "h1")
        tab.button("保存并运行").click()
        tab.shows("6 个字符 None", ".log")
        assert site.runs()[0]["taskId"] == "tea.sign"

        tab.go("subscriptions/tea")
        upstream.commit({"more.py": script("新脚本")})
        may_answer.clear()
        tab.button("同步").click()
        tab.shows("最近同步运行中", "main > .facts")
        may_answer.set()
        tab.shows("新脚本", ".changes")
        tab.page.get_by_label("BANK").check()
        tab.button("授权").click()
        tab.shows("TEA_COOKIEBANK", "main > .facts")
        tab.button("设置").click()
        tab.page.get_by_label("分支").fill("gone")
        tab.button("保存", "dialog").click()
        tab.shows("无法拉取订阅的脚本", ".diagnosis")
        tab.shows("git 报告：", ".diagnosis > p")
        assert site.read("subscription.get", subscription="tea")["subscription"]["exclude"] == "other"
    tab.confirm("删除")
    expect(tab.button("预览")).to_be_visible()
    assert site.read("task.list")["tasks"] == []


def test_save_and_run_starts_an_imported_task_that_has_a_hook(site, open_tab):
    import_panel(site, make_folder(site.root / "panel"))
    tab = open_tab("scripts?file=clean.sh")
    tab.button("Save and run").click()
    tab.shows("mode=deep", ".log")


def test_a_preview_goes_when_other_scripts_are_asked_for(site, open_tab):
    Upstream(site.root / "forge" / "tea").commit({"sign.py": script("Sign"), "other.py": script("Other")})
    tab = open_tab("subscriptions")
    label, names = tab.page.get_by_label, tab.page.locator(".report b")
    with serving(site.root / "forge") as forge:
        label("ql repo").fill(f"{forge.url}/tea")
        tab.button("Preview").click()
        tab.page.get_by_text("More settings").click()
        expect(names).to_have_count(2)
        label("Sync schedule").fill("0 4 * * *")
        expect(names).to_have_count(2)
        label("No paths that match").fill("sign")
        expect(names).to_have_count(0)

        held = tab.hold("**/subscription-preview")
        tab.button("Preview").click()
        route = held()
        label("No paths that match").fill("other")
        route.continue_()
        expect(tab.button("Preview")).to_be_visible()
        expect(names).to_have_count(0)
        tab.button("Preview").click()
        expect(names).to_have_text(["Sign"])
