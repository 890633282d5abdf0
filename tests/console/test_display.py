"""What the pages say, and that users' text stays text."""

import json
import re

from playwright.sync_api import expect

from qinglong.model import reasons
from qinglong.model.states import RECENT_RUNS
from tests.console.test_files import CHINESE
from tests.projection.play import execute
from tests.support.broken_tasks import BROKEN, write_broken_tasks

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script></textarea>\"'&amp;{0}$&"


def test_the_run_page_leads_with_the_true_cause_in_both_languages(site, open_tab):
    site.apply(write_broken_tasks(site.root).read_text())
    started = {name: site.start(name) for name in BROKEN}
    english, chinese = open_tab(role="viewer"), open_tab(role="viewer", locale="zh-CN")
    for name, broken in BROKEN.items():
        for tab in (english, chinese):
            tab.go(f"runs/{site.wait(started[name])['id']}")
            expect(tab.page.locator("h1 a")).to_have_text(name)
        step = "pack.2 (srv)" if name == "fan-out" else broken.step
        english.shows(f"Step {step} failed: {reasons.CAUSES[broken.code]}", ".heading + .diagnosis h2")
        english.shows(broken.particulars, ".diagnosis")
        chinese.shows(f"步骤 {step} 失败：{CHINESE[f'cause.{broken.code}']}", ".diagnosis h2")
        assert not re.search("[a-z]+ [a-z]+ [a-z]+ [a-z]+", chinese.page.locator(".diagnosis > p").first.inner_text())
    chinese.go(f"runs/{started['crash']}")
    chinese.shows("SIGSEGV：程序崩溃", ".diagnosis")


def test_it_says_what_changed_and_what_a_run_waits_for(site, open_tab):
    site.apply("[tasks.sync]\nrun = 'true'\n[tasks.gpu]\nrun = 'true'\nruns_on = 'gpu'")
    good = site.execute("sync")
    site.apply("[tasks.sync]\nrun = 'false'")
    site.execute("sync")
    tab = open_tab()
    tab.page.locator("a.latest").click()
    tab.shows(f"Last success{good[:8]}", ".diagnosis")
    tab.shows("Changed sinceDefinitionrun", ".diagnosis")
    tab.go(f"runs/{site.start('gpu')}")
    tab.shows("has the label gpu", ".diagnosis")
    tab.button("中文", "#bar").click()
    tab.shows("没有带标签 gpu 的服务", ".diagnosis")
    tab.page.reload()
    tab.shows("排队中", "h1")
    tab.go("runs/0123456789abcdef")
    tab.shows("没有这条运行记录")


def test_markup_stays_text_and_long_text_fits_a_phone(site, open_tab):
    text, long_id = json.dumps(MARKUP + "W" * 100), "w" * 120
    site.apply(f"""
        [tasks.{long_id}]
        name = {text}
        params = {{ P = {text} }}
        steps.{long_id} = {{ run = 'printf "\\033[31m%s\\033[0m\\n10%%\\r100%%\\n" "$P"; exit 1', required = false }}
        steps.ask = {{ needs = ["{long_id}"], approval = {text} }}
    """)
    site.apply(f"[tasks.busy]\nrun = 'true'\nschedule = '{','.join(map(str, range(0, 60, 2)))} 0 1 1 *'")
    for _ in range(RECENT_RUNS):
        site.execute("busy")
    run_id = site.wait(site.start(long_id), "waiting_approval")["id"]
    tab = open_tab(role="owner", viewport={"width": 360, "height": 640})

    def check(within, wanted=MARKUP):
        tab.shows(wanted, within)
        assert tab.page.locator("main img, main script, dialog img, dialog script").count() == 0
        assert tab.page.evaluate("document.documentElement.scrollWidth") <= 360, within

    check(".tasks")
    for link in tab.page.locator(".strip a:visible, a.latest").all():
        assert min(link.bounding_box()[side] for side in ("width", "height")) >= 24
    tab.button("Start").last.click()
    check("dialog")
    expect(tab.page.get_by_label("P", exact=True)).to_have_value(json.loads(text))
    tab.go(f"runs/{run_id}")
    for part in ("h1", ".question", ".diagnosis .output", ".log"):
        check(part)
    assert tab.page.locator(".log").text_content() == f"{json.loads(text)}\n100%\n"
    assert MARKUP in tab.page.title()
    assert tab.page.locator(".key span").evaluate_all(
        "(all) => all.every((name) => name.scrollWidth <= name.clientWidth)"
    )
    for path, within, wanted in (
        (f"tasks/{long_id}", ".runs", MARKUP),
        ("runs", ".filters + .runs", MARKUP),
        ("home", ".awaitingApproval", MARKUP),
        ("logs?text=script", ".matches", MARKUP),
        ("audit", ".audit", long_id),
    ):
        tab.go(path)
        check(within, wanted)
        if within.endswith(".runs"):
            assert tab.page.locator(".runs td:nth-child(3)").first.bounding_box()["height"] < 30, "the date wraps"


def test_a_retrying_step_says_so_and_lists_its_newest_attempt_first(site, open_tab):
    site.apply("""
        [tasks.mixed]
        steps.ask.approval = "Go on?"
        steps.flaky = { run = "false", retries = 1, retry_delay = "1h" }
        [tasks.stubborn]
        run = "false"
        retries = 7
        retry_delay = 0
    """)
    tab = open_tab(f"runs/{site.start('mixed')}", hurried=True)
    tab.shows("It will be tried again.", ".diagnosis")
    tab.go(f"runs/{site.execute('stubborn')}")
    expect(tab.button("#8")).to_have_attribute("aria-pressed", "true")
    expect(tab.button("#8")).to_be_in_viewport()
    assert "tried again" not in tab.main.inner_text()


def test_a_next_firing_never_lies_in_the_past(site, open_tab):
    site.apply("[tasks.yearly]\nrun = 'true'\nschedule = '0 0 1 1 *'")
    tab = open_tab()
    tab.shows("in ", ".tasks time")
    tab.page.context.set_offline(True)
    tab.page.evaluate("{ const later = Date.now() + 400 * 86_400_000; Date.now = () => later }")
    tab.shows("Due", ".tasks")


def test_the_theme_follows_the_system_until_it_is_switched(open_tab):
    tab = open_tab(color_scheme="dark")
    body = tab.page.locator("body")
    expect(body).to_have_css("background-color", "rgb(16, 21, 24)")
    tab.button("Light or dark", "#bar").click()
    tab.page.reload()
    expect(body).to_have_css("background-color", "rgb(244, 246, 247)")


def test_the_task_page_says_what_needs_attention_in_both_languages(site, open_tab):
    site.apply("""
        [tasks.job]
        for_each = ["work"]
        run = '''echo "Error: Cannot find module 'axios'"; exit 1'''
        [tasks.slow]
        steps.ask.approval = "Go on?"
    """)
    english, chinese = open_tab(role="owner"), open_tab(role="viewer", locale="zh-CN")
    failed, stuck = site.execute("job"), site.start("slow")
    skips = json.dumps([{"reason": "overlap", "firstAtMs": 60_000, "atMs": 180_000, "count": 3, "runId": failed}])
    execute(site, "UPDATE tasks SET skip_reason = 'overlap', skip_at_ms = 180000, recent_skips = ?", skips)
    execute(site, "UPDATE runs SET stuck_at_ms = 1 WHERE id = ?", stuck)
    for tab in (english, chinese):
        tab.go("tasks/job")
    english.shows("owner", "#bar")
    english.shows("Step main.1 (work) failed", ".diagnosis")
    english.shows(f"00:03:00× 3run {failed} was still active", ".skips")
    chinese.shows("Node 找不到模块 axios。如果它可信，请在脚本所在目录执行 npm install axios。", ".diagnosis")
    chinese.shows(f"运行 {failed} 当时尚未结束", ".skips")
    english.go(f"runs/{failed}")
    english.shows("main.1 (work)", ".timeline")
    chinese.go("tasks")
    chinese.shows(f"运行 {stuck[:8]} 似乎卡住了。", ".tasks")


def test_a_cancelled_run_leaves_its_task_failing(site, open_tab):
    site.apply("tasks.broken.run = 'false'\ntasks.fine.run = 'true'")
    site.execute("broken")
    site.apply("tasks.broken.steps.ask.approval = 'Go on?'")
    site.cancel(site.start("broken"))
    expect(open_tab("tasks?filter=failing").page.locator(".tasks a.name")).to_have_text(["broken"])


def test_long_names_of_parameters_fan_outs_and_tokens_fit_a_phone(site, server, open_tab):
    name = "W" * 60
    site.apply(f"tasks.job = {{ params.{name} = 'x', steps.{name.lower()} = {{ run = 'true', for_each = [1] }} }}")
    server.get("tasks", site.token(name=name.lower()))
    tab = open_tab(viewport={"width": 390, "height": 640})
    for path, within, wanted in (
        (f"runs/{site.execute('job')}", "main > .facts", name),
        ("audit", ".audit", f"token:{name.lower()}"),
    ):
        tab.go(path)
        tab.shows(wanted, within)
        assert tab.page.evaluate("document.documentElement.scrollWidth") <= 390, path
