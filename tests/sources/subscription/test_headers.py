import pytest
from hypothesis import given
from hypothesis import strategies as st

from qinglong.sources.subscription.headers import Header, mentioned_variables, read_header

CLUB = "Tea Club"
STYLES = [
    ('cron: 12 8 * * *\nconst $ = new Env("Tea Club");', "12 8 * * *", CLUB),
    ('"""\ncron: 30 7 * * *\nnew Env(\'Tea Club\');\n"""', "30 7 * * *", CLUB),
    ("/**\n * cron: 5 9 * * *\n * const $ = new Env('Tea Club')\n */", "5 9 * * *", CLUB),
    ('# cron:0 9 * * *\n# new Env("Tea Club")', "0 9 * * *", CLUB),
    ("7 7 * * * tea.js", "7 7 * * *", None),
    ("#2 2 29 2 * tea.js", "2 2 29 2 *", None),
    ("10 0 * * * https://example.invalid/tea.js, tag=Tea Club, enabled=true", "10 0 * * *", CLUB),
    ('cron "10 0 * * *" script-path=tea.js, tag=Tea Club', "10 0 * * *", CLUB),
    ('Tea Club = type=cron,cronexp="10 0 * * *",wake-system=1,script-path=tea.js', "10 0 * * *", CLUB),
    (" * cron 27 19 * * *  tea.js", "27 19 * * *", None),
    ("#cron 8 12 * * *", "8 12 * * *", None),
    ("cron: 0 8 * * * tea.js", "0 8 * * *", None),
    ("cron: 0 8 * * * daily/tea.js", "0 8 * * *", None),
    ("@cron: 30 8 * * *", "30 8 * * *", None),
    (" * name: Tea Club\n * cron: 1 9 * * *", "1 9 * * *", CLUB),
    ('"""\nname: Tea Club\ncron: 1 9 * * *\n"""', "1 9 * * *", CLUB),
    ("cron: 58 59 23 * * *", "58 59 23 * * *", None),
    ("Use cron: 12 9-20/4 * * * if you like\ncron: 12 9 * * *", "12 9 * * *", None),
    ("cron: 12 9-20/4 * * * is for members\ncron: 12 9 * * *", "12 9 * * *", None),
    ("cron: 0 9 * * * # daily", "0 9 * * *", None),
    ("cron: 0 9 * * * 2次", "0 9 * * *", None),
    ("/* cron: 0 9 * * * */", "0 9 * * *", None),
    (" * 5 9 * * * tea.js", "5 9 * * *", None),
    (" * */5 9 * * * tea.js", "*/5 9 * * *", None),
    ("*/5 9 * * * tea.js", "*/5 9 * * *", None),
    ("* 9 * * * tea.js", "* 9 * * *", None),
    ("// CRON：\t1,31  8-20 * * MON-FRI  ", "1,31 8-20 * * MON-FRI", None),
    ("定时 cron: 3 6 * * *，每天一次\nnew Env('茶 签到')", "3 6 * * *", "茶 签到"),
    ("cron: 1 1 * * *\nconst $ = new Env(appName)", "1 1 * * *", None),
    ('cron: 1 1 * * *\nlogin({\n  username: "x"\n})', "1 1 * * *", None),
    ('cron: 1 1 * * *\nlogin({\n  name: "x"\n})', "1 1 * * *", None),
    ("class Account:\n    name: str", None, None),
    ("7 7 * * * green_tea.js", None, None),
    ("const cron = require('cron'); // 1 2 3 4 5", None, None),
]
SAVED_AS = [str, lambda text: "\ufeff" + text, lambda text: text.replace("\n", "\r\n") + "\r\n", "\n\n{}  \n".format]


@pytest.mark.parametrize(("text", "schedule", "name"), STYLES)
def test_each_style_however_it_is_saved(text, schedule, name):
    for saved in SAVED_AS:
        assert read_header("tea.js", saved(text).encode()) == Header(name=name, schedule=schedule)


@pytest.mark.parametrize("stated", ["0 25 * * *", "0 9 * *", "61 * * * *"])
def test_a_wrong_schedule_is_named(stated):
    header = read_header("tea.js", f"// cron: {stated}\nnew Env('Tea Club')".encode())
    assert (header.name, header.schedule) == (CLUB, None)
    assert stated in header.problem


def test_a_minified_line_hides_neither_the_name_nor_a_later_header():
    line = b"var cron=1,a='tea.js';" * 100_000
    content = line + b'const $=new Env("Tea Club");' + line
    assert read_header("tea.js", b"// cron: 1 2 * * *\n" + content) == Header(name=CLUB, schedule="1 2 * * *")
    assert read_header("tea.js", content + b"\n// cron: 1 2 * * *") == Header(name=CLUB, schedule="1 2 * * *")


@given(st.lists(st.sampled_from(["cron", ":", " ", "*", "1", "/", "\n", "tea.js", '"', "name", "\x1b[2J", ",", "@"])))
def test_any_text_gives_a_header_that_is_safe_to_show(pieces):
    assert all(text.isprintable() for text in read_header("tea.js", "".join(pieces).encode()) if text)


def test_the_variables_that_a_script_mentions():
    js = b"process.env.TEA_COOKIE; process.env['teaToken']; process.env.HOME; process.env.QL_DIR"
    assert mentioned_variables("a.js", js) == {"TEA_COOKIE", "teaToken"}
    python = b"os.environ.get('A1'); os.environ[\"B1\"]; os.getenv('C1', '')\n# export D1='x'"
    assert mentioned_variables("a.py", python) == {"A1", "B1", "C1", "D1"}
    shell = b'URL=x\nLIMIT=${LIMIT:-3}\nfor ITEM in a; do echo "$ITEM $URL ${TEA_KEY} $PATH $RANDOM"; done'
    assert mentioned_variables("a.sh", shell) == {"TEA_KEY", "LIMIT"}
