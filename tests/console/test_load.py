"""How the console copes with long logs and large runs."""

import re
from pathlib import Path

from playwright.sync_api import expect

from tests.support.waiting import wait_for

# Prints each line that the test adds to the file.
FEED = "[tasks.feed]\nrun = 'tail -n +1 -s 0.05 -f feed'"


def _feed(site, text):
    with open(site.root / "feed", "ab") as file:
        file.write(text if isinstance(text, bytes) else text.encode())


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

    for width, height in ((360, 640), (640, 360)):
        tab.page.set_viewport_size({"width": width, "height": height})
        _feed(site, f"{width} wide " * 30 + "\n" * 5)
        tab.shows(f"{width} wide", ".log")
        wait_for(lambda: distance_from_end() < 2, "the log to follow")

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
    # The first call finds the end and reads two pieces. The second goes on from there, and does not jump again.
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
    tab.shows("Capped: 2.1 MiB left out", ".log-tools")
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

    reading = tab.hold("**/log?*")
    with tab.page.expect_download() as download:
        tab.button("Download").click()
        tab.link("Runs").click()
        tab.shows("Runs", "h1")
        reading().continue_()
    head, tail = re.split(r"\n\[\d+ bytes left out\]\n", Path(download.value.path()).read_text())
    assert head + tail == site.log(run_id)


def test_a_run_of_1024_steps_opens_at_its_one_failure(site, open_tab):
    site.apply(f"""
        [tasks.wide]
        for_each = {list(range(1, 1024))}
        run = 'test $QINGLONG_ITEM != 700 || {{ echo item 700 is bad; exit 1; }}'
    """)
    run_id = site.start("wide")
    # Opened while it runs, so that the page is pieced together from several readings.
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
    tab.button("main.700 (700)", ".diagnosis h2").click()
    tab.shows("item 700 is bad", ".log")
    expect(tab.page.locator(".row[aria-pressed=true]")).to_contain_text("main.700")
