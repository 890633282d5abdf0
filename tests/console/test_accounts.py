"""Secrets and their items, and the places that alerts go to."""

from playwright.sync_api import expect

from qinglong.control import secrets
from tests.support.receiver import receiving


def test_accounts_are_labelled_switched_and_renewed_one_at_a_time(site, open_tab):
    site.apply("[tasks.sign]\nfor_each = { secret = 'CK' }\nrun = 'test $CK != expired'")
    tab = open_tab("accounts")
    label, second = tab.page.get_by_label, "tbody tr:nth-child(2)"

    def value():
        expect(tab.page.locator("dialog")).to_have_count(0)
        return secrets.reveal(site.store, site.keys, "default", "CK")

    def change(name, within=".heading", **fields):
        tab.button(name, within).click()
        for title, text in fields.items():
            tab.page.locator("dialog").get_by_role("textbox", name=title).fill(text)
        tab.button("Save" if name == "Set a secret" else name, "dialog").click()

    change("Set a secret", Name=" CK ", Value="first&expired&third\n")
    tab.shows("#3", ".list")
    failed = site.execute("sign")
    expect(tab.page.locator(".list .badge")).to_have_text(["Succeeded", "Failed", "Succeeded"])
    expect(tab.page.locator(f"{second} a")).to_have_attribute("href", f"#/runs/{failed}?step=main.2")
    change("Label", second, Label="妈妈")
    tab.shows("#2 妈妈", second)
    change("Replace", second, Value="\n")
    tab.shows("The value is empty.", "dialog")
    label("Value").fill("fresh")
    tab.button("Replace", "dialog").click()
    assert value() == "first&fresh&third"
    tab.shows("No result", second)
    assert "fresh" not in tab.page.content() + tab.page.evaluate("JSON.stringify(localStorage)")
    change("Disable", second)
    assert value() == "first&third"
    tab.button("Enable", second).dblclick()
    expect(tab.button("Disable", second)).to_be_visible()
    change("Add", Value="a&b", Label="work")
    assert value() == "first&fresh&third&a&b"

    change("Replace all", Value="only")
    expect(label("Remove every account")).to_be_focused()
    label("Remove every account").check()
    tab.button("Replace all", "dialog").click()
    assert value() == "only"
    change("Undo")
    tab.shows("#2 妈妈", second)
    change("Delete", second)
    assert value() == "first&third&a&b"
    change("Delete")
    tab.shows("This secret is not set.")
    change("Undo")
    assert value() == "first&third&a&b"

    # A subscription's page leads here for a secret that it was granted.
    tab.go("accounts/GRANTED")
    tab.shows("This secret is not set.")
    change("Set a secret", Value="one&two")
    tab.shows("#2", ".list")

    tab.link("Accounts").click()
    change("Set a secret", Name="CK", Value="by mistake")
    tab.shows("CK is already set", "dialog")
    tab.button("Close", "dialog").click()
    assert value() == "first&third&a&b"


def test_an_alert_url_is_tested_first_and_shows_what_has_not_arrived(site, open_tab):
    site.apply("tasks.broken.run = 'false'")
    tab = open_tab("alerts", locale="zh-CN")
    with receiving() as phone:
        phone.status = 404
        tab.button("添加告警地址").click()
        tab.page.get_by_label("URL").fill(f"{phone.url}\n")
        tab.button("测试并保存", "dialog").click()
        tab.shows("测试消息未送达，没有保存", "dialog")
        phone.status = 200
        tab.button("测试并保存", "dialog").click()
        tab.shows("测试消息已送达 PHONE")
        assert phone.place not in tab.page.content()

        phone.status = 500
        site.execute("broken")
        tab.shows("500", ".list")
        tab.shows("1 条等待重发", ".list")
        phone.status = 200
        tab.button("测试").click()
        assert sorted(phone.events(3)) == ["run_failed", "test", "test"]
        expect(tab.page.locator(".list small")).to_have_count(0)
    tab.confirm("删除")
    tab.shows("还不会通知任何人")


def test_an_account_shows_as_enabled_once_its_pause_is_over(site, open_tab):
    site.secret("CK", "paused&off")
    site.cli("secret", "disable", "CK", 1, "--for", "1d")
    site.cli("secret", "disable", "CK", 2)
    tab = open_tab("accounts/CK")
    tab.shows("Until", ".list")
    # The end of a pause is no change in the store, so the server says nothing of it.
    tab.page.context.set_offline(True)
    tab.page.evaluate("{ const later = Date.now() + 2 * 86_400_000; Date.now = () => later }")
    expect(tab.button("Disable", "tbody tr:first-child")).to_be_visible()
    expect(tab.page.locator("tbody tr:first-child")).not_to_contain_text("Until")
    expect(tab.page.locator(".list .tag")).to_have_text(["Disabled"])
