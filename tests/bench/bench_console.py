"""The console in Chromium, on an edge server with 10,000 tasks: its requests, and how soon it shows a change."""

import shutil
import time

from playwright.sync_api import expect, sync_playwright

from tests.bench.report import figure, heading, scratch_site
from tests.console.conftest import FLAGS
from tests.console.tab import Tab

TASKS = 10_000
BATCH = 1000
QUIET_SECONDS = 120


def _fill(site):
    for first in range(0, TASKS, BATCH):
        numbers = range(first, first + BATCH)
        site.apply("".join(f"[tasks.t{n:04}]\nname = 'Sign in {n}'\nrun = 'false'\n" for n in numbers))
    site.write("feed", "")
    site.apply("tasks.t0001.run = 'tail -s 0.05 -f feed'")


def _seconds_until(tab, text, within):
    began = time.perf_counter()
    tab.page.wait_for_function(
        "([text, within]) => document.querySelector(within)?.textContent.includes(text)", arg=[text, within]
    )
    return time.perf_counter() - began


def _count(name, tab, action, text, within="main"):
    before = len(tab.calls())
    action()
    seconds = _seconds_until(tab, text, within)
    tab.settle()
    figure(name, len(tab.calls()) - before, at_most=3, note=f"shown after {seconds:.2f} s")


def _requests(open_tab):
    heading(f"API requests with {TASKS:,} tasks, the waiting one included")
    home, tab = open_tab(), open_tab()
    _count("first screen: Home", home, lambda: home.go("home"), "All tasks")
    home.page.close()
    _count("first screen: Tasks", tab, lambda: tab.go("tasks"), "t0000")
    search = tab.page.get_by_label("Search")
    _count("a search, typed", tab, lambda: search.press_sequentially("9999 sign", delay=100), "t9999")
    _count("a search with no match", tab, lambda: search.fill("absent"), "No task matches")
    _count("a search that all match", tab, lambda: search.fill("sign"), "t0000")
    _count("the filter Failing", tab, tab.button("Failing").click, "No task matches")
    return tab


def _delays(site, tab):
    heading("From a change to the screen (worst of 5, each straight after the one before)")
    delays = []
    for number in range(TASKS - 5, TASKS):
        site.execute(f"t{number}")
        delays.append(_seconds_until(tab, f"t{number}", ".tasks"))
    figure("a task fails, with Failing open", max(delays), "s", at_most=2)

    run_id = site.start("t0001")
    tab.go(f"runs/{run_id}")
    tab.shows("Live", ".log-tools")
    delays = []
    for number in range(5):
        with open(site.root / "feed", "a") as feed:
            feed.write(f"line {number}\n")
        delays.append(_seconds_until(tab, f"line {number}", ".log"))
    figure("a job prints a line", max(delays), "s", at_most=2)
    site.cancel(run_id)
    figure("a run ends (once)", _seconds_until(tab, "Cancelled", "h1"), "s", at_most=2)


def _quiet(tab):
    heading(f"A quiet tab, over {QUIET_SECONDS} s")
    tab.go("home")
    tab.page.wait_for_timeout(3000)
    before = len(tab.calls())
    tab.page.wait_for_timeout(QUIET_SECONDS * 1000)
    figure("requests a minute", (len(tab.calls()) - before) * 60 / QUIET_SECONDS, at_most=2)


def main():
    expect.set_options(timeout=60_000)
    with scratch_site() as site, sync_playwright() as playwright:
        _fill(site)
        server = site.serve("--profile", "edge")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)

        def open_tab():
            page = browser.new_page(locale="en-GB")
            page.add_init_script(f"sessionStorage.token = {site.token()!r}")
            return Tab(page, server.url, hurried=False)

        tab = _requests(open_tab)
        _delays(site, tab)
        _quiet(tab)


if __name__ == "__main__":
    main()
