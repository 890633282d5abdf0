"""A page shows the truth as soon as it changes, and costs a quiet server nothing."""

from playwright.sync_api import expect


def test_each_page_follows_changes_with_one_waiting_request(site, open_tab):
    site.apply("".join(f"[tasks.t{number:03}]\nrun = 'false'\n" for number in range(300)))
    tab = open_tab("tasks?filter=failing", hurried=True)
    tab.shows("No task matches.")
    tab.settle()
    # Hurried, any timer that polled would have fired many times by now.
    tab.page.wait_for_timeout(300)
    assert [url.split("default/")[1].split("?")[0] for url in sorted(tab.calls())] == ["access", "changes", "overview"]
    assert "wait=55&ignore=logs" in tab.calls("changes")[0]

    run_id = site.execute("t299")
    expect(tab.page.locator(".name")).to_have_text(["t299"])
    tab.page.get_by_label("Search").fill("late")
    tab.shows("No task matches.")
    tab.hide()
    tab.settle()
    before = len(tab.calls())
    site.apply("[tasks.t299]\nrun = 'false'\nname = 'Late one'")
    tab.page.wait_for_timeout(300)
    assert len(tab.calls()) == before
    tab.hide(False)
    tab.shows("Late one")

    tab.go(f"runs/{run_id}")
    expect(tab.button("Retry")).to_be_visible()
    site.delete("t299")
    tab.shows("The task has been deleted.")
    expect(tab.button("Retry")).to_have_count(0)


def test_a_lost_connection_is_said_until_it_is_back_and_moves_no_focus(site, server, open_tab):
    site.apply("[tasks.middle]\nrun = 'true'")
    tab = open_tab(hurried=True)
    tab.button("Start").focus()
    tab.page.evaluate("getSelection().selectAllChildren(document.querySelector('.name'))")
    tab.page.context.set_offline(True)
    tab.shows("The connection is lost")
    site.apply("[tasks.above]\nrun = 'true'")
    site.execute("middle")
    tab.page.context.set_offline(False)
    tab.shows("Succeeded")
    expect(tab.page.get_by_role("alert")).to_have_count(0)
    expect(tab.button("Start").last).to_be_focused()
    assert tab.page.evaluate("String(getSelection())") == "middle"

    server.close()
    tab.button("Start").last.click()
    tab.shows("The connection is lost")
    site.serve("--listen", server.address)
    expect(tab.page.get_by_role("alert")).to_have_count(0)


def test_home_leads_to_the_first_steps_and_then_to_what_needs_a_person(site, open_tab):
    tab, chinese = open_tab("", hurried=True), open_tab("", role="observer", locale="zh-CN")
    tab.shows("Get started")
    assert tab.page.locator(".first a").evaluate_all("(all) => all.map((link) => link.hash)") == [
        "#/new",
        "#/subscriptions",
        "#/alerts",
    ]
    site.apply("""
        tasks.backup = { name = "Nightly backup", run = "echo disk is gone; exit 1", schedule = "0 0 * * *" }
        tasks.release.steps.ask.approval = "Ship it?"
    """)
    tab.shows("No task needs you.")
    tab.shows("Nightly backup", ".upcoming")
    site.execute("backup")
    failed = site.execute("backup")
    site.start("release")
    tab.shows("Needs approval1release", ".awaitingApproval")
    tab.shows("2 failures in a row.disk is gone", ".failing")
    chinese.shows("步骤 main 失败：命令报告了错误。 已连续失败 2 次。", ".failing")
    tab.page.locator(".failing a.latest").click()
    tab.shows(failed, ".heading ~ .facts")
