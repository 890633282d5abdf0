"""Signing in and out, and a token that ends while it is in use."""

import re

from playwright.sync_api import expect

from tests.console.tab import Tab
from tests.support.waiting import wait_for

STAY = "Stay signed in on this device"
_DRAFT = "import('./console/parts/session.js').then(({ Draft }) => new Draft('note').%s)"


def _link(site, server, name, role="admin"):
    return f"{server.url}/#token={site.token(role, name=name)}&project=default"


def _token_names(site):
    return [token["name"] for token in site.perform("token.list")["tokens"]]


def _another_tab(tab, url):
    other = Tab(tab.page.context.new_page(), tab.origin, hurried=False)
    other.page.goto(url)
    return other


def test_the_link_signs_in_and_signing_out_revokes_it_and_drops_drafts(site, server, open_tab):
    printed = site.cli_json("console", "--role", "operator", "--name", "phone")
    token = re.search("token=([^&]+)", printed["url"])[1]
    tab = open_tab("runs", role=None)
    tab.shows("qinglong console")
    tab.page.goto(printed["url"])
    tab.shows("No runs.")
    assert tab.page.url == f"{server.url}/#/runs"
    tab.page.reload()
    tab.shows("default · operator", "#bar")
    tab.shows("(until ", "footer")
    assert token not in " ".join([*tab.calls(), server.log, tab.page.evaluate("JSON.stringify(localStorage)")])
    assert tab.page.context.cookies() == []

    tab.page.evaluate(_DRAFT % "save('unsaved')")
    site.perform("project.archive", name="default")
    tab.button("Sign out", "#bar").click()
    tab.shows("qinglong console")
    wait_for(lambda: tab.calls() and not _token_names(site), "the revocation")
    assert tab.page.evaluate("[sessionStorage.token, Object.keys(localStorage)]") == [None, []]
    tab.page.goto(printed["url"])
    tab.shows("That token has expired")


def test_staying_signed_in_outlasts_the_tab_and_a_pasted_token_is_not_revoked(site, server, open_tab):
    tab = open_tab("runs", role=None)
    tab.page.get_by_label("Token").fill(f" {site.token('viewer', name='shared')} ")
    tab.page.get_by_label(STAY).check()
    tab.button("Sign in").click()
    tab.shows("No runs.")
    other = _another_tab(tab, server.url)
    other.shows("default · viewer", "#bar")
    expect(other.page.get_by_label(STAY)).to_be_checked()
    other.button("Sign out", "#bar").click()
    tab.shows("Sign in again", "dialog")
    other.page.reload()
    other.shows("qinglong console")
    assert _token_names(site) == ["shared"]

    other.page.goto(_link(site, server, "phone"))
    other.page.locator("footer").get_by_label(STAY).check()
    _another_tab(tab, server.url).shows("default · admin", "#bar")


def test_a_token_that_ends_costs_nothing_that_was_typed(site, server, open_tab):
    site.apply("[tasks.hello]\nrun = 'echo $WHO'\nparams.WHO = 'all'")
    old = _link(site, server, "old")
    tab = open_tab("tasks/hello", role=None)
    tab.page.goto(old)
    tab.button("Start").click()
    tab.page.get_by_label("WHO").fill("half typed")
    tab.page.evaluate(_DRAFT % "save('unsaved')")
    site.perform("token.revoke", name="old")
    tab.button("Start", "dialog").click()
    tab.shows("Sign in again", "dialog.signin")

    new = _link(site, server, "new")
    other = _another_tab(tab, new)
    other.shows("default · admin", "#bar")
    assert other.page.evaluate(_DRAFT % "load()") == "unsaved"
    tab.page.get_by_label("Token").fill(new)
    tab.page.keyboard.press("Enter")
    tab.button("Start", "dialog").click()
    tab.shows("half typed", ".log")

    # A dead link leaves a good session alone, whether or not the page loads anew.
    for before in (tab.page.url, "about:blank"):
        tab.page.goto(before)
        tab.page.goto(old)
        tab.shows("That token has expired")
        tab.link("Runs").click()
        tab.shows("Succeeded", ".runs")
