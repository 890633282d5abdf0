"""Slow replies, lost connections and damaged links."""

import re

from playwright.sync_api import expect

HELLO = "[tasks.hello]\nrun = 'echo hello'"


def test_a_damaged_link_asks_for_no_other_route_and_leads_to_the_sign_in_form(site, server, open_tab):
    tab = open_tab(role=None)
    tab.page.goto(f"{server.url}/#token={site.token()}&project=x/../default/tasks%3F")
    tab.shows("not valid for this project")
    assert tab.calls() == [f"{server.url}/api/v3/projects/x%2F..%2Fdefault%2Ftasks%3F/access"]


def test_a_change_that_waits_its_turn_stays_in_its_own_project(site, server, open_tab):
    for project in ("default", "other"):
        site.apply(HELLO, project)
    tab = open_tab("tasks/hello", hurried=True)
    tab.shows("No runs.")
    poll = tab.hold("**/diagnosis")()
    tab.button("Disable").click()
    tab.page.goto(f"{server.url}/#token={site.token(project='other')}&project=other")
    tab.shows("Loading")
    poll.continue_()
    tab.shows("other", "#bar")
    enabled = [site.read("task.get", each, taskId="hello")["task"]["enabled"] for each in ("default", "other")]
    assert enabled == [False, True]


def test_a_slow_save_locks_the_text_and_leaves_the_reader_where_they_went(site, open_tab):
    site.apply(HELLO)
    tab = open_tab("tasks/hello/edit", role="owner")
    source = tab.page.get_by_label("Definition")
    source.fill("run = 'echo mine'")
    saving = tab.hold("**/definition")
    tab.button("Save").click()
    expect(source).not_to_be_editable()
    tab.link("Runs").click()
    tab.shows("Runs", "h1")
    saving().continue_()
    tab.shows("No runs.")
    assert tab.page.url.endswith("#/runs")
    assert site.read("task.definition.get", taskId="hello")["run"] == "echo mine"


def test_a_failure_is_seen_after_its_dialog_is_closed_and_far_down_a_list(site, open_tab):
    site.apply("".join(f"[tasks.t{number}]\nrun = 'true'\n" for number in range(60)))
    tab = open_tab()
    starting = tab.hold("**/runs")
    tab.button("Start").last.click()
    tab.button("Start", "dialog").click()
    tab.page.keyboard.press("Escape")
    starting().abort()
    tab.shows("The server cannot be reached.")
    expect(tab.page.get_by_role("alert")).to_be_in_viewport()


def test_an_outage_and_a_new_token_cost_no_draft(site, server, open_tab):
    tab = open_tab("secrets")
    tab.shows("No secrets.")
    tab.go("new")
    source = tab.page.get_by_label("Definition")
    source.fill("run = 'echo unsaved'")
    tab.page.context.set_offline(True)
    tab.link("Audit").click()
    tab.shows("Part of the console did not load")
    tab.link("Secrets").click()
    tab.shows("The server cannot be reached.")
    tab.button("中文", "#bar").click()
    tab.shows("Part of the console did not load")
    tab.page.context.set_offline(False)
    tab.button("Reload").click()
    tab.shows("No secrets.")
    tab.page.goto(f"{server.url}/#token={site.token()}")
    tab.go("new")
    expect(source).to_have_value(re.compile("unsaved"))
