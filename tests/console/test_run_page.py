"""A run's page shows what its reader needs, where they look first."""

from playwright.sync_api import expect

_IS_AT_END = """(box) => {
    const text = new Range();
    text.selectNodeContents(box);
    return text.getBoundingClientRect().bottom <= box.getBoundingClientRect().bottom;
}"""


def test_an_approver_sees_the_item_and_a_rejection_says_by_whom(site, server, open_tab):
    site.apply("""
        tasks.each.steps.ask.approval = "Restart it?"
        tasks.all = { params.WHY = "an update", steps.hosts = { task = "each", for_each = ["web"] } }
    """)
    tab = open_tab(f"runs/{site.start('all')}", role=None)
    tab.page.goto(f"{server.url}/#token={site.token(name='phone')}")
    tab.button("Reject").click()
    tab.shows("Restart it?ItemwebWHYan update", "dialog")
    tab.button("Reject", "dialog").click()
    tab.shows("Rejected by token:phone.", ".diagnosis")


def test_the_cause_is_in_sight_and_the_log_moves_on_to_the_running_step(site, open_tab):
    site.apply(f"""
        [tasks.two]
        steps.a.run = "yes {"frame " * 40} | head -8; echo KeyError; exit 1"
        steps.b = {{ approval = "Go on?" }}
        steps.c = {{ needs = ["b"], run = "echo still at work; sleep 600" }}
    """)
    run_id = site.start("two")
    tab = open_tab(f"runs/{run_id}", hurried=True, viewport={"width": 360, "height": 640})
    tab.shows("KeyError", ".log")
    tail = tab.page.locator(".diagnosis .output")
    assert tail.evaluate("(box) => box.scrollHeight > box.clientHeight") and tail.evaluate(_IS_AT_END)
    site.decide(run_id, "b", approved=True)
    tab.shows("still at work", ".log")
    tab.shows("Live", ".log-tools")
    tab.button("a", ".diagnosis h2").click()
    tab.shows("KeyError", ".log")
    site.cancel(run_id)
    tab.shows("Cancelled", "h1")
    tab.page.reload()
    tab.shows("Step a", ".step h2")


def test_no_part_of_a_colour_code_shows_where_a_stretch_begins(site, open_tab):
    # Output of 11 bytes at a time, with no line ends, so that stretches begin at different places in a code.
    site.apply(r"""tasks.colours.run = '''yes "$(printf '\033[1;31mred ')" | head -30000 | tr -d '\n' '''""")
    tab = open_tab(f"runs/{site.execute('colours')}", hurried=True)
    for _ in range(4):
        tab.shows("red red", ".log")
        tab.settle()
        assert set(tab.page.locator(".log").text_content()) == set("red ")
        tab.button("Earlier").click()
    expect(tab.page.locator(".log-tools")).to_contain_text("of 322.3 KiB")


def test_a_heartbeat_has_a_run_with_no_steps(site, open_tab):
    site.apply("tasks.beat = { webhook = 'HOOK', expect = '1h' }")
    tab = open_tab(f"runs/{site.execute('beat')}")
    tab.shows("Succeeded", "h1")
    expect(tab.main).not_to_contain_text("Loading")


def test_a_run_whose_accounts_were_all_disabled_says_that_nothing_ran(site, open_tab):
    site.secret("CK", "first-cookie")
    site.cli("secret", "disable", "CK", 1)
    site.apply("tasks.job.steps.sign = { run = 'true', for_each = { secret = 'CK' } }")
    path = f"runs/{site.execute('job')}"
    open_tab(path).shows("Nothing ran for sign: there were no items, or only disabled ones.", ".diagnosis")
    open_tab(path, locale="zh-CN").shows("步骤 sign 没有执行任何命令", ".diagnosis")
