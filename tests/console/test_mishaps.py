"""Slow replies, lost connections and damaged links."""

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
