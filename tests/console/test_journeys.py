"""What people come to the console to do."""

import re

from playwright.sync_api import expect

RELEASE = """
    [tasks.release]
    params = { TARGET = "staging", NOTES = "one\\r\\ntwo" }
    steps.build.run = 'echo "built for $TARGET"; printf %s "$NOTES" > notes'
    steps.ask = { needs = ["build"], approval = "Ship it?" }
    steps.ship = { needs = ["ask"], run = "test -e fixed || { echo no route; exit 3; }" }
    steps.tell = { needs = ["ship"], run = "true" }
"""


def test_start_with_parameters_approve_see_why_it_failed_and_retry(site, open_tab):
    site.apply(RELEASE)
    tab = open_tab(hurried=True)
    tab.button("Start").click()
    tab.page.get_by_label("TARGET").fill("production")
    tab.page.keyboard.press("Enter")
    tab.shows("Ship it?")
    tab.shows("TARGETproduction", ".question")
    tab.shows("built for production", ".log")
    assert (site.root / "notes").read_bytes() == b"one\r\ntwo"
    tab.confirm("Approve")
    tab.shows("Step ship failed")
    tab.shows("Skipped as a consequencetell")
    tab.shows("no route", ".log")
    lefts = [node.bounding_box()["x"] for node in tab.page.locator(".node").all()]
    assert len(lefts) == 4 and lefts == sorted(set(lefts))
    tab.page.locator(".node", has_text="build").click()
    tab.shows("built for production", ".log")

    site.write("fixed", "")
    tab.lose_reply("**/retry")
    tab.confirm("Retry")
    tab.shows("No reply came", "dialog")
    site.wait(site.runs()[0]["id"])
    tab.button("Retry", "dialog").click()
    tab.shows("Succeeded", "h1")
    assert [run["status"] for run in site.runs()] == ["succeeded", "failed"]
    tab.page.locator(".node", has_text="buildCarried over").click()
    tab.shows(f"Carried over from{site.runs()[1]['id'][:8]}", ".step")
    tab.shows("built for production", ".log")

    tab.link("Runs").click()
    expect(tab.page.locator("tbody tr")).to_have_count(2)
    tab.page.get_by_label("Status").select_option("failed")
    expect(tab.page.locator("tbody tr")).to_have_text([re.compile("Failed")])
    tab.page.get_by_label("Status").select_option("queued")
    tab.shows("No runs.")


def test_reject_and_cancel_by_keyboard_alone(site, open_tab):
    site.apply(RELEASE + "[tasks.slow]\nrun = 'sleep 600'")
    asking, slow = site.start("release"), site.start("slow")
    tab = open_tab(f"runs/{asking}", hurried=True)

    def press(name):
        for _ in range(40):
            if tab.page.evaluate("document.activeElement.textContent") == name:
                return tab.page.keyboard.press("Enter")
            tab.page.keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {name}")

    for run_id, action, outcome in ((asking, "Reject", "rejected"), (slow, "Cancel run", "cancelled")):
        tab.go(f"runs/{run_id}")
        expect(tab.button(action)).to_be_visible()
        press(action)
        expect(tab.button("Close", "dialog")).to_be_focused()
        press(action)
        tab.shows(outcome, ".diagnosis")
    assert [site.wait(each)["status"] for each in (asking, slow)] == ["failed", "cancelled"]


def test_each_role_is_offered_what_it_may_do_and_no_more(site, open_tab):
    site.apply(RELEASE + "[tasks.broken]\nrun = 'echo private words; exit 42'")
    failed, asking = site.execute("broken"), site.start("release")
    site.wait(asking, "waiting_approval")
    added = {
        "observer": {"Tasks", "Runs"},
        "viewer": {"Download"},
        "operator": {"Start", "Retry", "Cancel run"},
        "admin": {"Accounts", "Audit", "New task", "Edit", "Disable", "Delete", "Approve", "Reject"},
    }
    pages = {"tasks": "release", "tasks/broken": "Last success", f"runs/{asking}": "Timeline"}
    pages[f"runs/{failed}"] = "Step main failed"

    def offered(tab):
        names = set()
        for path, text in pages.items():
            tab.go(path)
            tab.shows(text)
            if path.startswith("runs"):
                expect(tab.page.locator(".step")).to_be_visible()
                tab.settle()
            names |= set(tab.page.locator("a, button").all_inner_texts())
        return names & set().union(*added.values())

    allowed = set()
    for role, names in added.items():
        allowed |= names
        tab = open_tab(role=role)
        assert offered(tab) == allowed, role
        text = tab.main.inner_text()
        assert ("private words" in text, "Exit code 42" in text) == (role != "observer",) * 2
        tab.go("audit")
        tab.shows("access.get" if role == "admin" else "Your role does not allow")

    site.perform("project.archive", name="default")
    assert offered(open_tab()) == {"Tasks", "Runs", "Download", "Accounts", "Audit"}
