"""The task form and editor."""

import re

from playwright.sync_api import expect

from qinglong.model.schedule import meaning
from qinglong.model.task_keys import TASK_KEYS
from tests.console.test_files import CHINESE

PHONE = {"locale": "zh-CN", "viewport": {"width": 360, "height": 640}}
README = '[tasks.hello]\nschedule = "*/5 * * * *"\nrun = \'echo "Hello, $WHO"\'\nparams = { WHO = "world" }\n'


def stored(site, task_id="hello"):
    return site.read("task.definition.get", taskId=task_id)


def as_toml(tab):
    tab.button("TOML").click()
    return tab.page.get_by_label("Definition")


def test_a_task_is_made_in_the_form_on_a_phone_in_chinese(site, open_tab):
    tab = open_tab("new", **PHONE)
    label = tab.page.get_by_label
    expect(label("沙箱")).to_be_disabled()
    expect(label("沙箱")).to_be_checked()
    tab.button("保存").click()
    tab.shows("请填写命令", "#problem")
    label("命令").fill("python3 sign.py")
    label("定时").fill("30 25 * * *")
    tab.shows("中的 '25' 有误", "#problem")
    label("定时").fill("30 8,20 * * 1-5")
    tab.shows("每周一–周五，08:30、20:30", ".preview")
    expect(tab.page.locator(".preview li")).to_have_count(5)
    label("任务 ID").fill("签到")
    tab.button("保存").click()
    tab.shows("ID 只能含英文字母")
    label("任务 ID").fill(" sign ")
    label("密钥", exact=True).fill("A，JD-*")
    tab.shows("密钥", "#problem code")
    label("密钥", exact=True).fill("A，JD_*")
    label("逐个账号运行").fill("CK")
    tab.page.get_by_text("更多设置").click()
    label("重试次数").fill("2")
    label("运行重叠时").select_option(label="排队")
    label("环境变量").fill("URL=a=b\n\n")
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= 360
    tab.page.reload()
    expect(label("命令")).to_have_value("python3 sign.py")
    tab.button("保存").click()
    tab.shows("sign", "h1")
    assert stored(site, "sign") == {
        "schedule": "30 8,20 * * 1-5",
        "timezone": "UTC",
        "overlap": "queue",
        "run": "python3 sign.py",
        "for_each": {"secret": "CK"},
        "retries": 2,
        "workdir": "@project",
        "sandbox": True,
        "secrets": ["A", "JD_*"],
        "env": {"URL": "a=b"},
    }


def test_an_owners_first_task_leads_to_its_script_and_runs_it(site, open_tab):
    tab = open_tab("new", role="owner", **PHONE)
    label = tab.page.get_by_label
    label("命令").fill("sh ./天气/weather.sh --today")
    label("定时").fill("0 8 1 1 *\n0 20 1 1 *")
    tab.shows("20:00 (UTC)", ".in-words")
    tab.button("保存").click()
    tab.link("天气/weather.sh").click()
    tab.page.locator(".lines textarea").fill("echo 晴")
    tab.button("保存并运行").click()
    tab.shows("晴", ".log")
    assert [run["taskId"] for run in site.runs()] == ["weather"]
    tab.go("tasks/weather/edit")
    assert label("定时").evaluate("(box) => box.scrollHeight <= box.clientHeight")


def test_every_key_of_the_form_has_its_chinese():
    offered = set(TASK_KEYS) - {"steps", "task", "approval", "required"}
    assert {key.removeprefix("key.") for key in CHINESE if key.startswith("key.")} == offered


def test_a_pasted_block_keeps_its_comments_through_the_form_and_errors_mark_their_line(site, open_tab):
    tab = open_tab("new", role="owner")
    source = as_toml(tab)
    source.fill("run = '''\n[ -d /tmp ]\ntimeout=5\n'''\ntimeout = 'soon'\n")
    tab.shows("Line 5timeout'soon' is not a duration", "#problem")
    source.fill('[steps.a]\nrun = "true"\n')
    tab.button("Form").click()
    tab.shows("The form is for tasks that run one command.")
    source.fill('run = "true"\nname = \n')
    tab.button("Save").click()
    expect(source).to_be_focused()
    typed = f"# Keep me.\n{README}env.CK = {{ secret = 'CK' }}  # and me\n"
    source.fill(typed)
    tab.button("Save").click()
    tab.link("Edit").click()
    tab.page.get_by_label("Schedule").fill("@daily")
    tab.page.get_by_label("Sandbox").check()
    expect(tab.page.get_by_label("Variables (change it in TOML)")).not_to_be_editable()
    tab.button("Save").click()
    tab.link("Edit").click()
    expect(as_toml(tab)).to_have_value(typed.replace("*/5 * * * *", "@daily") + "sandbox = true\n")


def test_a_stale_save_shows_the_other_version_and_replaces_only_that(site, open_tab):
    site.apply(README)
    site.switch("hello", False)
    tab = open_tab("tasks/hello/edit", role="owner")
    source = as_toml(tab)
    source.fill(source.input_value() + 'timeout = "1s"')
    site.switch("hello", True)
    tab.button("Save").click()
    tab.shows("Hello, $WHO", ".conflict")
    site.apply(README.replace("Hello", "Later"))
    tab.button("Overwrite it").click()
    tab.shows("Later, $WHO", ".conflict")
    assert "enabled" not in stored(site) and "Later" in stored(site)["run"]
    site.delete("hello")
    tab.button("Overwrite it").click()
    tab.shows("It was deleted", ".conflict")
    tab.button("Create it again").click()
    tab.link("Edit").click()
    assert [stored(site)[key] for key in ("enabled", "timeout", "params")] == [False, "1s", {"WHO": "world"}]

    as_toml(tab).fill(source.input_value().replace("enabled = false\n", ""))
    saving = tab.hold("**/text")
    tab.button("Save").click()
    expect(source).not_to_be_editable()
    lost = saving()
    lost.fetch()
    lost.abort()
    tab.shows("No reply came")
    assert "enabled" not in stored(site)
    tab.button("Save").click()
    expect(tab.button("Disable")).to_be_visible()

    tab.go("new")
    tab.page.get_by_label("Task ID").fill("hello")
    tab.page.get_by_label("Command").fill("true")
    tab.button("Save").click()
    tab.shows("already exists")
    tab.button("Discard").click()
    expect(tab.page.get_by_label("Task ID")).to_have_value("")


def test_a_slow_save_an_outage_and_a_new_token_cost_no_draft(site, server, open_tab):
    tab = open_tab("accounts")
    tab.shows("No secrets.")
    tab.go("new")
    source = as_toml(tab)
    source.fill("[tasks.hello]\nrun = 'echo unsaved'")
    tab.page.context.set_offline(True)
    tab.link("Audit").click()
    tab.shows("Part of the console did not load")
    tab.button("中文", "#bar").click()
    tab.page.context.set_offline(False)
    tab.page.goto(f"{server.url}/#token={site.token()}")
    tab.go("new")
    expect(source).to_have_value(re.compile("unsaved"))
    saving = tab.hold("**/text")
    tab.button("Save").click()
    held = saving()
    tab.link("Accounts").click()
    held.continue_()
    tab.shows("No secrets.")
    assert tab.page.url.endswith("#/accounts")
    assert stored(site)["run"] == "echo unsaved"


SCHEDULES = {
    "@boot": ("At boot", "开机"),
    "@daily": ("every day · at 00:00", "每天，00:00"),
    "*/5 * * * *": ("every day · every 5 min", "每天，每 5 分钟"),
    "*/25 * * * *": ("every day · every hour · at minute 0, 25, 50", "每天，每小时，第 0、25、50 分"),
    "*/10 * 9-17 * * *": ("every day · in hours 9–17 · every 10 s", "每天，9–17 点，每 10 秒"),
    "7 */2 * * 0,6": ("on Sun, Sat · every 2 h · at minute 7", "每周日、周六，每 2 小时，第 7 分"),
    "58 59 23 29 2 *": ("in Feb · on day 29 of the month · at 23:59:58", "2月，当月 29 日，23:59:58"),
    "0 9 L * 1#2": (
        "on the month's last day or on Mon no. 2 of the month · at 09:00",
        "当月最后一天或当月第 2 个周一，09:00",
    ),
    "0 9 1 * 0-6": ("every day · at 09:00", "每天，09:00"),
    "0 9 */15 * 5": ("on day 1, 16, 31 of the month, if on Fri · at 09:00", "当月 1、16、31 日且逢每周五，09:00"),
}
_WORDS = """async (meanings) => {
    const { setLanguage } = await import("./console/parts/language.js");
    const { scheduleWords } = await import("./console/parts/schedule-words.js");
    const english = meanings.map(scheduleWords);
    await setLanguage("zh");
    return meanings.map((each, index) => [english[index], scheduleWords(each)]);
}"""


def test_schedules_in_words(open_tab):
    found = open_tab(role=None).page.evaluate(_WORDS, list(map(meaning, SCHEDULES)))
    assert dict(zip(SCHEDULES, map(tuple, found), strict=True)) == SCHEDULES


def test_a_redraw_or_a_check_does_not_break_a_chinese_composition(site, open_tab):
    tab = open_tab("new", **PHONE)
    keyboard = tab.page.context.new_cdp_session(tab.page)

    def compose(control, syllables, word):
        control.focus()
        for text in (syllables[:1], syllables):
            with tab.page.expect_request("**/check"):
                keyboard.send("Input.imeSetComposition", {"text": text, "selectionStart": 1, "selectionEnd": 1})
        keyboard.send("Input.insertText", {"text": word})

    tab.page.get_by_label("命令").fill("true")
    compose(tab.page.get_by_label("名称"), "qian dao", "签到")
    tab.button("TOML").click()
    source = tab.page.get_by_label("任务定义")
    source.press("Control+End")
    source.press_sequentially("# ")
    compose(source, "bei zhu", "备注")
    tab.page.get_by_label("任务 ID").fill("sign")
    tab.button("保存").click()
    tab.shows("签到", "h1")
    assert site.read("task.text.get", taskId="sign")["toml"] == 'run = "true"\nname = "签到"\n# 备注'
