"""Finding things among tasks, runs, logs and audit records, and acting on many tasks."""

import re

import pytest
from playwright.sync_api import expect


def _tasks(count, keys="run = 'true'"):
    return "".join(f"[tasks.t{number:03}]\n{keys}\n" for number in range(count))


def test_back_and_reload_return_to_the_same_page_and_row(site, open_tab):
    site.apply(_tasks(200) + "[tasks.often]\nsteps.ask.approval = 'Go on?'")
    for _ in range(100):
        site.cancel(site.start("often"))
    tab = open_tab(viewport={"width": 1200, "height": 500})
    for path, link in (("tasks", "a.name"), ("runs", "a.latest"), ("tasks/often", "a.latest")):
        tab.go(path)
        links = tab.page.locator(f"tbody {link}")
        tab.settle()
        for _ in range(2):
            first = links.first.get_attribute("href")
            tab.button("Next").click()
            expect(links.first).not_to_have_attribute("href", first)
        href = links.nth(25).get_attribute("href")
        row = tab.page.locator(f'tbody {link}[href="{href}"]')
        row.click()
        tab.shows("Revision")
        for come_back in (tab.page.go_back, tab.page.reload):
            come_back()
            expect(row).to_be_in_viewport()
        tab.button("Previous").click()
        expect(links.first).to_have_attribute("href", first)


def test_search_and_then_start_disable_enable_and_delete_many(site, open_tab):
    site.apply(_tasks(70) + "[tasks.jd]\nname = '京东 daily sign in'\nrun = 'true'")
    tab = open_tab(role="owner")
    names, search = tab.page.locator(".name"), tab.page.get_by_label("Search")

    def do(action):
        tab.button(action, ".selection").click()
        tab.button(action, "dialog").click()
        expect(tab.page.locator("dialog, .selection")).to_have_count(0)

    tab.page.get_by_label("t000").check()
    search.fill("SIGN 京东")
    expect(names).to_have_text(["京东 daily sign in"])
    expect(tab.page.locator(".selection")).to_have_count(0)
    search.fill("t0")
    for name in ("t001", "t002"):
        tab.page.get_by_label(name).check()
    do("Start")
    assert sorted(run["taskId"] for run in site.runs()) == ["t001", "t002"]

    tab.page.get_by_label("t000").check()
    tab.button("Select all 70").click()
    tab.shows("70 selected")
    first = tab.hold("**/enabled")
    tab.confirm("Disable")
    tab.button("Close", "dialog").click()
    expect(tab.page.locator("dialog")).to_have_count(0)
    first().continue_()
    tab.shows("69 not done.")
    do("Disable")
    tab.button("Disabled").click()
    tab.shows("Disabled70", ".choices")
    for name in ("t000", "t001", "t002"):
        tab.page.get_by_label(name).check()
    site.delete("t001")
    tab.confirm("Enable")
    tab.shows("1 not done. t001: ", "dialog")
    tab.button("Close", "dialog").click()
    expect(names.first).to_have_text("t003")
    tab.page.get_by_label("t003").check()
    do("Delete")
    tab.shows("Disabled66", ".choices")
    assert site.read("task.get", taskId="jd")["task"]["enabled"]


def test_runs_logs_and_the_audit_are_found_by_a_tasks_name(site, server, open_tab):
    site.apply("""
        tasks.a = { name = "Photo backup", run = "seq 30000; echo 'Quota 已满'; seq 100" }
        tasks.b = { name = "Mail backup", run = "echo quota is fine" }
    """)
    photos, mail = site.execute("a"), site.execute("b")
    tab = open_tab("runs", hurried=True)
    names, task = tab.page.locator(".name"), tab.page.get_by_label("Task", exact=True)
    expect(names).to_have_text(["Mail backup", "Photo backup"])
    task.fill("photo")
    expect(names).to_have_text(["Photo backup"])
    task.fill("backup")
    tab.button("Mail backup").click()
    expect(names).to_have_text(["Mail backup"])
    task.fill("no such")
    tab.shows("No task matches.")
    tab.go(f"runs/{mail[:8]}")
    tab.shows("quota is fine", ".log")

    tab.go("logs")
    tab.page.get_by_label("Search").fill("quota")
    expect(tab.page.locator("mark")).to_have_text(["quota", "Quota"])
    task.fill("Photo backup")
    expect(names).to_have_text(["Photo backup"])
    tab.page.locator(f'a[href*="{photos}"]').click()
    expect(tab.page.locator(".log")).to_have_text(re.compile(r"^Quota 已满\n1\n"))

    reader = site.token("observer", name="reader")
    server.get("audit", reader)
    for _ in range(70):
        server.get("access", reader)
    tab.link("Audit").click()
    operations = tab.page.locator("tbody td:nth-child(3)")
    tab.page.get_by_label("Show").select_option("refusals")
    expect(operations).to_have_text(["audit.list"])
    tab.page.get_by_label("Show").select_option("changes")
    task.fill("Mail")
    expect(operations).to_have_text(["run.start", "task.apply"])
    tab.page.get_by_label("Caller").fill("reader")
    tab.shows("Nothing found.")


def test_a_tasks_page_has_its_description_plot_and_webhook(site, server, open_tab):
    site.apply("""
        [tasks.deploy]
        description = "Ships the site."
        webhook = "HOOK"
        params.WORK = "true"
        run = 'eval "$WORK"'
    """)
    tab = open_tab("tasks/deploy", role="viewer", hurried=True)
    tab.shows(f"POST {server.url}/hooks/default/deploy")
    for work in ("true", "sleep 0.3", "false"):
        site.execute("deploy", WORK=work)
    bars = tab.page.locator(".bars i")
    expect(bars).to_have_class(["good", "good", "bad"])
    durations = [run["durationMs"] for run in site.read("task.trend", taskId="deploy")["runs"]]
    heights = [float(bar.evaluate("(bar) => bar.style.height")[:-1]) for bar in bars.all()]
    assert heights == pytest.approx([100 * each / max(durations) for each in durations], abs=0.01)
    tab.shows("Ships the site.", ".description")
