"""What the console costs a small server, and how it copes with much data."""

import re
from pathlib import Path

from playwright.sync_api import expect

from tests.support.waiting import wait_for

# Prints each line that the test adds to the file.
FEED = "[tasks.feed]\nrun = 'tail -n +1 -s 0.05 -f feed'"


def _feed(site, text):
    with open(site.root / "feed", "ab") as file:
        file.write(text if isinstance(text, bytes) else text.encode())


def test_polling_backs_off_stops_when_hidden_and_quickens_on_a_change(site, open_tab):
    site.apply("[tasks.first]\nrun = 'true'")
    tab = open_tab(hurried=True)
    tab.wait_for_calls(9, "overview")
    # A slow reply stretches a short wait, up to 10 s.
    delays = tab.page.evaluate("delays")
    assert 4000 <= delays[0] <= 10_000 and delays[2:7] == [16_000, 32_000, 64_000, 120_000, 120_000]

    site.apply("[tasks.second]\nrun = 'true'")
    tab.shows("second")
    assert min(tab.page.evaluate("delays")[7:]) <= 10_000

    tab.hide()
    before = len(tab.calls())
    site.apply("[tasks.third]\nrun = 'true'")
    tab.page.wait_for_timeout(500)
    # One may have been on its way. A visible tab would have made dozens.
    assert len(tab.calls()) <= before + 1
    tab.hide(False)
    tab.shows("third")


def test_a_run_that_has_ended_is_not_polled(site, open_tab):
    site.apply("[tasks.hello]\nrun = 'echo hello'")
    tab = open_tab(f"runs/{site.execute('hello')}", hurried=True)
    tab.shows("hello", ".log")
    before = len(tab.calls())
    tab.hide()
    tab.hide(False)
    tab.page.wait_for_timeout(300)
    assert len(tab.calls()) == before


def test_polling_outlasts_a_lost_connection_and_leaves_focus_and_selection(site, open_tab):
    site.apply("[tasks.middle]\nrun = 'true'")
    tab = open_tab(hurried=True)
    tab.button("Start").focus()
    tab.page.evaluate("getSelection().selectAllChildren(document.querySelector('.name'))")
    tab.page.context.set_offline(True)
    tab.shows("The server cannot be reached.")
    site.apply("[tasks.above]\nrun = 'true'")
    site.execute("middle")
    tab.page.context.set_offline(False)
    tab.shows("Succeeded")
    expect(tab.page.get_by_role("alert")).to_have_count(0)
    expect(tab.button("Start").last).to_be_focused()
    assert tab.page.evaluate("String(getSelection())") == "middle"


def test_a_live_log_follows_its_end_unless_it_is_being_read(site, open_tab):
    site.apply(FEED)
    _feed(site, "".join(f"line {number}\n" for number in range(200)))
    tab = open_tab(f"runs/{site.start('feed')}", hurried=True)
    log = tab.page.locator(".log")

    def distance_from_end():
        return log.evaluate("(box) => box.scrollHeight - box.scrollTop - box.clientHeight")

    tab.shows("line 199", ".log")
    _feed(site, "split 青".encode()[:-1])
    tab.shows("split", ".log")
    _feed(site, "青".encode()[-1:] + b"\n" * 20 + b"later\n")
    tab.shows("later", ".log")
    assert "\nsplit 青\n" in log.text_content() and distance_from_end() < 2

    log.evaluate(
        "(box) => { box.scrollTop = 100; getSelection().setBaseAndExtent(box.firstChild, 0, box.firstChild, 6) }"
    )
    _feed(site, "unseen\n")
    tab.shows("unseen", ".log")
    assert (log.evaluate("(box) => box.scrollTop"), tab.page.evaluate("String(getSelection())")) == (100, "line 0")

    _feed(site, "flood\n" * 200_000 + "the end\n")
    tab.button("End").click()
    tab.shows("the end", ".log")
    assert len(log.text_content()) < 600_000


def test_a_job_that_outruns_the_page_is_shown_and_not_chased(site, open_tab):
    site.apply(FEED)
    _feed(site, "")
    run_id = site.wait(site.start("feed"), "running")["id"]
    tab = open_tab()
    shown = []

    def outrun(route):
        if len(shown) < 5:
            shown.append(tab.page.evaluate("document.querySelector('.log')?.textContent"))
            _feed(site, "flood\n" * 40_000)
            wait_for(lambda: len(site.log(run_id)) == len(shown) * 240_000, "the job's output")
        route.continue_()

    tab.page.route("**/log?*", outrun)
    tab.go(f"runs/{run_id}")
    wait_for(lambda: tab.calls() and len(shown) == 5, "five reads")
    assert "flood" in shown[2]
    # The first poll finds the end and reads two pieces. The second goes on from there, and does not jump again.
    offsets = [int(re.search(r"offset=(\d+)", url)[1]) for url in tab.calls("offset=")]
    assert offsets[:3] == [240_000 - 65_536, 240_000 - 32_768, 240_000]
    tab.page.unroute_all(behavior="wait")


def test_a_log_past_its_cap_opens_at_its_end_and_can_be_paged_and_saved(site, open_tab):
    site.apply("[tasks.chatty]\nrun = 'seq 1000000 1800000'")
    run_id = site.execute("chatty")
    tab = open_tab(f"runs/{run_id}", role="viewer")
    log = tab.page.locator(".log")
    tab.shows("1800000", ".log")
    assert len(tab.calls("/log")) == 3
    # Each stretch joins the one after it, until the gap is crossed.
    while "left out" not in (text := log.text_content()):
        first = text[:7]
        tab.button("Earlier").click()
        expect(log).to_have_text(re.compile(rf"\n{int(first) - 1}\n{first}\n"))
    assert "⋯ 2.1 MiB left out here" in text
    tab.button("Top").click()
    expect(log).to_have_text(re.compile(r"^1000000\n1000001\n[^⋯]*1008191\n$"))
    tab.button("Later").click()
    tab.shows("1008191 1008192", ".log")

    with tab.page.expect_download() as download:
        tab.button("Download").click()
    head, tail = re.split(r"\n\[\d+ bytes left out\]\n", Path(download.value.path()).read_text())
    assert head + tail == site.log(run_id)


def test_thousands_of_tasks_are_read_only_as_far_as_is_needed(site, open_tab):
    site.apply("".join(f"[tasks.t{number:04}]\nrun = 'false'\n" for number in range(2000)))
    site.execute("t1500")
    tab = open_tab()
    names = tab.page.locator(".name")
    expect(names).to_have_text([f"t{number:04}" for number in range(64)])
    assert not tab.calls("after_task_id")
    tab.button("Next").click()
    expect(names.first).to_have_text("t0064")
    tab.button("Previous").click()
    expect(names.first).to_have_text("t0000")
    tab.page.get_by_label("Search").press_sequentially("T199")
    expect(names).to_have_text([f"t199{digit}" for digit in range(10)])
    tab.page.get_by_label("Search").fill("")
    tab.button("Failing").click()
    expect(names).to_have_text(["t1500"])
    assert len(set(tab.calls("overview"))) == 32 and len(tab.calls("overview")) < 50


def test_a_run_of_1024_steps_opens_at_its_one_failure(site, open_tab):
    site.apply(f"""
        [tasks.wide]
        for_each = {list(range(1, 1024))}
        run = 'test $QINGLONG_ITEM != 700 || {{ echo item 700 is bad; exit 1; }}'
    """)
    run_id = site.start("wide")
    # Opened while it runs, so that the page is pieced together from several polls.
    tab = open_tab(f"runs/{run_id}", hurried=True)
    tab.shows("Failed", "h1")
    tab.shows("item 700 is bad", ".log")
    expect(tab.page.locator(".grid button.good")).to_have_count(1022)
    expect(tab.page.locator(".row[aria-pressed=true]")).to_contain_text("main.700")
    tab.button("Next").click()
    expect(tab.page.locator(".row").first).to_contain_text("main.720")
    tab.page.locator(".grid button").last.click()
    tab.shows("Step main.1023", ".step h2")
    tab.shows("Succeeded", ".attempts")
