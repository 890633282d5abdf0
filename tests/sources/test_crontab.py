import os
import pwd
import subprocess

import pytest

from qinglong.model.errors import InputError
from qinglong.sources.crontab.reader import read_crontab

CRONTAB = """\
SHELL=/bin/bash
PATH = /opt/bin:/usr/bin:/bin
TOKEN="two words "
MAILTO=root
# m h dom mon dow command
*/5 * * * * cd /srv && flock -n /tmp/dns.lock python3 ./update_dns.py --quiet >/dev/null 2>&1

CRON_TZ=Asia/Shanghai
# 夜间备份
30 3 * * mon-fri /usr/local/bin/backup.sh 'a  b' "c#d" # weekdays
# 0 0 * * * /bin/retired --password hunter2
@reboot sleep 30; /opt/start
"""


def read(text, path=None, dialect=None):
    return read_crontab(text.encode() if isinstance(text, str) else text, path, dialect)


def test_entries_take_the_variables_and_comment_above_them():
    plan = read(CRONTAB)
    assert [job.stem for job in plan.tasks] == ["update_dns", "backup", "start"]
    assert [job.table.get("name") for job in plan.tasks] == [None, "夜间备份", None]
    assert [job.table.get("timezone") for job in plan.tasks] == [None, "Asia/Shanghai", "Asia/Shanghai"]
    assert plan.tasks[2].table["schedule"] == "@boot"
    assert plan.tasks[1].table == {
        "name": "夜间备份",
        "schedule": "30 3 * * mon-fri",
        "timezone": "Asia/Shanghai",
        "overlap": "allow",
        "run": ["/bin/bash", "-c", "/usr/local/bin/backup.sh 'a  b' \"c#d\" # weekdays"],
        "workdir": "~",
        "env": {"SHELL": "/bin/bash", "PATH": "/opt/bin:/usr/bin:/bin"},
    }
    assert [(variable.name, variable.value) for variable in plan.tasks[1].variables] == [("TOKEN", "two words ")]
    assert [item.source for item in plan.entries if item.outcome == "not_carried"] == ["line 4: MAILTO"]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CRONTAB,
        CRONTAB.replace("\n", "\r\n"),
        CRONTAB.replace("\n", "\r"),
        CRONTAB.replace("\n", " \t\n\t "),
        CRONTAB.replace("30 3 * * mon-fri ", "30\t3  *\t*\u00a0mon-fri\t"),
        CRONTAB.replace("@reboot", "@Reboot").replace("Asia/Shanghai", "'asia/shanghai'").rstrip(),
    ],
)
def test_how_the_file_was_saved_does_not_matter(saved):
    assert read(saved).tasks == read(CRONTAB).tasks


@pytest.mark.parametrize(
    ("command", "dialect", "output"),
    [
        (r"printf '\%s\n' 5\% 'a\\b'", "debian", "5%\na\\b\n"),
        (r"cat # read it%it's\%%two", "debian", "it's%\ntwo\n"),
        (r"cat; echo end%line%", "debian", "line\nend\n"),
        ("echo one%", "debian", "one\n"),
        (r"printf '%s' '5\%'", "busybox", "5\\%"),
    ],
)
def test_percent_signs(command, dialect, output):
    run = read(f"* * * * * {command}", dialect=dialect).tasks[0].table["run"]
    assert subprocess.run(["sh", "-c", run], input="", capture_output=True, text=True).stdout == output


@pytest.mark.parametrize(
    "line",
    [
        "0 0 * * * date +%F",
        r"0 0 * * * date +\%F",
        "0 0 */2 * * /bin/x",
        "0 0 * * 7 /bin/x",
        "0 0 * * * root /bin/x\n0 0 * * * /bin/y",
        "0 0 * * * someone-else /bin/x",
    ],
)
def test_asks_for_the_dialect_when_it_matters(line):
    with pytest.raises(InputError, match=r"Line 1: .*--dialect"):
        read(line)


@pytest.mark.parametrize(
    ("path", "header", "schedule", "run"),
    [
        ("/mnt/old/etc/crontab", "", "0 0 */2 * *", "echo 5%"),
        ("/mnt/old/etc/cron.d/jobs", "", "0 0 */2 * *", "echo 5%"),
        (None, "# Edit this file to introduce tasks to be run by cron.\n\n", "0 0 */2 * *", "daemon echo 5%"),
    ],
)
def test_the_source_can_settle_the_dialect(path, header, schedule, run):
    table = read(header + r"0 0 */2 * * daemon echo 5\%", path).tasks[0].table
    assert (table["schedule"], table["run"]) == (schedule, run)


def test_user_column():
    plan = read("0 0 * * *\tno-such-user\t/bin/x\n0 0 * * * /bin/y -v\n", dialect="system")
    assert plan.tasks[0].table["user"] == "no-such-user"
    assert "no such user" in plan.tasks[0].differences[0]
    assert [(item.source, item.outcome) for item in plan.entries] == [("line 2", "not_carried")]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b"99 * * * * /bin/x", "bad minute"),
        (b"0 0 30 2 * /bin/x", "never fire"),
        (b"0 0 * * /bin/x?key=hunter2 -v", "five time fields"),
        (b"0 0 * * *", "then a command"),
        (b"0 0 9 * * * /bin/x", "more than five"),
        (b"0 0 9 * * MON /bin/x", "more than five"),
        (b"export TOKEN=hunter2", "neither a job"),
        (b"A-B=hunter2", "variable name"),
        (b"0 0 * * * echo \xb1\xb8", "UTF-8"),
    ],
)
def test_a_bad_line_is_reported_and_does_not_stop_the_rest(line, reason):
    plan = read(b"@daily /bin/a\n" + line + b"\n@daily /bin/b\n")
    assert [job.stem for job in plan.tasks] == ["a", "b"]
    [item] = plan.entries
    assert (item.source, item.outcome) == ("line 2", "not_carried")
    assert reason in item.notes[0]
    assert "hunter2" not in item.notes[0]


def test_jobs_below_an_unknown_zone_are_not_moved_to_another():
    plan = read("@daily /bin/a\nCRON_TZ=Mars/Olympus\n@daily /bin/b\n")
    assert [job.stem for job in plan.tasks] == ["a"]
    assert "Unknown time zone" in plan.entries[-1].notes[0]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "no job"),
        pytest.param(b"@daily x\n" * 10_001, "limit of 10,000", id="many"),
        (b"no crontab for me\n", "no job"),
        (CRONTAB.encode("utf-16"), "UTF-16"),
    ],
)
def test_what_is_no_crontab_is_refused(content, words):
    with pytest.raises(InputError, match=words):
        read(content)


def test_what_changes_from_busybox_is_named():
    [job] = read("PATH=/bin\nTOKEN=x\n0 0 * * 7 wget http://host/#top\n", dialect="busybox").tasks
    assert (job.table["schedule"], job.table["overlap"]) == ("0 0 * * 7", "skip")
    for difference, words in zip(job.differences, ["weekday of 7", "first #", "takes TOKEN,"], strict=True):
        assert words in difference


@pytest.mark.parametrize(
    ("schedule", "backwards"),
    [("0 22-2 * * *", 1), ("0 0 * nov-Feb fri-sun", 2), ("0 2-22/2 * feb-nov sun-fri", 0), ("0 0 * * 5-7", 0)],
)
def test_a_range_that_debian_never_matched_is_named(schedule, backwards):
    [job] = read(f"{schedule} /bin/a", dialect="debian").tasks
    assert sum("runs backwards" in difference for difference in job.differences) == backwards


def test_a_user_with_no_home_has_a_folder_to_start_in():
    homeless = next(user.pw_name for user in pwd.getpwall() if not os.path.exists(user.pw_dir))
    jobs = read(f"@daily {homeless} /bin/a\n@daily root /bin/a\n", dialect="system").tasks
    assert [job.table["workdir"] for job in jobs] == ["/", "~"]
