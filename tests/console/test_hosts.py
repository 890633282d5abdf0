"""The console where people really run it: on PostgreSQL, behind a proxy, and in Firefox."""

from playwright.sync_api import expect

from tests.console.firefox import firefox
from tests.console.proxy import behind_nginx
from tests.console.tab import Tab

# It prints, and then waits until the test lets it end.
WAITS = "echo 第一行; until test -e go; do sleep 0.1; done; echo 第二行; exit 3"


def test_a_cluster_behind_nginx_with_tls_under_a_sub_path(browser, cluster_site, tmp_path):
    site, token = cluster_site, cluster_site.token("owner")
    with (
        behind_nginx(site.serve(), tmp_path / "nginx") as address,
        browser.new_context(ignore_https_errors=True) as context,
    ):
        tab = Tab(context.new_page(), address, hurried=False)
        tab.page.goto(f"{address}/#token={token}")
        tab.link("Scripts").click()
        tab.button("Upload").click()
        large = {"name": "large.txt", "mimeType": "text/plain", "buffer": b"x" * 200_000}
        tab.page.get_by_label("Files", exact=True).set_input_files(large)
        tab.button("Upload", "dialog").click()
        tab.link("large.txt").click()
        expect(tab.page.locator(".lines textarea")).to_have_value("x" * 200_000)

        tab.link("Tasks").click()
        expect(tab.link("New task").first).to_be_visible()
        site.apply("tasks.job = { name = '签到 任务', run = 'true' }\ntasks.other.run = 'true'")
        tab.shows("other")
        tab.page.get_by_label("Search").fill("签到")
        expect(tab.page.locator(".tasks a.name")).to_have_text(["签到 任务"])
        tab.link("签到 任务").click()
        tab.link("Edit").click()
        tab.page.get_by_label("Command").fill(WAITS)
        # The proxy has made the ETag weak, and it must still match.
        tab.button("Save").click()
        tab.confirm("Start")
        tab.shows("第一行", ".log")
        site.write("go", "")
        tab.shows("第二行", ".log")
        tab.shows("Exit code 3", ".diagnosis")
        tab.page.reload()
        tab.shows("Failed", "h1")
        assert tab.faults == []
    log = (tmp_path / "nginx" / "access.log").read_text()
    assert "HTTP/2.0" in log and token not in log


def test_the_weeks_work_in_firefox(site, server, tmp_path):
    site.secret("CK", "one&two")
    with behind_nginx(server, tmp_path / "nginx") as address, firefox(tmp_path / "profile") as tab:
        tab.command("Navigate", url=f"{address}/#token={site.token('owner')}")
        tab.click("New task")
        tab.type("id", "job")
        tab.click("Sandbox")
        tab.type("run", f"cd {site.root}; {WAITS}")
        tab.type("schedule", "30 8 1 1 *")
        tab.type("for_each", "CK")
        tab.shows("in Jan · on day 1 of the month · at 08:30", ".preview")
        tab.click("Save")
        tab.click("Start")
        tab.click("Start", "dialog")
        tab.shows("第一行", ".log")
        site.write("go", "")
        tab.shows("Exit code 3", ".diagnosis")

        tab.click("中文", "header")
        tab.click("账号", "header")
        tab.click("CK")
        tab.shows("失败", ".list")
        tab.click("备注")
        tab.type("label", "妈妈\ue007")
        tab.shows("#1 妈妈", ".list")
        for name, text in (("订阅", "预览"), ("脚本", "这里没有脚本"), ("告警", "添加告警地址"), ("审计", "secret.")):
            tab.click(name, "header")
            tab.shows(text)
        assert tab.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(244, 246, 247)"
