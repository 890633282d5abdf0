"""The task form and editor."""

import re

from playwright.sync_api import expect

HELLO = "[tasks.hello]\nrun = 'echo hello'"
THEIRS = "tasks.report = {run = 'echo theirs', sandbox = true, workdir = '@project'}"


def test_create_edit_disable_and_delete_a_task(site, open_tab):
    tab = open_tab(hurried=True)
    tab.link("New task").click()
    tab.page.get_by_label("Task ID").fill("report")
    source = tab.page.get_by_label("Definition")
    source.fill('[steps.a]\nrun = "true"\n\n[steps.b]\nrun = "true"\nneds = ["a"]\n')
    tab.shows("Line 6steps.b.nedsunknown key. Did you mean 'needs'?", "#problem")
    source.fill('run = "true"\nname = \n')
    tab.shows("Line 2", "#problem")
    tab.button("Save").click()
    expect(source).to_be_focused()
    source.fill('run = "true"\nschedule = "15 4 1 1 *"\ntimezone = "Asia/Shanghai"\n')
    expect(tab.page.locator(".preview li")).to_have_text([re.compile(r"Jan 1, \d+, 04:15:00 GMT\+8")] * 5)
    tab.button("Save").click()
    tab.button("Disable").click()
    tab.shows("The task is disabled")

    tab.link("Edit").click()
    expect(source).to_have_value(re.compile("15 4 1 1"))
    source.fill(source.input_value().replace('"true"', '"echo mine"'))
    tab.link("Runs").click()
    tab.shows("No runs.")
    tab.page.go_back()
    site.cli("apply", "--force", site.write("tasks.toml", THEIRS))
    tab.button("Save").click()
    tab.shows("has changed since you opened it")
    assert site.read("task.definition.get", taskId="report")["run"] == "echo theirs"
    tab.button("Overwrite it").click()
    tab.shows("Revision3")
    assert site.read("task.definition.get", taskId="report")["run"] == "echo mine"

    tab.go("new")
    tab.page.get_by_label("Task ID").fill("report")
    tab.button("Save").click()
    tab.shows("already exists")
    tab.button("Discard changes").click()
    tab.go("tasks/report")
    tab.confirm("Delete")
    tab.shows("No tasks yet")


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


def test_an_outage_and_a_new_token_cost_no_draft(site, server, open_tab):
    tab = open_tab("accounts")
    tab.shows("No secrets.")
    tab.go("new")
    source = tab.page.get_by_label("Definition")
    source.fill("run = 'echo unsaved'")
    tab.page.context.set_offline(True)
    tab.link("Audit").click()
    tab.shows("Part of the console did not load")
    tab.link("Accounts").click()
    tab.shows("The server cannot be reached.")
    tab.button("中文", "#bar").click()
    tab.shows("Part of the console did not load")
    tab.page.context.set_offline(False)
    tab.button("Reload").click()
    tab.shows("No secrets.")
    tab.page.goto(f"{server.url}/#token={site.token()}")
    tab.go("new")
    expect(source).to_have_value(re.compile("unsaved"))
