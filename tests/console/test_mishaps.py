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
    holding = tab.hold("**/diagnosis")
    site.apply("[tasks.more]\nrun = 'true'")
    reading = holding()
    tab.button("Disable").click()
    tab.page.goto(f"{server.url}/#token={site.token(project='other')}&project=other")
    tab.shows("other", "#bar")
    reading.continue_()
    tab.shows("No runs.")
    enabled = [site.read("task.get", each, taskId="hello")["task"]["enabled"] for each in ("default", "other")]
    assert enabled == [False, True]


def test_a_press_counts_once_and_a_changed_start_is_a_new_one(site, open_tab):
    site.apply("[tasks.hello]\nrun = 'echo $WHO'\nparams.WHO = 'all'\nenabled = false")
    tab = open_tab("tasks/hello", hurried=True)
    box = tab.button("Enable").bounding_box()
    tab.page.mouse.click(box["x"] + 20, box["y"] + 10)
    expect(tab.button("Disable")).to_be_visible()
    # The second half of a slow double click.
    tab.page.mouse.down(click_count=2)
    tab.page.mouse.up(click_count=2)

    tab.button("Start").click()
    for who in ("first", "first", "second"):
        tab.lose_reply("**/runs")
        tab.page.get_by_label("WHO").fill(who)
        with tab.page.expect_event("requestfailed", lambda request: request.method == "POST"):
            tab.button("Start", "dialog").click()
        tab.shows("No reply came", "dialog")
        site.wait(site.runs()[0]["id"])
    tab.button("Start", "dialog").click()
    tab.shows("second", ".log")
    assert [site.log(run["id"]) for run in site.runs()] == ["second\n", "first\n"]
    assert len(tab.calls("/enabled")) == 1


def test_a_failure_is_seen_after_its_dialog_is_closed_and_far_down_a_list(site, open_tab):
    site.apply("".join(f"[tasks.t{number}]\nrun = 'true'\n" for number in range(60)))
    tab = open_tab()
    starting = tab.hold("**/runs")
    tab.button("Start").last.click()
    tab.button("Start", "dialog").click()
    tab.page.keyboard.press("Escape")
    starting().abort()
    tab.shows("No reply came")
    expect(tab.page.get_by_role("alert")).to_be_in_viewport()


def test_a_preview_and_an_alerts_test_wait_longer_than_the_server_does(open_tab):
    tab = open_tab("subscriptions")
    tab.page.evaluate("""{
        const timeout = AbortSignal.timeout;
        window.limits = [];
        AbortSignal.timeout = (ms) => (limits.push(ms), timeout.call(AbortSignal, ms));
    }""")
    tab.page.get_by_label("ql repo").fill("ql repo '")
    tab.button("Preview").click()
    tab.shows("has a quote")
    tab.link("Alerts").click()
    tab.button("Add an alert URL").click()
    tab.page.get_by_label("URL").last.fill("nowhere")
    tab.button("Test and save", "dialog").click()
    tab.shows("not a URL", "dialog")
    assert {150_000, 90_000} <= set(tab.page.evaluate("limits"))
