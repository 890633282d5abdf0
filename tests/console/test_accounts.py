"""Secrets and their items."""

from playwright.sync_api import expect

from qinglong.control import secrets


def test_secrets_and_their_trace_in_the_audit(site, open_tab):
    tab = open_tab("accounts")
    tab.button("Set a secret").click()
    tab.page.get_by_label("Name").fill("COOKIE")
    tab.page.get_by_label("Value").fill("first&second\n")
    tab.button("Save", "dialog").click()
    tab.shows("COOKIE", ".secrets")
    expect(tab.page.locator("dialog")).to_have_count(0)
    tab.button("Set a secret").click()
    tab.page.get_by_label("Name").fill("COOKIE")
    tab.page.get_by_label("Value").fill("by mistake")
    tab.button("Save", "dialog").click()
    tab.shows("COOKIE is already set", "dialog")
    tab.button("Close", "dialog").click()
    tab.button("Replace").click()
    tab.page.get_by_label("Value").fill("third")
    tab.page.get_by_label("item").fill("9")
    tab.button("Save", "dialog").click()
    tab.shows("The next item of COOKIE is 3", "dialog")
    tab.page.get_by_label("item").fill("1")
    tab.button("Save", "dialog").click()
    expect(tab.page.locator("dialog")).to_have_count(0)
    assert secrets.reveal(site.store, site.keys, "default", "COOKIE") == "third&second"
    assert "third" not in tab.page.content()
    tab.confirm("Delete")
    tab.shows("No secrets.")
    tab.link("Audit").click()
    tab.shows("secret.list")
    tab.page.get_by_label("Only changes and refusals").check()
    operations = ["secret.delete", *["secret.put"] * 3, "token.create"]
    expect(tab.page.locator("tbody td:nth-child(3)")).to_have_text(operations)
